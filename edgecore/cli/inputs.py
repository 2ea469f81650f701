"""From the flags, and what a model knows of its log, to the rows of a table."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

import edgecore
from edgecore.aliases import Floats
from edgecore.messages import name_key
from edgecore.progress import progress
from edgecore.tables.reading import Reading
from edgecore.training.log import Condition, Log, code_of

if TYPE_CHECKING:
    from edgecore.tables.rows import Rows


Model = edgecore.PrunedClassifier | edgecore.MomentumRegressor

_TEXT_FLAGS = ("header", "quotes", "encoding")
_ROW_FLAGS = ("ignore", "valid", "missing", "not_missing", "skip_missing", "footer", "decimal")
_M_ARENA_MAX = -8  # from glibc's malloc.h


def standard_input() -> BinaryIO:
    """Return standard input, which a process may have been started without."""
    if sys.stdin is None:
        raise ValueError("standard input is closed; name a file to read")
    return sys.stdin.buffer


def is_pipe(path: str) -> bool:
    """Tell whether reading the table at `path` may mean waiting for its writer."""
    if path != "-":
        return not os.path.isfile(path)
    return standard_input().isatty() or not standard_input().seekable()


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    values = {name: getattr(args, name, None) for name in names}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if v is not None}


def _require_used(args: Namespace) -> None:
    """Refuse a flag that nothing would look at."""
    given = _given(args, "table", "calibration").values()
    tables = [path for paths in given for path in ([paths] if isinstance(paths, str) else paths)]
    if not tables:
        unused, why = _given(args, *_TEXT_FLAGS, *_ROW_FLAGS), "no table is read"
    else:
        from edgecore.tables.opening import format_of

        is_text = any(format_of(path) in ("text", "gzip") for path in tables)
        unused, why = {} if is_text else _given(args, *_TEXT_FLAGS), "the table is not text"
    for name in unused:
        raise ValueError(f"--{name.replace('_', '-')} would do nothing, as {why}; leave it out")


def reading_of(args: Namespace, known: Log | None = None) -> Reading:
    """Return how to read this run's table: as the flags say, and otherwise as is `known`."""
    _require_used(args)
    known = known or Log()
    choices = _given(args, "target", "features", "ignore", "header", "footer")
    stated = Log(**_given(args, "valid", "missing", "not_missing"))
    for name, number in {*map(code_of, stated.missing)} & {*map(code_of, stated.not_missing)}:
        raise ValueError(
            f"{name}{'=' * bool(name)}{number:g} cannot be --missing and --not-missing"
        )
    lifted = {*map(name_key, choices.get("ignore", ()))}
    kept = [item for item in known.valid if name_key(Condition.of(item).column) not in lifted]
    joined = stated.merged(replace(known, valid=tuple(kept)))
    changes = _given(args, "skip_missing", "encoding", "decimal", "quotes")
    if "decimal" in changes:
        changes["separator"] = ""  # it holds for this file, whatever its separator
    elif not known.separator:
        changes["decimal"] = ""  # it was stated for a table that has none
    changes |= {name: getattr(joined, name) for name in ("valid", "missing", "not_missing")}
    coded = tuple(name for name, _, _ in stated.codes if name)
    # A column whose condition is lifted need not be there any more.
    if gone := lifted & {name_key(each.column) for each in known.conditions}:
        choices["spare"] = tuple(name for name in choices["ignore"] if name_key(name) in gone)
        choices["ignore"] = tuple(name for name in choices["ignore"] if name_key(name) not in gone)
    return Reading(replace(known, **changes), coded=coded, **choices)


def reading_to_predict(args: Namespace, model: Model) -> Reading:
    """Return how to read a table without targets, by what `model` knows of its log."""
    if isinstance(model, edgecore.PrunedClassifier):
        return reading_of(args)
    # The conditions say which rows to learn from.
    return reading_of(args, replace(model.log_, valid=()))


def feature_names(model: Model) -> list[str] | None:
    """Return the names of all of a model's features, if it has any."""
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else list(names)


def needed_features(model: Model) -> list[int]:
    """Return the features that a model reads."""
    if isinstance(model, edgecore.PrunedClassifier):
        return list(model.kept_.tolist())
    return list(range(model.n_features_in_))


def usual_values(model: edgecore.MomentumRegressor) -> Floats | None:
    """Return lower and upper bounds on most values that its features and targets have had."""
    mean, deviation = model.spread_
    with np.errstate(over="ignore"):
        return np.array([mean - 3 * deviation, mean + 3 * deviation]) if model.rows_used_ else None


def flags_of(log: Log) -> list[str]:
    """Return the flags that describe `log`."""
    words = []
    for field in fields(log):
        value, flag = getattr(log, field.name), "--" + field.name.replace("_", "-")
        if value != field.default and field.name not in ("separator", "format"):
            for item in value if isinstance(value, tuple) else [value]:
                words += [flag] if item is True else [flag, str(item)]
    return words


@contextmanager
def open_rows(
    path: str, reading: Reading, names: Sequence[str] = (), count: int = 1
) -> Iterator[Rows]:
    """Open a table whose header has the names in `reading` and `names`, and `count` at least."""
    import pyarrow as pa  # pruning without a table does without it

    from edgecore.tables.header import Wanted
    from edgecore.tables.opening import open_table
    from edgecore.tables.rows import Rows

    pa.set_cpu_count(edgecore.get_num_threads())
    pa.enable_signal_handlers(False)  # they cost a thread, and each call is short anyway
    name, stream = ("standard input", standard_input()) if path == "-" else (path, None)
    wanted = Wanted([*reading.named_columns, *names], count)
    with open_table(name, reading, wanted, stream) as table, progress() as show:

        def show_progress(done: int) -> None:
            if table.size:
                show(f"reading: {done / table.size:.0%}")
            elif not table.is_live:  # whose answers may be going to the same terminal
                show(f"reading: {done:,} lines")

        yield Rows(table, reading, show_progress)


@contextmanager
def open_features(
    path: str, reading: Reading, model: Model, others: Sequence[str] = ()
) -> Iterator[tuple[Rows, list[int]]]:
    """Open a table, and find the columns that `model` reads. It must also have the `others`."""
    names, needed, d = feature_names(model), needed_features(model), model.n_features_in_
    sought = reading.sought([names[index] for index in needed] if names else None)
    with open_rows(path, reading, [*sought, *others], 1 if names else d) as rows:
        yield rows, rows.inputs(names, d, needed, others)


def spare_memory() -> None:
    """Keep the allocators from holding what they do not use.

    pyarrow's own keeps up to 80 MB more. glibc reserves 64 MB for each thread, which matters
    under `ulimit -v`.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    with suppress(ImportError, AttributeError):  # Windows has no such limit, macOS no `mallopt`
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
