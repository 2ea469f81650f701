"""Selection, screens and scores, on every CPU path. These need only NumPy and run emulated too."""

import itertools
import sys
from functools import partial

import awkward
import numpy as np
import pytest
import reference

import edgecore
from edgecore._prune import Labeller, screen_names
from edgecore.inputs.arrays import NotFiniteError
from edgecore.kernels._linear import LAYOUTS
from edgecore.pruning import ties

pytestmark = pytest.mark.usefixtures("path")
SCREENS = screen_names()


def labels_by(screen, X, W, bias, planned=sys.maxsize, ratio=0):
    kept = ties.select_rows(W, ratio)
    labeller = Labeller(W, kept, kept, len(W), bias, ties.winner, planned, screen=screen)
    return labeller.label(X)


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_every_screen_gives_the_reference_labels(kind, rng):
    for d, c in [(1, 2), (2, 3), (7, 2), (16, 5), (33, 13), (100, 2), (130, 26), (600, 3)] * 2:
        X, W, bias = kind(rng, 70, d, c)
        expected = reference.labels(X, W, 0, bias)
        for screen in SCREENS:
            actual = labels_by(screen, X, W, bias, rng.choice([1, sys.maxsize]))
            assert (actual == expected).all(), (d, c, screen)


@pytest.mark.parametrize("kind", [awkward.gaussian, awkward.near_ties, awkward.small_integers])
def test_every_screen_reads_only_the_kept_columns_around_every_tile_edge(kind, rng):
    sizes = [*awkward.EDGES, 48, 49, 96, 97, 130]
    for n, d, c in zip(*(rng.permutation(sizes) for _ in "ndc"), strict=True):
        X, W, bias = kind(rng, n, d + 16 * rng.integers(3), c)
        ratio = rng.choice([0.05, 0.3, 0.6, 0.9])
        dtype = rng.choice(["f8", "f4", "f2", "i2", "u1", "i4"])
        X = (X if "f" in dtype else np.clip(X * 20 + 100, 0, 255)).astype(dtype)
        W = awkward.guarded(W.astype(rng.choice(["f4", "f8"])), rng.choice(["C", "F"]))
        if "f" in dtype:
            X[:, np.setdiff1d(range(len(W)), reference.kept_rows(W, ratio))] = np.nan
        X, expected = awkward.guarded(X), reference.labels(X, W, ratio, bias)
        for screen in SCREENS:
            actual = labels_by(screen, X, W, bias, rng.choice([n, sys.maxsize]), ratio)
            assert (actual == expected).all(), (X.shape, c, ratio, dtype, screen)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("d", [150, 333, 1024])
def test_every_screen_labels_long_rows_whose_block_outgrows_the_cache(d, dtype, rng):
    X, W, bias = awkward.near_ties(rng, 147, d, 9)
    X = X.astype(dtype)
    X[:, np.setdiff1d(range(d), reference.kept_rows(W, 0.3))] = np.nan
    X, expected = awkward.guarded(X), reference.labels(X, W, 0.3, bias)
    for screen in SCREENS:
        assert (labels_by(screen, X, W, bias, ratio=0.3) == expected).all(), screen


@pytest.mark.parametrize("screen", SCREENS)
def test_every_screen_reports_the_first_row_that_is_not_finite(screen, rng):
    X, W, bias = awkward.gaussian(rng, 301, 40, 3)
    for _ in range(20):
        bad, rows = X.copy(), rng.integers(len(X), size=3)
        bad[rows, rng.integers(40)] = np.nan
        with pytest.raises(NotFiniteError) as error:
            labels_by(screen, bad, W, bias)
        assert error.value.row == rows.min()


@pytest.mark.parametrize("n", [1, 70])
def test_with_no_feature_left_the_bias_is_the_score(n):
    model = edgecore.prune(np.ones((20, 3)), 1, bias=[1, 3, 2])
    assert model.decision_function(np.ones((n, 20))).tolist() == [[1, 3, 2]] * n
    assert model.predict(np.ones((n, 20))).tolist() == [1] * n


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_both_interfaces_give_the_reference_labels_around_every_tile_edge(kind, rng):
    shapes = zip(*(rng.permutation([*awkward.EDGES, 129, 200]) for _ in "ndc"), strict=True)
    for n, d, c in shapes:
        X, W, bias = kind(rng, n, d, c)
        ratio = rng.choice([0, 0, 0.3, 0.9])
        X, W = awkward.guarded(X), awkward.guarded(W, rng.choice(["C", "F"]))
        expected = reference.labels(X, W, ratio, bias)
        assert (edgecore.prune_predict(X, W, ratio, bias=bias) == expected).all(), (n, d, c)
        assert (edgecore.prune(W, ratio, bias=bias).predict(X) == expected).all(), (n, d, c)


