import pickle
import re

import numpy as np
import pytest
import reference

import edgecore
from edgecore import DivergenceWarning, MomentumRegressor
from edgecore.training.log import Log


def log(rng, n, d):
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + rng.normal(size=n)


def test_coefficients_are_in_the_datas_own_units():
    X = [[1, 100], [2, 700], [3, 200], [9, 9]]
    model = MomentumRegressor().fit(X, [8, 16, 13, 0], [1, 1, 1, 0])
    np.testing.assert_allclose([*model.coef_, model.intercept_], [2, 0.01, 5])
    assert (model.rows_used_, model.rows_dropped_) == (3, 1)


@pytest.mark.parametrize("d", [2, 50])
@pytest.mark.parametrize("settings", [{}, {"n_iter": 3}, {"learning_rate": 99, "n_iter": 3}])
def test_one_valid_row_predicts_its_own_target(d, settings):
    model = MomentumRegressor(**settings).fit(np.ones((1, d)), [0.1])
    assert model.predict(np.full((1, d), 5.0)).tolist() == [0.1]


def test_partial_fit_keeps_empty_and_dirty_batches_and_fails_only_when_asked():
    model = MomentumRegressor().partial_fit(np.empty((0, 1)), []).partial_fit([[np.nan]], [1], [0])
    with pytest.raises(ValueError, match="no valid row"):
        model.predict([[1]])
    model.partial_fit([], []).partial_fit([[1], [2]], [2, 4])
    assert model.predict([[3]]) == pytest.approx([6])
    assert model.predict([]).shape == (0,)
    assert (model.rows_used_, model.rows_dropped_) == (2, 1)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([[1, 2]], [1], [2]), "quality has 2 at row 0"),
        (([[1, 2]], [1], [np.nan]), "quality has nan at row 0"),
        (([[1, 2]], [1], [1, 1]), r"X is \(1, 2\) and quality is \(2,\)"),
        (([[1, 2]], [1], None, [-1]), "sample_weight has -1 at row 0"),
        (([[1, 2], [1, np.nan]], [1, 2]), "row 1, column 1"),
        (([[1, 2]], [1, 2]), r"X is \(1, 2\) and y is \(2,\), so pass X\.T"),
        (([[1e308, 0], [-1e308, 0]], [1, 2]), "overflow"),
    ],
)
def test_a_failed_call_leaves_the_model_as_it_was(batch, message, rng):
    model = MomentumRegressor().fit(*log(rng, 9, 2))
    before = model.coef_
    for call in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match=message):
            call(*(None if part is None else np.array(part, float) for part in batch))
    assert (model.coef_ == before).all()
    assert model.rows_used_ == 9


def test_a_batch_of_another_width_is_refused(rng):
    model = MomentumRegressor().fit(*log(rng, 9, 2))
    with pytest.raises(ValueError, match=r"\(2, 3\), not \(2, 2\); the transpose would fit"):
        model.partial_fit(np.ones((2, 3)), np.ones(2))
    with pytest.raises(ValueError, match=r"y is \(2, 2\)"):
        model.partial_fit(np.ones((2, 2)), np.ones((2, 2)))


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0},
        {"learning_rate": np.inf},
        {"momentum": 1},
        {"l2": -1},
        {"l2": np.nan},
        {"n_iter": 0},
        {"n_iter": 2.5},
        {"n_iter": 10**12},
    ],
)
def test_a_setting_out_of_range_is_named(settings):
    X, y = np.ones((1, 1)), np.ones(1)
    for call in (
        lambda: edgecore.fit_predict(X, y, X, **settings),
        lambda: MomentumRegressor(**settings).partial_fit(X, y),
        lambda: MomentumRegressor().fit(X, y).set_params(**settings).predict(X),
    ):
        with pytest.raises(ValueError, match=next(iter(settings))):
            call()


