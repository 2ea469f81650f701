"""The options that say how to read a table, which a fitted model remembers."""

import shlex
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from edgecore.cli.arguments import DECIMAL_MARKS, QUOTE_RULES

METADATA_KEY = "reading"


@dataclass(frozen=True)
class Reading:
    """One attribute for each flag of the same name; an empty value means it was not given."""

    features: list[str] = field(default_factory=list)
    target: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    valid: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    skip_missing: bool = False
    header: int = -1
    footer: int = -1
    encoding: str = "utf-8-sig"
    decimal: str = ""
    quotes: str = ""

    @classmethod
    def from_args(cls, args: Namespace, remembered: Mapping[str, Any] | None = None) -> "Reading":
        """Return the remembered options, overridden by the flags that were given."""
        given = {f.name: getattr(args, f.name, None) for f in fields(cls)}
        return cls(**{**(remembered or {}), **{k: v for k, v in given.items() if v is not None}})

    @property
    def conditions(self) -> list[tuple[str, str]]:
        """The column and the value of each `--valid`."""
        return [(name, value) for name, _, value in (v.rpartition("=") for v in self.valid)]

    @property
    def lists_features(self) -> bool:
        """Whether the features are given by name."""
        return self.features not in ([], ["all"])

    @property
    def named_columns(self) -> list[str]:
        """Every column that these options name."""
        chosen = self.features if self.lists_features else self.ignore
        return [*chosen, *self.target, *(name for name, _ in self.conditions)]

    @property
    def flags(self) -> str:
        """The flags that give these options."""
        words, defaults = [], asdict(Reading())
        for key, value in asdict(self).items():
            flag = "--" + key.replace("_", "-")
            if value != defaults[key]:
                for item in value if isinstance(value, list) else [value]:
                    words += [flag] if item is True else [flag, str(item)]
        return shlex.join(words)

    def to_metadata(self) -> dict[str, Any]:
        """Return what a model's `metadata_` holds for `remembered` to find."""
        return {METADATA_KEY: asdict(self)}


def remembered(path: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options stored in the model from `path`, checked, since anyone can write one."""
    stored = metadata.get(METADATA_KEY, {})
    defaults = asdict(Reading())
    if not (
        isinstance(stored, dict)
        and all(key in defaults and type(stored[key]) is type(defaults[key]) for key in stored)
        and all(isinstance(x, str) for v in stored.values() if isinstance(v, list) for x in v)
        and stored.get("decimal", "") in ("", *DECIMAL_MARKS)
        and stored.get("quotes", "") in ("", *QUOTE_RULES)
    ):
        raise ValueError(f"{path}: its record of how to read a table is damaged")
    return stored
