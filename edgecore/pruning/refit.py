"""Refit some features' weights so that they give the source's probabilities on the sample.

Matrices have a column per sample row. Features are standardised, and the last one is all ones:
its weights are a change to the bias.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgecore.aliases import Array, Floats, Indices, Singles
from edgecore.pruning.curvature import Inverse, shrinkage

# These two were chosen on the tuning sets of bench/accuracy.py, and matter little.
HOLD = 0.3  # this times kept / rows is how firmly a refit is held to least squares
SURE_ROWS = 0.1  # the share of the mean uncertainty that even a certain row counts with
_SETTLED = 1e-5  # nats that a step must promise
_FAINT = -60.0  # a lower log-probability could give subnormal products, which are slow


class Fit(NamedTuple):
    """Weights for some of the features, and their cross-entropy to the source."""

    kept: Indices
    V: Floats
    loss: float


def softmax(scores: Array) -> tuple[Array, Array]:
    """Return each column's probabilities and their logarithms."""
    logs = scores - scores.max(axis=0)
    probabilities = np.exp(np.maximum(logs, _FAINT))
    totals = probabilities.sum(axis=0)
    probabilities /= totals
    logs -= np.log(totals)
    return probabilities, logs


class Imitation:
    """The source's weights `W` and `scores` on the features `Z`, whose rows have `weights`."""

    def __init__(
        self, Z: Singles, W: Floats, scores: Singles, weights: Floats, ridge: float | None = None
    ) -> None:
        self.Z, self.W, self.scores = Z, W, scores
        self._weights = (weights / weights.sum()).astype(np.float32)
        self._target = softmax(scores)[0]
        # The loss curves most where the source is unsure, so those rows count most in H.
        unsure = np.maximum(1 - np.einsum("ij,ij->j", self._target, self._target), 1e-6)
        unsure += SURE_ROWS * (unsure @ self._weights)
        self._curve = float(unsure @ self._weights) / max(len(scores) - 1, 1)
        self._emphasis = unsure * self._weights / (unsure @ self._weights)
        self._rows = int(np.count_nonzero(weights))
        self.ridge = ridge or shrinkage(self._rooted(slice(None)), self._emphasis)

    def weighted(self, weights: Floats) -> Imitation:
        """Return the same task with other weights for the rows."""
        return Imitation(self.Z, self.W, self.scores, weights, self.ridge)

    def _rooted(self, kept: Indices | slice) -> Floats:
        rooted: Floats = np.multiply(self.Z[kept], np.sqrt(self._emphasis), dtype=np.float64)
        return rooted

    def inverse(self, kept: Indices) -> Inverse:
        """Return H⁻¹ for those features."""
        return Inverse(self._rooted(kept), self.ridge)

    def scores_of(self, fit: Fit) -> Singles:
        """Return a fit's scores. Going by its change to the source spares float32's digits."""
        change = -self.W
        change[fit.kept] += fit.V
        scores: Singles = self.scores + change.T.astype(np.float32) @ self.Z
        return scores

    def _projected(self, fit: Fit, kept: Indices, Z: Singles, inverse: Inverse) -> Floats:
        """Return the weights on `kept` whose scores are nearest to those of `fit`."""
        stays = np.isin(fit.kept, kept, assume_unique=True)
        if stays.all() and len(kept) == len(stays):
            return fit.V.copy()
        lost = fit.V[~stays].T.astype(np.float32) @ self.Z[fit.kept[~stays]]
        V = inverse.times(Z @ (lost * self._emphasis).T)
        V[kept.searchsorted(fit.kept[stays])] += fit.V[stays]
        return V

    def source(self) -> Fit:
        """Return the fit that keeps everything."""
        return Fit(np.arange(len(self.Z)), self.W, np.inf)

    def refit(self, start: Fit, kept: Indices, steps: int, inverse: Inverse | None = None) -> Fit:
        """Move `start` to the features `kept`, then take conjugate-gradient steps.

        A free refit overfits few rows, so it is held near the least-squares fit to the source.
        """
        Z, inverse = self.Z[kept], inverse or self.inverse(kept)
        V = self._projected(start, kept, Z, inverse)
        if not steps:
            return Fit(kept, V, np.inf)
        weights, target, emphasis = self._weights, self._target, self._emphasis
        hold = HOLD * self._curve * len(kept) / self._rows
        away = V - self._projected(self.source(), kept, Z, inverse)
        away_scores = away.T.astype(np.float32) @ Z
        given, logs = softmax(self.scores_of(Fit(kept, V, 0)))
        loss = -float(np.einsum("ij,ij->j", target, logs) @ weights)
        direction, last_gradient, last_size = np.zeros_like(V), np.zeros_like(V), np.inf
        for _ in range(steps):
            pull = Z @ (away_scores * emphasis).T + self.ridge * away
            gradient = Z @ ((given - target) * weights).T + hold * pull
            descent = inverse.times(gradient)
            size = float(np.vdot(descent, gradient))
            turn = max(size - float(np.vdot(descent, last_gradient)), 0) / last_size
            direction = turn * direction - descent
            if np.vdot(direction, gradient) >= 0:
                direction = -descent
            last_gradient, last_size = gradient, size
            change = direction.T.astype(np.float32) @ Z
            squares = change * change
            stiffness = hold * float(
                squares.sum(axis=0) @ emphasis + self.ridge * np.vdot(direction, direction)
            )
            spread = np.einsum("ij,ij->j", given, squares)
            spread -= np.einsum("ij,ij->j", given, change) ** 2
            slope = float(np.vdot(direction, gradient))
            step = -slope / (max(float(spread @ weights), 0) + stiffness + 1e-300)
            if -slope * step < _SETTLED * self._curve:
                break
            penalty = hold * float(np.vdot(direction, pull))
            for _ in range(12):  # Newton's step overshoots where the probabilities saturate
                new_given, new_logs = softmax(logs + np.float32(step) * change)
                new_loss = -float(np.einsum("ij,ij->j", target, new_logs) @ weights)
                if new_loss + step * (penalty + step * stiffness / 2) < loss:
                    break
                step /= 3
            else:
                break
            given, logs, loss = new_given, new_logs, new_loss
            V += step * direction
            away += step * direction
            away_scores += np.float32(step) * change
        return Fit(kept, V, loss)

    def promise(self, fit: Fit) -> Floats:
        """Return, in proportion, how much adding each feature to `fit` would lower its loss."""
        Z, errors = self.Z, (softmax(self.scores_of(fit))[0] - self._target) * self._weights
        shared = (Z[fit.kept] * self._emphasis) @ Z.T
        explained = self.inverse(fit.kept).times(shared)
        gradient = Z @ errors.T
        gradient = gradient - explained.T @ gradient[fit.kept]
        own = np.einsum("ij,ij,j->i", Z, Z, self._emphasis) - (explained * shared).sum(axis=0)
        gains: Floats = (gradient**2).sum(axis=1) / (np.maximum(own, 0) + self.ridge)
        return gains
