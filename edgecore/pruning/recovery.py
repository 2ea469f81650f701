"""Prune with calibration rows: read them once, then recover at any ratio."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from edgecore.aliases import Floats, Indices, Layer
from edgecore.classifier import PrunedClassifier
from edgecore.inputs.columns import Found
from edgecore.kernels.blas import OneThread
from edgecore.kernels.layers import activations
from edgecore.progress import Show, progress
from edgecore.pruning import elimination
from edgecore.pruning.calibration import read_sample
from edgecore.pruning.curvature import Inverse, shrinkage
from edgecore.pruning.distilling import distil
from edgecore.pruning.last_layer import LastLayer, honest_scale
from edgecore.pruning.source import Source, contrasts
from edgecore.pruning.standardised import Standardised
from edgecore.pruning.ties import pruned_count

HELD_OUT = 8  # one row in so many judges a network's training and its probabilities


class Recovery:
    """A classifier and its calibration rows."""

    name = "calibrated"

    def __init__(self, source: Source, found: Found, sensors: Indices | None) -> None:
        self._used, self._layers = source.used, source.layers()
        self._layers[0] = source.W[self._used].astype(np.float64), self._layers[0][1]
        sensors = np.arange(len(source.W)) if sensors is None else sensors
        self._sizes = [int(sensors.max()) + 1, *(len(W) for W, _ in source.later)]
        self._units = np.unique(sensors[self._used], return_inverse=True)[1]
        with progress() as show:
            self._sample = read_sample(found, self._layers, show)
        means = np.zeros(len(source.W))
        means[self._used] = self._sample.means
        self.source = source._replace(means=means)

    def prune(self, ratio: float | Sequence[float]) -> PrunedClassifier:
        """Return the classifier without `ratio` of its features or sensors, and hidden units."""
        source, used = self.source, int(self._units.max()) + 1
        ratios = zip(self._sizes, source.ratios(ratio), strict=True)
        counts = [size - pruned_count(share, size) for size, share in ratios]
        counts[0] = min(counts[0], used)
        if counts == [used, *self._sizes[1:]]:
            return source.model(self._used, self._layers)
        with OneThread(self._sample.rows.size), progress() as show:
            if source.later:
                kept, layers = self._prune_network(counts, show)
            else:
                kept, *layers = self._only_layer.prune(counts[0], source.probabilities, show)
        return source.model(self._used[kept], layers)

    @cached_property
    def _only_layer(self) -> LastLayer:
        return LastLayer(self._layers[0], self._sample, self._units)

    def _prune_network(self, counts: list[int], show: Show) -> tuple[Indices, list[Layer]]:
        """Keep `counts` of each layer's inputs, from the last layer back; then train them all."""
        layers, sample = self._layers, self._sample
        *inputs, scores = activations(layers, sample.rows)
        last = LastLayer(layers[-1], sample.at(inputs[-1]), np.arange(len(layers[-1][0])))
        kept, layer = last.prune(counts[-1], False, show)
        smaller, paths = [layer], contrasts(layer[0])
        for number in reversed(range(len(layers) - 1)):
            show(f"pruning layer {number}")
            (W, bias), seen = layers[number], sample.at(inputs[number]) if number else sample
            # An error in a unit counts by what it does to the scores, while the unit is on.
            paths *= np.sqrt((inputs[number + 1][:, kept] > 0).mean(axis=0))[:, None]
            standard = Standardised((W[:, kept], bias[kept]), seen)
            units = np.arange(len(W)) if number else self._units
            worth = np.linalg.norm(paths, axis=1)
            kept, layer = _eliminate(standard, worth, sample.balanced(), units, counts[number])
            smaller.insert(0, layer)
            paths = layer[0] @ paths
        held = np.arange(len(scores)) % HELD_OUT == 1
        smaller = distil(layers, smaller, kept, sample, held, show)
        given = activations(smaller, sample.rows[:, kept])[-1]
        scale = honest_scale(given.T, scores.T, sample.stands_for * held)
        return kept, [*smaller[:-1], (scale * smaller[-1][0], scale * smaller[-1][1])]


def _eliminate(
    standard: Standardised, worth: Floats, weights: Floats, units: Indices, count: int
) -> tuple[Indices, Layer]:
    """Keep `count` units of a layer's inputs, with the least-squares fit to its sums."""
    weights = weights / weights.sum()
    A, V, kept = standard.Z * np.sqrt(weights), standard.W, np.arange(len(units) + 1)
    ridge = shrinkage(A, weights)
    inverse = Inverse(A, ridge)
    while len(left := np.unique(units)) > count:
        goes = elimination.choose(inverse, V * worth, left.searchsorted(units), len(left) - count)
        stays = np.append(~goes, True)
        lost = A[~stays].T @ V[~stays]
        A, kept, units = A[stays], kept[stays], units[~goes]
        inverse = Inverse(A, ridge)
        V = V[stays] + inverse.times(A @ lost)
    return kept[:-1], standard.changed(kept[:-1], V - standard.W[kept])
