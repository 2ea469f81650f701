"""Read arrays and trained classifiers as weights in raw units.

Neither scikit-learn nor PyTorch is imported: whoever holds their models has loaded them.
"""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecore.aliases import Array, Floats
from edgecore.inputs.arrays import require_finite
from edgecore.inputs.columns import Names, checked_names, row_names
from edgecore.messages import lacking
from edgecore.pruning.affine import fold, require_fitted, sklearn_name, steps_of
from edgecore.pruning.from_torch import read_module
from edgecore.pruning.layers import Layers
from edgecore.pruning.source import Source, two_classes
from edgecore.pruning.ties import as_weights

_SOFTMAX = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")
_PAIRWISE = ("SVC", "NuSVC")
_CLASSIFIERS = (
    *_SOFTMAX,
    *_PAIRWISE,
    "LinearSVC",
    "PassiveAggressiveClassifier",
    "Perceptron",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "SGDClassifier",
)


def read_source(
    source: Any,
    bias: ArrayLike | None,
    classes: ArrayLike | None,
    feature_names: Sequence[str] | None,
) -> Source:
    """Return `source` as checked weights, labelled with whatever it does not bring itself."""
    if isinstance(source, Source):
        read = source
    elif hasattr(source, "__array__") or isinstance(source, (list, tuple, memoryview)):
        read = Source(*as_weights(source, bias))
        feature_names = row_names(source) if feature_names is None else feature_names
    else:
        read = _read_model(source)
        if bias is not None:
            raise ValueError(f"bias= is for bare weights; a {type(source).__name__} has its own")
    require_finite(read.W, "W")
    names = checked_names(feature_names, len(read.W))
    for field, given in (("classes", classes), ("feature_names", names)):
        own = getattr(read, field)
        if given is not None and own is not None and not np.array_equal(own, given):
            raise ValueError(
                f"{field}= differs from what {read.estimator or 'the source'} was fitted with"
            )
    return read._replace(
        classes=read.classes if classes is None else classes,
        feature_names=names or read.feature_names,
    )


def is_onnx_file(source: object) -> bool:
    """Tell whether `source` is the path of an ONNX graph."""
    return isinstance(source, (str, os.PathLike)) and str(source).lower().endswith(".onnx")


def _read_model(model: Any) -> Source:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(model, torch.nn.Module):
        return read_module(model, torch)
    if is_onnx_file(model) or type(model).__name__ == "ModelProto":
        try:
            from edgecore.pruning.from_onnx import read_graph
        except ImportError:
            raise lacking("onnx") from None
        return read_graph(model)
    return _read_pipeline(model)


def _read_pipeline(pipeline: Any) -> Source:
    *steps, last = list(steps_of(pipeline)) or [pipeline]
    readers = {"OneVsRestClassifier": _read_against_the_rest, "MLPClassifier": _read_perceptron}
    read = readers.get(sklearn_name(last) or "", _read_classifier)(last)
    if not steps:
        return read
    # A column of NaN shows which inputs reach the classifier at all, even with weights of 0.
    marks = np.full(len(read.W), np.nan)
    if read.dropped is not None:
        marks[read.dropped] = 0
    W, gained = fold(steps, np.column_stack([read.W, marks]))
    first = steps[0]
    is_scaler = sklearn_name(first) == "StandardScaler"
    return read._replace(
        W=np.ascontiguousarray(W[:, :-1]),
        bias=gained[:-1] + np.asarray(read.bias),
        feature_names=_names_in(first),
        means=first.mean_ if is_scaler else None,
        deviations=np.sqrt(first.var_) if is_scaler and first.with_std else None,
        dropped=np.flatnonzero(W[:, -1] == 0),
    )


