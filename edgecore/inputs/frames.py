"""Read chosen columns of labelled data, each by its own type. No frame library is imported.

A library's own conversion casts all columns to one type, which turns a time or a missing value
into a number. It is used only for columns that are plain numbers already.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from edgecore.aliases import Array, Indices
from edgecore.inputs.numbers import numbers_in

Picked = tuple[Array, Indices]  # a matrix, and the chosen columns in it

_LONG = 32_768  # rows from which a call per column costs less than a copy of that column
_FEW_CELLS = 65_536  # copied in less time than it takes to look for a way round
_FEW_FOR_THREADS = 8_192  # cells; polars wakes its threads to fill a matrix by columns
_FEW_ROWS = 4  # up to here polars hands over Python's numbers sooner than an array
# The types of polars that have a common one in NumPy, which holds each as float64 would.
_NUMBERS = "Float64 Float32 Int64 Int32 Int16 Int8 UInt32 UInt16 UInt8"
_PLAIN = f"{_NUMBERS} Boolean String"


class Frame:
    """Columns with `labels`, as text. The default ones, 0, 1, 2, …, make it `numbered`."""

    __slots__ = ("data", "labels", "name", "numbered")

    def __init__(self, data: Any, name: str) -> None:
        self.data, self.name, self.numbered = data, name, False
        self.labels = self._labels()

    def read(self, positions: Indices) -> Picked:
        """Return a matrix that holds the columns at `positions`, and where they are in it."""
        if not len(positions):
            return np.empty((len(self.data), 0)), positions
        picked = self._together(positions)
        if picked is None:
            columns = [self._numbers(position) for position in positions.tolist()]
            picked = _in_place(columns, len(self.labels)) or _in_order(np.array(columns).T)
        return picked

    def _numbers(self, position: int) -> Array:
        name = f"column {self.labels[position]!r} of {self.name}"
        column = numbers_in(self._column(position), name)
        if column.ndim != 1:
            raise ValueError(f"{name} must hold one number in each row, but is {column.shape}")
        return column

    def _as_text(self, labels: list[Any]) -> list[str]:
        kinds = set(map(type, labels))
        self.numbered = kinds <= {int} and labels == list(range(len(labels)))
        return labels if kinds == {str} else list(map(str, labels))

    def _labels(self) -> list[str]:
        return self._as_text(list(self.data.columns))

    def _column(self, position: int) -> Any:
        return self.data[self.data.columns[position]]

    def _together(self, positions: Indices) -> Picked | None:
        """Read the columns in one call, if that is right and faster."""
        return None


class _Pandas(Frame):
    __slots__ = ()

    def _labels(self) -> list[str]:
        columns = self.data.columns
        return self._as_text(
            (np.asarray(columns) if columns.dtype.kind == "O" else columns).tolist()
        )

    def _column(self, position: int) -> Any:
        columns = self.data.columns
        if isinstance(label := columns[position], str) and columns.is_unique:
            return self.data[label]  # in half the time
        return self.data.iloc[:, position]

    def _together(self, positions: Indices) -> Picked | None:
        X = self.data
        all_types = X.dtypes.to_numpy()
        types = set(all_types[positions].tolist())
        if not all(dtype.kind in "biuf" for dtype in types):
            return None
        plain = all(isinstance(dtype, np.dtype) for dtype in types)
        if plain and len(set(all_types.tolist())) == 1 and self._is_cheap_whole():
            return X.to_numpy(), positions
        if len(X) >= _LONG:
            return None
        X = X.take(positions, axis=1)
        if plain:
            return _in_order(X.to_numpy(np.result_type(*types)))
        return _in_order(X.to_numpy(np.float64, na_value=np.nan))

    def _is_cheap_whole(self) -> bool:
        if len(self.data) * len(self.labels) <= _FEW_CELLS:
            return True
        row = self.data.iloc[:1]
        return np.may_share_memory(row.to_numpy(), row.to_numpy())  # views of a single block


class _Polars(Frame):
    __slots__ = ()

    def _labels(self) -> list[str]:
        labels: list[str] = self.data.columns
        return labels

    def _column(self, position: int) -> Any:
        return self.data.to_series(position)

    def _together(self, positions: Indices) -> Picked | None:
        X, picks = self.data, positions.tolist()
        few_rows = 0 < X.height <= _FEW_ROWS
        # Selecting columns takes longer than handing over some unused ones, if none can fail.
        if few_rows and len(self.labels) < 4 * len(picks) and _are_polars(_PLAIN, X):
            rows = [[row[position] for position in picks] for row in X.rows()]
        else:
            X = X[[self.labels[position] for position in picks]]
            rows = X.rows() if few_rows else []
        if few_rows:
            with suppress(ValueError):  # a column of lists
                matrix = np.array(rows)
                if matrix.ndim == 2 and matrix.dtype.kind in "biuf":
                    return _in_order(matrix)
        elif _are_polars(_NUMBERS, X):
            few = X.height * len(positions) <= _FEW_FOR_THREADS
            return _in_order(X.to_numpy(order="c" if few else "fortran"))
        return None


def _are_polars(names: str, frame: Any) -> bool:
    return _polars_types(names).issuperset(map(type, frame.dtypes))


@cache
def _polars_types(names: str) -> frozenset[type]:
    return frozenset(getattr(sys.modules["polars"], name) for name in names.split())


class _Arrow(Frame):
    __slots__ = ()

    def _labels(self) -> list[str]:
        labels: list[str] = self.data.schema.names
        return labels

    def _column(self, position: int) -> Any:
        return self.data.column(position)

    def _together(self, positions: Indices) -> Picked | None:
        X = self.data.select(positions.tolist())
        batches = X.to_batches() if hasattr(X, "to_batches") else [X]
        if not (batches and X.num_rows):
            return None
        try:  # Arrow itself refuses all but integers and floats
            parts = [batch.to_tensor(null_to_nan=True, row_major=False) for batch in batches]
        except (TypeError, NotImplementedError, AttributeError):  # the last before Arrow 16
            return None
        arrays = [part.to_numpy() for part in parts]
        return _in_order(arrays[0] if len(arrays) == 1 else np.concatenate(arrays))


class _Records(Frame):
    """A list of rows that have labels: dicts, pandas series or named tuples. A gap is NaN."""

    __slots__ = ("_keys",)

    def _labels(self) -> list[str]:
        if set(map(type, self.data)) != {dict}:
            self.data = [self._as_dict(row, number) for number, row in enumerate(self.data)]
        self._keys = list(self.data[0])
        if len(self.data) > 1 and len(set().union(*self.data)) > len(self._keys):
            self._keys = list(dict.fromkeys(chain.from_iterable(self.data)))
        return self._as_text(self._keys)

    def _as_dict(self, row: Any, number: int) -> dict[Any, Any]:
        if not _has_labels(type(row)):
            raise ValueError(f"row {number} of {self.name} has no labels, but other rows have")
        if hasattr(type(row), "columns") and not isinstance(row, tuple):
            raise ValueError(f"{self.name} is a list of frames; join them into one")
        keys = list(row.keys() if hasattr(row, "keys") else row._fields)
        cells = dict(zip(keys, row.values() if isinstance(row, Mapping) else row, strict=True))
        if len(cells) < len(keys):
            repeated = Counter(keys).most_common(1)[0][0]
            raise ValueError(f"row {number} of {self.name} has {repeated!r} more than once")
        return cells

    def _column(self, position: int) -> Any:
        key = self._keys[position]
        return [row.get(key, np.nan) for row in self.data]

    def _together(self, positions: Indices) -> Picked | None:
        cells_of = itemgetter(*[self._keys[position] for position in positions.tolist()])
        with suppress(KeyError, ValueError):
            matrix = np.array(list(map(cells_of, self.data)))
            if matrix.shape[1:] == positions.shape and matrix.dtype.kind in "biuf":
                return _in_order(matrix)
        return None


def _has_labels(row: type) -> bool:
    return hasattr(row, "keys") or hasattr(row, "_fields")


@lru_cache(maxsize=64)
def _reader(kind: type) -> type[Frame] | None:
    """Return what reads a type of frame; None if it is no frame."""
    if hasattr(kind, "column_names"):
        return _Arrow if hasattr(kind, "schema") else None
    if not hasattr(kind, "columns"):
        return None
    for method in ("collect", "compute"):
        if hasattr(kind, method):
            raise TypeError(f"this {kind.__name__} is lazy; call its {method}() first")
    if hasattr(kind, "iloc"):
        return _Pandas
    return _Polars if hasattr(kind, "to_series") and "polars" in sys.modules else Frame


def as_frame(value: Any, name: str) -> Frame | None:
    """Return a data frame, or a list of rows with labels, as a `Frame`; else None."""
    kind: type = type(value)
    if kind is list or kind is tuple:
        return _Records(value, name) if any(map(_has_labels, set(map(type, value)))) else None
    reader = _reader(kind)
    return None if reader is None else reader(value, name)


def _in_order(matrix: Array) -> Picked:
    return matrix, np.arange(matrix.shape[1])


def _in_place(columns: list[Array], most: int) -> Picked | None:
    """View long columns as one matrix, if they lie in one block among `most` columns or fewer."""
    first = columns[0]
    if len(first) < _LONG or first.base is None:
        return None
    for column in columns:
        alike = (column.dtype, column.strides) == (first.dtype, first.strides)
        if column.base is not first.base or not alike:
            return None
    offsets = np.array([column.ctypes.data for column in columns], np.uintp)
    lowest = columns[offsets.argmin()]
    offsets = (offsets - offsets.min()).astype(np.intp)
    by_rows = first.strides[0] != first.itemsize and offsets.max() < abs(first.strides[0])
    step = int(np.gcd.reduce(offsets, initial=first.itemsize * by_rows)) or first.itemsize
    picks = offsets // step
    if picks.max() >= most:
        return None
    shape, strides = (len(first), picks.max() + 1), (first.strides[0], step)
    return np.lib.stride_tricks.as_strided(lowest, shape, strides, writeable=False), picks
