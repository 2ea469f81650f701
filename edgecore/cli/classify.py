"""The commands that start from a classifier's weights: `prune` and `sweep`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import edgecore
from edgecore.aliases import Floats, Indices
from edgecore.cli.inputs import open_rows, reading_of
from edgecore.cli.outputs import check_output, model_writer
from edgecore.formats.weights import Weights, read_weights
from edgecore.messages import warn
from edgecore.pruning.importers import is_onnx_file, read_source
from edgecore.pruning.source import Source, two_classes
from edgecore.pruning.sweeping import shown
from edgecore.tables.reading import Reading


def prune(args: Namespace) -> None:
    """Run `edgecore prune`."""
    check_output(args.output, "model", args.weights, args.bias, args.calibration)
    (weights, graph), reading = _read_weights(args), reading_of(args)
    names, calibration = list(reading.features) if reading.lists_features else None, None
    if args.calibration:
        names, calibration, _ = _load(args.calibration, reading, weights)
    n_features = len(names or ()) if calibration is None else calibration.shape[1]
    source = _source(weights, graph, n_features)
    model = edgecore.prune(
        source, args.ratio, feature_names=names, calibration=calibration, groups=args.groups
    )
    found = "no bias" if source.bias is None else "a bias"
    kept = f"kept {len(model.kept_):,} of {model.n_features_in_:,} features"
    if model.hidden_:
        kept += f" and {' + '.join(f'{len(bias):,}' for _, bias in model.hidden_)} hidden units"
    with model_writer(args.output) as save:
        save(model, f"{kept}, for {len(model.classes_):,} classes with {found}")


def sweep(args: Namespace) -> None:
    """Run `edgecore sweep`."""
    check_output(args.plot, "plot", args.weights, args.bias, args.table, args.calibration)
    (weights, graph), reading = _read_weights(args), reading_of(args)
    if len(reading.target) > 1:
        raise ValueError("--target must name one column, which holds each row's class")
    names, X, y = _load(args.table, reading, weights)
    calibration = None
    if args.calibration:
        from edgecore.tables.opening import format_of  # `prune` may do without pyarrow

        # The second table needs no labels, and its columns may be in another order.
        same = replace(reading, features=tuple(names or reading.features), target=())
        if args.calibration != args.table and reading.footer > 0:
            same = replace(same, footer=-1)  # a footer belongs to one file
        if names and format_of(args.calibration) == "npy":  # which has no names to match
            same = replace(same, features=(), ignore=(), coded=(), log=replace(same.log, valid=()))
        _, calibration, _ = _load(args.calibration, same, weights, spare=reading.target)
    options = {"calibration": calibration, "ratios": args.ratios, "groups": args.groups}
    labels = None if y is None else np.take(weights.classes, y) if weights.classes else y
    result = edgecore.sweep(_source(weights, graph, X.shape[1]), X, labels, **options)
    report = [str(result)]
    if args.max_loss is not None:
        best = result.largest_ratio(args.max_loss)
        report.append(f"largest ratio that loses at most {args.max_loss:g}: {shown(best)}")
    print("\n".join(report), flush=True)
    if args.plot:
        result.plot(args.plot)


def _read_weights(args: Namespace) -> tuple[Weights, Source | None]:
    """Return the first layer's weights, and the whole classifier if the file is a graph."""
    if is_onnx_file(args.weights):
        if args.tensor or args.bias or args.rows or args.ignore_tensors:
            raise ValueError("an ONNX graph says how its tensors are used; drop the flags on them")
        read = read_source(args.weights, None, args.classes, None)
        classes = np.arange(len(read.layers()[-1][1])) if read.classes is None else read.classes
        return Weights(args.weights, read.W, "features", None, np.asarray(classes).tolist()), read
    flags = args.tensor, args.bias, args.rows, args.classes, args.ignore_tensors
    return read_weights(args.weights, *flags), None


def _source(weights: Weights, graph: Source | None, n_features: int) -> Source:
    """Return the classifier. The data's width may be all that tells which way round a matrix is."""
    return graph or Source(*two_classes(*weights.oriented(n_features)), classes=weights.classes)


def _load(
    path: str, reading: Reading, weights: Weights, spare: Sequence[str] = ()
) -> tuple[list[str] | None, Floats, Indices | None]:
    """Return a whole table's feature names, rows and class numbers. It may hold `spare` columns."""
    counts = weights.feature_counts()
    with open_rows(path, reading, count=min(counts)) as rows:
        features = rows.positional(counts, [name for name in spare if name in rows.table])
        targets = rows.find(reading.target)
        classes = weights.classes or range(max(weights.oriented(len(features))[0].shape[1], 2))
        blocks, labels = [], []
        for batch in rows.batches(features, targets):
            blocks.append(batch.values[batch.usable])
            labels += [rows.class_numbers(batch, target, classes) for target in targets]
    rows.require_some()
    if rows.has_dropped:
        warn(f"{rows.table.name}: dropped {rows.dropped}")
    names = rows.names(features) if rows.table.is_named else None
    return names, np.concatenate(blocks), np.concatenate(labels) if labels else None
