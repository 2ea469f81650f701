"""Agreement with scikit-learn, and life among its tools."""

import pickle

import numpy as np
import pytest

from edgecore import MomentumRegressor

pytest.importorskip("sklearn")
from sklearn import config_context
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

X, y = load_diabetes(return_X_y=True, scaled=False)


@pytest.mark.parametrize("settings", [{}, {"n_iter": 3000}])
@pytest.mark.parametrize("l2", [1e-3, 0.5])
def test_the_fit_is_ridge_with_alpha_of_rows_times_l2(l2, settings):
    ridge = make_pipeline(StandardScaler(), Ridge(alpha=len(X) * l2)).fit(X, y)
    model = MomentumRegressor(l2=l2, **settings).fit(X, y)
    np.testing.assert_allclose(model.predict(X), ridge.predict(X), rtol=1e-10)


@pytest.mark.parametrize(
    "extra",
    [X[:, :0], X[:, 2:4], np.eye(4)[np.arange(len(X)) % 4], 1.7e9 + 60.0 * np.arange(len(X))],
    ids=["plain", "duplicated", "one-hot", "Unix time"],
)
def test_the_default_fit_is_the_least_norm_solution_of_lstsq(extra):
    table = np.c_[X, extra]
    Z = StandardScaler().fit_transform(table - table[0])
    expected = np.linalg.lstsq(Z, y - y.mean(), rcond=1e-9)[0] / table.std(axis=0)
    np.testing.assert_allclose(MomentumRegressor().fit(table, y).coef_, expected, rtol=1e-9)


def test_score_is_r_squared_on_the_valid_rows(rng):
    Y, weights, valid = np.c_[y, np.ones(len(y))], rng.random(len(y)), rng.random(len(y)) > 0.3
    model = MomentumRegressor().fit(X, Y)
    expected = r2_score(Y[valid], model.predict(X[valid]), sample_weight=weights[valid])
    holed = np.where(valid[:, None], X, np.nan)
    assert model.score(holed, Y, valid, weights) == pytest.approx(expected)


def test_it_works_in_pipelines_and_searches():
    ours, theirs = (
        cross_val_score(make_pipeline(PolynomialFeatures(), model), X[:, 2:5], y)
        for model in (MomentumRegressor(), LinearRegression())
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    search = GridSearchCV(MomentumRegressor(), {"l2": [100, 0.01, 10]}).fit(X, y)
    assert search.best_params_ == {"l2": 0.01}


@pytest.mark.filterwarnings("ignore:.*does not inherit from")
def test_every_estimator_check_passes():
    results = check_estimator(MomentumRegressor(), on_skip=None, on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failures == {}
    assert sum(r["status"] == "passed" for r in results) > 40


def test_metadata_routing_scores_and_passes_on_what_is_requested(rng):
    valid = rng.random(len(y)) > 0.2
    theirs = cross_val_score(LinearRegression(), X, y)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(PolynomialFeatures(1), MomentumRegressor())
        np.testing.assert_allclose(cross_val_score(pipeline, X, y), theirs)
        with pytest.raises(ValueError, match="set_fit_request"):
            pipeline.fit(X, y, quality=valid)
        pipeline[-1].set_fit_request(quality=True).set_score_request(quality=True)
        pipeline = pickle.loads(pickle.dumps(pipeline))
        holed = np.where(valid, y, np.nan)
        ours = cross_val_score(pipeline, X, holed, params={"quality": valid})
    folds = [(a[valid[a]], b[valid[b]]) for a, b in KFold().split(X)]
    np.testing.assert_allclose(ours, cross_val_score(LinearRegression(), X, y, cv=folds))


def test_only_a_methods_own_arguments_can_be_requested():
    model = MomentumRegressor().set_partial_fit_request(quality=True)
    assert model.get_metadata_routing().partial_fit.requests["quality"] is True
    with pytest.raises(TypeError, match="predict takes columns, return_std, not quality"):
        model.set_predict_request(quality=True)
