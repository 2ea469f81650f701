"""Which training rows count and how much, and the errors for those that cannot."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from edgecore.aliases import Array, Floats
from edgecore.inputs.arrays import not_finite
from edgecore.inputs.columns import Found, find

Vector = Array | None


def row_weights(quality: Vector, weights: Vector, rows: range) -> Floats:
    """Check the flags and weights of those rows; return the weights, 0 where dirty."""
    start, stop = rows.start, rows.stop
    result = np.ones(len(rows)) if weights is None else weights[start:stop].astype(np.float64)
    if quality is not None:
        flags = quality[start:stop]
        for row in np.flatnonzero((flags != 0) & (flags != 1))[:1]:
            raise ValueError(
                f"quality has {flags[row]:g} at row {start + row}; "
                "it must be 1 (valid) or 0 (dirty)"
            )
        result[flags == 0] = 0
    for row in np.flatnonzero(~((result >= 0) & (result <= 1e290)))[:1]:
        raise ValueError(
            f"sample_weight has {result[row]:g} at row {start + row}; it must be from 0 to 1e290"
        )
    return result


def refuse_rows(X: Any, y: Array, quality: Vector, weights: Vector, rows: range) -> NoReturn:
    """Say what is wrong with those rows of an array or a `Found`, which a kernel has refused."""
    valid = rows.start + np.flatnonzero(row_weights(quality, weights, rows))
    found = X if isinstance(X, Found) else find(X, None, X.shape[1], None)
    found.require_finite("X", valid)
    for row, *column in np.argwhere(~np.isfinite(y[valid]))[:1].tolist():
        raise not_finite("y", y[(valid[row], *column)], int(valid[row]), *column)
    raise ValueError(
        f"rows {valid[0]} to {valid[-1]} hold values so far apart that their differences overflow "
        "float64; scale that column down"
    )
