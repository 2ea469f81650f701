"""What all tables in text share: blocks of lines, comments, and lines that are not rows."""

import io
import os
import re
from abc import abstractmethod
from bisect import bisect
from collections.abc import Iterator, Sequence

from edgecore.tables.lines import Lines
from edgecore.tables.resuming import Bookmark
from edgecore.tables.table import BLOCK_BYTES, Block, Table

HEAD_BYTES = 1 << 18  # where the header is looked for
SEARCHED_LINES = 200
BLOCK_LINES = 50_000  # short lines cost more memory than their characters
COMMENT = re.compile(r" *#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #N/A or #DIV/0!
_ROW = re.compile(r'[ "]*[-+{0-9]')
_FEW_ROWS = 5  # a pipe that has brought so many will bring no header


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
    def _parse(self, text: str, numbers: Sequence[int], texts: Sequence[int]) -> Block:
        """Return the rows of the lines peeked at, except those that need what follows them."""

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
            block = self._parse(text, numbers, texts)
            lines.advance(block.stop - lines.number)
            self.end, further = block.stop, lines.count > 0
            empty += block.empty
            if len(block.places) or block.strays:
                passed = bisect(empty, max([*block.places[-1:], *block.strays[-1:]]))
                progress = lines.file.tell() if self.size else self.end
                yield block._replace(empty=empty[:passed], progress=progress, is_last=lines.ended)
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
