"""Prune without calibration rows: by the weights' L1 norm, and a scaler's statistics if any."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from edgecore.aliases import Array, Floats, Indices
from edgecore.classifier import PrunedClassifier
from edgecore.pruning.source import Source
from edgecore.pruning.ties import as_weights, select_rows


class Ranking:
    """A classifier's features in order of importance, ready to be cut at any ratio."""

    def __init__(self, source: Source, sensors: Indices | None) -> None:
        self.source, self._sensors = source, sensors
        self.name = "plain" if source.deviations is None else "scaler"
        # One row per feature or sensor, whose L1 norm is its importance.
        self._importance = source.W
        if source.deviations is not None:
            self._importance = source.W * source.deviations[:, None]
        if sensors is not None:
            self._importance = _sensor_norms(self._importance, sensors)

    def prune(self, ratio: float | Sequence[float]) -> PrunedClassifier:
        """Return the classifier without the least important `ratio` of each layer's rows."""
        source, ratios = self.source, self.source.ratios(ratio)
        (W, bias), used = source.layers()[0], source.used
        stays = np.zeros(len(self._importance), bool)
        stays[select_rows(as_weights(self._importance, None)[0], ratios[0])] = True
        stays = stays[used if self._sensors is None else self._sensors[used]]
        kept, removed = used[stays], used[~stays]
        if len(removed) and source.means is not None and source.deviations is not None:
            bias = source.means[removed] @ W[removed] + bias
        elif len(removed) and source.estimator is not None:
            raise ValueError(
                f"this {source.estimator} has no scaler that tells its features' spread, and "
                "weights alone mislead when units differ; pass calibration=X with typical "
                "rows, or calibration=False to rank by the weights alone"
            )
        layers = [(W[kept], bias)]
        for (W, bias), share in zip(source.later, ratios[1:], strict=True):
            units = select_rows(as_weights(W, None)[0], share)
            layers[-1:] = (layers[-1][0][:, units], layers[-1][1][units]), (W[units], bias)
        return source.model(kept, layers)


def _sensor_norms(rows: Array, sensors: Indices) -> Floats:
    """Return a column of the L1 norms of each sensor's rows, added without loss."""
    ordered = np.abs(rows[np.argsort(sensors)], dtype=np.float64)
    blocks = np.split(ordered, np.cumsum(np.bincount(sensors))[:-1])
    try:
        return np.array([[math.fsum(block.ravel().data)] for block in blocks])
    except OverflowError:
        raise ValueError("the L1 norm of a sensor overflows float64; scale W down") from None
