"""Time the calls that take a trained model to a deployed one: python bench/deployment.py"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import edgecore

Case = tuple[str, Callable[[], object]]

CLASSIFIERS = [(200, 64, 10), (500_000, 64, 10), (4_096, 2_048, 1_000), (200, 100_000, 2)]
REGRESSORS = [(200, 8), (4_000, 512), (200, 50_000)]
SECONDS_PER_CASE = 0.3


def median_seconds(call: Callable[[], object]) -> float:
    """Return the median time of a call, after one that warms it up."""
    call()
    times: list[float] = []
    while sum(times) < SECONDS_PER_CASE or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def model_cases(model: Any, path: Path) -> Iterator[Case]:
    yield "save", partial(model.save, path)
    yield "load", partial(edgecore.load, path)
    yield "export_c", partial(model.export_c, "model")


def classifier_cases(n: int, d: int, c: int, path: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((n, d), dtype=np.float32), rng.standard_normal((d, c))
    y = np.arange(n) % c
    yield "prune array", partial(edgecore.prune, W, 0.5)
    yield "prune with calibration", partial(edgecore.prune, W, 0.5, calibration=X)
    yield "prune with groups", partial(edgecore.prune, W, 0.5, groups=np.arange(d) // 4)
    if find_spec("sklearn"):
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        estimator = LogisticRegression(max_iter=1, tol=1e9).fit(X[: 4 * c], y[: 4 * c])
        estimator.coef_ = W.T[: len(estimator.coef_)]
        pipeline = make_pipeline(StandardScaler().fit(X[:100]), estimator)
        yield "prune estimator", partial(edgecore.prune, estimator, 0.5, calibration=False)
        yield "prune pipeline", partial(edgecore.prune, pipeline, 0.5)
    if find_spec("torch"):
        import torch

        yield "prune nn.Linear", partial(edgecore.prune, torch.nn.Linear(d, c), 0.5)
    yield "sweep, 10 ratios", partial(edgecore.sweep, W, X, y)
    yield from model_cases(edgecore.prune(W, 0.5), path)


def regressor_cases(n: int, d: int, path: Path) -> Iterator[Case]:
    X = np.random.default_rng(0).standard_normal((n, d))
    return model_cases(edgecore.MomentumRegressor().fit(X, X[:, 0]), path)


def report(title: str, cases: Iterator[Case]) -> None:
    print(title)
    for name, call in cases:
        print(f"  {name:24}{median_seconds(call) * 1e3:10.3f} ms", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        for n, d, c in CLASSIFIERS:
            report(f"classifier n={n:,} d={d:,} c={c:,}", classifier_cases(n, d, c, path))
        for n, d in REGRESSORS:
            report(f"regressor n={n:,} d={d:,}", regressor_cases(n, d, path))


if __name__ == "__main__":
    main()
