"""Prune the layer that gives the scores: choose its inputs, and refit them to the source."""

from __future__ import annotations

import numpy as np

from edgecore.aliases import Array, Floats, Indices, Layer, Singles
from edgecore.progress import Show
from edgecore.pruning.calibration import Sample
from edgecore.pruning.refit import Imitation, softmax
from edgecore.pruning.search import STEPS, Search
from edgecore.pruning.source import as_margins
from edgecore.pruning.standardised import Standardised

LAST_STEPS = 25
LEAD = 5.0  # scores are fitted at a scale where the winner's median lead is this
AMPLE_ROWS = 40  # per kept feature: so many do not overfit
FOLDS = 4
UNSEEN_ROWS = 256  # enough held-out rows to judge the probabilities by
_TOLERATED = 0.005  # between the mean confidence and the share of rows that are right


class LastLayer:
    """A layer and its sample, ready to keep any number of the `units` that its inputs form."""

    def __init__(self, layer: Layer, sample: Sample, units: Indices) -> None:
        self._sample, self._units, self._W = sample, units, layer[0]
        self._standard = standard = Standardised(layer, sample)
        largest = float(np.abs(standard.W).max()) or 1e-290
        self._sharpness = min(sharpness(standard.sums), 1e9 / largest)  # for float32's range
        scores = standard.sums - standard.sums.max(axis=0)
        scores = np.maximum(scores, -1e12 / self._sharpness)  # a class may be masked
        self._imitation = Imitation(
            standard.Z,
            standard.W * self._sharpness,
            (scores * self._sharpness).astype(np.float32),
            sample.stands_for,
        )
        self._searches: dict[int, Search] = {}

    def prune(self, count: int, honest: bool, show: Show) -> tuple[Indices, Layer]:
        """Return the kept inputs and the layer on them; if `honest`, scaled for probabilities."""
        imitation, weights = self._imitation, self._sample.stands_for
        features = count * len(self._units) / len(np.unique(self._units))
        ample = len(weights) >= AMPLE_ROWS * (features + 1)
        fit = self._search().choose(count, ample, show)
        show(f"refitting {len(fit.kept) - 1:,} features")
        fit = imitation.refit(fit, fit.kept, LAST_STEPS)
        scale = 1.0
        if honest:
            scores, unit = imitation.scores_of(fit), np.float64(1 / self._sharpness)
            if not ample:
                weights = weights * self._hold_out(scores, count, show)
            scale = honest_scale(scores.astype(float) * unit, self._standard.sums, weights)
        change = (fit.V - imitation.W[fit.kept]) / self._sharpness
        W, bias = self._standard.changed(fit.kept[:-1], as_margins(change, self._W))
        return fit.kept[:-1], (scale * W, scale * bias)

    def _search(self, fold: int = -1) -> Search:
        """Return the search on the sample, less one fold."""
        if fold not in self._searches:
            weights = self._sample.balanced()
            weights[np.arange(len(weights)) % FOLDS == fold] = 0
            self._searches[fold] = Search(self._imitation.weighted(weights), self._units)
        return self._searches[fold]

    def _hold_out(self, scores: Singles, count: int, show: Show) -> Floats:
        """Give some rows the `scores` of models pruned without them; return 1 for those rows."""
        imitation, weights = self._imitation, self._sample.stands_for
        unseen, folds = np.zeros(len(weights)), np.arange(len(weights)) % FOLDS
        for fold in range(min(FOLDS, len(weights))):
            if unseen.sum() < UNSEEN_ROWS:
                fit = self._search(fold).choose(
                    count, False, lambda text: show(f"checking: {text}")
                )
                fit = imitation.weighted(weights * (folds != fold)).refit(fit, fit.kept, STEPS)
                scores[:, folds == fold] = imitation.scores_of(fit)[:, folds == fold]
                unseen[folds == fold] = 1
        return unseen


def sharpness(scores: Array) -> float:
    """Return the factor that gives scores, with a column for each row, a median lead of LEAD."""
    top = np.partition(scores, -2, axis=0)[-2:] if len(scores) > 1 else scores
    leads = top[-1] - top[0]
    return LEAD / float(np.median(leads[leads > 0])) if leads.any() else 1.0


def honest_scale(scores: Floats, source: Floats, weights: Floats) -> float:
    """Return the factor nearest to 1 at which `scores` are as sure as they are right."""
    scores, source = (
        np.maximum(cells - cells.max(axis=0), -1e30).astype(np.float32)[:, weights > 0]
        for cells in (scores, source)
    )
    weights = weights[weights > 0] / weights.sum()
    chances = softmax(source)[0][scores.argmax(axis=0), np.arange(len(weights))]
    misses = (chances - softmax(scores)[0].max(axis=0)) * weights
    right = chances @ weights - np.std(misses) * np.sqrt(len(misses))  # less its standard error

    def excess(power: float) -> float:
        return float(softmax(scores * np.float32(2**power))[0].max(axis=0) @ weights - right)

    power, step, gap = 0.0, 8.0, excess(0)
    goal = min(max(gap, -_TOLERATED), _TOLERATED)
    while gap != goal and step > 0.01:
        power += -step if gap > goal else step
        step, gap = step / 2, excess(power)
    return float(2**power)
