"""Rows of a table that sum up the rows above, as spreadsheets add them."""

import math
import re
from collections.abc import Sequence

import numpy as np

from edgecore.aliases import Floats, Mask
from edgecore.tables.cells import is_figure
from edgecore.tables.table import Block, Table

LAST_ROWS = 10  # how many are searched
FIRST_ROWS = 2000  # how many are searched for a first subtotal: a day of minutes, and more
_WORD = re.compile(r'[ "\t,;|]*(grand )?(total|sum|average|mean)s?[ :"]*[\t,;|]', re.IGNORECASE)


class Totals:
    """The last rows of a table, and the sum, count, least and greatest of those before."""

    def __init__(self, table: Table, width: int, footer: int) -> None:
        self._table, self._footer = table, footer
        self._above = np.array([[0], [0], [np.nan], [np.nan]]).repeat(width, axis=1)
        self._last = np.empty((0, width))
        self._places: list[int] = []
        self._valid: list[bool] = []
        self._unsearched, self._subtotal = FIRST_ROWS, math.inf  # the latter is a place
        self._running = np.zeros((2, width))  # the sum and the greatest size of the first rows

    def add(self, block: Block, valid: Mask) -> None:
        """Take note of a block, as it was written."""
        if self._unsearched:
            self._seek_subtotal(block, valid)
        last = np.concatenate([self._last, block.numbers[-LAST_ROWS:]])
        for rows in (last[:-LAST_ROWS], block.numbers[:-LAST_ROWS]):
            self._above = _with_rows(self._above, rows)
        self._last = last[-LAST_ROWS:]
        self._places = [*self._places, *block.places[-LAST_ROWS:]][-LAST_ROWS:]
        self._valid = [*self._valid, *valid[-LAST_ROWS:]][-LAST_ROWS:]

    @np.errstate(all="ignore")
    def _seek_subtotal(self, block: Block, valid: Mask) -> None:
        """Note the first row that is the sum of all above it, and far too large for a reading."""
        rows = np.nan_to_num(block.numbers[: self._unsearched])
        self._unsearched -= len(rows)
        sums = np.vstack([self._running[0], rows]).cumsum(axis=0)
        sizes = np.maximum.accumulate(np.vstack([self._running[1], abs(rows)]))
        self._running = np.array([sums[-1], sizes[-1]])
        is_sum = np.count_nonzero(abs(rows - sums[:-1]) <= 1e-6 * abs(rows), axis=1)
        stands_out = np.count_nonzero(abs(rows) > 3 * sizes[:-1], axis=1)
        found = (is_sum == rows.shape[1]) & (stands_out > 1) & valid[: len(rows)]
        for row in np.flatnonzero(found)[:1].tolist():
            self._subtotal, self._unsearched = block.places[row], 0

    def check(self) -> None:
        """Refuse the first of the last rows that is a summary, by its name or by its numbers."""
        if self._footer == 0:  # the user has said that there is none
            return
        table, above, count = self._table, self._above, len(self._places)
        lines = table.last_lines[-count:]
        if count and self._subtotal < self._places[0]:
            raise table.error(
                int(self._subtotal),
                "this looks like a subtotal of the rows above; remove all such rows or leave them "
                f"out with --valid, or pass --footer 0 if every {table.place} is a row",
            )
        for row, place in enumerate(self._places):
            is_named = lines and _WORD.match(lines[row])
            if is_named or (self._valid[row] and self._adds_up(row, above)):
                footer = table.end - place + max(self._footer, 0)
                raise table.error(
                    place,
                    f"this looks like a summary of the rows above; pass --footer {footer} to skip "
                    f"it and all below it, or --footer 0 if every {table.place} is a row",
                )
            above = _with_rows(above, self._last[row : row + 1])

    @np.errstate(all="ignore")
    def _adds_up(self, row: int, above: Floats) -> bool:
        """Tell whether a row's numbers follow from those above, more closely than by chance."""
        values, (total, count, least, greatest) = self._last[row], above
        if not len(values) or not np.isfinite(values).all() or count.min() < 2:
            return False
        unit = np.full(len(values), 1e-9)  # of each number's last digit
        for decimals in range(8, -1, -1):
            unit[values.round(decimals) == values] = 10.0**-decimals
        # The sum may be of numbers that had more digits than they show.
        slack = np.maximum(np.where(unit < 1, np.sqrt(count), 0.5) * unit, 1e-6 * abs(values))
        is_sum = abs(values - total) <= slack
        is_mean = abs(values - total / count) <= np.maximum(unit / 2, 1e-6 * abs(values))
        matches = bool((is_sum | is_mean).all())
        if not (matches or (values == least).all() or (values == greatest).all()):
            return False
        size = np.maximum(abs(least), abs(greatest))
        times = np.max(abs(values) / size, where=is_sum & (size > 0), initial=0)
        chance = np.fmin(2 * np.where(is_sum, slack, unit / 2) / (greatest - least), 1).prod()
        lines = self._table.last_lines
        lines = lines[: len(lines) - len(self._last) + row + 1]
        is_labelled, is_odd = _label([*map(self._table.split, lines)])
        if is_odd:
            return bool((least < greatest).any() or (matches and times > 1))
        if is_labelled:  # 0, 1, 2 and 3 add up too, but there the sum is 1.5 times the greatest
            return matches and count.min() > 2 and (times > 1.5 or chance < 1e-4)
        return matches and times > 3


@np.errstate(all="ignore")
def _with_rows(above: Floats, rows: Floats) -> Floats:
    if not len(rows):
        return above
    total, count = rows.sum(axis=0), np.full(rows.shape[1], len(rows))
    if (gaps := np.isnan(total)).any():
        present = ~np.isnan(rows[:, gaps])
        total[gaps], count[gaps] = np.where(present, rows[:, gaps], 0).sum(axis=0), present.sum(0)
    least, greatest = np.fmin.reduce(rows), np.fmax.reduce(rows)
    return np.array(
        [above[0] + total, above[1] + count, np.fmin(above[2], least), np.fmax(above[3], greatest)]
    )


def _label(rows: Sequence[Sequence[str]]) -> tuple[bool, bool]:
    """Tell whether the last row has a word or a gap that none above it has in that column.

    The second answer is whether that is a word in the first column, below times or numbers.
    """
    is_labelled = is_odd = False
    for index, (*above, cell) in enumerate(zip(*rows, strict=False)):
        if above and not is_figure(cell) and cell not in above:
            is_labelled = True
            is_odd |= index == 0 and bool(cell.strip()) and all(map(is_figure, above))
    return is_labelled, is_odd