@pytest.mark.parametrize("shape", [(40, 5), (10, 60)])
def test_only_a_run_past_the_bound_warns_and_it_still_gives_its_steps(shape, rng):
    X, y = log(rng, *shape)
    bound = 2 * 1.5 / (np.linalg.eigvalsh(np.corrcoef(X.T))[-1] + 0.2)
    settings = {"momentum": 0.5, "l2": 0.2, "n_iter": 20}
    edgecore.fit_predict(X, y, X, learning_rate=bound * 0.9999, **settings)
    with pytest.warns(DivergenceWarning, match=re.escape(f"below {bound:.6g}")):
        actual = edgecore.fit_predict(X, y, X, learning_rate=bound * 1.0001, **settings)
    reference.assert_predictions(actual, X, y, X, learning_rate=bound * 1.0001, **settings)


def test_an_overflow_names_the_bound_and_keeps_the_rows():
    model = MomentumRegressor(10, 0, 0, 1000).partial_fit([[1], [2]], [1, 2])
    with pytest.raises(ValueError, match=r"a weight overflows.*below 2 "):
        model.predict([[1]])
    with pytest.warns(DivergenceWarning), pytest.raises(ValueError, match=r"row 0.*below 2 "):
        model.set_params(n_iter=300).predict([[1e100]])
    assert model.set_params(learning_rate=1).predict([[3]]) == pytest.approx([3])


@pytest.mark.parametrize(("cut", "n", "d"), [(50, 90, 4), (8, 20, 60), (30, 70, 50), (5, 90, 40)])
def test_merge_gives_the_model_of_both_and_changes_neither(cut, n, d, rng):
    X, y = log(rng, n, d)
    a, b = (MomentumRegressor(l2=0.1).fit(X[s], y[s]) for s in (slice(cut), slice(cut, n)))
    before = a.coef_, b.coef_
    for merged in (a.merge(b), pickle.loads(pickle.dumps(b)).merge(a)):
        reference.assert_predictions(merged.predict(X + 1), X, y, X + 1, l2=0.1)
        assert merged.rows_used_ == n
    assert np.array_equal(before, (a.coef_, b.coef_))
    assert (MomentumRegressor(l2=0.1).merge(a).coef_ == a.coef_).all()


def test_merge_refuses_other_settings_or_columns(rng):
    model = MomentumRegressor().fit(*log(rng, 9, 2))
    with pytest.raises(ValueError, match="differ in l2"):
        model.merge(MomentumRegressor(l2=1).fit(*log(rng, 9, 2)))
    with pytest.raises(ValueError, match="number of features: 2 and 3"):
        model.merge(MomentumRegressor().fit(*log(rng, 9, 3)))


@pytest.mark.parametrize("d", [3, 70])
def test_forgetting_a_quarter_equals_repeating_the_new_rows_four_times(d, rng):
    X, y = log(rng, 30, d)
    model = MomentumRegressor(l2=0.1).fit(X[:20], y[:20]).forget(0.25).partial_fit(X[20:], y[20:])
    rows = np.r_[:20, np.tile(np.r_[20:30], 4)]
    reference.assert_predictions(model.predict(X), X[rows], y[rows], X, l2=0.1)


def test_a_forgotten_glitch_leaves_no_trace(rng):
    X, y = log(rng, 30, 2)
    for fade in (lambda m: m.forget(0), lambda m: m.forget(1e-200).forget(1e-200)):
        model = fade(MomentumRegressor().fit([[1e18, 0], [0, 1]], [0, 1])).partial_fit(X, y)
        reference.assert_predictions(model.predict(X), X, y, X)


@pytest.mark.parametrize(("stuck", "unit"), [(0, 1), (20.1, 1), (0, 1e40)])
def test_a_sensor_that_stays_stuck_under_forgetting_keeps_a_sane_weight(stuck, unit, rng):
    X = rng.normal(size=(50, 2)) + np.array([0, stuck])
    model = MomentumRegressor().fit(X * [1, unit], X @ [1, 2])
    for _ in range(2600):
        X = np.c_[rng.normal(size=5), np.full(5, stuck)]
        model.forget(0.5).partial_fit(X, X @ [1, 2] + 0.01 * rng.normal(size=5))
        assert np.abs(model.coef_ * [1, unit]).max() < 3
    assert model.coef_[1] * unit == pytest.approx(2, abs=0.01)