@pytest.mark.parametrize("kind", [awkward.small_integers, awkward.short_decimals])
def test_ties_in_the_decimals_stay_ties(kind, rng):
    for _ in range(25):
        X, W, _ = kind(rng, *rng.integers(1, [20, 9, 9]))
        ratio = rng.integers(0, 11) / 10
        assert edgecore.prune_predict(X, W, ratio).tolist() == reference.decimal_labels(X, W, ratio)


@pytest.mark.parametrize("layout", awkward.LAYOUTS)
def test_dtype_and_layout_change_nothing(layout, rng):
    for dtype in awkward.DTYPES:
        for n, d, ratio in [(3, 5, 0.3), (37, 3, 0), (67, 41, 0.3), (32, 90, 0.9)]:
            X = awkward.LAYOUTS[layout](
                rng.uniform(-100 * ("u" not in dtype), 100, (n, d)).astype(dtype)
            )
            W = rng.normal(size=(d, 13)).astype(rng.choice(["f4", "f8"]))
            model = edgecore.prune(awkward.LAYOUTS[layout](W), ratio)
            assert (model.predict(X) == reference.labels(X, W, ratio)).all(), (dtype, n, d)
            kept = reference.kept_rows(W, ratio)
            expected = X.astype(float)[:, kept] @ W[kept].astype(float)
            np.testing.assert_allclose(model.decision_function(X), expected, rtol=0, atol=1e-10)


def test_every_float16_is_read_exactly():
    X = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = X[np.isfinite(X)].reshape(-1, 16)
    model = edgecore.prune(np.eye(16), 0)
    assert (model.decision_function(X) == X).all()
    assert (model.predict(X) == X.argmax(axis=1)).all()


def test_scores_and_probabilities_around_every_tile_edge(rng):
    for n, d, c in zip(*(rng.permutation(awkward.EDGES) for _ in "ndc"), strict=True):
        X, W, bias = awkward.gaussian(rng, n, d, c)
        model, kept = edgecore.prune(W, 0.4, bias=bias), reference.kept_rows(W, 0.4)
        scores = X[:, kept] @ W[kept] + bias
        np.testing.assert_allclose(model.decision_function(awkward.guarded(X)), scores, atol=1e-12)
        softmax = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(model.predict_proba(X), softmax, rtol=1e-11)


@pytest.mark.parametrize("n", [1, 2, 7, 27, 130])
@pytest.mark.parametrize("d", [9, 70, 610])
def test_scores_for_few_and_many_rows_features_and_classes(n, d, rng):
    for c, ratio in itertools.product([1, 2, 3, 6, 9, 27, 50], [0.02, 0.6]):
        X, W, bias = awkward.gaussian(rng, n, d, c)
        X, model = X.astype(rng.choice(["f8", "f4"])), edgecore.prune(W, ratio, bias=bias)
        expected = X[:, model.kept_].astype(float) @ W[model.kept_] + bias
        X[:, np.setdiff1d(range(d), model.kept_)] = np.nan
        actual = model.decision_function(awkward.guarded(X))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11)
        row, column = rng.integers(n), rng.choice(model.kept_)
        X[row, column] = np.inf
        with pytest.raises(ValueError, match=f"row {row}, column {column};"):
            model.decision_function(X)


def test_norms_that_differ_in_their_last_bits_are_cut_by_the_rule(rng):
    for c in (1, 3, 40):
        for _ in range(20):
            row = rng.random(c)
            W = np.array([rng.permutation(row) for _ in range(12)])
            W *= 1 + rng.integers(-4, 5, (12, 1)) * reference.EPSILON
            W, ratio = np.asarray(W, order=rng.choice(["C", "F"])), rng.random()
            assert edgecore.prune(W, ratio).kept_.tolist() == reference.kept_rows(W, ratio)


