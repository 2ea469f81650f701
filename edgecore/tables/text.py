"""What all tables in text share: blocks of lines, comments, and lines that are not rows."""

import io
import os
import re
from abc import abstractmethod
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from edgecore.tables.lines import Lines
from edgecore.tables.resuming import Bookmark
from edgecore.tables.table import BLOCK_BYTES, Block, Table

HEAD_BYTES = 1 << 18  # where the header is looked for
SEARCHED_LINES = 200
BLOCK_LINES = 50_000  # short lines cost more memory than their characters
COMMENT = re.compile(r" *#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #N/A or #DIV/0!
_ROW = re.compile(r'[ "]*[-+{0-9]')
_FEW_ROWS = 5  # a pipe that has brought so many will bring no header


class Parsed(NamedTuple):
    """The rows of some lines, as in a `Block`."""

    numbers: NDArray[np.float64]
    column: Callable[[int], pa.Array]
    places: Sequence[int]
    lines: int  # how many are dealt with; the others need what follows them
    empty: Sequence[int] = ()
    strays: Sequence[int] = ()
    cause: str = ""  # why the first of those is not a row


class TextTable(Table):
    """A table whose rows are lines."""

    place, format = "line", "text"

    def __init__(self, lines: Lines, columns: Sequence[str] | int, sample: str) -> None:
        """Read `lines`, which are about as long as those of `sample`."""
        size = os.path.getsize(lines.name) if os.path.isfile(lines.name) else None
        super().__init__(lines.name, columns, size, lines.reading.log)
        self._lines, self._reading, self.is_live = lines, lines.reading, lines.is_live
        self._line_bytes = len(sample) // (sample.count("\n") + 1) + 1

    @abstractmethod
    def _parse(self, text: str, numbers: Sequence[int], texts: Sequence[int]) -> Parsed:
        """Return the rows of the lines peeked at."""

    def bookmark(self, columns: Sequence[int], valid: tuple[str, ...]) -> Bookmark:
        names = self.columns if self.is_named and self.separator else ()
        return Bookmark(self.name, self._lines, names, valid)

    @property
    def unfinished(self) -> int:
        return self._lines.number if self._lines.has_rest else 0

    def blocks(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Block]:
        lines = self._lines
        empty: list[int] = []  # they count only once a row follows them
        step, further = min(BLOCK_BYTES, BLOCK_LINES * self._line_bytes), False
        while text := lines.peek(step, further):
            rows = self._parse(text, numbers, texts)
            if rows.strays and not self.first_stray:
                error = self.error(rows.strays[0], rows.cause)
                if not self._reading.log.skip_missing:
                    raise ValueError(f"{error}; pass --skip-missing to skip such lines")
                self.first_stray = str(error)
            lines.advance(rows.lines)
            self.end, further = lines.number, lines.count > 0
            empty += rows.empty
            if len(rows.places) or rows.strays:
                passed = bisect(empty, max([*rows.places[-1:], *rows.strays[-1:]]))
                progress = lines.file.tell() if self.size else self.end
                yield Block(*rows[:3], progress, lines.ended, empty[:passed], rows.strays)
                del empty[:passed]
            if lines.ended:
                return


def heads(lines: Lines) -> Iterator[list[str]]:
    """Yield the first lines: from a pipe again as they grow, while the header may yet come."""
    text = lines.peek(HEAD_BYTES)
    while True:
        yield (head := io.StringIO(text).readlines())
        rows = sum(bool(_ROW.match(line)) for line in head[:SEARCHED_LINES])
        is_long = rows >= _FEW_ROWS or len(head) > SEARCHED_LINES or len(text) >= HEAD_BYTES
        if lines.ended or not lines.is_live or is_long:
            return
        text = lines.peek(HEAD_BYTES, further=True)
