"""The classifier that pruning starts from, as plain weights in the units of its input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgecore.aliases import Array, Floats, Indices, Layer
from edgecore.classifier import PrunedClassifier
from edgecore.inputs.arrays import as_matrix
from edgecore.inputs.columns import Found, Names, find, names_of


class Source(NamedTuple):
    """An unpruned classifier that starts with `X @ W + bias`, and what is known of its features."""

    W: Array
    bias: Floats | None
    classes: ArrayLike | None = None
    feature_names: Names | None = None
    probabilities: bool = True
    means: Floats | None = None
    deviations: Floats | None = None
    estimator: str | None = None  # the scikit-learn class that it came from
    dropped: Indices | None = None  # columns that a pipeline never reads; they may hold anything
    later: tuple[Layer, ...] = ()  # a network's other layers, each after a ReLU

    @property
    def used(self) -> Indices:
        """The columns that it reads."""
        columns = np.arange(len(self.W))
        return columns if self.dropped is None else np.delete(columns, self.dropped)

    def layers(self) -> list[Layer]:
        """Return every layer."""
        return [
            (self.W, np.zeros(self.W.shape[1]) if self.bias is None else self.bias),
            *self.later,
        ]

    def ratios(self, ratio: Any) -> list[float]:
        """Return a ratio for each layer's rows, given that or one for all."""
        count = 1 + len(self.later)
        ratios = (
            list(ratio) if np.iterable(ratio) and not isinstance(ratio, str) else [ratio] * count
        )
        if len(ratios) != count:
            raise ValueError(
                f"ratio lists {len(ratios)} numbers, but needs {count}: one for the inputs, "
                "and one for each hidden layer"
            )
        return ratios

    def model(self, kept: Indices, layers: Sequence[Layer]) -> PrunedClassifier:
        """Return a model of the same columns and classes, whose `layers` read those `kept`."""
        return PrunedClassifier(
            *layers[-1],
            kept,
            len(self.W),
            classes=self.classes,
            feature_names=self.feature_names,
            means=None if self.means is None else self.means[kept],
            probabilities=self.probabilities,
            hidden=layers[:-1],
        )

    def named_by(self, X: Any, name: str) -> tuple[Source, Found]:
        """Find the used columns in `X`. A classifier without names takes a frame's."""
        d, names = len(self.W), names_of(X, name)
        if names is None:
            X = as_matrix(X, name, d)
        width = np.shape(X)[1] if names is None else len(names)
        if width != d and not (names and self.feature_names):
            fits = self.estimator is None and width == self.W.shape[1]
            raise ValueError(
                f"{name} is {(len(X), width)} but W is {self.W.shape}: it needs a column for "
                f"each of the {d} features" + ("; the transpose W.T would fit" if fits else "")
            )
        source = self._replace(feature_names=self.feature_names or names)
        return source, find(X, self.used, d, source.feature_names, None, name)


def two_classes(W: Array, bias: Floats | None) -> tuple[Array, Floats | None]:
    """Return a single score as two columns: it is the second class's lead over the first."""
    if W.shape[1] != 1:
        return W, bias
    return np.hstack([np.zeros_like(W), W]), None if bias is None else np.append(0.0, bias)


def as_margins(change: Floats, W: Array) -> Floats:
    """Shift a change to the scores so that a first column of zeros in `W` stays zero."""
    return change if W[:, 0].any() else change - change[..., :1]


def contrasts(W: Floats) -> Floats:
    """Take out of the weights what all classes share, which changes no label."""
    centred: Floats = W - W.mean(axis=1, keepdims=True)
    return centred