def _read_against_the_rest(model: Any) -> Source:
    require_fitted(model, "estimators_")
    if model.multilabel_:
        raise ValueError("cannot prune a multilabel OneVsRestClassifier: no single class wins")
    parts = [_read_pipeline(estimator) for estimator in model.estimators_]
    if parts[0].later:
        raise ValueError(
            "cannot prune a OneVsRestClassifier of networks; train one for all classes"
        )
    W = np.column_stack([part.W[:, 1] for part in parts])
    bias = np.array([np.take(np.asarray(part.bias), 1) for part in parts])
    used = np.concatenate([part.used for part in parts])
    W, offsets = two_classes(W, bias)
    return parts[0]._replace(
        W=W,
        bias=offsets,
        classes=model.classes_,
        probabilities=len(parts) == 1 and parts[0].probabilities,
        dropped=np.setdiff1d(np.arange(len(W)), used),
    )


def _read_perceptron(model: Any) -> Source:
    require_fitted(model, "coefs_")
    if model.activation not in ("relu", "identity") and len(model.coefs_) > 1:
        raise ValueError(
            f"cannot prune an MLPClassifier with activation={model.activation!r}; train with 'relu'"
        )
    is_binary = model.out_activation_ == "logistic"
    if is_binary and (model.n_outputs_, len(model.classes_)) != (1, 2):
        raise ValueError("cannot prune a multilabel MLPClassifier: no single class wins")
    layers = Layers()
    for number, layer in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        if number and model.activation == "relu":
            layers.relu()
        layers.dense(*layer)
    layers.end("sigmoid" if is_binary else "softmax")
    return layers.source()._replace(
        classes=model.classes_, feature_names=_names_in(model), estimator="MLPClassifier"
    )


def _read_classifier(model: Any) -> Source:
    name = sklearn_name(model)
    if name not in _CLASSIFIERS:
        raise TypeError(
            f"cannot prune a {type(model).__name__}; pass an array of weights, a PyTorch model, an "
            f".onnx file, or one of scikit-learn's MLPClassifier, {', '.join(_CLASSIFIERS)}, "
            "alone, after affine steps or in a OneVsRestClassifier"
        )
    require_fitted(model, "intercept_")
    n_classes = len(model.classes_)
    if name in _PAIRWISE and model.kernel != "linear":
        raise ValueError(f"cannot prune {name} with kernel={model.kernel!r}: it is not linear")
    if name in _PAIRWISE and n_classes > 2:
        raise ValueError(
            f"cannot prune {name} with {n_classes} classes: its coef_ has a row per pair of "
            "classes, not per class; train a LinearSVC"
        )
    coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    W = np.atleast_2d(coef).T.astype(np.float64)
    bias = np.zeros(W.shape[1]) + model.intercept_
    if name.startswith("Ridge") and _probe(model, "predict", bias).ndim != 1:
        raise ValueError(f"cannot prune a multilabel {name}: it has no single winning class")
    probabilities = name in _SOFTMAX and _gives_softmax(model, W.shape[1])
    weights = as_weights(*(two_classes(W, bias) if n_classes == 2 else (W, bias)))
    return Source(*weights, model.classes_, _names_in(model), probabilities, estimator=name)


def _gives_softmax(model: Any, n_scores: int) -> bool:
    """Ask the model, since a logistic regression may be one-against-the-rest."""
    scores = np.linspace(0.5, 1.5, n_scores)
    odds = np.exp(np.append(0.0, scores) if n_scores == 1 else scores)
    given = _probe(model, "predict_proba", scores)
    return given.size == odds.size and np.allclose(given, odds / odds.sum(), rtol=1e-4, atol=0)


def _probe(model: Any, method: str, scores: Floats) -> Array:
    """Return what `method` makes of one row that has the given scores."""
    probe = copy.copy(model)
    vars(probe).pop("feature_names_in_", None)
    probe.intercept_ = scores
    return np.asarray(getattr(probe, method)(np.zeros((1, model.coef_.shape[-1]))))


def _names_in(model: Any) -> Names | None:
    return tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
