"""Tell three cultivars of wine apart with as few of 13 measurements as will do.

Needs scikit-learn, pandas and matplotlib. Writes accuracy-by-ratio.png, wine.npz and wine.h.
"""

from pathlib import Path

from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split

import edgecore

X, y = load_wine(return_X_y=True, as_frame=True)
X_train, X_held, y_train, y_held = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
trained = LinearDiscriminantAnalysis().fit(X_train, y_train)

result = edgecore.sweep(trained, X_held, y_held, calibration=X_train)
print(result)
result.plot("accuracy-by-ratio.png")

ratio = result.largest_ratio(0.025)
model = edgecore.prune(trained, ratio, calibration=X_train)
needed = list(X.columns[model.kept_])
print(f"\nRatio {ratio} needs only {', '.join(needed)}")

model.save("wine.npz")
labels = edgecore.load("wine.npz").predict(X_held[needed])
print(f"Accuracy of the saved model on those columns: {(labels == y_held).mean():.3f}")
Path("wine.h").write_text(model.export_c("wine"))
