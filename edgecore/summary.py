"""The immutable, mergeable summary of the valid rows.

It holds the columns' means, deviations and correlations. While there are more features than
rows it holds the centred rows instead, which are smaller; nothing outside needs to know which.
"""

from __future__ import annotations

import numpy as np

from edgecore.aliases import Array, Floats, Indices
from edgecore.kernels._summary import Summary as Summary
from edgecore.kernels._summary import is_wide
from edgecore.kernels._summary import require_room as require_room
from edgecore.kernels.blas import OneThread

_BLOCK_CELLS = 262_144
_STATISTICS = ("mean", "mean_rest", "std")


def statistics(summary: Summary) -> tuple[Floats, Floats]:
    """Return the mean and the deviation of each column."""
    return summary.table[0, : summary.width], summary.table[2, : summary.width]


def _rows(summary: Summary, columns: slice | Indices) -> Floats:
    result, filled = np.empty((max(summary.count - 1, 0), len(summary.table[0, columns]))), 0
    for factor, rows in summary.parts or ():
        np.multiply(factor, rows[:, columns], out=result[filled : filled + len(rows)])
        filled += len(rows)
    return result


def standardised_rows(summary: Summary, columns: slice | Indices) -> Floats:
    """Return those columns of a wide summary's rows, whose products are the correlations."""
    std = statistics(summary)[1][columns]
    return _rows(summary, columns) / np.where(std > 0, std, np.inf)


def correlations(summary: Summary, rows: Indices, columns: Indices) -> Floats:
    """Return those rows and columns of the correlation matrix, which has 0 for a constant."""
    if summary.parts is not None:
        return standardised_rows(summary, rows).T @ standardised_rows(summary, columns)
    lower = summary.table[3:]
    return np.where(rows[:, None] >= columns, lower[rows][:, columns], lower[columns][:, rows].T)


def to_arrays(summary: Summary) -> dict[str, Array]:
    """Return a summary as plain arrays, with the features first and then the targets.

    `mean + mean_rest` is each column's mean. There is either a `correlation` matrix, or `rows`
    such that rowsᵀ rows is the covariance matrix.
    """
    width, table = summary.width, summary.table[:, : summary.width]
    arrays = {
        "counts": np.array([summary.n_features, summary.n_targets, summary.count], np.int64),
        "weight": np.array([summary.weight]),
        "effective": np.array([min(max(summary.effective, 1.0), summary.count)], np.float64),
        **dict(zip(_STATISTICS, table[:3].copy(), strict=True)),
    }
    if summary.parts is None:
        lower = table[3 : 3 + width]
        arrays["correlation"] = np.where(np.tri(width, dtype=bool), lower, lower.T)
    else:
        arrays["rows"] = _rows(summary, slice(width))
    return arrays


def to_saved(summary: Summary) -> dict[str, Array]:
    """Return `to_arrays` in a form that tells nothing but the means and the covariance.

    Any rotation of a wide summary's rows has the same covariance. This takes the one that makes
    their products with a fixed random matrix triangular, wherever it starts from.
    """
    arrays = to_arrays(summary)
    if size := len(arrays.get("rows", ())):
        rows, random = arrays["rows"], np.random.RandomState(0)  # whose stream never changes
        products, step = np.zeros((size, size)), max(size, _BLOCK_CELLS // size)
        with OneThread(rows.shape[1]):
            for start in range(0, rows.shape[1], step):
                block = standardised_rows(summary, slice(start, min(start + step, summary.width)))
                products += block @ random.uniform(-1, 1, (block.shape[1], size))
            astray = np.tril(products, -1) + np.diag(np.minimum(products.diagonal(), 0))
            if np.abs(astray).max() > 1e-13 * np.abs(products).max():  # else saved before
                rotation, triangle = np.linalg.qr(products)
                rotation *= np.where(triangle.diagonal() < 0, -1, 1)
                for start in range(0, rows.shape[1], step):
                    rows[:, start : start + step] = rotation.T @ rows[:, start : start + step]
    return arrays


def from_arrays(arrays: dict[str, Array]) -> Summary:
    """Return the summary that `to_arrays` described; raise `ValueError` if none could be."""
    (d, t, count), (weight,) = arrays["counts"].tolist(), arrays["weight"].tolist()
    # Version 1 has no `effective`. Under forgetting, and with whole weights, this is less.
    (effective,) = arrays["effective"].tolist() if "effective" in arrays else [max(weight, 1)]
    wide = "rows" in arrays
    square = arrays["rows" if wide else "correlation"]
    if not (
        min(d, t) >= 1
        and 0 <= count < 2**62
        and (not wide or not count or is_wide(count, d))
        and (0 < weight < np.inf and effective >= 1 if count else weight == 0)
        and all(arrays[name].shape == (d + t,) for name in _STATISTICS)
        and square.shape == (max(count - 1, 0) if wide else d + t, d + t)
        and (arrays["std"] >= 0).all()
        and (np.abs(square) / 1.001 <= (arrays["std"] + 1e-289 if wide else 1)).all()
    ):
        raise ValueError("the summary of the rows is not consistent")
    require_room(count, d, t)
    summary = Summary(d, t, count, weight, () if wide else None)
    if wide and len(square):
        padded = np.pad(square, ((0, 0), (0, summary.table.shape[1] - d - t)))
        summary = Summary(d, t, count, weight, ((1.0, np.ascontiguousarray(padded, float)),))
    summary.effective = min(effective, count)
    summary.table[:3, : d + t] = [arrays[name] for name in _STATISTICS]
    if not wide:
        summary.table[3 : 3 + d + t, : d + t] = square
    return summary


def reordered(summary: Summary, order: list[int]) -> Summary:
    """Return the summary whose column i is this one's column `order[i]`."""
    arrays = to_arrays(summary)
    for name in arrays.keys() - {"counts", "weight", "effective"}:
        arrays[name] = arrays[name][np.ix_(order, order) if name == "correlation" else (..., order)]
    return from_arrays(arrays)
