"""The commands that start from model files: `merge`, `export` and `info`."""

import os
import re
import shlex
from argparse import Namespace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

import edgecore
from edgecore.cli.inputs import flags_of, needed_features, open_features, reading_to_predict
from edgecore.cli.outputs import check_output, model_writer, open_output
from edgecore.cli.reports import lines_of, score_facts, weight_facts
from edgecore.messages import as_text, counted, listed, name_key, warn


def load_regressor(path: str) -> edgecore.MomentumRegressor:
    """Load a model that can go on training."""
    model = edgecore.load(path)
    if not isinstance(model, edgecore.MomentumRegressor):
        raise ValueError(f"{path} holds a pruned classifier, and only a regressor can be trained")
    return model


def merge(args: Namespace) -> None:
    """Run `edgecore merge`."""
    check_output(args.output, "model")
    first, *others = paths = [args.first, *args.others]
    copies: dict[bytes, str] = {}
    for path in paths:  # a model that was trained in Python has no record of its rows
        digest = sha256(Path(path).read_bytes()).digest()
        if twin := copies.get(digest):
            cause = "named twice" if os.path.samefile(path, twin) else f"a copy of {twin}"
            raise ValueError(f"{path} is {cause}, so its rows would count twice")
        copies[digest] = path
    with model_writer(args.output) as save:
        merged = load_regressor(first)
        for path in others:
            model = load_regressor(path)
            own, target = model.target_names_, merged.target_names_
            if own and target and own != target:
                if sorted(map(name_key, own)) != sorted(map(name_key, target)):
                    raise ValueError(
                        f"{path} predicts {listed(own)}, but those before it {listed(target)}"
                    )
                spelling = {name_key(name): name for name in target}
                model.target_names_ = [spelling[name_key(name)] for name in own]
            try:
                merged = merged.merge(model)
            except ValueError as error:
                raise ValueError(f"{path} cannot be merged with {first}: {error}") from None
        rows = counted(merged.rows_used_, "row")
        save(merged, f"merged {counted(len(paths), 'model')}, of {rows} in all")


def export(args: Namespace) -> None:
    """Run `edgecore export`."""
    check_output(args.output, "C header", args.model, args.calibration)
    stem = Path(args.model if args.output == "-" else args.output).stem
    usual = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"[^A-Za-z0-9]+", "_", stem))
    model = edgecore.load(args.model)
    options: dict[str, Any] = {}
    if isinstance(model, edgecore.PrunedClassifier):
        options["weights"] = args.weights
    elif args.weights == "int8":
        raise ValueError(f"--weights int8 needs a classifier, but {args.model} holds a regressor")
    reading = reading_to_predict(args, model)
    if args.calibration:
        with open_features(args.calibration, reading, model) as (rows, features):
            blocks = [batch.values[batch.usable] for batch in rows.batches(features)]
        rows.require_some()
        if rows.has_dropped:
            warn(f"{rows.table.name}: dropped {rows.dropped}")
        options |= {"calibration": np.concatenate(blocks), "columns": needed_features(model)}
    elif args.weights == "int8":
        raise ValueError("--weights int8 needs --calibration, a table of typical rows")
    header = model.export_c(usual if args.name is None else args.name, **options)
    with open_output(args.output) as file:
        file.write(header.encode())


def info(args: Namespace) -> None:
    """Run `edgecore info`."""
    if args.model is None:
        facts = {
            "version": edgecore.__version__,
            "cpu path": edgecore.cpu_path(),
            "threads": str(edgecore.get_num_threads()),
        }
    elif isinstance(model := edgecore.load(args.model), edgecore.MomentumRegressor):
        facts = _regressor_facts(model)
    else:
        facts = _classifier_facts(model)
    print(lines_of(facts))


def _classifier_facts(model: edgecore.PrunedClassifier) -> dict[str, str]:
    names = model.feature_names_in_
    return {
        "model": "pruned classifier",
        "classes": f"{len(model.classes_):,} ({listed([*map(as_text, model.classes_.tolist())])})",
        "features": f"{model.n_features_in_:,}, of which {len(model.kept_):,} are kept",
        "kept": ", ".join(names[index] if names else str(index) for index in model.kept_),
        "hidden units": " + ".join(f"{len(bias):,}" for _, bias in model.hidden_) or "none",
        "probabilities": "yes" if model.has_probabilities_ else "no",
    }


def _regressor_facts(model: edgecore.MomentumRegressor) -> dict[str, str]:
    facts = {
        "model": "momentum regressor",
        "rows": f"{model.rows_used_:,} used, {model.rows_dropped_:,} dropped",
        "settings": ", ".join(f"{name}={value}" for name, value in model.get_params().items()),
    }
    targets = [word for name in model.target_names_ or () for word in ("--target", name)]
    if flags := [*targets, *flags_of(model.log_)]:
        facts["fitted with"] = shlex.join(flags)
    if marks := model.record_.marks:
        facts["has read"] = counted(len(marks), "table")
    return facts | weight_facts(model) | score_facts(model, model) if model.rows_used_ else facts
