"""What counts as input: shapes, dtypes, and values that are not numbers."""

from __future__ import annotations

import numpy as np

from edgecore.aliases import Array, Indices
from edgecore.inputs.frames import as_frame
from edgecore.inputs.numbers import is_plain, numbers_in

_BLOCK_CELLS = 65_536  # checked at a time


class NotFiniteError(ValueError):
    """A NaN, an infinity or an overflow at `row` and `column` of the argument `name`."""

    def __init__(self, message: str, name: str = "", row: int = 0, column: int | None = None):
        super().__init__(message)
        self.name, self.row, self.column = name, row, column


def not_finite(
    name: str, value: float, row: int, column: int | None = None, label: str | None = None
) -> NotFiniteError:
    """Word the error for one cell."""
    place = f"row {row}" if column is None else f"row {row}, column {column}"
    place += "" if label is None else f" ({label!r})"
    what = "NaN" if value != value else "inf" if value > 0 else "-inf"
    return NotFiniteError(f"{name} has {what} at {place}; it must be finite", name, row, column)


def frozen(array: Array) -> Array:
    """Make an array read-only, and return it."""
    array.flags.writeable = False
    return array


def as_slice(picks: Indices) -> slice | Indices:
    """Return indices as a slice if they are consecutive, so that taking them copies nothing."""
    if len(picks) and (picks[1:] - picks[:-1] == 1).all():
        return slice(picks[0], picks[-1] + 1)
    return picks


def as_numbers(value: object, name: str) -> Array:
    """Return an array of real numbers, without a copy if `value` is one. Missing cells are NaN."""
    plain = is_plain(value)
    frame = None if plain else as_frame(value, name)
    if frame is None:
        return numbers_in(value, name, plain)
    matrix, picks = frame.read(np.arange(len(frame.labels)))
    return matrix[:, as_slice(picks)]


def as_matrix(value: object, name: str, width_if_empty: int = 0) -> Array:
    """Return a 2-D array of real numbers. An empty list counts as no rows."""
    array = as_numbers(value, name)
    if array.shape == (0,):
        return array.reshape(0, width_if_empty)
    if array.ndim != 2:
        hint = f". Reshape your data: one row is [{name}], one column is {name}.reshape(-1, 1)"
        raise ValueError(
            f"{name} must have the shape (rows, columns), not {array.shape}"
            + (hint if array.ndim == 1 else "")
        )
    return array


def require_finite(array: Array, name: str) -> None:
    """Raise `NotFiniteError` for the first NaN or infinity of a vector or matrix."""
    step = max(1, _BLOCK_CELLS * len(array) // max(1, array.size))
    for start in range(0, len(array), step):
        finite = np.isfinite(array[start : start + step])
        if not finite.all():
            row, *column = np.argwhere(~finite)[0].tolist()
            raise not_finite(name, array[(start + row, *column)], start + row, *column)
