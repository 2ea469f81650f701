"""Tables in CSV, TSV and aligned text: which lines are rows, and what numbers they hold."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from edgecore.aliases import Indices, Mask
from edgecore.messages import counted, name_key, quoted, warn
from edgecore.tables import arrow
from edgecore.tables.cells import Notation, each, is_figure, is_numeral
from edgecore.tables.dialect import Records
from edgecore.tables.header import GAPS, Header, is_heading, uncommented
from edgecore.tables.lines import LONGEST_LINE, Lines
from edgecore.tables.table import Block, side_by_side
from edgecore.tables.text import COMMENT, TextTable

SAMPLE_BYTES = 1 << 18
SAMPLE_CELLS = 2000  # how many cells are searched for a decimal comma
MOST_COLUMNS = 2000  # to read apart: pyarrow takes about 10 kB for each, however few the rows
RECENT_ROWS = 40  # in which the label of a total is compared with the other rows'
FEW_LINES = 20  # that a footer, or a cell that is still being written, may take
# A number with a point or a comma in it, between semicolons.
_MARKED = re.compile(r"(?<![^;\n])[^\w;\n.,]*\d*[.,]\d+(?:[eE][+-]?\d+)?[^\w;\n]*(?![^;\n])")
_ROW_NAME = re.compile(r' *"(\d+|[^\d"][^"]*)"')
_NAME = re.compile(r"\s*[^\s:!]+( [^\s:!]+){0,2}(?<!\.)\s*")  # and not a sentence


class DelimitedTable(TextTable):
    """A text table with a comma, semicolon, tab, bar or spaces between its cells."""

    def __init__(self, lines: Lines, header: Header, top: str) -> None:
        """Read the table below `header`, whose line is `top`."""
        self._dialect, self.separator = header.dialect, header.dialect.separator
        self._empty_row = re.compile(f'\n[ \t"{self.separator}]*\n')
        lines.pass_header(header.end)
        sample = lines.peek(SAMPLE_BYTES)
        sampled = [line + "\n" for line in sample.split("\n", 4 * SAMPLE_CELLS)[:-1] if line]
        # Rows may be numbered #1, #2 and so on.
        lines.has_comments = not (sampled and all(re.match(r"#\w*\d", line) for line in sampled))
        if lines.has_comments and "#" in sample:
            sampled = [line for line in sampled if not COMMENT.match(line)]
        first = islice((line for line in sampled if line.strip(f' \t\n"{self.separator}')), 9)
        names = self._shape(header, [*first], top)
        super().__init__(lines, names if header.end else len(names), sample)
        self._has_warned = False
        self._has_figure = re.compile(f'(?:^|[{self.separator}])[ "]*[+-]?[0-9]').search
        self._units = {*takewhile(lambda line: not self._has_figure(line), sampled[:5])}

        self._mark_is_open = False  # no number between semicolons has shown the decimal mark yet
        if not self.notation.stated:
            rows = (line for line in sampled if line.strip(f" \t\n{self.separator}"))
            later = "".join(islice(rows, 1 + SAMPLE_CELLS // self._width)) or "\n"
            sampled = self._dialect.cells(later)[: 2 * SAMPLE_CELLS]
            self.notation = Notation.of(sampled, self.separator)
            if self.separator == ";" and self.notation.mark == ".":
                self._mark_is_open = not any(map(_MARKED.match, sampled))

    def _shape(self, header: Header, lines: list[str], heading: str) -> list[str]:
        """Judge by the first rows how many cells a row has, and return a name for each."""
        names = header.cells
        # R writes each row's name, in quotes, under no heading.
        if header.end and heading.startswith('"') and lines and all(map(_ROW_NAME.match, lines)):
            rows = [*map(self._dialect.split, lines)]
            if len({row[0] for row in rows}) == len(rows) and (
                max(map(_filled, rows)) == len(names) + 1 == len(rows[0])
            ):
                names = ["", *names]
        # Either the header or the rows may end in a separator.
        self._named = _filled(names)
        cells = map(self._dialect.split, lines)
        first = next((row for row in cells if 0 < _filled(row) <= self._named <= len(row)), names)
        self._width, self._ends_in_figure = len(first), is_figure(first[self._named - 1])
        return names

    def _parse(self, text: str, numbers: Sequence[int], texts: Sequence[int]) -> Block:
        if (last := max([*numbers, *texts], default=0)) >= self._width:
            raise ValueError(f"{self.name} has no cells in column {quoted(self.columns[last])}")
        first, damaged, comments = self._lines.number, dict[int, str](), dict[int, str]()
        if "\0" in text:
            text, damaged = _emptied(text, first, r"\n([^\n\0]*\0.*)")
        if self._lines.has_comments and "#" in text and re.search("\n *#", "\n" + text):
            cell = f'|[\n{self.separator}] *"[^"]*(?:""[^"]*)*"'  # a line within one is no comment
            pattern = f"\n({COMMENT.pattern}.*)" + cell * (self._dialect.has_quotes and '"' in text)
            text, comments = _emptied(text, first, pattern)
        gaps = [*damaged, *comments]
        rows = self._by_columns(text, first, numbers, texts)
        rows = rows or self._by_records(text, first, numbers, max(last + 1, self._named), gaps)
        if len(rows.places):
            self._remember(text, first, first + self._lines.count, rows.places)
            self._check_headings(text, first, rows, numbers, texts)
        stop = rows.stop
        self._check_comments({p: c for p, c in comments.items() if p < stop}, [*numbers, *texts])
        if min(damaged, default=stop) < stop:
            strays = sorted({*(place for place in damaged if place < stop), *rows.strays})
            cause = "NUL bytes, as a power cut leaves" if strays[0] in damaged else rows.cause
            return rows._replace(strays=strays, cause=cause)
        return rows

    def _by_columns(
        self, text: str, first: int, numbers: Sequence[int], texts: Sequence[int]
    ) -> Block | None:
        """Return the rows, provided that each line is one or has no character at all."""
        strings = dict.fromkeys([*numbers, *texts] or [0], pa.string())
        if len(strings) > MOST_COLUMNS:
            return None
        converted = strings | dict.fromkeys(set(numbers) - set(texts), pa.float64())

        def read(types: dict[int, pa.DataType]) -> Any:
            # While the mark is open, only whole numbers get through.
            mark = ";" if self._mark_is_open else self.notation.mark
            return self._dialect.columns(text, self._width, types, mark)

        table = read(converted)
        if (table is None or set(numbers) & set(texts)) and self._settle(text):
            table = read(converted)
        if table is None and (table := read(strings)) is None:
            return None
        places: Sequence[int] = range(first, first + self._lines.count)
        if len(table) < len(places) and self._width > 1:
            ends = np.flatnonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n"))
            places = (first + np.flatnonzero(np.diff(ends, prepend=-1) > 1)).tolist()
        if len(table) != len(places) or not places:
            return None
        columns = dict(zip(strings, map(arrow.joined, table.columns), strict=True))
        # A number in every row rules out empty rows without a search for them.
        is_full = any(c.type == pa.float64() and not c.null_count for c in columns.values())
        if not is_full and self._empty_row.search("\n" + text):
            return None
        vectors = (self.notation.numbers(columns[index]) for index in numbers)
        values = side_by_side(vectors, len(table), len(numbers))

        def column(index: int) -> pa.Array:
            if index in numbers and np.isinf(values[:, numbers.index(index)]).any():
                return arrow.joined(read({index: pa.string()}).column(0))  # 1e999, as it is written
            return columns[index]

        return Block(values, column, places, first + self._lines.count)

    def _by_records(
        self, text: str, first: int, numbers: Sequence[int], least: int, gaps: list[int]
    ) -> Block:
        """Return the rows of any lines, each of at least `least` cells, up to an open quote."""
        self._settle(text)
        records, ended = self._dialect.records(text), self._lines.ended
        lines, count = first + records.lines[:-1], int(records.lines[-1])
        is_row, empty = self._are_rows(records, least), []
        ragged = np.flatnonzero(~is_row & (records.filled > 0))
        cause = self._check_records(text, first, records, ragged)
        if count < self._lines.count:
            is_open = self._reading.is_growing and self._lines.count - count <= FEW_LINES
            if (ended and not is_open) or len(text.split("\n", count)[-1]) > LONGEST_LINE:
                cause = "a quote is never closed; if quotes mean nothing here, pass --quotes plain"
                raise self.error(first + count, cause)
        if self._width > 1:
            empty = lines[(records.filled == 0) & (records.widths > 1)].tolist()
        else:  # a blank line may as well be a missing reading, if a row follows it
            above = text.rstrip().count("\n") + 1 if text.strip() else 0
            is_row |= (records.filled == 0) & (lines < first + above) & ~np.isin(lines, gaps)
            count = count if ended else min(count, above)
        spans = (range(*(first + records.lines[record : record + 2])) for record in ragged)
        strays = [place for span in spans for place in span]
        starts = records.starts[is_row]

        def cells(columns: Sequence[int]) -> pa.Array:
            picks = np.add.outer(np.asarray(columns, np.int32), starts, dtype=np.int32)
            return records.cells.take(arrow.from_numpy(picks.ravel()))

        values = self.notation.numbers(cells(numbers)).reshape(len(numbers), len(starts))
        places, stop = lines[is_row].tolist(), first + count
        return Block(values.copy().T, lambda i: cells([i]), places, stop, empty, strays, cause)

    def _are_rows(self, records: Records, least: int) -> Mask:
        """Tell which records have the table's width, give or take a separator at the end."""
        odd = (abs(records.widths - self._width) == 1) & (records.widths >= least)
        odd &= (records.filled > 0) & (records.filled <= self._named)
        if self.separator == "," and (longer := odd & (records.widths > self._width)).any():
            # A decimal comma also makes a cell more, and pushes an empty last one out.
            cells = records.cells.take(arrow.from_numpy(records.starts[longer] + self._named - 1))
            odd[longer] = each(cells, is_figure) == self._ends_in_figure
        return np.asarray(odd | ((records.widths == self._width) & (records.filled > 0)))

    def _settle(self, text: str) -> bool:
        """Judge an open decimal mark by `text`, and tell whether that has settled it."""
        if not self._mark_is_open:
            return False
        cells = [match[0] for match in islice(_MARKED.finditer(text), SAMPLE_CELLS)]
        self.notation, self._mark_is_open = Notation.of(cells, self.separator), not cells
        return bool(cells)

    def _check_records(self, text: str, first: int, records: Records, ragged: Indices) -> str:
        """Refuse rows that stray quotes may have joined. Say why the first `ragged` is no row."""
        spans = np.diff(records.lines)
        joined = np.flatnonzero(spans > 1).tolist() if not self._reading.log.quotes else []
        source = text.split("\n") if joined else []
        for record in joined:
            start = records.lines[record]
            top, *others = (s.split(self.separator) for s in source[start : start + spans[record]])
            like_rows = sum(len(c) >= self._width and any(map(is_numeral, c)) for c in others)
            # A line that was cut within quotes takes only the next one with it.
            if like_rows > (len(top) < self._width) and (
                len(top) >= self._width or record in ragged
            ):
                raise self.error(
                    first + start,
                    f"a quote joins this and the next {counted(len(others), 'line')} into one row; "
                    "pass --quotes plain if they are rows, or --quotes multiline if they are one",
                )
        if not len(ragged):
            return ""
        width, below = int(records.widths[ragged[0]]), self._lines.count - records.lines[ragged[0]]
        cause = f"{counted(width, 'cell')}, but the table has {self._width} columns"
        if spans[ragged[0]] > 1:
            return f"{cause}; if a stray quote has joined several lines, pass --quotes plain"
        if width > self._width and self.separator in ", ":
            what = "a space" if self.separator == " " else "a comma, decimal or not,"
            return f"{cause}; a cell that holds {what} must be in quotes, and each needs a heading"
        if self._lines.ended and below <= FEW_LINES and not self._reading.is_growing:
            return f"{cause}; if it starts a footer, add {below} to --footer"
        return cause

    def _check_headings(
        self, text: str, first: int, rows: Block, numbers: Sequence[int], texts: Sequence[int]
    ) -> None:
        """Refuse a second header that moves or renames a column, as new firmware may write."""
        if not self.is_named or not (gaps := np.isnan(rows.numbers)).any():
            return
        named = [p for p, index in enumerate(numbers) if not is_numeral(self.columns[index])]
        if not named or not len(wordy := np.flatnonzero(gaps[:, named].all(axis=1))):
            return
        lines, seen = text.split("\n"), set()
        # A time or a reading shows a row at once, unless columns are named by numbers.
        are_words = not any(map(is_figure, self.columns))
        for place in (rows.places[row] for row in wordy.tolist()):
            if (line := lines[place - first]) in seen or (are_words and self._has_figure(line)):
                continue
            seen.add(line)
            cells = self._dialect.split(line + "\n")
            words = [cell for cell in cells if not (cell in self and is_figure(cell))]
            if len(cells) < self._named or not is_heading(words):
                continue
            used = [cells[index].strip() for index in numbers if index < len(cells)]
            # Without a name of ours it could be a message, and between spaces it most likely is.
            may_rename = self.separator != " " and line + "\n" not in self._units
            has_other_names = may_rename and all(
                _NAME.fullmatch(cell) and cell.lower() not in GAPS and re.search(r"[^\W\d_]", cell)
                for cell in (*used, *filter(str.strip, cells))
            )
            if all(used) and (has_other_names or any(w.strip() and w in self for w in words)):
                self._require_same_names(place, cells, [*numbers, *texts])

    def _check_comments(self, comments: dict[int, str], used: Sequence[int]) -> None:
        """Refuse a second header behind a #, and tell of rows that are there."""
        for place, line in comments.items():
            if line.count(self.separator) + 1 < self._named:
                continue
            cells = uncommented(line + "\n", self._dialect)
            if len(cells) != self._width:
                continue
            if {name_key(self.columns[index]) for index in used} <= set(map(name_key, cells)):
                self._require_same_names(place, cells, used if self.is_named else ())
            elif not self._has_warned and all(is_numeral(cells[index]) for index in used):
                self._has_warned = True
                warn(f"{self.name} has rows that start with #, and they are taken for comments")

    def _require_same_names(self, place: int, cells: list[str], used: Sequence[int]) -> None:
        for index in used:
            if index < len(cells) and index not in self.matches(cells[index]):
                advice = (
                    "split the file at this line, and read each part by itself, or put a # before "
                    "the line if it is only a message"
                )
                name = quoted(cells[index].strip())
                raise self.error(place, f"a new header calls it {name}; {advice}", index)

    def _remember(self, text: str, first: int, stop: int, places: Sequence[int]) -> None:
        """Keep the start of the last rows of `text`, which has the lines from `first` to `stop`."""
        last = places[-RECENT_ROWS:]
        start = len(text) - 1
        for _ in range(stop - last[0]):
            start = text.rfind("\n", 0, start)
        tail = text[start + 1 :].split("\n")
        starts = (tail[place - last[0]][:1000] + "\n" for place in last)
        self.last_lines = [*self.last_lines, *starts][-RECENT_ROWS:]

    def split(self, line: str) -> list[str]:
        return self._dialect.split(line)


def _emptied(text: str, first: int, pattern: str) -> tuple[str, dict[int, str]]:
    """Empty the lines that are the group of `pattern`, and return them too, by their numbers."""
    found: dict[int, str] = {}
    place, done = first, 0

    def empty(match: re.Match[str]) -> str:
        nonlocal place, done
        if match[1] is None:
            return match[0]
        place, done = place + text.count("\n", done, match.start()), match.start()
        found[place] = match[1]
        return "\n"

    return re.sub(pattern, empty, "\n" + text)[1:], found


def _filled(cells: Sequence[str]) -> int:
    """Return how many cells there are, up to the last one that is not empty."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count
