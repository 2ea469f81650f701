"""Fold scikit-learn's affine steps into the weights that follow them.

A step computes `X @ A + t`. Folding it turns weights `W` into `A @ W`, and adds `t @ W` to the
bias. `A` is never formed, so that a step over many features costs no more than it holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from edgecore.aliases import Floats, Indices

Folded = tuple[Floats, Floats]  # the weights on a step's input, and what the bias gains


def sklearn_name(model: object) -> str | None:
    """Name a class of scikit-learn's own. A user's subclass may predict in any way it likes."""
    replaced = {"transform", "predict", "decision_function"} & set(getattr(model, "__dict__", ()))
    own = type(model).__module__.startswith("sklearn.") and not replaced
    return type(model).__name__ if own else None


def require_fitted(model: object, attribute: str) -> None:
    """Refuse a model that lacks that attribute."""
    if not hasattr(model, attribute):
        raise ValueError(f"this {type(model).__name__} is not fitted; call its fit first")


def steps_of(model: Any) -> Iterator[Any]:
    """Yield the steps of a pipeline, nested or not, or else the model itself."""
    if sklearn_name(model) == "Pipeline":
        for _, step in model.steps:
            yield from steps_of(step)
    elif model not in (None, "passthrough"):
        yield model


def fold(steps: Iterable[Any], W: Floats) -> Folded:
    """Fold consecutive steps. The weights of a column that they drop are exactly 0."""
    gained = np.zeros(W.shape[1])
    for step in reversed(list(steps)):
        name = sklearn_name(step)
        folder = _selector if name and hasattr(step, "get_support") else _FOLDERS.get(name or "")
        if folder is None:
            raise TypeError(
                f"cannot prune through a {type(step).__name__}: a pipeline's steps must be affine, "
                f"as feature selectors and {', '.join(_FOLDERS)} are; apply it to the rows "
                "yourself, and prune the steps after it"
            )
        if name != "FunctionTransformer":
            require_fitted(step, "n_features_in_")
        W, more = folder(step, W)
        gained += more
    return W, gained


def _require_width(step: Any, outputs: int, W: Floats) -> None:
    if outputs != len(W):
        raise ValueError(
            f"the {type(step).__name__} gives {outputs} features but the next step takes {len(W)}"
        )


def _refuse(step: Any, setting: str) -> ValueError:
    return ValueError(
        f"cannot prune through a {type(step).__name__} with {setting}: that is not affine"
    )


def _shifted(W: Floats, centre: Any) -> Folded:
    return W, np.zeros(W.shape[1]) if centre is None else -(centre @ W)


def _scaler(step: Any, W: Floats) -> Folded:
    if getattr(step, "clip", False):
        raise _refuse(step, "clip=True")
    _require_width(step, step.n_features_in_, W)
    if hasattr(step, "min_"):  # MinMaxScaler alone multiplies by its scale_
        return W * step.scale_[:, None], step.min_ @ W
    centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    return _shifted(W if step.scale_ is None else W / step.scale_[:, None], centre)


def _projection(step: Any, W: Floats) -> Folded:
    _require_width(step, step.components_.shape[0], W)
    if getattr(step, "whiten", False) and hasattr(step, "explained_variance_"):
        deviations = np.sqrt(step.explained_variance_)
        W = W / np.maximum(deviations, np.finfo(deviations.dtype).eps)[:, None]
    return _shifted(step.components_.T @ W, getattr(step, "mean_", None))


def _discriminants(step: Any, W: Floats) -> Folded:
    _require_width(step, len(step.get_feature_names_out()), W)
    return _shifted(step.scalings_[:, : len(W)] @ W, step.xbar_ if step.solver == "svd" else None)


def _selector(step: Any, W: Floats) -> Folded:
    support = step.get_support()
    _require_width(step, support.sum(), W)
    spread = np.zeros((len(support), W.shape[1]))
    spread[support] = W
    return _shifted(spread, None)


def _identity(step: Any, W: Floats) -> Folded:
    if step.func is not None:
        raise _refuse(step, f"func={getattr(step.func, '__name__', step.func)}")
    return _shifted(W, None)


def _side_by_side(step: Any, parts: Iterable[tuple[str, Any, Indices, Floats]], c: int) -> Folded:
    """Fold named branches, each of which has some input columns and the weights on its output."""
    total, gained = np.zeros((step.n_features_in_, c)), np.zeros(c)
    for name, branch, columns, W in parts:
        if len(W):
            W, more = fold(steps_of(branch), W * (step.transformer_weights or {}).get(name, 1))
            np.add.at(total, columns, W)
            gained += more
    return total, gained


def _by_columns(step: Any, W: Floats) -> Folded:
    _require_width(step, max(part.stop for part in step.output_indices_.values()), W)
    parts = (
        (name, branch, _positions(step, columns), W[step.output_indices_[name]])
        for name, branch, columns in step.transformers_
    )
    return _side_by_side(step, parts, W.shape[1])


def _positions(step: Any, columns: Any) -> Indices:
    """Return the columns that a ColumnTransformer's names, numbers, mask or slice select."""
    place = {name: i for i, name in enumerate(getattr(step, "feature_names_in_", ()))}
    every = np.arange(step.n_features_in_)
    if isinstance(columns, slice):  # a slice of names includes its end
        stop = place[columns.stop] + 1 if columns.stop in place else columns.stop
        return every[place.get(columns.start, columns.start) : stop : columns.step]
    listed = [place.get(column, column) for column in np.ravel(columns).tolist()]
    return every[listed]


def _union(step: Any, W: Floats) -> Folded:
    every, parts, first = np.arange(step.n_features_in_), [], 0
    for name, branch in step.transformer_list:
        if branch != "drop":
            stop = first + _outputs(branch, len(every))
            parts.append((name, branch, every, W[first:stop]))
            first = stop
    _require_width(step, first, W)
    return _side_by_side(step, parts, W.shape[1])


def _outputs(branch: Any, width: int) -> int:
    """Return how many features a branch makes of that many."""
    for step in steps_of(branch):
        if sklearn_name(step) != "FunctionTransformer" and hasattr(step, "get_feature_names_out"):
            width = len(step.get_feature_names_out())
    return width


_FOLDERS: dict[str, Callable[[Any, Floats], Folded]] = {
    **dict.fromkeys(("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"), _scaler),
    **dict.fromkeys(("PCA", "IncrementalPCA", "TruncatedSVD", "FastICA"), _projection),
    **dict.fromkeys(("GaussianRandomProjection", "SparseRandomProjection"), _projection),
    "LinearDiscriminantAnalysis": _discriminants,
    "ColumnTransformer": _by_columns,
    "FeatureUnion": _union,
    "FunctionTransformer": _identity,
}
