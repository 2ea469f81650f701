"""Judging a fit by its latest rows, in one pass over a table of unknown length."""

import math
import warnings
from functools import reduce
from typing import Any

import numpy as np

from edgecore import DivergenceWarning, MomentumRegressor
from edgecore.aliases import Floats, Mask

FEWEST_ROWS = 10
PENALTIES = (0.0, *(float(f"{digit}e{power}") for power in range(-6, 2) for digit in (1, 3)))
_BITS = 5  # rows are split only at counts of so many significant bits, so few parts are kept


class Parts:
    """The rows so far, summarised apart wherever their latest fifth may come to start."""

    def __init__(self, settings: dict[str, Any], is_split: bool) -> None:
        self._settings, self._is_split, self._count = settings, is_split, 0
        self._parts = [(0, MomentumRegressor(**settings))]  # each with the rows before it

    def add(self, X: Floats, y: Floats, usable: Mask, **names: Any) -> None:
        """Add rows, as `partial_fit` does."""
        before, used, done = self._count, np.flatnonzero(usable), 0
        self._count += len(used)
        cut = split = _rounded(4 * self._count // 5)
        while self._is_split and split < self._count:
            if split >= max(before, 1):
                part = slice(done, done := int(used[split - before]))
                self._parts[-1][1].partial_fit(X[part], y[part], usable[part], **names)
                self._parts.append((split, MomentumRegressor(**self._settings)))
            split += 1 << max(split.bit_length() - _BITS, 0)
        self._parts[-1][1].partial_fit(X[done:], y[done:], usable[done:], **names)
        while len(self._parts) > 1 and self._parts[1][0] < cut:
            self._parts[:2] = [(0, self._parts[0][1].merge(self._parts[1][1]))]

    def joined(self, start: int = 0) -> MomentumRegressor:
        """Return a model of the parts from `start` on: 0 for all rows, 1 for the latest."""
        return reduce(MomentumRegressor.merge, (part for _, part in self._parts[start:]))

    @property
    def can_judge(self) -> bool:
        """Whether there are rows enough to hold some out."""
        return self._is_split and self._count >= FEWEST_ROWS

    def held_out(self, l2: float) -> Floats:
        """Return each target's RMSE on the latest rows, for a fit on the others."""
        early, late = self._parts[0][1], self.joined(1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DivergenceWarning)  # the whole fit speaks for itself
            try:
                model = MomentumRegressor(**self._settings).set_params(l2=l2).fit_from(early)
            except ValueError:
                return np.full(np.size(late.target_names_ or 0), math.inf)
        return np.atleast_1d(model.score_on(late).rmse)

    def best_l2(self) -> float:
        """Return the penalty whose held-out error is least, each target in its own deviations."""
        if not self.can_judge:
            raise ValueError(f"--l2 auto needs at least {FEWEST_ROWS} usable rows; give a number")
        whole = self.joined()
        units = whole.spread_[1][whole.n_features_in_ :]
        units[units == 0] = math.inf
        with np.errstate(all="ignore"):
            errors = [np.sum((self.held_out(l2) / units) ** 2) for l2 in PENALTIES]
        return PENALTIES[int(np.argmin(np.nan_to_num(errors, nan=math.inf)))]


def _rounded(count: int) -> int:
    spare = max(count.bit_length() - _BITS, 0)
    return count >> spare << spare
