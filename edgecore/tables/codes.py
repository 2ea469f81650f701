"""Numbers that loggers write for "no reading": those that the user states, and likely others.

A number is doubted only if it is one that loggers choose, and also lies far from the rest of its
column. Either alone is common in honest data: a downpour is far, and a saturated ADC is 65535.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from edgecore.aliases import Floats
from edgecore.tables.cells import rounded
from edgecore.tables.table import Block, Table
from edgecore.training.log import Log

_NINES = [float("9" * n + end) for n in range(3, 11) for end in ("", ".9", ".99", ".999", ".9999")]
_LIMITS = [32767, 32768, 65535, 3276.7, 3276.8, 6553.5, 327.67, 327.68, 655.35, 2**31, 2**32 - 1]
_FILLS = [6999, 7777, 7999, 8888, 9998, 1e20, 1e30, 1e35, 9.96921e36, 9.9e37, 9.91e37, 3.4028235e38]
_RARE = [sign * code for code in (*_NINES, *_LIMITS, *_FILLS) for sign in (1, -1)]
_LOW = [-99, -99.9, -99.99, -127, -200]  # honest at times, so they must lie further out
_COMMON = [99, 99.9, 99.99, -100, -1000, -10000]  # often honest, so they must also repeat
_KINDS: dict[str, Sequence[float]] = {"common": _COMMON, "low": _LOW, "rare": _RARE}


@cache
def _known(precision: int) -> dict[float, tuple[float, str]]:
    """Map each code, as a column of that precision holds it, to its usual spelling and kind."""
    known = {}
    for kind, codes in _KINDS.items():
        spelled = codes[::-1]  # so the shortest spelling of equal ones stays
        if precision == 8:  # it may have been a float32 before it was written down
            spelled = [*rounded(codes, 4).tolist(), *spelled]
        for held, code in zip(rounded(spelled, precision).tolist(), spelled, strict=True):
            known[held] = code, kind
    return {held: meaning for held, meaning in known.items() if abs(held) < np.inf}


class Codes:
    """The codes in some columns of a table, whose blocks pass through `blank` and then `add`.

    `usual` has a row of lower and a row of upper bounds, within which a model has seen values.
    """

    def __init__(
        self, table: Table, columns: Sequence[int], log: Log, usual: Floats | None
    ) -> None:
        self._table, self._columns, self._log = table, columns, log
        self._precisions = [table.precision(index) for index in columns]
        self._suspects = np.sort(
            [np.inf, *(held for p in {*self._precisions} for held in _known(p))]
        )
        none = np.array([[np.inf], [-np.inf]]).repeat(len(columns), axis=1)
        self._usual = none.copy() if usual is None else usual
        self._bounds = none  # of the values that are not suspects
        # For each column's suspects: how often it came, and where first.
        self._found: dict[int, dict[float, tuple[int, int]]] = defaultdict(dict)
        self._stated: dict[tuple[float, ...], list[int]] = defaultdict(list)
        for position in range(len(columns)) if log.missing else ():
            missing = [code for code, is_missing in self._said(position).items() if is_missing]
            self._stated[tuple(missing)].append(position)

    def _said(self, position: int) -> dict[float, bool]:
        """Return the numbers that the log speaks of for one column, and whether each is missing."""
        table, index = self._table, self._columns[position]
        return {
            float(rounded(number, self._precisions[position])): is_missing
            for name, number, is_missing in self._log.codes
            if not name or index in table.matches(name)
        }

    def blank(self, values: Floats) -> None:
        """Put NaN in the place of each stated code."""
        for codes, positions in self._stated.items():
            chosen = np.zeros(values.shape[1], bool)
            chosen[positions] = True
            for code in codes:
                values[(values == code) & chosen] = np.nan

    def add(self, block: Block, values: Floats) -> None:
        """Take note of a block's `values`, which are NaN in every row that is not used."""
        bounds = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        nearest = self._suspects.take(self._suspects.searchsorted(bounds), mode="clip")
        for position in np.flatnonzero((nearest == bounds).any(axis=0)).tolist():
            column, found = values[:, position].copy(), self._found[position]
            known = _known(self._precisions[position])
            while (value := next((v for v in bounds[:, position] if v in known), None)) is not None:
                rows = np.flatnonzero(column == value)
                count, place = found.get(value, (0, block.places[rows[0]]))
                found[value], column[rows] = (count + len(rows), place), np.nan
                bounds[:, position] = np.fmin.reduce(column), np.fmax.reduce(column)
        self._bounds = np.array(
            [np.fmin(self._bounds[0], bounds[0]), np.fmax(self._bounds[1], bounds[1])]
        )

    def check(self) -> None:
        """Refuse a likely code, unless the log says that it is a reading."""
        for position, found in sorted(self._found.items()):
            low, high = self._bounds[:, position]
            said, known = self._said(position), _known(self._precisions[position])
            for value in sorted(found, key=abs):
                (code, kind), (count, place) = known[value], found[value]
                usual_low, usual_high = self._usual[:, position]
                bounds = min(low, usual_low), max(high, usual_high)
                if value in said:
                    continue
                if _is_likely(value, kind, count, *bounds, has_sign=low < 0 or high <= 0):
                    raise self._refusal(position, code, place, *bounds)
                low, high = min(low, value), max(high, value)

    def _refusal(
        self, position: int, code: float, place: int, low: float, high: float
    ) -> ValueError:
        text = repr(float(code)).removesuffix(".0")
        why = "fills the column"
        if low <= high:
            why = f"lies far from the column's other values ({low:.4g} to {high:.4g})"
        skip = "" if self._log.skip_missing else " --skip-missing"
        message = (
            f"{text} {why}, and loggers write it for no reading; pass --missing {text}{skip} if "
            f"it is such a code, or --not-missing {text} if it is a reading"
        )
        return self._table.error(place, message, self._columns[position])


def _is_likely(
    value: float, kind: str, count: int, low: float, high: float, has_sign: bool
) -> bool:
    """Tell whether a suspect that came `count` times is out of place beside `low` to `high`."""
    if low > high:  # the column holds nothing else
        return kind != "common"
    gap, span = float(value - high if value > 0 else low - value), float(high) - float(low)
    # The only negative number in a column of amounts stands out, however wide their range is.
    alone = value < min(low, 0) and not has_sign and high != -value
    if kind == "rare":
        return alone or gap > max(1.5 * span, 0.25 * abs(value))
    is_far = gap > max(3 * span, 0.6 * abs(value))
    return (is_far or (alone and count > 1)) if kind == "low" else (is_far and count > 1)