@pytest.mark.parametrize("n", [1, 7, 300])
def test_a_class_ties_with_a_best_one_of_huge_magnitude_even_from_below_a_third(n):
    W = np.array([[0, 0, 1e20], [0, 0, -1e20], [0, 0.9, 1]])
    assert edgecore.prune_predict(np.ones((n, 3)), W, 0).tolist() == [0] * n
    for screen in SCREENS:
        assert labels_by(screen, np.ones((n, 3)), W / 1e12, None).tolist() == [0] * n


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n", [1, 5, 70, 250])
@pytest.mark.parametrize("c", [1, 3, 30])
def test_a_value_that_is_not_finite_counts_only_in_a_kept_column(value, n, c, rng):
    X, W, _ = awkward.gaussian(rng, n, 20, c)
    W[[4, 5]] = 0  # the first goes; the second is kept, though nothing depends on it
    X[:, 4] = value
    model = edgecore.prune(W, 0.05)
    calls = [lambda X: edgecore.prune_predict(X, W, 0.05), model.predict, model.decision_function]
    for dtype in ("f8", "f4", "f2"):
        X = X.astype(dtype)
        assert (model.predict(X) == reference.labels(X, W, 0.05)).all()
        bad = X.copy()
        bad[n // 2 :, 5] = value
        for call in calls:
            with pytest.raises(ValueError, match=f"row {n // 2}, column 5"):
                call(bad)


def test_the_integer_screen_hands_over_when_it_leaves_many_rows_open(path, rng, set_threads):
    if not path.startswith("avx"):
        pytest.skip("only x86 chooses int16")
    set_threads(1)
    X, W, _ = awkward.gaussian(rng, 1500, 200, 60)
    W[:, :20] = W[:, :1] + 1e-3 * rng.normal(size=(200, 20))  # too close for int16
    W[0, :20], X[:, 0] = 5, -30
    every = np.arange(200)
    labeller = Labeller(W, every, every, 200, None, ties.winner, len(X))  # too few to race
    assert (labeller.label(X) == reference.labels(X, W, 0)).all()
    assert labeller.handovers == 0
    X[700:, 0] = 30  # from here those classes lead
    assert (labeller.label(X) == reference.labels(X, W, 0)).all()
    assert labeller.handovers == 1


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("n", "dtype"), [(90, "f4"), (9001, "f8"), (9001, "i4")])
def test_a_race_changes_no_label_or_error_and_is_run_once(n, dtype, threads, rng, set_threads):
    set_threads(threads)
    X, W, bias = awkward.gaussian(rng, n, 40, 12)
    X, every = (9 * X).astype(dtype), np.arange(40)
    expected = reference.labels(X, W, 0, bias)
    make = partial(Labeller, W, every, every, 40, bias, ties.winner, sys.maxsize)
    labeller = make()
    for _ in range(80):
        assert (labeller.label(X) == expected).all()
    (winner,) = labeller.winners()
    assert (labeller.label(X[1:]) == expected[1:]).all()
    assert labeller.winners() == [winner]
    for row in rng.integers(n, size=8):
        bad = X.astype(float)
        bad[row::7, 5] = np.nan
        with pytest.raises(NotFiniteError) as error:
            make().label(bad)
        assert error.value.row == row


def test_a_job_too_short_to_repay_a_race_has_none(rng):
    X, W, _ = awkward.gaussian(rng, 50, 30, 4)
    labeller = Labeller(W, np.arange(30), np.arange(30), 30, None, ties.winner, len(X))
    for _ in range(80):
        labeller.label(X)
    assert labeller.winners() == []


