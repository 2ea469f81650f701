"""Learn disease progression from batches of patients, saving the model between them.

Needs scikit-learn and pandas, for the data. Writes diabetes.npz and diabetes.h.
"""

from pathlib import Path

from sklearn.datasets import load_diabetes

import edgecore

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X_held, y_held = X[350:], y[350:]

edgecore.MomentumRegressor().fit(X[:50], y[:50]).save("diabetes.npz")
for start in range(50, 350, 100):
    model = edgecore.load("diabetes.npz")
    assert isinstance(model, edgecore.MomentumRegressor)
    model.partial_fit(X[start : start + 100], y[start : start + 100])
    model.save("diabetes.npz")
    print(f"{model.rows_used_} rows: R² on held-out patients is {model.score(X_held, y_held):.3f}")

at_once = edgecore.MomentumRegressor().fit(X[:350], y[:350])
difference = abs(model.predict(X_held) - at_once.predict(X_held)).max()
print(f"Largest difference from one fit on all the rows: {difference:.0e}")
Path("diabetes.h").write_text(model.export_c("diabetes"))
