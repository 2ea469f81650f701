"""What a regressor has read, known by content, so that no row counts twice."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from edgecore.training.log import exclude_each_other

MOST_MARKS = 4096
DIGEST_LENGTH = 16
_FIRST_MARKS = 64  # never dropped: a fleet's common start must not come to count many times


class Mark(NamedTuple):
    """How far one table has been read."""

    start: str  # digests of more and more of its first rows, end to end
    end: str  # a digest of what was read last
    size: int  # in bytes below the header, or in rows if the table is not text
    lines: int
    unfinished: bool  # whether the last line read had no line ending
    valid: tuple[str, ...]  # the conditions that every row taken has met

    def overlaps(self, start: str, valid: tuple[str, ...]) -> bool:
        """Tell whether a table that starts so, read on those conditions, may have these rows."""
        alike = self.start.startswith(start) or start.startswith(self.start)
        return alike and not exclude_each_other(self.valid, valid)


@dataclass(frozen=True)
class Record:
    """A mark for each table that has been read, the latest last."""

    marks: tuple[Mark, ...] = ()

    def moved(self, old: Mark | None, new: Mark) -> Record:
        """Return the record with `new` in the place of `old`, if there is one."""
        return _bounded([*(mark for mark in self.marks if mark not in (old, new)), new])

    def shares_rows(self, other: Record) -> bool:
        """Tell whether both have read some of the same rows."""
        alike = defaultdict(list)
        for mark in self.marks:
            alike[_family(mark)].append(mark)
        pairs = ((own, mark) for mark in other.marks for own in alike[_family(mark)])
        return any(own.overlaps(mark.start, mark.valid) for own, mark in pairs)

    def merged(self, other: Record) -> Record:
        """Return the record of both; raise `ValueError` if they share rows."""
        if self.shares_rows(other):
            raise ValueError(
                "both models have read the same rows, which would count twice; update one of them "
                "with the other's tables instead"
            )
        return _bounded([*self.marks, *other.marks])

    def rebased(self, old: Record, new: Record) -> Record:
        """Return `new` with the changes that made this record of `old`, unless they share rows."""
        if new == old:
            return self
        before, after = set(old.marks), set(self.marks)
        added = tuple(mark for mark in self.marks if mark not in before)
        if Record(added).shares_rows(Record(tuple(set(new.marks) - before))):
            raise ValueError("it has read the same rows")
        return _bounded([*(m for m in new.marks if m in after or m not in before), *added])

    @classmethod
    def from_json(cls, stored: list[Any]) -> Record:
        """Return the record that has these marks; raise `ValueError` if none could be."""
        for item in stored:
            if not (
                type(item) is list
                and [*map(type, item)] == [str, str, int, int, bool, list]
                and 0 <= item[3] <= item[2] < 2**62
                and all(type(condition) is str for condition in item[5])
            ):
                raise ValueError("this is not a record of what has been read")
        return _bounded([Mark._make([*item[:-1], tuple(item[-1])]) for item in stored])


def _family(mark: Mark) -> str:
    return mark.start[:DIGEST_LENGTH] or mark.end


def _bounded(marks: list[Mark]) -> Record:
    del marks[_FIRST_MARKS : _FIRST_MARKS + max(len(marks) - MOST_MARKS, 0)]
    return Record(tuple(marks))
