"""Moving columns between Arrow and NumPy.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas if it is installed, which takes
longer than a small command does. Going through buffers avoids that.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from edgecore.aliases import Array, Mask
from edgecore.messages import as_text


def from_numpy(values: Array, present: Mask | None = None) -> pa.Array:
    """Return a vector as an Arrow array, null where `present` is false."""
    if values.dtype.kind == "S":
        return from_strings([*map(as_text, values.tolist())])
    if values.dtype.kind not in "iuf":
        return from_strings(values.astype(str).tolist())
    # Arrow has no long double and computes little on half precision.
    if values.dtype.kind == "f" and values.itemsize == 2:
        values = values.astype(str).astype(np.float64)  # 0.1 stays 0.1, and not 0.099975586
    kind = values.dtype.kind
    size = min(max(values.itemsize, 4), 8)
    values = np.ascontiguousarray(values, f"={kind}{size}")
    bitmap = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [bitmap, pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_strings(texts: Sequence[str]) -> pa.Array:
    """Return Python strings as an Arrow array."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def source(content: bytes) -> pa.BufferReader:
    """Return a copy of `content` for Arrow's parsers to read.

    Their threads let go of it after the call has returned. If it were Python's, one that did so
    while the interpreter exits would abort the process.
    """
    buffer = pa.allocate_buffer(len(content))
    np.frombuffer(buffer, np.uint8)[:] = np.frombuffer(content, np.uint8)
    return pa.BufferReader(buffer)


def joined(column: pa.ChunkedArray) -> pa.Array:
    """Return a table's column in one piece."""
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def to_numpy(array: pa.Array, dtype: type[np.generic], null: float = 0) -> Array:
    """Return a numeric or boolean Arrow array as a vector of `dtype`, with `null` for nulls."""
    if not len(array):
        return np.empty(0, dtype)
    if array.type != (wanted := pa.from_numpy_dtype(dtype)):
        array = array.cast(wanted, safe=False)
    values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return np.where(to_mask(array.is_valid()), values, null) if array.null_count else values


def to_mask(array: pa.Array) -> Mask:
    """Return a boolean Arrow array as a mask, false for nulls."""
    return to_numpy(array, np.uint8).view(np.bool_)
