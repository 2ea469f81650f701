"""`predict`: a model and a table in, a CSV out."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

import edgecore
from edgecore.aliases import Array, Floats
from edgecore.cli.inputs import open_features, reading_to_predict, usual_values
from edgecore.cli.outputs import check_output, open_output
from edgecore.inputs.arrays import NotFiniteError
from edgecore.messages import as_text, counted, warn
from edgecore.tables import arrow
from edgecore.tables.rows import Batch, Rows
from edgecore.tables.writing import CsvWriter

# Results are made and written this many at a time, so that many classes need no more memory.
RESULT_CELLS = 1 << 18

Answer = Callable[[Floats], list[Array]]  # one vector per heading


def predict(args: Namespace) -> None:
    """Run `edgecore predict`."""
    check_output(args.output, "CSV file", args.model, args.table)
    model, usual = edgecore.load(args.model), None
    if isinstance(model, edgecore.PrunedClassifier):
        if args.std:
            raise ValueError(f"--std needs a regressor, but {args.model} holds a classifier")
        headings, answer = _classifying(model, args.proba)
    elif args.proba:
        raise ValueError(f"--proba needs a classifier, but {args.model} holds a regressor")
    else:
        headings, answer = _regressing(model, args.std)
        if (bounds := usual_values(model)) is not None:
            usual = bounds[:, : model.n_features_in_]
    reading, copy = reading_to_predict(args, model), args.copy or []
    if args.output == "-":  # a file appears only at the end anyway
        reading = replace(reading, listen=lambda: False)
    with open_features(args.table, reading, model, copy) as (rows, features):
        copied = rows.find(copy)
        with open_output(args.output) as file:
            writer = CsvWriter(file, [*rows.names(copied), *headings])
            step = max(RESULT_CELLS // len(headings), 1)
            for batch in rows.batches(features, copied, reading.log.skip_missing, usual):
                texts = [*map(batch.block.column, copied)]
                for start in range(0, len(batch.usable), step):
                    part = slice(start, start + step)
                    kept = [column[part] for column in texts]
                    writer.write([*kept, *_answers(answer, rows, batch, part)])
                file.flush()
            writer.finish()
    if rows.invalid or rows.skipped or rows.strays:
        warn(f"no prediction for {rows.dropped}")
    if rows.empty:
        warn(
            f"passed over {counted(rows.empty, 'empty row')}, the first on line "
            f"{rows.first_empty}; pass --skip-missing to give each a blank prediction"
        )


def _answers(answer: Answer, rows: Rows, batch: Batch, part: slice) -> list[pa.Array]:
    """Return the results for `part` of a batch, blank in the rows that are not usable."""
    usable, values = batch.usable[part], batch.values[part]
    try:
        results = answer(values if usable.all() else values[usable])
    except NotFiniteError as error:
        place = batch.block.places[part][np.flatnonzero(usable)[error.row]]
        raise rows.table.error(place, "the result overflows") from None
    arrays = [arrow.from_numpy(result) for result in results]
    if usable.all():
        return arrays
    spread = arrow.from_numpy(np.cumsum(usable) - 1, usable)
    return [array.take(spread) for array in arrays]


def _classifying(model: edgecore.PrunedClassifier, proba: bool) -> tuple[list[str], Answer]:
    kept = model.kept_.tolist()

    def answer(X: Floats) -> list[Array]:
        labels = model.predict(X, columns=kept)
        return [labels, *model.predict_proba(X, columns=kept).T] if proba else [labels]

    classes = model.classes_.tolist() if proba else []
    return ["prediction", *(f"p_{as_text(label)}" for label in classes)], answer


def _regressing(model: edgecore.MomentumRegressor, std: bool) -> tuple[list[str], Answer]:
    count, targets = np.size(model.intercept_), model.target_names_ or ()
    labels = targets if len(targets) == count else range(count)
    suffixes = [""] if count == 1 else [f"_{label}" for label in labels]
    headings = [kind + suffix for kind in ("prediction", "std")[: 1 + std] for suffix in suffixes]

    def answer(X: Floats) -> list[Array]:
        results = model.predict(X, return_std=True) if std else [model.predict(X)]
        return [column for result in results for column in result.reshape(len(X), count).T]

    return headings, answer
