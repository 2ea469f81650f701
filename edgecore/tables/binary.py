"""Tables in Parquet and `.npy` files."""

import json
import math
import os
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from edgecore.aliases import Array, Floats
from edgecore.formats.weights import load_array
from edgecore.messages import as_text, name_key, quoted
from edgecore.tables import arrow
from edgecore.tables.cells import Notation
from edgecore.tables.reading import Reading
from edgecore.tables.resuming import FIRST_BYTES, FIRST_ROWS, Bookmark, Position
from edgecore.tables.table import BLOCK_BYTES, Block, Table, side_by_side

MOST_COLUMNS = 500  # of a Parquet file at a time: each open column takes tens of kilobytes
LAST_ROWS = 8  # of those read, to know the table by
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def _block_rows(width: int) -> int:
    return max(64, BLOCK_BYTES // (8 * max(width, 8)))


class _BinaryTable(Table):
    """A table that can be read from any row. It is its own `Cursor`, over the numbers used."""

    _start = 0
    _used: Sequence[int] = ()
    _last: Sequence[bytes] = ()

    def __init__(
        self, path: str, columns: Sequence[str] | int, rows: int, reading: Reading
    ) -> None:
        self.end = max(rows - max(reading.footer, 0), 0)
        super().__init__(path, columns, self.end, reading.log)

    @abstractmethod
    def _blocks(self, rows: range, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Block]:
        """Yield those rows."""

    def blocks(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Block]:
        for block in self._blocks(range(self._start, self.end), numbers, texts):
            if self._used:
                self._last = [*self._last, *self._content(block.numbers[-LAST_ROWS:])][-LAST_ROWS:]
            yield block._replace(progress=block.stop, is_last=block.stop == self.end)

    def bookmark(self, columns: Sequence[int], valid: tuple[str, ...]) -> Bookmark:
        names = [name_key(self.columns[index]) for index in columns]
        self._used, self._order = columns, np.argsort(names)
        return Bookmark(self.name, self, sorted(names), valid)

    def first_rows(self, are_read: bool) -> list[bytes]:
        return self._slice(0, min(FIRST_ROWS, FIRST_BYTES // (8 * len(self._used)) + 1, self.end))

    def wait(self) -> bool:
        return False

    def before(self, size: int) -> bytes | None:
        if size > self.end:
            return None
        self._before = self._slice(max(size - LAST_ROWS, 0), size)
        return b"".join(self._before)

    def jump(self, size: int, lines: int, is_unfinished: bool) -> None:
        self._start, self._last = size, self._before

    def position(self, last_used: int) -> Position:
        return Position(b"".join(self._last), self.end, self.end, False)

    def _slice(self, start: int, stop: int) -> list[bytes]:
        blocks = self._blocks(range(start, stop), self._used, ())
        return [row for block in blocks for row in self._content(block.numbers)]

    def _content(self, numbers: Floats) -> list[bytes]:
        rows = np.where(np.isnan(numbers), np.nan, numbers)[:, self._order].astype("<f8")
        return [row.tobytes() for row in rows]


class ArrayTable(_BinaryTable):
    """A matrix with one row per sample, a vector, or a record array."""

    format = "npy"

    def __init__(self, path: str, file: BinaryIO, reading: Reading) -> None:
        array = load_array(path)
        fields = array.dtype.names
        if array.ndim == 1 and fields and all(array[name].ndim == 1 for name in fields):
            self._types = [array.dtype[name] for name in fields]
        elif array.ndim in (1, 2) and array.dtype.kind in "biufU" and array.size:
            self._types = [array.dtype] * (array.size // len(array))
        else:
            raise ValueError(f"{path} holds {array.dtype} of shape {array.shape}, not a table")
        # It is read, since a mapping would come to count as memory of the file's size.
        self._file, self._offset = file, getattr(array.base, "offset", 0)
        self._dtype, self._shape = array.dtype, array.shape
        self._by_columns = not array.flags.c_contiguous
        super().__init__(path, fields or len(self._types), len(array), reading)

    def precision(self, index: int) -> int:
        kind = self._types[index]
        return min(kind.itemsize, 8) if kind.kind == "f" else 8

    def _blocks(self, rows: range, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Block]:
        used = [*dict.fromkeys([*numbers, *texts] or [0])]
        width = len(used) if self._by_columns else len(self._types)
        step = min(_block_rows(len(used)), max(BLOCK_BYTES // width, 1))
        places = {index: place if self._by_columns else index for place, index in enumerate(used)}
        picks = [places[index] for index in numbers]
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            part = self._rows(some, used)
            with np.errstate(over="ignore", invalid="ignore"):  # of long doubles and NaN
                if part.ndim == 2 and part.dtype.kind != "U":
                    values = np.asfortranarray(part[:, picks], np.float64)
                else:
                    vectors = (self._numbers(_vector(part, pick)) for pick in picks)
                    values = side_by_side(vectors, len(some), len(numbers))
            column = partial(lambda part, i: arrow.from_numpy(_vector(part, places[i])), part)
            yield Block(values, column, some, some.stop)

    def _rows(self, rows: range, used: list[int]) -> Array:
        """Return whole rows, or their `used` columns if the file is ordered by columns."""
        if self._by_columns:
            starts = (index * self._shape[0] + rows.start for index in used)
            return np.array([self._read(start, len(rows)) for start in starts]).T
        width = math.prod(self._shape[1:])
        return self._read(rows.start * width, len(rows) * width).reshape(-1, *self._shape[1:])

    def _read(self, start: int, count: int) -> Array:
        self._file.seek(self._offset + start * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype, count)

    def _numbers(self, vector: Array) -> Array:
        is_numeric = vector.dtype.kind in "biuf"
        return vector if is_numeric else self.notation.numbers(arrow.from_numpy(vector))


def _vector(rows: Array, index: int) -> Array:
    fields = rows.dtype.names
    return rows[fields[index]] if fields else rows.reshape(len(rows), -1)[:, index]


class ParquetTable(_BinaryTable):
    """A Parquet file, of which only the used columns are read."""

    format = "parquet"

    def __init__(self, path: str, reading: Reading) -> None:
        import pyarrow.parquet as pq  # slow to import, and the other formats do without it

        with _naming(path):
            native = pa.OSFile(os.fsencode(path))  # for the reason that `arrow.source` gives
            self._file = pq.ParquetFile(native, buffer_size=1 << 16, pre_buffer=False)
            self._schema = self._file.schema_arrow
            self._fields = self._schema.names
        # An index that pandas saved without a name has none here either, as in its CSV files.
        names = ["" if name.startswith("__index_level_") else name for name in self._fields]
        super().__init__(path, names, self._file.metadata.num_rows, reading)

    def precision(self, index: int) -> int:
        kind = self._schema.field(index).type
        return int(kind.bit_width // 8) if pa.types.is_floating(kind) else 8

    def _blocks(self, rows: range, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Block]:
        with _naming(self.name):
            for some, columns in self._batches(rows, [*dict.fromkeys([*numbers, *texts] or [0])]):
                vectors = (self._numbers(columns[index], index) for index in numbers)
                values = side_by_side(vectors, len(some), len(numbers))
                shown = {index: self._shown(columns[index], index) for index in texts}
                column = partial(self._column, columns, shown)
                yield Block(values, column, some, some.stop)

    def _batches(self, rows: range, used: list[int]) -> Iterator[tuple[range, dict[int, pa.Array]]]:
        step, metadata, stop = min(_block_rows(len(used)), rows.stop), self._file.metadata, 0
        read = partial(self._file.iter_batches, step, use_threads=pa.cpu_count() > 1)
        for group in range(metadata.num_row_groups if rows else 0):
            start, stop = stop, stop + metadata.row_group(group).num_rows
            if stop <= rows.start:
                continue
            # A group that is one block anyway need not have all its columns open at once.
            width = MOST_COLUMNS if stop - start <= 16 * step else len(used)
            parts = [used[first : first + width] for first in range(0, len(used), width)]
            readers = (read([group], [self._fields[index] for index in part]) for part in parts)
            for batches in zip(*(map(list, readers) if len(parts) > 1 else readers), strict=True):
                if some := range(max(start, rows.start), min(start + len(batches[0]), rows.stop)):
                    yield (
                        some,
                        {
                            index: batch[self._fields[index]].slice(some.start - start, len(some))
                            for part, batch in zip(parts, batches, strict=True)
                            for index in part
                        },
                    )
                if (start := start + len(batches[0])) >= rows.stop:
                    return

    def _column(
        self, columns: dict[int, pa.Array], shown: dict[int, pa.Array], index: int
    ) -> pa.Array:
        return shown[index] if index in shown else self._shown(columns[index], index)

    def _numbers(self, column: pa.Array, index: int) -> Floats:
        kind, extension = column.type, _extension(self._schema.field(index))[0]
        if extension or pa.types.is_nested(kind) or pa.types.is_temporal(kind):
            raise self._holds(index, f"{extension or kind}, not numbers")
        if _is_number(kind) or pa.types.is_boolean(kind):
            return arrow.to_numpy(column, np.float64, np.nan)
        notation = Notation() if pa.types.is_decimal(kind) else self.notation
        return notation.numbers(self._shown(column, index))

    def _shown(self, column: pa.Array, index: int) -> pa.Array:
        """Return a column as numbers or as plain strings, which read as their owner shows them."""
        extension, details = _extension(self._schema.field(index))
        if pa.types.is_dictionary(column.type):  # pyarrow restores one only for text and bytes
            column = column.dictionary_decode()
        column = getattr(column, "storage", column)
        kind = column.type
        if extension == "pandas.period":
            return self._periods(column, index, details)
        if extension == "arrow.uuid" or (kind == pa.binary(16) and self._is_uuid(index)):
            return _spelled(column, lambda cell: str(uuid.UUID(bytes=cell)))
        if extension not in ("", "arrow.json") or pa.types.is_nested(kind):
            raise self._holds(index, f"{extension or kind}, which has no form as text")
        if pa.types.is_duration(kind):
            return _spelled(column.view(pa.int64()), partial(_duration, _TICKS[kind.unit]))
        if kind == pa.float16():
            halves = arrow.to_numpy(column, np.float32).astype(np.float16)
            return arrow.from_numpy(halves, arrow.to_mask(column.is_valid()))
        if "binary" in str(kind):
            return _spelled(column, as_text)
        return column if _is_number(kind) else column.cast(pa.string())

    def _is_uuid(self, index: int) -> bool:
        """Tell what the file says of a column, which older versions of pyarrow do not pass on."""
        leaves = map(self._file.schema.column, range(len(self._file.schema)))
        return any(c.path == self._fields[index] and c.logical_type.type == "UUID" for c in leaves)

    def _periods(self, column: pa.Array, index: int, details: bytes) -> pa.Array:
        try:
            pd = import_module("pandas")
        except ImportError:
            raise self._holds(index, "periods, which only pandas can show; install it") from None
        try:
            frequency = json.loads(details)["freq"]
        except (LookupError, TypeError, ValueError):
            raise self._holds(index, "periods of no known length") from None
        return _spelled(column, lambda cell: str(pd.Period(ordinal=cell, freq=frequency)))

    def _holds(self, index: int, what: str) -> ValueError:
        return ValueError(f"{self.name}, column {quoted(self.columns[index])}: it holds {what}")


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _extension(field: pa.Field) -> tuple[str, bytes]:
    """Return the name and details of the type that gives a column's stored values their meaning."""
    if isinstance(kind := field.type, pa.BaseExtensionType):
        return kind.extension_name, getattr(kind, "__arrow_ext_serialize__", bytes)()
    notes = field.metadata or {}
    name = as_text(notes.get(b"ARROW:extension:name", b""))
    return name, notes.get(b"ARROW:extension:metadata", b"")


def _spelled(column: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    encoded = column.dictionary_encode()
    return arrow.from_strings([*map(spell, encoded.dictionary.to_pylist())]).take(encoded.indices)


def _duration(per_second: int, ticks: int) -> str:
    """Spell a duration as pandas does."""
    seconds, rest = divmod(ticks, per_second)
    days, seconds = divmod(seconds, 86400)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    fraction = f".{rest * 10**9 // per_second:09}".removesuffix("000") if rest else ""
    return f"{days} days {'+' * (days < 0)}{clock}{fraction}"


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
