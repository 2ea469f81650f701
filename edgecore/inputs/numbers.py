"""Turn values of one type, an array or a single column, into real numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgecore.aliases import Array, Floats

# NumPy would cast these to float: a time in whatever unit it has, a complex number in part.
_NOT_REAL = frozenset({np.datetime64, np.timedelta64, np.complex64, np.complex128, np.clongdouble})
_PLAIN_ROWS = frozenset({list, tuple, np.ndarray, float, int, bool, np.float64})
_ARROW_FLAGS = "arrow.bool8"  # the one extension type whose storage is its value


def is_plain(value: Any) -> bool:
    """Tell whether this is an array, or a list that holds nothing with labels or a mask."""
    kind = type(value)
    if kind is list or kind is tuple:
        return _PLAIN_ROWS.issuperset(map(type, value))
    return kind is np.ndarray


def numbers_in(value: Any, name: str, known_plain: bool = False) -> Array:
    """Return real numbers, without a copy if they are held as such. A missing one is NaN."""
    try:
        array = np.asarray(value if known_plain else _unwrapped(value, name))
        if array.dtype.kind in "biuf":
            return array
        if array.dtype.kind == "O" and array.ndim:
            return _from_objects(array)
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must hold numbers, in rows of equal length: {error}") from None
    found = type(value).__name__ if array.dtype.kind == "O" else array.dtype.name
    before = "Complex data not supported: " if array.dtype.kind == "c" else ""
    after = "; convert times to a unit of your choice" if array.dtype.kind in "mM" else ""
    raise ValueError(f"{before}{name} must hold real numbers, not {found}{after}")


def _unwrapped(value: Any, name: str) -> Any:
    """Return what `numpy.asarray` reads rightly."""
    kind = type(value)
    if is_plain(value):
        return value
    if kind is list or kind is tuple:
        return [_unwrapped(row, name) for row in value]
    if isinstance(value, np.ndarray):
        if np.any(getattr(value, "mask", False)) and value.dtype.kind in "biufO":
            return np.ma.filled(value.astype(np.float64), np.nan)
    elif hasattr(kind, "isna"):  # pandas
        if isinstance(value.dtype, np.dtype):
            return value.to_numpy()
        if value.dtype.kind in "biuf":
            return value.to_numpy(np.float64, na_value=np.nan)
        if hasattr(value.dtype, "pyarrow_dtype"):
            return _unwrapped(getattr(value, "array", value).__arrow_array__(), name)
    elif hasattr(kind, "null_count") and hasattr(kind, "type"):  # Arrow
        if hasattr(value.type, "index_type"):  # in a dictionary, a gap would read as entry 0
            value = value.cast(value.type.value_type)
        if getattr(value.type, "extension_name", _ARROW_FLAGS) != _ARROW_FLAGS:
            raise ValueError(f"its type is {value.type}")
    elif hasattr(kind, "to_physical"):  # polars
        if hasattr(value.dtype, "fields"):  # NumPy would get them cast to one type
            raise ValueError("it is a struct, which needs struct.unnest()")
        if str(value.dtype).endswith("Int128"):
            return value.cast(float)
    elif hasattr(kind, "toarray"):
        raise TypeError(f"it is sparse, and edgecore takes dense data; pass {name}.toarray()")
    return value.detach() if hasattr(kind, "detach") else value


def _from_objects(array: Array) -> Floats:
    for kind in set(map(type, array.ravel("K").tolist())):
        if kind in _NOT_REAL:
            raise ValueError(f"a {kind.__name__} is not a real number")
        if kind.__name__ == "NAType":  # pandas' missing value, which has no float
            missing = np.array([type(cell) is kind for cell in array.flat]).reshape(array.shape)
            array = np.where(missing, np.nan, array)
    return array.astype(np.float64)
