"""A layer and its sample in standard units, and the way back."""

from __future__ import annotations

import numpy as np

from edgecore.aliases import Floats, Indices, Layer
from edgecore.pruning.calibration import Sample

_STEADY = 2.0**-20  # of a column's mean: what float32's rounding can explain


class Standardised:
    """A layer whose inputs `Z` each have a mean of 0 and a deviation of 1.

    The bias becomes a last row of `W`, on an input of ones, and counts from the layer's own.
    """

    def __init__(self, layer: Layer, sample: Sample) -> None:
        self._layer, self._means = layer, sample.means
        W, deviations = layer[0], sample.deviations
        # A column that only rounding moves, and that the source all but ignores, is constant.
        effects = np.abs(W).max(axis=1, initial=0) * deviations
        steady = (deviations <= _STEADY * np.abs(sample.means)) & (
            effects <= 1e-4 * effects.max(initial=0)
        )
        self._divisors = np.where(steady | (deviations == 0), np.inf, deviations)[:, None]
        self.W = np.vstack([W * np.where(steady, 0, deviations)[:, None], np.zeros(W.shape[1])])
        centred = (sample.rows - sample.means).T
        self.Z = np.ones((len(W) + 1, len(sample.rows)), np.float32)  # a column for each row
        np.divide(centred, self._divisors, out=self.Z[:-1], casting="same_kind")
        self.centre = layer[1] + sample.means @ W
        self.sums = W.T @ centred + self.centre[:, None]

    def changed(self, kept: Indices, change: Floats) -> Layer:
        """Return the layer on the raw inputs `kept`, with a `change` to those rows and the last."""
        (W, bias), means = self._layer, self._means
        slopes = change[:-1] / self._divisors[kept]
        removed = np.delete(np.arange(len(W)), kept)
        bias = bias + means[removed] @ W[removed] + change[-1] - means[kept] @ slopes
        return W[kept] + slopes, bias
