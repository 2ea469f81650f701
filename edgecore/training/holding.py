"""Hold a weight that forgetting has left to noise, as when its sensor stops moving."""

from __future__ import annotations

from math import sqrt

import numpy as np

from edgecore.aliases import Floats, Indices
from edgecore.kernels._summary import HOLDING_LIMITS
from edgecore.summary import Summary, correlations, statistics
from edgecore.training.chance import RESOLVED, beyond_chance, noise

_NARROWER, _LESS_CERTAIN = HOLDING_LIMITS
_FOUR_ERRORS = 3000  # the odds that `beyond_chance` gives four standard errors


class _Fit:
    """The standardised least-squares fit of one target, from which features can be taken out."""

    def __init__(self, summary: Summary, inverse: Floats, target: int) -> None:
        d, std = summary.n_features, statistics(summary)[1]
        moments = correlations(summary, np.array([d + target]), np.arange(d))[0]
        self.std, self.unit, self.rows = std[:d], std[d + target], summary.effective
        self.inverse, self.weights = inverse.copy(), inverse @ moments
        self.left = max(1 - self.weights @ moments, noise(summary))
        self.freedom = self.rows - 1 - np.count_nonzero(self.std)
        self.sigma = self.unit * sqrt(self.left * self.rows / max(self.freedom, 1))

    def spreads(self) -> Floats:
        """Return each feature's deviation from what the others say of it."""
        spreads: Floats = self.std / np.sqrt(self.inverse.diagonal())
        return spreads

    def differs(self, j: int, weight: float, odds: float) -> bool:
        """Tell whether the rows contradict that weight, in the data's units, for feature `j`."""
        if not self.std[j] or self.freedom <= 0:
            return False
        gain = (self.weights[j] - weight * self.std[j] / self.unit) ** 2 / self.inverse[j, j]
        return not np.isfinite(gain) or bool(beyond_chance(gain, self.left, self.freedom, odds))

    def fix(self, j: int, weight: float) -> None:
        if self.std[j]:
            column = self.inverse[j] / self.inverse[j, j]
            self.weights += column * (weight * self.std[j] / self.unit - self.weights[j])
            self.inverse -= np.outer(column, self.inverse[j])


def _inverse(summary: Summary) -> Floats:
    features = np.arange(summary.n_features)
    matrix = correlations(summary, features, features)
    np.fill_diagonal(matrix, 1)
    values, vectors = np.linalg.eigh(matrix)
    inverse: Floats = vectors / np.maximum(values, RESOLVED * values[-1]) @ vectors.T
    return inverse


def held_weights(recent: Summary, lasting: Summary, known: Floats, targets: Indices) -> Floats:
    """Return those `targets`' weights that stay at the `known` ones of all rows; NaN for the rest.

    Both summaries hold correlations. Features are judged one at a time, the most narrowed first,
    because holding one of two that move together settles the other.
    """
    held = np.full((len(targets), recent.n_features), np.nan)
    inverses = _inverse(recent), _inverse(lasting)
    with np.errstate(all="ignore"):  # a spread may have faded to nothing
        for line, target in zip(held, targets.tolist(), strict=True):
            now, ever = _Fit(recent, inverses[0], target), _Fit(lasting, inverses[1], target)
            quieter = now.sigma / ever.sigma if now.freedom > 0 and now.sigma < ever.sigma else 1
            least = max(_NARROWER, _LESS_CERTAIN * sqrt(now.rows / ever.rows) / max(quieter, 1e-99))
            waiting = ever.std > 0
            while waiting.any():
                narrowing = np.where(waiting, np.nan_to_num(ever.spreads() / now.spreads()), 0)
                if not narrowing[j := int(narrowing.argmax())] > least:
                    break
                waiting[j], weight = False, known[target, j]
                # One spike also passes for a wide past, but shows no weight; that yields sooner.
                if not now.differs(j, weight, 1e9 if ever.differs(j, 0, 1e6) else _FOUR_ERRORS):
                    line[j] = weight
                    now.fix(j, weight)
                    ever.fix(j, weight)
    return held
