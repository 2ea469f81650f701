"""Choose the features to keep: eliminate backwards with refits on the way, then search."""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from edgecore.aliases import Indices
from edgecore.progress import Show
from edgecore.pruning import elimination
from edgecore.pruning.refit import Fit, Imitation
from edgecore.pruning.source import contrasts

STEPS = 6  # of a refit on the way
FEW = 16  # kept units, up to which swaps are tried
VERY_FEW = 8  # and up to which they are also chosen forwards
SMALL_CELLS = 1 << 22  # sample rows times features and classes, up to which either is done
RIVALS = 3  # units that are tried for each place
_loss = attrgetter("loss")


class Search:
    """The way down for one sample. `units` gives each feature's sensor, or a number of its own.

    The stages do not depend on where the way ends, so a call for fewer units goes on from the
    last stage of the call before it.
    """

    def __init__(self, imitation: Imitation, units: Indices) -> None:
        self._imitation, self._units = imitation, units
        self._stage = imitation.source()

    def _numbered(self, fit: Fit) -> tuple[Indices, Indices]:
        """Return the units that `fit` keeps, and each feature's place among them."""
        return np.unique(self._units[fit.kept[:-1]], return_inverse=True)

    def _descend(self, count: int, show: Show) -> Fit:
        """Go down to `count` units, with a refit after each quarter of those that are left."""
        imitation, fit = self._imitation, self._stage
        if len(self._numbered(fit)[0]) <= count:
            fit = imitation.source()
        inverse = imitation.inverse(fit.kept)
        while (left := len(self._numbered(fit)[0])) > count:
            self._stage, stop = fit, max(left * 3 // 4, count)
            while left > stop:
                show(f"{len(fit.kept) - 1:,} of {len(self._units):,} features left")
                units = self._numbered(fit)[1]
                goes = elimination.choose(inverse, contrasts(fit.V), units, left - stop)
                left -= len(np.unique(units[goes]))
                kept = fit.kept[np.append(~goes, True)]
                inverse = imitation.inverse(kept)
                fit = imitation.refit(fit, kept, 0 if left > stop else STEPS, inverse)
        return fit

    def choose(self, count: int, swaps: bool, show: Show) -> Fit:
        """Return the best `count` units that are found. Very few are also chosen forwards."""
        imitation, fit = self._imitation, self._descend(count, show)
        if not count or imitation.Z.size + imitation.scores.size > SMALL_CELLS:
            return fit
        if count <= VERY_FEW:
            forward = imitation.refit(fit, fit.kept[-1:], STEPS)
            for _ in range(count):
                forward = self._extended(forward, forward)
            fit = min(fit, forward, key=_loss)
        return self._swap(fit, show) if swaps and count <= FEW else fit

    def _extended(self, fit: Fit, barred: Fit) -> Fit:
        """Return `fit` with the best of the most promising units that `barred` lacks."""
        gains = np.bincount(self._units, self._imitation.promise(fit)[:-1] + 1e-300)
        gains[self._numbered(barred)[0]] = 0
        rivals = np.argsort(-gains, kind="stable")[: min(RIVALS, np.count_nonzero(gains))]
        larger = (np.union1d(fit.kept, np.flatnonzero(self._units == unit)) for unit in rivals)
        return min((self._imitation.refit(fit, kept, STEPS) for kept in larger), key=_loss)

    def _swap(self, fit: Fit, show: Show) -> Fit:
        """Try removed units in the place of each kept one, the weakest first."""
        imitation, units = self._imitation, np.append(self._units, -1)
        held, places = self._numbered(fit)
        order = elimination.costs(imitation.inverse(fit.kept), contrasts(fit.V), places).argsort(
            kind="stable"
        )
        for done, unit in enumerate(held[order]):
            show(f"trying swaps: {done / len(held):.0%}")
            rest = imitation.refit(fit, fit.kept[units[fit.kept] != unit], STEPS)
            other = self._extended(rest, fit)
            if other.loss < 0.999 * fit.loss:
                fit = other
        return fit
