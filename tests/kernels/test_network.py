import math
from itertools import pairwise

import numpy as np
import pytest
import reference

import edgecore


def network(rng, widths):
    return [
        (rng.normal(size=(k, c)) / max(k, 1) ** 0.5, rng.normal(size=c))
        for k, c in pairwise(widths)
    ]


def model_of(layers, kept=None, d=None, means=None):
    k = len(layers[0][0])
    kept = np.arange(k) if kept is None else kept
    return edgecore.PrunedClassifier(*layers[-1], kept, d or k, hidden=layers[:-1], means=means)


def hidden_values(layers, X):
    for W, bias in layers[:-1]:
        sums = [math.fsum([*(row * W[:, j]), bias[j]]) for row in X for j in range(len(bias))]
        X = np.maximum(np.reshape(sums, (len(X), len(bias))), 0)
    return X


def labels_of(layers, X):
    values = hidden_values(layers, X.astype(np.float64))
    return list(reference.labels(values, layers[-1][0], 0, layers[-1][1]))


@pytest.mark.parametrize("seed", range(24))
def test_any_shape_dtype_and_layout_gives_the_rules_labels_and_the_scores(path, seed):
    rng = np.random.default_rng(seed)
    widths = rng.choice([1, 2, 5, 7, 16, 17, 33, 70], rng.integers(3, 6))
    layers, n, d = (
        network(rng, widths),
        rng.choice([1, 2, 4, 17, 65, 130]),
        widths[0] + seed % 3 * 9,
    )
    kept = np.sort(rng.permutation(d)[: widths[0]])
    dtype = ["f4", "f8", "f2", "i2", "u1", ">i4"][seed % 6]
    X = np.array(np.abs(rng.normal(size=(n, d)) * 3), dtype, order="CF"[seed // 6 % 2])
    model = model_of(layers, kept, d, X[:, kept].mean(axis=0, dtype=float) if seed % 5 else None)
    assert model.predict(X).tolist() == labels_of(layers, X[:, kept])
    scores = hidden_values(layers, X[:, kept].astype(float)) @ layers[-1][0] + layers[-1][1]
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-12)
    odds = np.exp(scores)
    np.testing.assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1)[:, None], atol=1e-12)


@pytest.mark.parametrize("kind", ["plain", "offset", "units", "tiny", "huge", "cancelling"])
def test_rows_at_any_distance_from_a_boundary_get_the_rules_label(path, kind, rng):
    layers = network(rng, [12, 20, 9, 3])
    X, means = rng.normal(size=(400, 12)) * 3, None
    (W, bias), last = layers[0], layers[-1]
    if kind == "offset":
        layers[0], X, means = (W, bias - 1e6 * W.sum(axis=0)), X + 1e6, np.full(12, 1e6 + 0.1)
    elif kind == "units":
        units = 10.0 ** rng.uniform(-25, 25, 12)
        layers[0], X = (W / units[:, None], bias), X * units
    elif kind in ("tiny", "huge"):
        scale = 1e-42 if kind == "tiny" else 1e38
        layers[0], layers[1] = (W * scale, bias * scale), (layers[1][0] / scale, layers[1][1])
    elif kind == "cancelling":
        layers[0] = np.c_[W, W[:, :1], W[:, :1] * (1 + 1e-9)], np.r_[bias, 50, 50]
        layers[1] = np.r_[layers[1][0], np.outer([1e3, -1e3], last[0][:, 0])], layers[1][1]
    layers[-1] = last[0], -(hidden_values(layers, X) @ last[0]).mean(axis=0)
    model = model_of(layers, means=means)
    labels = model.decision_function(X).argmax(axis=1)
    low, high = X[labels == labels[0]][:3], X[labels != labels[0]][:3]
    rows = []
    for _ in range(56):
        rows.append(middle := (low + high) / 2)
        is_low = (model.decision_function(middle).argmax(axis=1) == labels[0])[:, None]
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    rows = np.concatenate(rows)
    expected = labels_of(layers, rows)
    assert model.predict(rows).tolist() == expected
    for start in range(0, len(rows), 16):  # a new model tries int16 first, on whole blocks
        block = np.tile(rows[start : start + 16], (8, 1))
        assert model_of(layers, means=means).predict(block).tolist() == expected[start:][:16] * 8
    assert [model.predict(row[None])[0] for row in rows] == expected
    assert model._labeller.rechecks[2] > 0


