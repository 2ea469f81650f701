"""What a regressor knows of the log that its rows came from."""

from __future__ import annotations

import math
import operator
import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

from edgecore.messages import name_key

DECIMAL_MARKS = ("point", "comma")
QUOTE_RULES = ("plain", "multiline")
_CHOICES = {"decimal": ("", *DECIMAL_MARKS), "quotes": ("", *QUOTE_RULES)}
BOUNDS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    """What a valid row's cell is: `=`, `!=` or one of the `BOUNDS`, and a value."""

    column: str
    relation: str
    value: str

    @classmethod
    def of(cls, text: str) -> Condition:
        """Split `text` at its last relation. Without one, `relation` is empty."""
        pattern = "(.*?)([!<>=]?=)([^=]*)" if "=" in text else "(.*)([<>])(.*)"
        if not (parts := re.fullmatch(pattern, text, re.DOTALL)):
            return cls(text, "", "")
        return cls(parts[1], parts[2].replace("==", "="), parts[3])

    @property
    def number(self) -> float:
        """The value as a number, or NaN."""
        return code_of(self.value)[1]

    def replaces(self, other: Condition) -> bool:
        """Tell whether both say the same kind of thing of one column, so that one must yield."""
        kinds = {self.relation[:1], other.relation[:1]}
        is_alike = "=" in kinds or kinds in ({"<"}, {">"}) or self[1:] == other[1:]
        return is_alike and name_key(self.column) == name_key(other.column)

    def excludes(self, other: Condition) -> bool:
        """Tell whether no row can meet both. It is enough if one order of the two says so."""
        if name_key(self.column) != name_key(other.column):
            return False
        mine, theirs = self.number, other.number
        if self.relation == "=" and other.relation in ("=", "!="):
            is_spelled_alike = name_key(self.value) == name_key(other.value)
            is_equal = is_spelled_alike or (mine == theirs and abs(mine) < 2**53)
            return is_equal == (other.relation == "!=")
        if self.relation == "=" and other.relation in BOUNDS:
            return not BOUNDS[other.relation](mine, theirs)
        if self.relation in ("<", "<=") and other.relation in (">", ">="):
            return mine < theirs or (mine == theirs and self.relation + other.relation != "<=>=")
        return False


def exclude_each_other(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Tell whether two lists of conditions choose different rows of any table."""
    pairs = ((Condition.of(a), Condition.of(b)) for a in first for b in second)
    return any(a.excludes(b) or b.excludes(a) for a, b in pairs)


@dataclass(frozen=True)
class Log:
    """How to read any file of one log. What holds for one file only, such as a footer, is not here.

    Attributes:
        features: The columns of the features, if the model's own names do not find them.
        ignore: The columns that are not features, if nothing names those.
        valid: The conditions that a valid row meets, such as "status=1" or "co<50".
        missing: The codes that mean no reading, each as "NUMBER" or "COLUMN=NUMBER".
        not_missing: Numbers that look like such codes but are readings, in the same form.
        skip_missing: Whether a row that lacks a reading is dropped, and not an error.
        header: The header's line; 0 if there is none, and -1 to look for it.
        encoding: The name of the text's encoding.
        decimal: "point" or "comma", if stated. It holds only in files with this `separator`.
        quotes: "plain" or "multiline", if stated.
        separator: The character between cells.
        format: That of the first file: "text", "parquet" or "npy".
    """

    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    valid: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    skip_missing: bool = False
    header: int = -1
    encoding: str = "utf-8-sig"
    decimal: str = ""
    quotes: str = ""
    separator: str = ""
    format: str = ""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if (
                type(value) is not type(field.default)
                or (type(value) is tuple and not all(type(item) is str for item in value))
                or value not in _CHOICES.get(field.name, (value,))
            ):
                raise ValueError(f"a log's {field.name} cannot be {value!r:.60}")

    @classmethod
    def from_json(cls, stored: object) -> Log:
        """Return the log that has these fields; raise `ValueError` if none could be."""
        if not isinstance(stored, dict) or stored.keys() - {field.name for field in fields(cls)}:
            raise ValueError("this is not the description of a log")
        values: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in stored.items()}
        return cls(**values)

    @property
    def conditions(self) -> list[Condition]:
        """The conditions, taken apart."""
        return [*map(Condition.of, self.valid)]

    @cached_property
    def codes(self) -> list[tuple[str, float, bool]]:
        """Each code's column, or "" for all, its number, and whether that means no reading.

        A later one outranks an earlier one: what is said of one column comes last.
        """
        codes = [(*code_of(item), False) for item in self.not_missing]
        codes += [(*code_of(item), True) for item in self.missing]
        return sorted(codes, key=lambda code: bool(code[0]))

    def merged(self, other: Log) -> Log:
        """Return the codes and conditions of both. Where the two disagree, this log decides."""
        own = self.conditions
        added = [item for item in other.valid if not any(map(Condition.of(item).replaces, own))]
        said = {*map(_code_key, self.missing + self.not_missing)}

        def new(codes: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(item for item in codes if _code_key(item) not in said)

        return replace(
            other if self == Log() else self,
            valid=(*self.valid, *added),
            missing=self.missing + new(other.missing),
            not_missing=self.not_missing + new(other.not_missing),
        )


def code_of(item: str) -> tuple[str, float]:
    """Return a code's column and number. A word gives NaN: it is missing already, as any is."""
    name, _, value = item.rpartition("=")
    try:
        return name, float(value.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return name, math.nan


def _code_key(item: str) -> tuple[str, float | str]:
    name, number = code_of(item)
    return name_key(name), item if math.isnan(number) else number


def from_notes(metadata: dict[str, Any]) -> tuple[Log, tuple[str, ...]] | None:
    """Return the log and targets that version 1's command line noted; None for a user's notes."""
    notes = metadata.get("reading")
    if not isinstance(notes, dict):
        return None
    targets = notes.get("target")
    if type(targets) is not list or not all(type(name) is str for name in targets):
        return None
    try:
        log = Log.from_json({k: v for k, v in notes.items() if k not in ("target", "footer")})
    except ValueError:
        return None
    return log, tuple(targets)
