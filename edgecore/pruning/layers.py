"""Collect a network's operations, in order, as dense layers with ReLU between them."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgecore.aliases import Floats
from edgecore.inputs.arrays import require_finite
from edgecore.pruning.source import Source, two_classes

ENDS = {"Softmax": "softmax", "LogSoftmax": "softmax", "Sigmoid": "sigmoid"}  # ONNX and PyTorch


class Layers:
    """Whatever is affine between two ReLUs becomes one layer."""

    def __init__(self) -> None:
        self._done: list[tuple[Floats, Floats]] = []
        self._W: Floats | None = None  # until a dense operation comes, there are only factors
        self._factors: Any = 1.0
        self._bias: Any = 0.0
        self._end: str | None = None

    def _require_open(self, what: str) -> None:
        if self._end is not None:
            raise ValueError(f"cannot prune a network with {what} after its {self._end}")

    def dense(self, W: Any, bias: Any = None) -> None:
        """Multiply by `W`, inputs × outputs, and add `bias`."""
        self._require_open("a dense layer")
        W = np.asarray(W, np.float64)
        before = self._done[-1][0] if self._W is None and self._done else self._W
        if before is not None and before.shape[1] != len(W):
            raise ValueError(f"a layer of {len(W)} inputs follows one of {before.shape[1]} outputs")
        self._bias = np.broadcast_to(self._bias, len(W)) @ W + (0.0 if bias is None else bias)
        self._W = np.reshape(self._factors, (-1, 1)) * W if self._W is None else self._W @ W

    def scale(self, factors: Any, offsets: Any) -> None:
        """Multiply each value by its factor, and add its offset."""
        self._require_open("a scaling")
        self._bias = self._bias * factors + offsets
        if self._W is None:
            self._factors = self._factors * factors
        else:
            self._W = self._W * factors

    def normalise(self, mean: Any, variance: Any, gain: Any, offset: Any) -> None:
        """Apply a trained batch normalisation, whose epsilon is in `variance`."""
        factors = gain / np.sqrt(variance)
        self.scale(factors, offset - mean * factors)

    def relu(self) -> None:
        """End a hidden layer."""
        self._require_open("a ReLU")
        if self._W is None:
            raise ValueError("cannot prune a network with a ReLU that follows no dense layer")
        self._done.append((self._W, self._bias))
        self._W, self._factors, self._bias = None, 1.0, 0.0

    def end(self, function: str) -> None:
        """End the scores with a "softmax", or a single score with a "sigmoid"."""
        self._require_open(f"a {function}")
        if function == "sigmoid" and (self._W is None or self._W.shape[1] != 1):
            raise ValueError("cannot prune a network with a sigmoid, unless it ends a single score")
        self._end = function

    def source(self) -> Source:
        """Return the classifier."""
        if self._W is None:
            raise ValueError("cannot prune a network that does not end in a dense layer")
        if self._W.shape[1] == 1 and self._end != "sigmoid":
            raise ValueError(
                "a model with one output would always predict class 0; if that is the logit of "
                "two classes, put a Sigmoid after it, as in Sequential(model, Sigmoid())"
            )
        W, bias = two_classes(self._W, self._bias)
        layers = [*self._done, (W, np.asarray(bias))]
        for number, (W, bias) in enumerate(layers):
            require_finite(W, f"the weights of layer {number}")
            require_finite(bias, f"the bias of layer {number}")
        return Source(*layers[0], later=tuple(layers[1:]))
