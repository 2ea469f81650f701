"""What a cell means: numbers as people spell them, and values to compare with."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from edgecore.aliases import Array, Floats, Mask
from edgecore.tables import arrow

_PLAIN = r"[+-]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][+-]?[0-9]+)?"
_PLAIN_BY_MARK = {".": _PLAIN.format(r"\."), ",": _PLAIN.format(",")}
_NUMERAL = re.compile(r"[+-]?[.,]?[0-9][0-9.,' ]*(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,' ])(?:[0-9]{2,3}\1)*[0-9]{3}")
_AMBIGUOUS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,234 is about 1 or about 1000
_TYPESET = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"})
_TRUTH = {"true": "1", "false": "0"}
LONGEST_NUMBER = 1100  # every float64 can be written out exactly in fewer characters


def _plain(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_TYPESET)).strip().strip('"').strip()


def is_numeral(cell: str) -> bool:
    """Tell whether `cell` could be a number under some decimal mark."""
    return _NUMERAL.fullmatch(_plain(cell)) is not None


def is_figure(cell: str) -> bool:
    """Tell whether `cell` starts as a number, a date or a time does."""
    return _NUMERAL.match(_plain(cell)) is not None


@dataclass(frozen=True)
class Notation:
    """A table's decimal mark, and whether the user stated it."""

    mark: str = "."
    stated: bool = False

    @classmethod
    def of(cls, cells: Iterable[str], separator: str) -> "Notation":
        """Return the notation that `cells` show. Numbers that it cannot read become errors."""
        point, comma = cls("."), cls(",")
        doubtful = has_comma = False
        for cell in filter(_NUMERAL.fullmatch, map(_plain, cells)):
            if _AMBIGUOUS.fullmatch(cell):
                # Semicolons are how spreadsheets save where 1.234 means a thousand and more.
                doubtful |= separator == ";" and comma.is_foreign(cell)
            elif not cell.isdigit():
                if comma.is_foreign(cell):
                    return point
                has_comma = has_comma or point.is_foreign(cell)
        return comma if doubtful or has_comma else point

    def number(self, cell: str) -> float:
        """Return the value of `cell`, or NaN if it is no number or could be two."""
        return float(self._digits(cell))

    def _digits(self, cell: str) -> str:
        """Return the number in `cell` as Python spells it."""
        cell = _plain(cell)
        if len(cell) > LONGEST_NUMBER:
            return "nan"
        whole, mark, fraction = cell.partition(self.mark)
        if (grouped := _GROUPED.fullmatch(whole)) and (
            self.stated or not _AMBIGUOUS.fullmatch(cell)
        ):
            cell = whole.replace(grouped[1], "") + mark + fraction
        if re.fullmatch(_PLAIN_BY_MARK[self.mark], cell):
            return cell.replace(",", ".")
        return _TRUTH.get(cell.lower(), "nan")

    def is_foreign(self, cell: str) -> bool:
        """Tell whether `cell` is a number only under another statement of the decimal mark."""
        return math.isnan(self.number(cell)) and any(
            not math.isnan(Notation(mark, stated=True).number(cell)) for mark in ".,"
        )

    def numbers(self, column: pa.Array) -> Floats:
        """Return a column's values, with NaN for each cell that is no number."""
        if column.type != pa.string():
            return arrow.to_numpy(column, np.float64, np.nan)
        import pyarrow.compute as pc  # a table of clean numbers does without it

        if self.mark == ".":
            with suppress(pa.ArrowInvalid):  # a cast that fails is slow, so try a few cells first
                column[:100].cast(pa.float64())
                return arrow.to_numpy(column, np.float64, np.nan)
        column = pc.ascii_trim_whitespace(column)
        is_plain = pc.match_substring_regex(column, f"^{_PLAIN_BY_MARK[self.mark]}$")
        plain = arrow.to_mask(is_plain)
        values = np.empty(len(column))
        values[plain] = arrow.to_numpy(
            pc.replace_substring(column.filter(is_plain), ",", "."), np.float64
        )
        values[~plain] = each(column, self.number, ~plain)
        return values

    def value(self, cell: str) -> float | Decimal | str:
        """Return what to compare `cell` by: 1 equals 1.0, and OK equals ok."""
        number = self.number(cell)
        if 2**53 <= abs(number) < math.inf:  # float64 would make neighbouring ids equal
            return Decimal(self._digits(cell))
        return cell.strip().casefold() if math.isnan(number) else number

    def equal(self, column: pa.Array, text: str, precision: int) -> Mask:
        """Tell which cells have the value of `text`, in the precision that the column has."""
        value = (Notation() if self.is_foreign(text) else self).value(text)
        if pa.types.is_floating(column.type) and not isinstance(value, str):
            stored = rounded(self.numbers(column), precision)
            return np.asarray(stored == rounded(float(value), precision))
        return each(column, lambda cell: self.value(cell) == value)


def rounded(numbers: ArrayLike, precision: int) -> Floats:
    """Return what a column with `precision` bytes to a number holds in the place of `numbers`."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float64).astype(f"f{precision}").astype(np.float64)


def each(column: pa.Array, function: Callable[[str], Any], where: Mask | None = None) -> Array:
    """Apply `function` to the text of the cells `where`, calling it once for each distinct one."""
    if where is not None:
        column = column.take(arrow.from_numpy(np.flatnonzero(where)))
    encoded = column.dictionary_encode(null_encoding="encode")
    results = [
        function("" if cell is None else str(cell)) for cell in encoded.dictionary.to_pylist()
    ]
    return np.take(results, arrow.to_numpy(encoded.indices, np.int32))
