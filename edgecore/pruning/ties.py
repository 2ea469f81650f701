"""The tie rules: how many rows go, which ones, and which class wins.

Two numbers count as equal when rounding the inputs to float64 could explain their difference.
The kernels settle every case that is clear beyond this margin, and bring the rest here.
"""

from __future__ import annotations

from math import floor
from typing import Any

import numpy as np

from edgecore import _prune
from edgecore.aliases import Array, Floats, Indices
from edgecore.inputs.arrays import as_matrix, as_numbers, require_finite
from edgecore.inputs.rows import require_same_index

MARGIN = 2 * 2.0**-52


def pruned_count(ratio: float, n_features: int) -> int:
    """Return how many rows `ratio` removes: the floor, but at least one."""
    try:
        if not 0.0 <= ratio <= 1.0:
            raise ValueError(f"ratio is the fraction removed, from 0 to 1, not {ratio}")
    except TypeError:
        raise TypeError(f"ratio must be a number, not {ratio!r}") from None
    ratio = float(ratio)
    count = floor(ratio * n_features + 0.5)
    if count / n_features > ratio:  # flooring the product would make 0.58 of 50 into 28
        count -= 1
    return count or int(ratio > 0)


def smallest(norms: list[float], count: int) -> list[int]:
    """Return which `count` norms go: the smaller ones, then the equal ones from the first on."""
    cut = sorted(norms)[count - 1]
    smaller = [i for i, norm in enumerate(norms) if cut - norm > MARGIN * cut]
    equal = [i for i, norm in enumerate(norms) if abs(norm - cut) <= MARGIN * cut]
    return (smaller + equal)[:count]


def winner(scores: list[float], magnitudes: list[float]) -> int:
    """Return the first class whose score ties with the highest."""
    best = scores.index(max(scores))
    for j in range(best):
        tolerance = MARGIN * (magnitudes[best] + magnitudes[j])
        if tolerance == np.inf:  # only the sum overflowed
            tolerance = MARGIN * magnitudes[best] + MARGIN * magnitudes[j]
        if scores[best] - scores[j] <= tolerance:
            return j
    return best


def as_weights(W: Any, bias: object) -> tuple[Array, Floats | None]:
    """Return `W` as a contiguous float matrix, and `bias` as a finite float64 vector or None."""
    if not _prune.is_contiguous_floats(W):
        if bias is not None and hasattr(W, "iloc"):
            require_same_index(**{"W.T": W.T, "bias": bias})
        W = as_matrix(W, "W")
        if not W.size:
            raise ValueError(f"W is {W.shape}, but it needs at least one feature and one class")
        W = W if _prune.is_contiguous_floats(W) else W.astype(np.float64, order="C")
    if bias is None:
        return W, None
    bias = as_numbers(bias, "bias").astype(np.float64, order="C")
    if bias.shape != W.shape[1:]:
        hint = "; W has one column per class, so pass W.T" if bias.shape == W.shape[:1] else ""
        raise ValueError(f"bias is {bias.shape} but W is {W.shape}{hint}")
    require_finite(bias, "bias")
    return W, bias


def select_rows(W: Array, ratio: float) -> Indices:
    """Return the rows, ascending, that stay of a contiguous `W`. It needs `default_floats`."""
    kept = _prune.select_rows(W, pruned_count(ratio, len(W)), smallest)
    if kept is None:
        require_finite(W, "W")
        return select_rows(W * 2.0**-40, ratio)  # a norm overflowed; this keeps their order
    return kept
