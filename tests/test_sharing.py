"""Calls whose rows the scheduler shares among the pool's threads."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import awkward
import numpy as np
import pytest
import reference

import edgecore
from edgecore._prune import Labeller


@pytest.fixture(autouse=True)
def several_threads(set_threads):
    set_threads(4)


@pytest.mark.parametrize("kind", [awkward.gaussian, awkward.small_integers])
@pytest.mark.parametrize("shape", [(17, 900, 300), (165, 300, 200), (1030, 90, 40), (9001, 70, 3)])
def test_a_run_of_calls_gives_the_reference_labels(kind, shape, rng):
    X, W, bias = kind(rng, *shape)
    model, expected = edgecore.prune(W, 0.2, bias=bias), reference.labels(X, W, 0.2, bias)
    for first in rng.integers(0, 16, 30):
        assert (model.predict(X[first:]) == expected[first:]).all()
        assert (edgecore.prune_predict(X[first:], W, 0.2, bias=bias) == expected[first:]).all()


@pytest.mark.parametrize("shape", [(1, 2000, 331), (7, 3000, 41), (300, 200, 101), (5001, 90, 3)])
def test_shared_scores_have_the_digits_of_one_thread(shape, set_threads, rng):
    X, W, bias = awkward.gaussian(rng, *shape)
    model = edgecore.prune(W, 0, bias=bias)
    shared = {model.decision_function(X).tobytes() for _ in range(50)}
    set_threads(1)
    assert shared == {model.decision_function(X).tobytes()}
    np.testing.assert_allclose(model.decision_function(X), X @ W + bias, atol=1e-11)


def test_the_first_bad_row_is_named_whichever_thread_meets_it(rng):
    X, W, _ = awkward.gaussian(rng, 20_000, 40, 30)
    model = edgecore.prune(W, 0)
    for row in sorted(rng.choice(len(X), 10, replace=False), reverse=True):
        X[row, 3] = np.nan
        for call in (model.predict, model.decision_function):
            with pytest.raises(ValueError, match=f"row {row}, column 3"):
                call(X)


def test_callers_at_the_same_time_each_get_their_own_results(rng):
    X, W, _ = awkward.gaussian(rng, 3000, 60, 30)
    model, scores = edgecore.prune(W, 0), X @ W

    def check(first):
        np.testing.assert_allclose(model.decision_function(X[first:]), scores[first:], atol=1e-12)
        return (model.predict(X[first:]) == scores[first:].argmax(axis=1)).all()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(check, range(200)))


def test_an_error_in_a_helper_reaches_the_caller_and_spares_the_next_call():
    helped = threading.Event()

    def rule(scores, magnitudes):
        if threading.current_thread().name == "edgecore" and not helped.is_set():
            helped.set()
            raise ZeroDivisionError
        assert helped.wait(5)
        return 1

    W, every = np.zeros((500, 2)), np.arange(500)
    W[0] = 1, 1 + 2.0**-52
    labeller, X = Labeller(W, every, every, 500, None, rule, sys.maxsize), np.ones((4000, 500))
    time.sleep(0.1)  # a helper that is just leaving would miss the call
    with pytest.raises(ZeroDivisionError):
        labeller.label(X)
    assert labeller.label(X).all()


def test_ctrl_c_stops_one_piece_that_is_all_ties():
    X, model = np.ones((16, 2000)), edgecore.prune(np.ones((2000, 3000)), 0)  # too few to cut
    X[-1] = np.nan  # which a call that ran to its end would report
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        model.predict(X[:1])
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        with pytest.raises(KeyboardInterrupt):
            model._labeller.label(X)  # no Python frame, which would see it
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize("shape", [(300_000, 5), (9000, 130), (150, 4000)])
def test_training_joins_its_pieces_in_order(shape, dtype, rng, set_threads):
    X, y = (99 * rng.normal(size=shape)).astype(dtype), rng.integers(0, 99, shape[0])
    quality, weights = (rng.random(len(X)) > 0.1).astype("i2"), rng.integers(0, 3, len(X))

    def fit():
        return edgecore.MomentumRegressor(l2=0.1).fit(X, y, quality, weights).predict(X[:9])

    shared = {fit().tobytes() for _ in range(6)}
    set_threads(1)
    assert shared == {fit().tobytes()}
    rows = np.repeat(np.arange(len(X)), quality * weights)
    reference.assert_predictions(fit(), X[rows], y[rows], X[:9], l2=0.1)


def test_training_names_the_first_bad_row_whichever_thread_meets_it(rng):
    X, quality = rng.normal(size=(400_000, 6)), np.ones(400_000)
    for turn, row in enumerate(range(390_001, 0, -70_000)):
        (X[:, 3] if turn % 2 else quality)[row] = np.nan
        with pytest.raises(ValueError, match=f"(X|quality) has (NaN|nan) at row {row}"):
            edgecore.MomentumRegressor().fit(X, X[:, 0], quality)


def test_helpers_go_to_sleep_after_the_last_call(rng):
    X, W, _ = awkward.gaussian(rng, 20_000, 40, 30)
    edgecore.prune_predict(X, W, 0)
    helpers = [thread for thread in threading.enumerate() if thread.name == "edgecore"]
    clocks = [time.pthread_getcpuclockid(thread.ident) for thread in helpers]

    def asleep():
        before = list(map(time.clock_gettime, clocks))
        time.sleep(0.01)
        return before == list(map(time.clock_gettime, clocks))

    assert helpers
    assert any(asleep() for _ in range(500))
