import pickle

import awkward
import numpy as np
import pytest
import reference

import edgecore

W = np.array([[1.0, 0], [0, 0.1], [0, 2]])


def test_lists_go_in_and_integer_labels_come_out():
    labels = edgecore.prune_predict([[1, 99, 0], [0, 0, 1]], W.tolist(), 0.4)
    assert labels.tolist() == [0, 1]
    assert labels.dtype == np.intp


@pytest.mark.parametrize("nothing", [[], np.empty((0, 3)), np.empty((0, 3), "i8")])
def test_zero_samples_give_an_empty_result(nothing):
    model = edgecore.prune(W, 0.4)
    assert edgecore.prune_predict(nothing, W, 0.4).shape == model.predict(nothing).shape == (0,)
    assert model.predict_proba(nothing).shape == (0, 2)


@pytest.mark.parametrize(
    ("X", "W", "ratio", "bias", "message"),
    [
        (np.ones((4, 2)), W, 0, None, r"X is \(4, 2\) and W is \(3, 2\), so pass W\.T"),
        (np.ones((3, 4)), W, 0, None, r"so pass X\.T"),
        (np.ones(3), W, 0, None, r"not \(3,\)"),
        (np.ones((1, 3)), W, 0, [1, 2, 3], r"bias is \(3,\) but W is \(3, 2\).*W\.T"),
        (np.ones((1, 3)), W, 0, [1, np.inf], "bias has inf at row 1"),
        (np.ones((1, 3)), W, 1.5, None, "from 0 to 1, not 1.5"),
        (np.ones((1, 3)), W, np.nan, None, "from 0 to 1, not nan"),
        (np.ones((1, 3)), W * [[1], [np.nan], [1]], 0.4, None, "W has NaN at row 1, column 0"),
        (np.ones((1, 3)), np.ones((3, 0)), 0, None, "at least one feature and one class"),
        ([[1, 2, 3], [1, 2]], W, 0, None, "X must hold numbers, in rows of equal length"),
        ([["1", "2", "3"]], W, 0, None, "X must hold real numbers"),
        (np.ones((1, 3), complex), W, 0, None, "X must hold real numbers"),
        ([[0, 0, 0], [1, 1, 1e308]], W, 0, None, "score of row 1 of X overflows"),
        (np.ma.masked_equal([[1, 2, 3]], 3), W, 0, None, "NaN at row 0, column 2"),
    ],
)
def test_bad_input_is_named(X, W, ratio, bias, message):
    with pytest.raises(ValueError, match=message):
        edgecore.prune_predict(X, W, ratio, bias=bias)


def test_a_magnitude_that_overflows_is_an_error_even_if_the_score_is_zero():
    model = edgecore.prune([[1.0, 0], [-1.0, 0]], 0)
    for call in (model.predict, model.decision_function, model.predict_proba):
        with pytest.raises(ValueError, match="row 0 of X overflows"):
            call([[1e308, 1e308]])


def test_the_softmax_cannot_overflow():
    model = edgecore.prune([[1.0, -1.0]], 0)
    assert model.predict_proba([[1e308], [-800], [0]]).tolist() == [[1, 0], [0, 1], [0.5, 0.5]]


def test_a_model_is_immutable_and_owns_its_weights():
    weights = W.copy()
    model = edgecore.prune(weights, 0.4)
    weights[:] = -weights
    assert model.predict([[1, 0, 0]]).tolist() == [0]
    with pytest.raises(AttributeError):
        model.kept_ = [0]
    with pytest.raises(ValueError, match="read-only"):
        model.kept_[0] = 1


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_model_shows_its_parts_and_pickles(protocol):
    model = edgecore.prune(W, 0.4, bias=[0, 1], classes=["a", "b"], feature_names=["x", "y", "z"])
    model = pickle.loads(pickle.dumps(model, protocol))
    assert model.coef_.tolist() == [[1, 0, 0], [0, 0, 2]]
    assert model.intercept_.tolist() == [0, 1]
    assert model.feature_names_in_ == ("x", "y", "z")
    assert model.predict([[5, 0, 0], [0, 0, 0]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_many_rows_on_any_number_of_threads(dtype, rng, set_threads, tmp_path):
    X, W, bias = awkward.gaussian(rng, 30_001, 40, 14)
    np.save(tmp_path / "X.npy", (X * 3).astype(dtype))
    X, model = np.load(tmp_path / "X.npy", mmap_mode="r"), edgecore.prune(W, 0.3, bias=bias)
    expected, kept = reference.labels(X, W, 0.3, bias), model.kept_
    shares = np.exp(X[:, kept] @ W[kept] + bias)
    for threads in (1, 2, 5):
        set_threads(threads)
        assert (model.predict(X) == expected).all()
        assert (edgecore.prune_predict(X, W, 0.3, bias=bias) == expected).all()
        np.testing.assert_allclose(model.predict_proba(X), shares / shares.sum(1, keepdims=True))


def test_the_first_bad_row_is_named_whichever_thread_meets_it(rng, set_threads):
    X, W, _ = awkward.gaussian(rng, 100_000, 30, 9)
    X[[49_000, 51_000, 99_999], 3] = np.nan
    set_threads(4)
    with pytest.raises(ValueError, match="row 49000, column 3"):
        edgecore.prune_predict(X, W, 0)


def test_more_features_than_the_screens_take(rng):
    X, W, bias = awkward.gaussian(rng, 9, 70_000, 3)
    expected = (X @ W + bias).argmax(axis=1)
    assert (edgecore.prune(W, 0, bias=bias).predict(X) == expected).all()
