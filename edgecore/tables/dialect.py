"""From lines to cells. pyarrow's parser alone says what a cell is.

It is called in two ways. `columns` is for text in which every line is one row. `records` takes
any text, and gives all its cells in one array, so its cost does not grow with the table's width.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from edgecore.aliases import Indices
from edgecore.tables import arrow

# To pyarrow, a text with these for its separators and newlines is one column of all its cells.
# Lines hold no carriage return, and `_prepared` removes NUL.
_BETWEEN, _END = "\r", "\r\0\r"
_CACHED_BYTES = 1 << 16  # of text, whose masks then stay in the second-level cache


class Records(NamedTuple):
    """The records of a text, whatever their width, up to a quote that is never closed."""

    cells: pa.Array
    starts: Indices  # each record's first cell
    widths: Indices
    filled: Indices  # its width, up to the last cell that holds more than spaces
    lines: Indices  # how many lines come before each record, and before the unread rest


@dataclass(frozen=True)
class Dialect:
    """What separates cells, and whether double quotes may enclose one. " " is any run of spaces."""

    separator: str
    has_quotes: bool = True

    def columns(
        self, text: str, width: int, types: dict[int, pa.DataType], mark: str
    ) -> pa.Table | None:
        """Return these columns, or None unless all rows have `width` cells and fit the types."""
        try:
            table = self._parse(self._prepared(text), width, types, mark)
        except pa.ArrowInvalid:
            return None
        last = text[text.rfind("\n", 0, -1) + 1 :]
        return None if '"' in last and self.first(last) is None else table

    def first(self, text: str) -> list[str] | None:
        """Return the cells of the first record, or None if it ends inside quotes."""
        cells = self._flat(text).to_pylist()
        return self._restored(cells[: cells.index("\0")]) if "\0" in cells else None

    def split(self, line: str) -> list[str]:
        """Return the cells of a single line."""
        return self.first(line) or self.first(line + '"\n') or []

    def cells(self, text: str) -> list[str]:
        """Return the cells of all records."""
        return self._restored([cell for cell in self._flat(text).to_pylist() if cell != "\0"])

    def records(self, text: str) -> Records:
        """Return every record that is complete."""
        import pyarrow.compute as pc  # slow to import, and a table of clean numbers does without

        cells = self._flat(text)
        ends = np.flatnonzero(arrow.to_mask(pc.starts_with(cells, "\0")))
        starts = np.append(0, ends + 1)
        lines = np.arange(len(starts))
        if self.has_quotes and '"' in text:
            cells = pc.replace_substring(cells, _END, "\n")
            cells = pc.replace_substring(cells, _BETWEEN, self.separator)
            lines[1:] += arrow.to_numpy(pc.count_substring(cells, "\n"), np.int32).cumsum()[ends]
        filled = arrow.to_numpy(pc.binary_length(cells), np.int32) > 0
        filled &= ~arrow.to_mask(pc.ascii_is_space(cells))
        full = np.append(-1, np.flatnonzero(filled))  # each end counts too
        starts, last = starts[:-1], full[full.searchsorted(ends) - 1]
        return Records(cells, starts, ends - starts, last + 1 - starts, lines)

    def _flat(self, text: str) -> pa.Array:
        content = self._prepared(text).replace(self.separator.encode(), _BETWEEN.encode())
        content = content.replace(b"\n", _END.encode())
        return arrow.joined(self._parse(content, 1, {0: pa.string()}, is_flat=True).column(0))

    def _restored(self, cells: list[str]) -> list[str]:
        return [cell.replace(_END, "\n").replace(_BETWEEN, self.separator) for cell in cells]

    def _prepared(self, text: str) -> bytes:
        """Remove the spaces that align cells, and those before an opening quote."""
        text, is_quoted = text.replace("\0", "\ufffd"), self.has_quotes and '"' in text
        if self.separator == " ":
            return b"".join(_unaligned(text.replace("\t", " ").encode(), is_quoted))
        if is_quoted and ' "' in text:
            quoted_cell = f'([\n{self.separator}]) *("[^"]*(?:""[^"]*)*"?)'
            text = "".join(re.split(quoted_cell, "\n" + text))[1:]
        return text.encode()

    def _parse(
        self,
        content: bytes,
        width: int,
        types: dict[int, pa.DataType],
        mark: str = ".",
        is_flat: bool = False,
    ) -> pa.Table:
        names = {str(index): kind for index, kind in types.items()}
        # pyarrow pays per column and piece, so a wide table needs larger pieces.
        piece = len(content) + 1 if is_flat else max(1 << 20, min(1000 * width, 1 << 30))
        return pyarrow.csv.read_csv(
            arrow.source(content),
            pyarrow.csv.ReadOptions(
                column_names=[*map(str, range(width))],
                block_size=piece,
                use_threads=len(content) > piece and pa.cpu_count() > 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self.has_quotes and '"',
                newlines_in_values=b'"' in content,
                ignore_empty_lines=not is_flat,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=names,
                include_columns=[*names],
                null_values=[""],
                check_utf8=False,
                decimal_point=mark,
            ),
        )


def _unaligned(content: bytes, is_quoted: bool) -> Iterator[memoryview]:
    """Yield these lines in pieces, with one space between cells and none at their ends."""
    start = 0
    while start < len(content):
        stop = content.find(b"\n", start + _CACHED_BYTES) + 1 or len(content)
        chars, start = np.frombuffer(content, np.uint8, stop - start, start), stop
        is_end, spare = chars == ord("\n"), chars == ord(" ")
        spare[:-1] &= spare[1:] | is_end[1:]
        if is_quoted:
            inside = np.logical_xor.accumulate(chars == ord('"'))
            # A quote reaches no further than its line, and one without a partner is plain text.
            ends = np.flatnonzero(is_end)
            above, lengths = np.append(False, inside[ends[:-1]]), np.diff(ends, prepend=-1)
            spare &= (inside == above.repeat(lengths)) | (inside[ends] != above).repeat(lengths)
        chars = chars[~spare] if spare.any() else chars
        leading = chars == ord(" ")
        leading[1:] &= chars[:-1] == ord("\n")
        yield (chars[~leading] if leading.any() else chars).data
