"""Tables in JSON Lines: one flat record to a line, whose keys are the columns."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.json

from edgecore.messages import name_key
from edgecore.tables import arrow
from edgecore.tables.header import Wanted
from edgecore.tables.lines import Lines
from edgecore.tables.table import Block, side_by_side
from edgecore.tables.text import COMMENT, TextTable, heads

_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_AS_WRITTEN = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_TYPED = json.JSONDecoder()
_NO_RECORD = re.compile(r"\n(?!\{|\Z)")


class JsonTable(TextTable):
    """Its columns are the keys of its first records. A key that a record lacks is an empty cell."""

    def __init__(self, lines: Lines, wanted: Wanted) -> None:
        self._types: dict[str, pa.DataType] = {}
        keys = set(map(name_key, wanted.names))
        for head in heads(lines):
            for number, line in enumerate(head):
                for key, value in (_record(line, _TYPED) or {}).items():
                    if value is not None or key not in self._types:
                        kind = _TYPES.get(type(value), pa.string())
                        is_whole_float = (self._types.get(key), kind) == (pa.float64(), pa.int64())
                        self._types[key] = pa.float64() if is_whole_float else kind
                if number >= 100 and keys <= set(map(name_key, self._types)):
                    break
            if keys <= set(map(name_key, self._types)):
                break
        self._keys = [*self._types]
        super().__init__(lines, [_text(key) for key in self._keys], "".join(head))
        lines.pass_header(0)

    def _parse(self, text: str, numbers: Sequence[int], texts: Sequence[int]) -> Block:
        first, stop = self._lines.number, self._lines.number + self._lines.count
        strays: list[int] = []
        places: Sequence[int] = range(first, stop)
        if (columns := self._typed(text, numbers, texts)) is None:
            records, places = [], []
            for place, line in enumerate(text.split("\n"), first):
                if (record := _record(line, _AS_WRITTEN)) is not None:
                    records.append(record)
                    places.append(place)
                elif line.strip() and not COMMENT.match(line):
                    strays.append(place)
            columns = {
                index: arrow.from_strings([_text(r.get(self._keys[index])) for r in records])
                for index in {*numbers, *texts}
            }
        vectors = (self.notation.numbers(columns[index]) for index in numbers)
        values = side_by_side(vectors, len(places), len(numbers))
        return Block(values, columns.__getitem__, places, stop, (), strays, "no JSON record")

    def _typed(
        self, text: str, numbers: Sequence[int], texts: Sequence[int]
    ) -> dict[int, pa.Array] | None:
        """Return the columns, provided that each line is a record of the usual types."""
        if not text.startswith("{") or "\0" in text or _NO_RECORD.search(text):
            return None
        types = {index: self._types[self._keys[index]] for index in (*numbers, *texts)}
        types |= {index: pa.float64() for index in numbers if types[index] == pa.int64()}
        try:
            schema = pa.schema([(self._keys[index], kind) for index, kind in types.items()])
            table = pyarrow.json.read_json(
                arrow.source(text.encode()),
                pyarrow.json.ReadOptions(use_threads=pa.cpu_count() > 1, block_size=1 << 20),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
        except (pa.ArrowInvalid, UnicodeError):
            return None
        if len(table) != self._lines.count:
            return None
        columns = (arrow.joined(column) for column in table.columns)
        spelled = (c.cast(pa.string()) if c.type == pa.bool_() else c for c in columns)
        return dict(zip(types, spelled, strict=True))


def _record(line: str, decoder: json.JSONDecoder) -> dict[str, Any] | None:
    try:
        record = decoder.decode(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _text(value: object) -> str:
    if isinstance(value, str):  # JSON can spell half of a character
        return value if value.isascii() else value.encode(errors="replace").decode()
    return "" if value is None else json.dumps(value)
