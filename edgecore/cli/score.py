"""`score`: how well a model of either kind predicts a table that has the answers."""

from argparse import Namespace

import numpy as np

import edgecore
from edgecore import plots
from edgecore.cli.inputs import feature_names, open_features, reading_of, usual_values
from edgecore.cli.outputs import check_output
from edgecore.cli.reports import figures, lines_of, score_facts
from edgecore.cli.train import examples, reading_for, usage
from edgecore.messages import as_text

MOST_POINTS = 5000  # in a plot; of more rows, every second, fourth, ... is drawn


def score(args: Namespace) -> None:
    """Run `edgecore score`."""
    check_output(args.plot, "plot", args.model, args.table)
    model = edgecore.load(args.model)
    if isinstance(model, edgecore.PrunedClassifier):
        _classifier(model, args)
    else:
        _regressor(model, args)


def _regressor(model: edgecore.MomentumRegressor, args: Namespace) -> None:
    reading, names = reading_for(model, args, model.log_), feature_names(model)
    seen, count, stride = edgecore.MomentumRegressor(), 0, 1
    points = np.empty((0, 2, len(reading.target)))
    with open_features(args.table, reading, model) as (rows, features):
        for X, y, usable in examples(rows, features, usual_values(model)):
            seen.partial_fit(X, y, usable, columns=names, targets=reading.target)
            if args.plot:
                drawn, count = np.flatnonzero(usable)[-count % stride :: stride], rows.used
                shape = len(drawn), len(reading.target)
                pairs = [y[drawn].reshape(shape), model.predict(X[drawn]).reshape(shape)]
                points = np.concatenate([points, np.stack(pairs, axis=1)])
                while len(points) > MOST_POINTS:
                    points, stride = points[::2], 2 * stride
    rows.require_some()
    means, d = seen.spread_[0], model.n_features_in_
    bias = {"mean error": figures(model.predict(means[None, :d]).ravel() - means[d:])}
    print(usage(rows), lines_of(score_facts(model, seen) | bias), sep="\n", flush=True)
    if args.plot:
        plots.against_truth(args.plot, points[:, 0], points[:, 1], reading.target)


def _classifier(model: edgecore.PrunedClassifier, args: Namespace) -> None:
    reading, classes = reading_of(args), model.classes_
    if len(reading.target) != 1:
        raise ValueError("--target must name one column, which holds each row's class")
    kept, c = model.kept_.tolist(), len(classes)
    if args.plot and c > plots.MOST_CLASSES:
        raise ValueError(f"--plot draws at most {plots.MOST_CLASSES:,} classes, and not {c:,}")
    order, labels = classes.argsort(), classes.tolist()
    totals, hits = np.zeros((2, c), np.int64)
    confusion = np.zeros((c, c) if args.plot else 0, np.int64)
    with open_features(args.table, reading, model) as (rows, features):
        (target,) = rows.find(reading.target)
        for batch in rows.batches(features, [target]):
            truth = rows.class_numbers(batch, target, labels)
            answers = model.predict(batch.values[batch.usable], columns=kept)
            predicted = order[classes.searchsorted(answers, sorter=order)]
            totals += np.bincount(truth, minlength=c)
            hits += np.bincount(truth[predicted == truth], minlength=c)
            if args.plot:
                np.add.at(confusion, (truth, predicted), 1)
    rows.require_some()
    present = np.flatnonzero(totals)
    recalls = hits[present] / totals[present]
    facts = {"accuracy": f"{hits.sum() / rows.used:.4f}", "mean recall": f"{recalls.mean():.4f}"}
    for index, recall in zip(present, recalls, strict=True):
        facts[f"recall of {as_text(labels[index])}"] = f"{recall:.4f} of {totals[index]:,}"
    print(usage(rows), lines_of(facts), sep="\n", flush=True)
    if args.plot:
        plots.confusion(args.plot, confusion, [*map(as_text, labels)])
