"""Prune and classify: `prune_predict` and `PrunedClassifier`."""

from __future__ import annotations

import copyreg
import os
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecore._prune import Labeller, Predicting, is_contiguous_floats
from edgecore.aliases import Array, Floats, Indices, Layer
from edgecore.inputs.arrays import as_matrix, as_numbers, frozen, require_finite
from edgecore.inputs.columns import Columns, Names, checked_names, labels_of, names_of, row_names
from edgecore.kernels._linear import Linear
from edgecore.kernels._network import Network
from edgecore.kernels._scheduler import default_floats
from edgecore.pruning import ties


@default_floats
def prune_predict(
    X: ArrayLike, W: ArrayLike, ratio: float, *, bias: ArrayLike | None = None
) -> Indices:
    """Remove the rows of `W` of smallest L1 norm, then label each row of `X`.

    Args:
        X: Samples, n × d. A removed column may hold NaN.
        W: Weights, d × c: one row per feature and one column per class.
        ratio: The fraction of the features to remove, from 0 to 1.
        bias: One number per class.

    Returns:
        For each sample, the first class of highest score. To label more than one batch with
        the same weights, `prune` them once.
    """
    names = None if type(W) is np.ndarray else row_names(W)
    W, bias = ties.as_weights(W, bias)
    d, labels = len(W), None
    if (type(X) is not np.ndarray or X.ndim != 2) and (
        labels := names_of(X) if names else labels_of(X)
    ) is None:
        X = as_matrix(X, "X", d)
    n, width = X.shape if labels is None else (len(X), len(labels))  # type: ignore[union-attr, arg-type]
    if width != d and not (names and labels):
        hint = ", so pass W.T" if width == W.shape[1] else ", so pass X.T" if n == d else ""
        raise ValueError(
            f"X has {width} columns but W has {d} rows; X is {(n, width)} and W is {W.shape}{hint}"
        )
    kept = ties.select_rows(W, ratio)
    return Labeller(W, kept, kept, d, bias, ties.winner, n, names).label(X)


def _vector(value: Array, length: int, name: str, per: str) -> Array:
    if value.shape != (length,):
        raise ValueError(f"{name} is {value.shape}, but it needs one entry per {per}: ({length},)")
    return frozen(value)


def _own_layers(layers: Iterable[tuple[ArrayLike, ArrayLike]], outputs: int) -> tuple[Layer, ...]:
    """Return checked copies of consecutive layers, the last of which has that many outputs."""
    own: list[Layer] = []
    for number, (weights, bias) in reversed(list(enumerate(layers))):
        names = f"the weights of layer {number}", f"the bias of layer {number}"
        W = frozen(as_matrix(weights, names[0]).astype(np.float64, order="F"))
        if W.shape[1] != outputs:
            raise ValueError(f"{names[0]} are {W.shape}, but the next layer takes {outputs} inputs")
        offsets = _vector(as_numbers(bias, names[1]).astype(np.float64), outputs, names[1], "unit")
        require_finite(W, names[0])
        require_finite(offsets, names[1])
        own.insert(0, (W, offsets))
        outputs = len(W)
    return tuple(own)


def _own_classes(classes: ArrayLike, c: int) -> Array | None:
    """Return the labels, or None if they are the classes' indices, which need no look-up."""
    labels = _vector(np.array(classes), c, "classes", "class")
    listed = labels.tolist()
    if len(set(listed)) < c:
        raise ValueError(f"classes has {Counter(listed).most_common(1)[0][0]!r} more than once")
    return None if labels.dtype == np.intp and listed == list(range(c)) else labels


