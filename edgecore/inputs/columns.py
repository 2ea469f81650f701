"""Find a model's columns in the caller's data: by name, by `columns=`, or by position."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from edgecore.aliases import Array, Indices
from edgecore.inputs.arrays import as_matrix, frozen, not_finite
from edgecore.inputs.arrays import as_slice as as_slice
from edgecore.inputs.frames import as_frame
from edgecore.inputs.numbers import is_plain, numbers_in

Names = tuple[str, ...]
Columns = Iterable[str] | Iterable[int]

# A device passes the same columns with every reading, so the last few matches are remembered.
# They are compared, not hashed, which costs next to nothing for the same objects.
_REMEMBERED = 16
_recent: list[tuple[tuple[Any, ...], Indices]] = []


class Found(NamedTuple):
    """The caller's data as a matrix, and where the wanted columns are."""

    matrix: Array
    picks: Indices  # in `matrix`
    positions: Indices  # in the caller's data, which may have more columns
    labels: Sequence[Any] | None  # of the caller's columns

    def require_finite(self, name: str, rows: Any) -> None:
        """Raise `NotFiniteError` for the first NaN or infinity in a wanted column of `rows`."""
        values = self.matrix[np.ix_(rows, self.picks)]
        for row, pick in np.argwhere(~np.isfinite(values))[:1]:
            column = int(self.positions[pick])
            label = self.labels[column] if self.labels else None
            raise not_finite(name, values[row, pick], int(rows[row]), column, label)

    def finite_rows(self, name: str) -> Array:
        """Return the wanted columns, of which every cell must be finite."""
        self.require_finite(name, np.arange(len(self.matrix)))
        return self.matrix[:, self.picks]


def labels_of(X: Any) -> list[str] | None:
    """Return a data frame's column labels as text, unless they are the default 0, 1, 2, …."""
    frame = None if isinstance(X, (np.ndarray, list, tuple)) else as_frame(X, "X")
    return None if frame is None or frame.numbered else frame.labels


def unique_names(names: Iterable[object], what: str) -> Names:
    """Return names as plain strings, none of which repeats."""
    if isinstance(names, str):
        raise TypeError(f"{what} must be a list of names, not the one string {names!r}")
    result = tuple(map(str, names))
    if len(set(result)) < len(result):
        raise ValueError(f"{what} has {Counter(result).most_common(1)[0][0]!r} more than once")
    return result


def checked_names(given: Iterable[str] | None, n_features: int) -> Names | None:
    """Return the names given as `feature_names=`, which must be one for each feature."""
    names = None if given is None else unique_names(given, "feature_names")
    if names is not None and len(names) != n_features:
        raise ValueError(f"feature_names has {len(names)} names for {n_features} features")
    return names


def names_of(X: object, name: str = "X") -> Names | None:
    """Return a frame's column labels as text; None for an array or the default 0, 1, 2, …."""
    frame = as_frame(X, name)
    return None if frame is None or frame.numbered else unique_names(frame.labels, name) or None


def row_names(W: Any) -> Names | None:
    """Return the features' names, if `W` is a pandas frame that has them as its index."""
    return names_of(W.T, "the index of W") if hasattr(W, "iloc") and W.ndim == 2 else None


def as_list(columns: Columns) -> list[Any]:
    """Return the names or indices given as `columns=`."""
    if isinstance(columns, (str, set, frozenset)):
        kind = "string" if isinstance(columns, str) else "set"
        raise TypeError(f"columns must be a list of names or indices, not the {kind} {columns!r}")
    return columns.tolist() if isinstance(columns, np.ndarray) else list(columns)


def find(
    X: object,
    needed: Indices | None,
    n_features: int,
    names: Names | None,
    columns: Columns | None = None,
    name: str = "X",
) -> Found:
    """Find the `needed` ones, or all, of a model's `n_features`, which may have `names`."""
    needed = _every(n_features) if needed is None else needed
    listed = columns if columns is None or type(columns) is list else as_list(columns)
    width = n_features if listed is None else len(listed)
    plain = is_plain(X)
    frame = None if plain else as_frame(X, name)
    if frame is None:
        matrix = numbers_in(X, name, plain)
        if matrix.ndim != 2 or matrix.shape[1] != width:
            matrix = as_matrix(matrix, name, width)
            _require_width(matrix.shape, width, len(needed), listed, name)
        if listed is None:
            return Found(matrix, needed, needed, None)
        positions = _match(None, listed, needed, names, name)
        named = listed and isinstance(listed[0], str)
        return Found(matrix, positions, positions, listed if named else None)

    labels: list[str] | None = frame.labels
    if frame.numbered and not (listed is None and names and set(names) <= set(frame.labels)):
        labels = None
    if listed is not None or labels is None or names is None:
        _require_width((len(frame.data), len(frame.labels)), width, len(needed), listed, name)
    positions = _match(labels, listed, needed, names, name)
    matrix, picks = frame.read(positions)
    return Found(matrix, picks, positions, labels)


