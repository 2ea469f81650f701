"""The training rows: inputs, peers, and the check of everyone's predictions."""

import importlib.util
import itertools
import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import limits
import numpy as np
import reference
from harness import Call, Result, race

import edgecore

SHAPES = [
    (50, 3, 100),
    (2000, 8, 500),
    (2_000_000, 8, 500),
    (200_000, 64, 500),
    (20_000, 512, 500),
    (200, 5000, 200),
]
TEST_ROWS = 10
LITERAL_WORK = 3e8  # past this many multiply-adds the literal steps take seconds, and never win


class Case(NamedTuple):
    n: int
    d: int
    steps: int
    dtype: str = "float64"
    order: str = "C"

    def __str__(self) -> str:
        return f"{self.n:,} × {self.d:,}, {self.dtype}" + (
            " by column" if self.order == "F" else ""
        )


def cases(seed: int | None) -> list[Case]:
    """Return the fixed rows, or ten drawn from `seed`."""
    forms = list(itertools.product(("float64", "float32"), "CF"))
    if seed is None:
        return [Case(*shape, *form) for shape in SHAPES for form in forms]
    rng, drawn = np.random.default_rng(seed), []
    while len(drawn) < 10:
        n, d, steps = (
            np.exp(rng.uniform(np.log([30, 2, 50]), np.log([2e6, 5000, 500]))).astype(int).tolist()
        )
        if n * d <= 16e6 and n * d * min(n, d) <= 6e9:
            drawn.append(Case(n, d, steps, *forms[rng.integers(len(forms))]))
    return drawn


def numpy_steps(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, quality: np.ndarray, *settings: float
) -> np.ndarray:
    rate, momentum, l2, steps = settings
    valid = quality == 1
    X, y = X[valid].astype(float, copy=False), y[valid].astype(float, copy=False)
    mean, std, mean_y = X.mean(0), X.std(0), y.mean()
    Z, y = (X - mean) / std, y - mean_y
    w, v = np.zeros((2, X.shape[1]))
    for _ in range(steps):
        v = momentum * v + (Z @ w - y) @ Z / len(Z) + l2 * w
        w -= rate * v
    return (X_test - mean) / std @ w + mean_y


def numpy_gram(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, quality: np.ndarray, *settings: float
) -> np.ndarray:
    rate, momentum, l2, steps = settings
    valid = np.flatnonzero(quality)
    Z = X.take(valid, 0) if X.flags.c_contiguous else X.T.take(valid, 1).T
    Z, y = Z.astype(float, copy=False), y.take(valid).astype(float, copy=False)
    mean, mean_y = np.full(len(Z), 1 / len(Z)) @ Z, y.mean()
    Z -= mean
    y -= mean_y
    if wide := Z.shape[1] > len(Z):
        scale = np.einsum("ij,ij->j", Z, Z) ** -0.5
        Z *= scale
        gram, target = Z @ Z.T + 1 / len(Z), y  # centring left the constant direction empty
    else:
        gram = Z.T @ Z
        scale = gram.diagonal() ** -0.5
        gram, target = gram * scale * scale[:, None], y @ Z * scale
    gram.flat[:: len(gram) + 1] += l2
    w, v = np.zeros((2, len(gram))) if steps else (np.linalg.solve(gram, target), None)
    for _ in range(steps):
        v *= momentum
        v += gram.dot(w) - target
        w -= rate * v
    return (X_test - mean) @ ((w @ Z if wide else w) * scale) + mean_y


def ridge(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, quality: np.ndarray, *settings: float
) -> np.ndarray:
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import StandardScaler

    valid, scaler = quality == 1, StandardScaler(copy=False)
    Z = scaler.fit_transform(X[valid].astype(float, copy=False))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a wide matrix without a penalty is singular
        model = Ridge(len(Z) * settings[2] + 1e-9, copy_X=False).fit(Z, y[valid])
    return model.predict(scaler.transform(X_test.astype(float)))


def run(case: Case, threads: int, rounds: int) -> Iterator[Result]:
    """Time `fit_predict` with all four settings named, then with the defaults."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((case.n + TEST_ROWS, case.d)) * rng.uniform(1, 9, case.d) + 20
    y = (X @ rng.standard_normal(case.d) + rng.standard_normal(len(X)))[: case.n].astype(case.dtype)
    X, X_test = (part.astype(case.dtype, order=case.order) for part in np.split(X, [case.n]))
    quality = (rng.permutation(case.n) % 10 != 0).astype(np.int64)
    rate = 1 / (1 + (case.d / quality.sum()) ** 0.5) ** 2 / 2
    peers = {"NumPy Gram": numpy_gram}
    if importlib.util.find_spec("numba"):
        import numba_peer

        peers["Numba"] = numba_peer.fit_predict
    if importlib.util.find_spec("sklearn"):
        peers["scikit-learn"] = ridge

    def named() -> np.ndarray:
        return edgecore.fit_predict(
            X, y, X_test, quality=quality, learning_rate=rate, momentum=0.9, l2=0.01, n_iter=steps
        )

    def default() -> np.ndarray:
        return edgecore.fit_predict(X, y, X_test, quality=quality)

    for ours, l2, steps in ((named, 0.01, case.steps), (default, 0.0, 0)):
        literal = {"NumPy steps": numpy_steps} if 0 < X.size * steps < LITERAL_WORK else {}
        calls = {
            name: partial(peer, X, y, X_test, quality, rate, 0.9, l2, steps)
            for name, peer in (peers | literal).items()
        }
        answer = ours()
        for name, call in calls.items():  # Ridge gives the limit, which the steps only approach
            tolerance = y.std() * (
                0.5
                if name == "scikit-learn" and steps
                else 1e-5
                if name == "scikit-learn"
                else 1e-7
            )
            np.testing.assert_allclose(answer, call(), rtol=0, atol=tolerance, err_msg=name)
        limit = limits.training(X, quality.sum(), steps, threads)
        yield race(f"{case}, {f'T = {steps}' if steps else 'defaults'}", ours, calls, limit, rounds)


def run_stream(threads: int, rounds: int) -> Iterator[Result]:
    """Time one row's `partial_fit` and `predict`. Only edgecore gives the batch answer."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 8))
    y = X @ rng.standard_normal(8) + rng.standard_normal(len(X))
    arrays = itertools.cycle([(X[i : i + 1], y[i : i + 1]) for i in range(len(X))])
    model = edgecore.MomentumRegressor()

    def estimator_step(model: edgecore.MomentumRegressor) -> object:
        row, target = next(arrays)
        return model.partial_fit(row, target).predict(row)

    peers: dict[str, Call] = {}
    if importlib.util.find_spec("sklearn"):
        from sklearn.linear_model import SGDRegressor

        peers["SGDRegressor"] = partial(estimator_step, SGDRegressor())
    if importlib.util.find_spec("river"):
        from river import linear_model, preprocessing

        dicts = itertools.cycle(
            zip([dict(enumerate(row)) for row in X.tolist()], y.tolist(), strict=True)
        )
        scaler, learner = preprocessing.StandardScaler(), linear_model.LinearRegression()

        def river_step() -> float:
            row, target = next(dicts)
            scaler.learn_one(row)
            scaled = scaler.transform_one(row)
            learner.learn_one(scaled, target)
            return learner.predict_one(scaled)

        peers["River"] = river_step
    for _ in X:
        estimator_step(model)
    reference.assert_predictions(model.predict(X), X, y, X)
    if peers:
        limit = 8 * 9 / 2 / limits.peak_rate(64, threads)
        yield race("stream, 1 × 8 per call", partial(estimator_step, model), peers, limit, rounds)