class PrunedClassifier(Predicting):
    """A classifier on the features that pruning kept. `prune` and `load` make one.

    It is immutable, so any number of threads may share it. Its methods take an array of all
    the features, a data frame with at least the kept ones (matched by name, if the model has
    names), or an array whose `columns` are given as names or feature indices.
    """

    __slots__ = ("__weakref__", "_hidden", "_kept", "_means", "_names", "_probabilities", "_scorer")

    @default_floats
    def __init__(
        self,
        weights: ArrayLike,
        bias: ArrayLike | None,
        kept: ArrayLike,
        n_features: int,
        *,
        classes: ArrayLike | None = None,
        feature_names: Iterable[str] | None = None,
        means: ArrayLike | None = None,
        probabilities: bool = True,
        hidden: Iterable[tuple[ArrayLike, ArrayLike]] = (),
    ) -> None:
        """Prepare the scores `X[:, kept] @ weights + bias`, after any `hidden` layers."""
        weights = as_matrix(weights, "weights")
        self._hidden = _own_layers(hidden, len(weights))
        k, c = len(self._hidden[0][0] if self._hidden else weights), weights.shape[1]
        if c == 0:
            raise ValueError(f"weights is {weights.shape}, but a model needs at least one class")
        self._kept = _vector(np.array(kept, np.intp), k, "kept", "row of weights")
        if not (np.diff(self._kept, prepend=-1, append=n_features) > 0).all() or n_features < 1:
            raise ValueError(f"kept must be ascending indices of {n_features} features")
        if bias is not None:
            bias = _vector(as_numbers(bias, "bias").astype(np.float64), c, "bias", "class")
            require_finite(bias, "bias")
        self._classes = None if classes is None else _own_classes(classes, c)
        self._names = checked_names(feature_names, n_features)
        self._means = None
        if means is not None:
            self._means = _vector(np.array(means, np.float64), k, "means", "kept feature")
            require_finite(self._means, "means")
        self._probabilities = probabilities
        require_finite(weights, "weights")
        self._scorer: Linear | Network
        if self._hidden:
            last = _own_layers([(weights, np.zeros(c) if bias is None else bias)], c)
            layers = self._hidden + last
            self._labeller = self._scorer = Network(
                layers, self._kept, n_features, self._names, self._means, ties.winner
            )
        else:
            W = weights if is_contiguous_floats(weights) else weights.astype(np.float64)
            self._labeller = labeller = Labeller(
                W, np.arange(k), self._kept, n_features, bias, ties.winner, sys.maxsize, self._names
            )
            self._scorer = labeller.linear

    def decision_function(self, X: ArrayLike, *, columns: Columns | None = None) -> Floats:
        """Return the scores, one row per sample and one column per class."""
        return self._scorer.apply(X, columns, "X")

    def predict_proba(self, X: ArrayLike, *, columns: Columns | None = None) -> Floats:
        """Return the softmax of the scores, one row per sample and one column per class."""
        if not self._probabilities:
            raise ValueError(
                "this model's scores are not log-probabilities, so their softmax would not be "
                "its probabilities; use predict or decision_function"
            )
        return self._scorer.apply(X, columns, "X", softmax=True)

    @property
    def kept_(self) -> Indices:
        """The indices of the kept features, ascending."""
        return self._kept

    @property
    def hidden_(self) -> tuple[Layer, ...]:
        """A network's hidden layers: weights (inputs × units) and bias, each followed by ReLU."""
        return self._hidden

    @property
    def weights_(self) -> Floats:
        """The kept rows of `W`, features × classes; of a network, those of its last layer."""
        return frozen(self._scorer.parameters()[0].T.copy())

    @property
    def coef_(self) -> Floats:
        """The weights in scikit-learn's layout, classes × all features, with 0 where removed."""
        if self._hidden:
            raise AttributeError("a network has no coef_; its weights are in hidden_ and weights_")
        weights = self._scorer.parameters()[0]
        coef = np.zeros((len(weights), self.n_features_in_))
        coef[:, self._kept] = weights
        return frozen(coef)

    @property
    def intercept_(self) -> Floats:
        """The bias of each class."""
        return frozen(self._scorer.parameters()[2].copy())

    @property
    def classes_(self) -> Array:
        """The label of each class; by default its index."""
        if self._classes is None:
            return frozen(np.arange(self._scorer.n_outputs))
        return self._classes

    @property
    def n_features_in_(self) -> int:
        """The number of features before pruning."""
        return self._scorer.n_columns

    @property
    def feature_names_in_(self) -> Names | None:
        """The names of all features before pruning, if they are known."""
        return self._names

    @property
    def means_(self) -> Floats | None:
        """The means of the kept features, if calibration rows or a scaler gave them."""
        return self._means

    @property
    def has_probabilities_(self) -> bool:
        """Whether the softmax of the scores is this model's probabilities."""
        return self._probabilities

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, atomically, for `edgecore.load`."""
        from edgecore.formats import modelfile

        modelfile.write(path, modelfile.encode("classifier", self._values()))

    @default_floats
    def export_c(
        self,
        name: str,
        *,
        weights: str = "float32",
        calibration: ArrayLike | None = None,
        columns: Columns | None = None,
    ) -> str:
        """Return a self-contained C99 header whose identifiers start with `name`.

        Args:
            weights: "float32", or "int8", which needs `calibration`.
            calibration: Typical rows, as for `predict`. They set the scales of int8, and the
                export is refused if it changes more than 1% of their labels.
            columns: Which columns `calibration` has, as for `predict`.
        """
        from edgecore.formats.export import Calibration, classifier_header

        typical = None
        if calibration is not None:
            rows = self._scorer.find(calibration, columns, "calibration").finite_rows("calibration")
            position = {label: j for j, label in enumerate(self.classes_.tolist())}
            labels = self.predict(rows, columns=self._kept).tolist()
            typical = Calibration(rows, np.array([position[label] for label in labels], np.intp))
        return classifier_header(
            name,
            [*self._hidden, (self.weights_, self.intercept_)],
            self.means_,
            self.kept_.tolist(),
            self.feature_names_in_ or self.n_features_in_,
            self.classes_.tolist(),
            probabilities=self._probabilities,
            weights=weights,
            calibration=typical,
        )

    def _values(self) -> dict[str, Any]:
        """Return the arguments that make this model."""
        return {
            "weights": self.weights_,
            "bias": self.intercept_,
            "kept": self._kept,
            "n_features": self.n_features_in_,
            "classes": self._classes,
            "feature_names": self._names,
            "means": self._means,
            "probabilities": self._probabilities,
            "hidden": self._hidden,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the model's file, with classes that no file holds beside it."""
        from edgecore.formats import modelfile

        values = self._values()
        beside = {} if modelfile.holds(self.classes_) else {"classes": self._classes}
        state = {"file": modelfile.encode("classifier", values | dict.fromkeys(beside)), **beside}
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        from edgecore.formats import modelfile

        values = modelfile.decode(state.pop("file"), "the pickle")[1] if "file" in state else {}
        PrunedClassifier.__init__(self, **values | state)

    def __copy__(self) -> PrunedClassifier:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> PrunedClassifier:
        return self

    def __repr__(self) -> str:
        units = "".join(f"{len(bias)} units, " for _, bias in self._hidden)
        return (
            f"<PrunedClassifier: {len(self._kept)} of {self.n_features_in_} features, "
            f"{units}{len(self.classes_)} classes>"
        )
