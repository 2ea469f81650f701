"""Match the arguments of a batch with a model's columns, which number 0 while it has none."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from edgecore.aliases import Array
from edgecore.inputs.arrays import as_matrix, as_numbers
from edgecore.inputs.columns import (
    Columns,
    Found,
    Names,
    as_list,
    find,
    names_of,
    select,
    unique_names,
)
from edgecore.kernels._scheduler import default_floats


@default_floats
def read_features(
    X: Any, d: int, known: Names | None, columns: Columns | None
) -> tuple[Found, Names | None]:
    """Return the features of `X`, and their names."""
    if d:
        return find(X, None, d, known, columns), known or names_of(X)
    if columns is not None:
        listed = as_list(columns)
        if not listed or not all(isinstance(column, str) for column in listed):
            raise TypeError("for a model's first rows, columns must be a list of names")
        columns = unique_names(listed, "columns")
    names = columns or names_of(X)
    if names is None:
        X = as_matrix(X, "X")
        if X.shape[1] == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
    d = len(names) if names else X.shape[1]
    return find(X, None, d, names, columns), names


def listed_targets(targets: Iterable[str]) -> Names:
    """Return the names given as `targets=`."""
    listed = targets if isinstance(targets, str) else list(targets)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise TypeError("targets must be a list of names")
    return unique_names(listed, "targets")


@default_floats
def read_targets(
    y: object, shape: tuple[int, ...], t: int, known: Names | None, targets: Iterable[str] | None
) -> tuple[Array, Names | None]:
    """Return `y` as a vector or a matrix for an `X` of that `shape`, and its column names."""
    if y is None:
        raise ValueError("training requires y to be passed, but the target y is None")
    names = names_of(y, "y")
    label = None if names else getattr(y, "name", None)  # of a series
    given = None if targets is None else listed_targets(targets)
    own = names or (None if label is None or str(label) == "" else (str(label),))
    if given and own not in (None, given):
        raise ValueError(f"targets contradicts the names that y has, {own}; leave it out")
    if names and known:
        y, own, given = select(y, known, "y"), known, None
    y, names = as_numbers(y, "y"), given or own
    if given:
        y = y.reshape(0, len(given)) if y.shape == (0,) and len(given) > 1 else y
        if (y.shape[1:] or (1,)) != (len(given),):
            raise ValueError(f"y is {y.shape}, but targets lists {len(given)}")
        if known and known != given:
            if not set(known) <= set(given):
                raise ValueError(f"targets is {given}, but the model predicts {known}")
            y, names = y[:, [given.index(name) for name in known]], known
    if t and y.shape == (0,):
        y = y.reshape(0, t)
    if y.ndim not in (1, 2) or len(y) != shape[0] or y.shape[1:] == (0,):
        hint = ", so pass X.T" if y.shape[:1] == shape[1:] else ""
        hint = ", so pass y.T" if y.shape[1:] == shape[:1] else hint
        raise ValueError(
            f"y needs one row for each of X, but X is {shape} and y is {y.shape}{hint}"
        )
    if t and (1 if y.ndim == 1 else y.shape[1]) != t:
        raise ValueError(f"y is {y.shape}, but the model's targets need {(len(y), t)}")
    return y, names


def per_row(value: object, name: str, shape: tuple[int, ...]) -> Array:
    """Return a vector that has one number for each row of an `X` of that `shape`."""
    vector = as_numbers(value, name)
    if vector.shape != shape[:1]:
        raise ValueError(
            f"{name} needs one number for each row, but X is {shape} and {name} is {vector.shape}"
        )
    return vector
