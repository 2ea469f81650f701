"""What every kind of table offers: named columns, and rows in blocks."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from edgecore.aliases import Array, Floats
from edgecore.messages import listed, name_key, quoted
from edgecore.tables import arrow
from edgecore.tables.cells import Notation
from edgecore.tables.resuming import Bookmark
from edgecore.training.log import Log

BLOCK_BYTES = 4 << 20  # large enough to hide the cost per block, small beside a Pi's memory


class EmptyError(ValueError):
    """A file has not even a header."""


class Block(NamedTuple):
    """Consecutive rows of a table."""

    numbers: Floats  # column-ordered, with NaN for each cell that is no number
    column: Callable[[int], pa.Array]  # any column that was asked for, as its owner reads it
    places: Sequence[int]  # each row's number, as messages give it
    stop: int  # the place at which the next block starts
    empty: Sequence[int] = ()  # the places of rows of bare separators, which are left out
    strays: Sequence[int] = ()  # and those of lines that are not rows
    cause: str = ""  # why the first of those is not a row
    progress: int = 0  # how much of the table's `size` has been read
    is_last: bool = False  # false also if that is not known yet

    def with_empty_rows(self) -> "Block":
        """Return the block with all those back in their places, as nulls."""
        places = np.concatenate([self.places, self.empty, self.strays]).astype(int)
        order = places.argsort()
        present = order < len(self.places)
        numbers = np.full((len(places), self.numbers.shape[1]), np.nan, order="F")
        numbers[present] = self.numbers
        spread = arrow.from_numpy(order, present)
        return self._replace(
            numbers=numbers,
            column=lambda index: self.column(index).take(spread),
            places=places[order].tolist(),
            empty=(),
        )


def side_by_side(columns: Iterable[Array], rows: int, count: int) -> Floats:
    """Return `count` vectors as the numbers of a block."""
    numbers = np.empty((rows, count), order="F")
    for position, column in enumerate(columns):
        numbers[:, position] = column
    return numbers


class Table(ABC):
    """An open table. Unless `is_named`, its columns go by their numbers, from 0."""

    place = "row"  # what `Block.places` counts
    is_live = False  # whether rows are taken from a pipe as they come
    last_lines: Sequence[str] = ()  # how each of the last rows read begins, if they are text
    separator = ""
    format: str
    end: int  # the place after the last one above the footer, once the last block is read

    def __init__(self, name: str, columns: Sequence[str] | int, size: int | None, log: Log) -> None:
        self.name, self.size = name, size
        # A decimal mark that a model remembers holds only between its log's separators.
        decimal = log.decimal if log.separator in ("", self.separator) else ""
        self.notation = Notation("," if decimal == "comma" else ".", stated=bool(decimal))
        self.is_named = not isinstance(columns, int)
        names = map(str, range(columns)) if isinstance(columns, int) else columns
        self.columns = [" ".join(column.split()) for column in names]
        self._indices = defaultdict(list)
        for index, column in enumerate(self.columns):
            self._indices[name_key(column)].append(index)

    @abstractmethod
    def blocks(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Block]:
        """Yield the rows above the footer, with these columns as numbers and as they are."""

    @abstractmethod
    def bookmark(self, columns: Sequence[int], valid: tuple[str, ...]) -> Bookmark:
        """Return what finds and marks a place among the rows that `blocks` gives of `columns`."""

    @property
    def unfinished(self) -> int:
        """The line that was left unread because it may be unfinished, or 0."""
        return 0

    def precision(self, index: int) -> int:
        """Return the size in bytes of the floats that a column's numbers were rounded to."""
        return 8

    def split(self, line: str) -> list[str]:
        """Return the cells of one of the `last_lines`."""
        return [line]

    def error(self, place: int, message: str, index: int | None = None) -> ValueError:
        """Return an error that names a row, or one cell of it."""
        column = "" if index is None else f", column {quoted(self.columns[index])}"
        return ValueError(f"{self.name} {self.place} {place}{column}: {message}")

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._indices

    def matches(self, name: str) -> list[int]:
        """Return the indices of the columns that `name` may mean."""
        found = self._indices.get(name_key(name), [])
        if len(found) > 1:  # such as t for time and T for temperature
            exact = " ".join(name.split())
            found = [index for index in found if self.columns[index] == exact] or found
        return found

    def find(self, name: str) -> int:
        """Return the index of the column called `name`."""
        found = self.matches(name)
        if not found:
            message = f"{self.name} has no column {quoted(name)}; its columns are {self.listing}"
            raise ValueError(message)
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns called {quoted(name)}")
        return found[0]

    @property
    def listing(self) -> str:
        """The columns, for a message."""
        return listed([column for column in self.columns if column])