def select(X: object, names: Sequence[str], name: str = "X") -> Array:
    """Return the named columns of a data frame, in that order."""
    found = find(X, None, len(names), tuple(names), None, name)
    return found.matrix[:, as_slice(found.picks)]


def _require_width(
    shape: tuple[int, ...], expected: int, n_needed: int, listed: object, name: str
) -> None:
    n, width = shape
    if width == expected:
        return
    if listed is not None:
        raise ValueError(f"{name} is {shape}, but columns lists {expected}")
    hint = f"; the transpose would fit, so pass {name}.T" if n == expected else ""
    if width == n_needed:
        hint += "; to pass only the kept features, say which they are with columns="
    raise ValueError(
        f"{name} has {width} features, but edgecore is expecting {expected} features as "
        f"input: its shape is {shape}, not {(n, expected)}{hint}"
    )


@lru_cache(16)
def _every(d: int) -> Indices:
    """Return the indices of `d` features, which take a tenth of a one-row prediction to make."""
    return frozen(np.arange(d))


def _match(
    labels: list[str] | None,
    listed: list[Any] | None,
    needed: Indices,
    names: Names | None,
    name: str,
) -> Indices:
    """Return where the needed features are, given a frame's `labels`, `columns=`, or both."""
    key = (names, needed.tobytes(), listed, labels)
    for known, positions in _recent:
        if known == key:
            return positions
    if listed is not None:
        positions = _by_columns(labels, listed, needed.tolist(), names, name)
    elif labels is not None and names is not None:
        positions = _positions(labels, [names[i] for i in needed.tolist()], name)
    else:
        positions, counting = needed.copy(), [str(i) for i in range(len(labels or ()))]
        if labels and labels != counting and set(labels) == set(counting):
            raise ValueError(
                f"{name} has the columns 0 to {len(labels) - 1} in another order, and the model "
                f"has no names; sort them, or pass {name}.to_numpy() to keep their order"
            )
    key = (*key[:2], listed and listed.copy(), labels and labels.copy())
    _recent[:] = [(key, frozen(positions)), *_recent[: _REMEMBERED - 1]]
    return positions


def _by_columns(
    labels: list[str] | None, listed: list[Any], needed: list[int], names: Names | None, name: str
) -> Indices:
    if any(isinstance(column, str) for column in listed):
        if names is None:
            raise ValueError("this model has no column names, so columns must list feature indices")
        texts = list(map(str, listed))
        if labels in (None, texts):
            return _positions(texts, [names[i] for i in needed], name)
    elif any(isinstance(column, bool) for column in listed):
        raise TypeError("columns must list names or indices; for a mask, pass its flatnonzero")
    else:
        positions = _positions([operator.index(i) for i in listed], needed, name)
        place = {label: position for position, label in enumerate(labels or ())}
        wanted = [names[i] if names else str(i) for i in needed]
        if all(place.get(label, at) == at for label, at in zip(wanted, positions, strict=True)):
            return positions
    raise ValueError(
        f"columns contradicts the names that {name} has; leave it out, or pass {name}.to_numpy()"
    )


def _positions(labels: Sequence[object], wanted: Sequence[object], name: str) -> Indices:
    place = {label: position for position, label in enumerate(labels)}
    if missing := [label for label in wanted if label not in place]:
        raise ValueError(
            f"{name} has no column {_some(missing)}, which the model needs; "
            f"it has {_some(labels) or 'none'}"
        )
    if len(place) < len(labels):
        counts = Counter(labels)
        if repeated := [label for label in wanted if counts[label] > 1]:
            raise ValueError(f"{name} has the column {repeated[0]!r} more than once")
    return np.array([place[label] for label in wanted], dtype=np.intp)


def _some(labels: Sequence[object]) -> str:
    return ", ".join(map(repr, labels[:10])) + (", ..." if len(labels) > 10 else "")
