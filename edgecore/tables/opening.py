"""From a file to the kind of table that it holds."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from edgecore.tables.delimited import DelimitedTable
from edgecore.tables.header import Wanted, find_header
from edgecore.tables.lines import Lines
from edgecore.tables.reading import Reading
from edgecore.tables.table import EmptyError, Table
from edgecore.tables.text import COMMENT, SEARCHED_LINES, heads

_SUFFIXES = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet", ".gz": "gzip"}
_SIGNATURES = {b"\x93NUM": "npy", b"PAR1": "parquet", b"\x1f\x8b\x08": "gzip"}
_FOREIGN = (".xlsx", ".xlsm", ".xls", ".ods", ".zip", ".npz", ".bz2", ".xz", ".zst")
_DOCUMENT = re.compile(r'\s*(\[\s*\{|\{ *\n)\s*"[^"]*"\s*:')
_RECORD = re.compile(r'\s*\{\s*"[^"]*"\s*:')


def format_of(path: str) -> str:
    """Return "npy", "parquet", "gzip" or "text": by a file's first bytes, or else by its name."""
    if (suffix := Path(path).suffix.lower()) in _FOREIGN:
        raise ValueError(f"{path}: a table must be CSV, JSON Lines, their .gz, Parquet or .npy")
    if path != "-" and os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(8)
        for signature, kind in _SIGNATURES.items():
            # PAR1 may also be a light sensor's column.
            if start.startswith(signature) and not re.fullmatch(rb"PAR1[ -~\t\r\n]*", start):
                return kind
    return _SUFFIXES.get(suffix, "text")


@contextmanager
def open_table(
    name: str, reading: Reading, wanted: Wanted, stream: BinaryIO | None = None
) -> Iterator[Table]:
    """Open the file called `name`, or else take `stream` for it."""
    kind = "text" if stream else format_of(name)
    with ExitStack() as stack:
        file = stream or stack.enter_context(open(name, "rb"))
        if kind in ("text", "gzip"):
            yield _text_table(Lines(name, file, reading, kind == "gzip"), wanted)
        else:
            from edgecore.tables.binary import ArrayTable, ParquetTable  # slow to import

            yield ArrayTable(name, file, reading) if kind == "npy" else ParquetTable(name, reading)


def _text_table(lines: Lines, wanted: Wanted) -> Table:
    header, name, reading, log = None, lines.name, lines.reading, lines.reading.log
    for head in heads(lines):
        filled = [*islice(filter(_may_be_a_row, head), SEARCHED_LINES)]
        # A CSV file's title may be a record of settings, but its rows are not.
        records = sum(bool(_RECORD.match(line)) for line in filled)
        if records > sum(line[0].isdigit() for line in filled) and reading.header < 0:
            from edgecore.tables.jsonlines import JsonTable

            return JsonTable(lines, wanted)
        if _DOCUMENT.match("".join(filled[:3])):
            advice = "write one flat record to a line, as jq -c '.[]' does for a list"
            raise ValueError(f"{name} is a JSON document, and not JSON Lines; {advice}")
        is_early = lines.is_live and not lines.ended and (not filled or reading.header > len(head))
        if (
            is_early
            or not any(map(str.strip, head))
            or (reading.is_growing and lines.ended and not filled)
        ):
            continue
        header = find_header(name, head, log.quotes != "plain", wanted, reading.header, log.header)
        if header.is_found and any(map(_may_be_a_row, head[header.end :])):
            break
    if header is None:
        raise EmptyError(f"{name} is empty")
    return DelimitedTable(lines, header, head[header.start])


def _may_be_a_row(line: str) -> bool:
    return bool(line.strip()) and not COMMENT.match(line)