def test_results_do_not_depend_on_the_thread_count(rng, set_threads):
    X, y = log(rng, 150_000, 6)
    quality = rng.random(len(X)) > 0.1
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append(edgecore.fit_predict(X, y, X, quality=quality))
    assert (results[0] == results[1:]).all()
    reference.assert_predictions(results[0], X, y, X, quality)


def test_a_long_stream_keeps_its_accuracy_and_its_size(rng):
    X, y = log(rng, 20_000, 3)
    X[:, 0] += 1.7e9
    model = MomentumRegressor()
    for i in range(len(X)):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    reference.assert_predictions(model.predict(X), X, y, X)
    assert len(pickle.dumps(model)) == len(pickle.dumps(MomentumRegressor().fit(X[:9], y[:9])))


@pytest.mark.parametrize("collinear", [False, True])
def test_many_features_converge_to_the_least_norm_solution(collinear, rng):
    X, y = log(rng, 1200, 780)
    X[:, 0] = X[:, 1] if collinear else X[:, 0]
    reference.assert_predictions(edgecore.fit_predict(X, y, X[:9] + 1), X, y, X[:9] + 1)


def test_celsius_beside_fahrenheit_in_float32_gives_sane_predictions(rng):
    celsius = rng.uniform(10, 30, 500)
    X = np.c_[celsius, celsius * 1.8 + 32].astype(np.float32)
    model = MomentumRegressor().fit(X, 2 * celsius + rng.normal(size=500))
    np.testing.assert_allclose(model.coef_, [1, 1 / 1.8], rtol=0.02)
    assert model.predict([[20, 68.1]]) == pytest.approx([40], abs=0.3)


def test_sizes_past_the_limit_are_refused_before_any_work():
    X = np.broadcast_to(0.0, (30_000, 30_000))
    with pytest.raises(ValueError, match="at most 20,000"):
        MomentumRegressor().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="limit is 4,096"):
        MomentumRegressor().fit(X[:, :2], X)


def test_a_wide_column_among_the_subnormals_is_named(rng):
    X, y = log(rng, 5, 40)
    X[:, 7] *= 1e-315
    with pytest.raises(ValueError, match="column 7 varies by less than"):
        MomentumRegressor().fit(X, y)


def test_an_intercept_that_overflows_is_an_error_though_predictions_work():
    model = MomentumRegressor().fit([[2.0**40], [2.0**40 + 1]], [0, 1e300])
    assert model.predict([[2.0**40 + 2]]) == pytest.approx([2e300])
    with pytest.raises(ValueError, match="intercept overflows"):
        model.export_c("huge")


def test_targets_names_the_columns_of_an_array_and_later_ones_are_matched(rng):
    X, y = log(rng, 20, 2)
    model = MomentumRegressor().fit(X[:9], np.c_[y, -y][:9], targets=["up", "down"])
    model.partial_fit(X[9:], np.c_[-y, y * 0, y][9:], targets=["down", "other", "up"])
    whole = MomentumRegressor().fit(X, np.c_[y, -y])
    assert model.target_names_ == ("up", "down")
    np.testing.assert_allclose(model.coef_, whole.coef_)
    score = model.score(X, np.c_[-y, y], targets=["down", "up"])
    assert score == pytest.approx(whole.score(X, np.c_[y, -y]))
    for call in (model.partial_fit, model.score):
        with pytest.raises(ValueError, match="the model predicts"):
            call(X, np.c_[y, y], targets=["up", "left"])
    with pytest.raises(ValueError, match="targets lists 2"):
        model.fit(X, y, targets=["up", "down"])
    with pytest.raises(TypeError, match="list of names"):
        model.fit(X, y, targets="y")


