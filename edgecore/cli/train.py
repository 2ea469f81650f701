"""`fit`: a new regressor from a table. Also how any command feeds a regressor a table's rows."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import edgecore
from edgecore.aliases import Floats, Mask
from edgecore.cli.holdout import Parts
from edgecore.cli.inputs import open_rows, reading_of
from edgecore.cli.outputs import check_output, model_writer
from edgecore.cli.reports import figures, lines_of, score_facts, weight_facts
from edgecore.messages import counted, listed, name_key
from edgecore.summary import require_room
from edgecore.tables.reading import Reading
from edgecore.tables.rows import Rows
from edgecore.training.log import Log
from edgecore.training.solve import SETTINGS

MOST_SHOWN = 40  # features whose weights `fit` prints
MOST_JUDGED = 500  # features; holding rows out takes the memory of several summaries


def fit(args: Namespace) -> None:
    """Run `edgecore fit`."""
    check_output(args.output, "model", args.table)
    reading, is_auto = reading_of(args), args.l2 == "auto"
    given = {name: getattr(args, name) for name in SETTINGS}
    settings = {name: value for name, value in given.items() if value not in (None, "auto")}
    with open_rows(args.table, reading, count=2) as rows:
        listing = f"{rows.table.name} has the columns {rows.table.listing}"
        if not reading.target:
            raise ValueError(f"name the column to predict with --target; {listing}")
        if not reading.features or not (features := rows.features()):
            raise ValueError(f"name the inputs with --features A,B or all; {listing}")
        # As typed, so that one command gives mergeable models however each device spells them.
        names = list(reading.features) if reading.lists_features else rows.names(features)
        columns = [*features, *rows.find(reading.target)]
        bookmark = rows.table.bookmark(columns, reading.log.valid)
        parts = Parts(settings, is_split=is_auto or len(columns) <= MOST_JUDGED)
        for X, y, usable in examples(rows, features):
            parts.add(X, y, usable, columns=names, targets=reading.target)
        rows.require_some()
        model = parts.joined()
        model.record_, model.log_ = bookmark.mark(model.record_, rows.last_used), log_of(rows)
    facts = {}
    if is_auto:
        model.l2 = parts.best_l2()
        facts["l2"] = f"{model.l2:g}, chosen by the held-out rows"
    facts |= weight_facts(model) if len(names) <= MOST_SHOWN else {}
    facts |= score_facts(model, model)  # which also shows that the model can train
    if parts.can_judge:
        latest = counted(parts.joined(1).rows_used_, "row")
        facts[f"RMSE on the latest {latest}, held out"] = figures(parts.held_out(model.l2))
    report = [f"fitted {listed(reading.target)} from {listed(names)}", usage(rows), lines_of(facts)]
    with model_writer(args.output) as save:
        save(model, "\n".join(report))


def reading_for(model: edgecore.MomentumRegressor, args: Namespace, log: Log) -> Reading:
    """Return how to read a table that has a model's features and targets."""
    known = model.target_names_ or ()
    given = tuple(args.target or known)
    if known and sorted(map(name_key, given)) != sorted(map(name_key, known)):
        raise ValueError(f"{args.model} predicts {listed(known)}, not {listed(given)}")
    reading = replace(reading_of(args, log), target=known or given)
    if not reading.target:
        raise ValueError(f"{args.model} does not know its target column; pass --target")
    if len(given) != (count := len(model.spread_[0]) - model.n_features_in_):
        raise ValueError(f"{args.model} has {counted(count, 'target')}, not {listed(given)}")
    return reading


def examples(
    rows: Rows, features: list[int], usual: Floats | None = None
) -> Iterator[tuple[Floats, Floats, Mask]]:
    """Yield each block's features and targets, and which of its rows are usable."""
    d, targets, table = len(features), rows.reading.target, rows.table
    if table.place == "row" and not rows.reading.log.valid:
        require_room(table.size or 0, d)
    for values, usable, _ in rows.batches([*features, *rows.find(targets)], usual=usual):
        yield values[:, :d], values[:, d] if len(targets) == 1 else values[:, d:], usable


def log_of(rows: Rows) -> Log:
    """Return what a first table has shown of its log."""
    table = rows.table
    header = rows.reading.header if table.is_named else 0
    return replace(rows.reading.log, header=header, separator=table.separator, format=table.format)


def usage(rows: Rows) -> str:
    """Say how many rows were used, and what became of the others."""
    footer = rows.reading.footer
    skipped = f", and a footer of {counted(footer, rows.table.place)}" if footer > 0 else ""
    return f"used {counted(rows.used, 'row')}, dropped {rows.dropped}{skipped}"