@pytest.mark.parametrize("row", [[1.5, -2.0, 3], [2**60, 1, 0.0], [True, 0.5, np.float32(2)]])
def test_lists_of_numbers_are_read_as_numpy_reads_them(row):
    model, X = edgecore.prune(np.eye(3), 0), [[0.0, 1.0, 0.0], row]
    assert (model.decision_function(X) == np.array(X, float)).all()
    assert model.predict(X).tolist() == np.argmax(X, 1).tolist()
    with pytest.raises(ValueError, match="NaN at row 1, column 2"):
        model.predict([X[0], [*row[:2], np.nan]])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict([row[:2]])


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout != "in place"])
def test_every_layout_gives_the_scores_around_every_tile_edge(layout, rng):
    for n, d, c in zip(*(rng.permutation([*awkward.EDGES, 130, 300]) for _ in "ndc"), strict=True):
        d, c = (d + 8, min(c, 48)) if layout == "windows" else (d + 1, c)
        X, W, bias = awkward.gaussian(rng, n, d, c)
        X, model = (9 * X).astype(rng.choice(["f8", "f4", "i4"])), edgecore.prune(W, 0.4, bias=bias)
        model._labeller.linear.layout = layout
        expected = X[:, model.kept_].astype(float) @ W[model.kept_] + bias
        np.testing.assert_allclose(model.decision_function(awkward.guarded(X)), expected, 0, 1e-11)
        X, row = X.astype(float), rng.integers(n)
        X[row:, model.kept_[-1]] = np.nan
        with pytest.raises(ValueError, match=f"row {row}, column {model.kept_[-1]};"):
            model.decision_function(X)


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout != "windows"])
def test_every_layout_gives_the_predictions(layout, rng):
    shapes = zip(*(rng.permutation(awkward.EDGES) for _ in "nd"), strict=True)
    for n, d in [*shapes, *[(37, 270), (8300, 11)] * 4]:
        X, W, _ = awkward.gaussian(
            rng, max(n, 400), d, 1 if layout == "in place" else rng.integers(1, 6)
        )
        model = edgecore.MomentumRegressor().fit(X + 50, X @ W)
        model._state.predictor(model._settings()).layout = layout
        rows = (50 + 9 * X[:n]).astype(rng.choice(["f8", "f4", "i2"]))
        actual = model.predict(awkward.guarded(rows, rng.choice(["C", "F"])))
        np.testing.assert_allclose(actual, (rows.astype(float) - 50) @ W, 0, 1e-9)
        rows, row = rows.astype(float, rng.choice(["C", "F"])), rng.integers(n)
        rows[row, 0] = np.nan  # which a load that runs past the row before must not count
        with pytest.raises(ValueError, match=f"row {row}, column 0;"):
            model.predict(rows)
        used = np.arange(n) != row
        assert n < 3 or model.score(rows, (rows - 50) @ W, used) == pytest.approx(1)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_predictions_find_shuffled_columns_among_others_that_are_not_finite(dtype, rng):
    shapes = zip(*(rng.permutation(awkward.EDGES) for _ in "nd"), strict=True)
    for n, d in [*shapes, (37, 270), (8300, 11)]:
        X, W, _ = awkward.gaussian(rng, 400, d, 1)
        names = [f"x{j}" for j in range(rng.choice([d, d + 1, 4 * d - 1, 4 * d]))]
        places = rng.permutation(len(names))[:d]
        model = edgecore.MomentumRegressor().fit(X + 50, X @ W, columns=[names[j] for j in places])
        table = rng.choice([np.nan, np.inf] if "f" in dtype else [7], (n, len(names))).astype(dtype)
        table[:, places] = rng.integers(100, size=(n, d))
        actual = model.predict(awkward.guarded(table), columns=names)
        np.testing.assert_allclose(actual, (table[:, places] - 50.0) @ W, 0, 1e-9)
        table, row = table.astype(float), rng.integers(n)
        table[row, places[0]] = np.nan
        with pytest.raises(ValueError, match=f"row {row}, column {places[0]} "):
            model.predict(table, columns=names)


def test_a_layout_that_cannot_read_the_input_is_not_forced():
    model = edgecore.prune(np.eye(20), 0)
    model._labeller.linear.layout = "windows"
    with pytest.raises(ValueError, match="'windows' cannot read"):
        model.decision_function(np.ones((5, 20), order="F"))


def test_probabilities_have_all_their_digits_down_to_underflow():
    x = np.r_[-np.geomspace(1e-18, 750, 4001), -1e308]
    actual = edgecore.prune([[1.0, 0]], 0).predict_proba(x[:, None])[:, 0]
    np.testing.assert_allclose(actual, np.exp(x) / (1 + np.exp(x)), 1e-15, 1e-323)


@pytest.mark.parametrize("dtype", [*awkward.DTYPES, "u4", "u8", ">f2", ">f4", ">u4", ">i8", ">g"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_many_blocks_of_any_dtype_are_read_as_numpy_converts_them(dtype, order, rng):
    X = rng.integers(0, 256, (700, 70 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    if X.dtype.kind in "fb":
        X = (rng.normal(size=X.shape) * rng.integers(2, size=X.shape)).astype(dtype)
    for kept in (np.arange(70), np.array([3, 68])):
        model = edgecore.PrunedClassifier(np.eye(len(kept)), None, kept, 70)
        expected = X[:, kept].astype(float)
        assert (model.decision_function(awkward.guarded(X, order)) == expected).all()
        reversed_ = model.decision_function(X[:, ::-1], columns=range(69, -1, -1))
        assert (reversed_ == expected).all()