@pytest.mark.parametrize("large", [0, 1000, 1999])
@pytest.mark.parametrize("n", [1, 70])
def test_small_inputs_that_a_large_one_swallows_in_float32_still_count(path, large, n):
    X = np.full((n, 2000), 0.99 * 2.0**-24, np.float32)
    X[:, large] = 1
    for rival, label in ((1970, 0), (1990, 1)):  # the small ones add up to 1,979
        last = np.array([[1.0, 0]]), np.array([0, 1 + rival * 2.0**-24])
        assert set(model_of([(np.ones((2000, 1)), np.zeros(1)), last]).predict(X)) == {label}


def test_narrow_screens_settle_most_rows_even_at_an_offset_and_beside_a_masked_class(path, rng):
    layers = network(rng, [30, 20, 4])
    layers[0] = layers[0][0], -1000 * layers[0][0].sum(axis=0)
    layers[1][1][2] = -1e30
    model = model_of(layers, means=np.full(30, 1000.0))
    assert 2 not in model.predict(rng.normal(1000, 1, size=(2000, 30)))
    assert max(model._labeller.rechecks) < 100
    assert model._labeller.rechecks[2] == 0


def test_a_tie_in_the_decimals_goes_to_the_first_class(path):
    model = model_of([(np.eye(2), np.zeros(2)), (np.array([[0.3, 0], [0, 0.1]]), np.zeros(2))])
    assert model.predict([[1, 3], [1, 3.000001], [-1, -1]] * 9).tolist() == [0, 1, 0] * 9


@pytest.mark.parametrize("widths", [[0, 3, 2], [3, 0, 2], [3, 4, 0, 5, 2], [0, 0, 1]])
@pytest.mark.parametrize("n", [0, 1, 70])
def test_a_layer_may_be_empty(path, rng, widths, n):
    layers, X = network(rng, widths), rng.normal(size=(n, 3))
    model = model_of(layers, d=3)
    scores = hidden_values(layers, X[:, : widths[0]]) @ layers[-1][0] + layers[-1][1]
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-12)
    assert model.predict(X).tolist() == scores.argmax(axis=1).tolist()


@pytest.mark.parametrize("method", ["predict", "decision_function"])
@pytest.mark.parametrize("n", [1, 300])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "NaN at row {}, column 2"),
        (-np.inf, "-inf at row {}"),
        (-1e308, "row {} of X overflows"),
    ],
)
def test_the_first_row_that_is_not_finite_is_named(path, rng, method, n, value, message):
    layers = [(np.full((2, 3), 9.0), np.zeros(3)), (np.eye(3), np.zeros(3))]
    X = rng.normal(size=(n, 3))
    X[:, 1], X[n // 2 :, 2] = np.nan, value
    with pytest.raises(ValueError, match=message.format(n // 2)):
        getattr(model_of(layers, [0, 2], 3), method)(X)


def test_threads_change_no_label_and_no_digit(rng, set_threads):
    model, X = model_of(network(rng, [40, 32, 16, 5])), rng.normal(size=(8193, 40))
    results = []
    for threads in 1, 3:
        set_threads(threads)
        results.append((model.predict(X).tolist(), model.decision_function(X).tolist()))
    assert results[0] == results[1]


def test_layers_that_do_not_fit_together_are_refused():
    with pytest.raises(ValueError, match=r"layer 0 are \(2, 4\), but the next layer takes 3"):
        edgecore.PrunedClassifier(np.eye(3), None, [0, 1], 2, hidden=[(np.ones((2, 4)), [0] * 4)])