def test_merge_refuses_other_targets_and_joins_the_logs(rng):
    a, b = (MomentumRegressor().fit(*log(rng, 9, 2), targets=[name]) for name in ("co", "no2"))
    with pytest.raises(ValueError, match="differ in their targets"):
        a.merge(b)
    b.target_names_ = ["co"]
    a.log_ = Log(valid=("dev=A",), missing=("7",))
    b.log_ = Log(valid=("dev=B", "ok=1"), missing=("8", "7"))
    assert a.merge(b).log_ == Log(valid=("dev=A", "ok=1"), missing=("7", "8"))


def test_fit_from_takes_the_rows_and_keeps_its_own_settings(rng):
    X, y = log(rng, 30, 3)
    model = MomentumRegressor(l2=0.1).fit(*log(rng, 9, 2))
    assert model.fit_from(MomentumRegressor().partial_fit(X, y)) is model
    reference.assert_predictions(model.predict(X), X, y, X, l2=0.1)


def test_an_unfitted_model_raises_our_error_which_is_scikit_learns_too():
    theirs = pytest.importorskip("sklearn.exceptions").NotFittedError
    with pytest.raises(edgecore.NotFittedError) as caught:
        MomentumRegressor().predict([[1]])
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, theirs)
        assert isinstance(error, edgecore.NotFittedError)


def test_weights_may_decay_through_the_subnormals(rng):
    X, y = log(rng, 30_000, 2)
    weights = 0.97 ** np.arange(len(X))[::-1]
    model = MomentumRegressor().fit(X, y, sample_weight=weights)
    recent = MomentumRegressor().fit(X[-2000:], y[-2000:], sample_weight=weights[-2000:])
    np.testing.assert_allclose(model.coef_, recent.coef_, rtol=1e-12)
    assert model.rows_used_ == np.count_nonzero(weights)


def test_a_series_names_its_target_unless_it_has_no_name(rng):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    X, y = log(rng, 9, 2)
    assert MomentumRegressor().fit(X, pl.Series(y)).target_names_ is None
    model = MomentumRegressor().fit(X, pd.Series(y, name=3))
    assert model.partial_fit(X, pd.DataFrame({3: y})).target_names_ == ("3",)
    with pytest.raises(ValueError, match="differ in their targets"):
        model.partial_fit(X, pd.Series(y, name=4))


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-200, 0), (1e200, 0), (1, 2.0**40)])
def test_score_keeps_its_digits_at_any_unit_and_after_a_light_outlier(unit, offset, rng):
    X, y = log(rng, 200, 2)
    y, weights = np.r_[1e9, y[1:]].round(), np.r_[1e-30, np.ones(199)]
    model = MomentumRegressor().fit(X[1:], y[1:] * unit + offset)
    residuals = (model.predict(X) - offset) / unit - y
    expected = 1 - weights @ residuals**2 / (weights @ (y - y[1:].mean()) ** 2)
    assert model.score(X, y * unit + offset, None, weights) == pytest.approx(expected, abs=1e-12)
    with pytest.raises(ValueError, match="y has inf at row 7"):
        model.score(X, np.where(np.arange(200) == 7, np.inf, y))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.forget(1.5), "from 0 to 1, not 1.5"),
        (lambda model: model.merge([1]), "merges with another, not with list"),
        (lambda model: model.set_params(alpha=1), "'alpha' is not a setting"),
        (lambda model: model.fit([[1]], [1], columns=[0]), "columns must be a list of names"),
        (lambda model: model.fit([[1]], [1], targets=[0]), "targets must be a list of names"),
        (lambda model: setattr(model, "target_names_", ["a", "b"]), "2 names for 1 targets"),
        (lambda model: setattr(model, "log_", {}), "must be a Log, not dict"),
        (lambda model: setattr(model, "record_", []), "must be a Record, not list"),
        (
            lambda model: model.merge(MomentumRegressor().fit([[1]], [1], columns=["a"])),
            "only one of the models has column names",
        ),
    ],
)
def test_a_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(MomentumRegressor().fit([[1], [2]], [1, 2]))
