"""What is as small as rounding gets a weight only if it explains the target beyond chance."""

from __future__ import annotations

from math import log, sqrt
from typing import Any

import numpy as np

from edgecore._gd import COLLINEAR
from edgecore.aliases import Floats, Mask
from edgecore.kernels._summary import ROUNDING_LIMIT
from edgecore.summary import Summary, correlations, statistics

RESOLVED = 5e-14  # of the largest eigenvalue: a weight there still has about two digits
_EPSILON = 2.0**-52
_FLOAT32_ERROR = 2.5e-8  # the typical relative error of rounding to float32
_FLOAT32_ROWS = 100
_PATIENCE = 8  # features in a row that explain nothing, before the search ends


def beyond_chance(gain: Any, left: Any, freedom: Any, odds: float = 1e6) -> Any:
    """Tell whether noise would explain `gain` of a variance, leaving `left`, once in `odds` times.

    With `freedom` rows to spare, (1 + gain / left) ^ (-freedom / 2) bounds the t-test's tail.
    """
    return freedom / 2 * np.log1p(gain / left) > log(odds)


def noise(summary: Summary) -> float:
    """Return a bound on the error of a correlation, even if the rows came one at a time."""
    return _EPSILON * (8 + sqrt(summary.count))


def rounding_features(summary: Summary) -> Mask:
    """Return, for each target, the features that vary only by rounding and do not explain it."""
    d, t = summary.n_features, summary.n_targets
    mean, std = (line[:d] for line in statistics(summary))
    tiny = (std > 0) & (std <= ROUNDING_LIMIT * np.abs(mean))
    suspects, others = np.flatnonzero(tiny), np.flatnonzero((std > 0) & ~tiny)
    idle = np.tile(tiny, (t, 1))
    k, targets = len(suspects), d + np.arange(t)
    freedom, floor = summary.effective - 1, np.full(t, noise(summary))
    if freedom - len(others) - k < 1:  # too few rows to allow for the rest, so judge each alone
        gain = np.minimum(correlations(summary, targets, suspects) ** 2, 1)
        idle[:, suspects] = ~beyond_chance(gain, 1 - gain + floor[0], freedom - 1, 1e6 * max(k, 1))
        return idle
    judged = np.concatenate([suspects, targets])
    left = correlations(summary, judged, judged)
    if len(others):
        values, vectors = np.linalg.eigh(correlations(summary, others, others))
        counted = values > RESOLVED * values[-1]
        values = values[counted]
        along = correlations(summary, judged, others) @ vectors[:, counted]
        left -= along / values @ along.T
        floor *= 1 + ((along[k:] / values) ** 2).sum(axis=1)
        freedom -= len(values)
    for target in range(t):
        own = np.append(np.arange(k), k + target)
        idle[target, suspects[_explaining(left[np.ix_(own, own)], freedom, floor[target])]] = False
    return idle


def _explaining(left: Floats, freedom: float, floor: float) -> list[int]:
    """Select features forwards, from their covariances with each other and, last, the target."""
    order: list[int] = []
    k, needed = len(left) - 1, 0
    while len(order) < min(k, needed + _PATIENCE):
        variances = left.diagonal()[:k]
        gains = left[k, :k] ** 2 / np.where(variances > COLLINEAR, variances, np.inf)
        if gains[best := int(gains.argmax())] <= floor:
            break
        left = left - np.outer(left[best], left[best] / left[best, best])
        order.append(best)
        if beyond_chance(gains[best], max(left[k, k], floor), freedom - len(order), 1e6 * k):
            needed = len(order)
    return order[:needed]


def weak_directions(
    summary: Summary, values: Floats, vectors: Floats, along: Floats, weak: int
) -> Mask | None:
    """Return, for each target, which of the first `weak` eigenvectors explain it; None if none.

    `values` are the system's ascending eigenvalues, and `along` its targets in those directions.
    """
    largest = float(values[-1])
    error, blur = largest * noise(summary), largest * 2 * _EPSILON
    if summary.parts is not None:  # the system of the rows, whose null directions mean nothing
        along = along * np.sqrt(np.where(values > 4 * blur, values, 0))
    small = np.abs(along[:, :weak])
    if small.max() <= error:
        return None
    weights = along[:, weak:] / values[weak:]
    reach = 1 + np.sqrt((weights**2).sum(axis=1, keepdims=True))
    at_most = np.maximum(values[:weak], 0) + blur
    gains = np.maximum(small - error * reach, 0) ** 2 / at_most
    left = 1 - (weights * along[:, weak:]).sum(axis=1, keepdims=True)
    doubt = error * reach**2 + (gains * np.minimum(error / at_most, 0.5)).sum(axis=1, keepdims=True)
    left = np.maximum(left - gains.sum(axis=1, keepdims=True), doubt)
    freedom = summary.effective - 1 - (len(values) - weak) - (gains > 0).sum(axis=1, keepdims=True)
    if summary.parts is None:
        # A float32 copy of a column errs alike wherever a value repeats, so its error follows any
        # curve in the target a little. Many rows are then no more evidence than a few.
        mean, std = (line[: len(values)] for line in statistics(summary))
        errors = _FLOAT32_ERROR**2 * (1 + (mean / np.where(std > 0, std, np.inf)) ** 2)
        copied = (values[:weak] < RESOLVED * largest) & (
            30 * at_most > errors @ vectors[:, :weak] ** 2
        )
        freedom = np.where(copied, np.minimum(freedom, _FLOAT32_ROWS), freedom)
    explaining: Mask = beyond_chance(gains, left, freedom, 1e6 * weak)
    return explaining if explaining.any() else None
