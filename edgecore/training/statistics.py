"""How well a model fits summarised rows, and how far its weights and predictions can be trusted."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edgecore._gd import COLLINEAR, predictor_of
from edgecore.aliases import Floats
from edgecore.inputs.columns import Found
from edgecore.kernels._linear import Linear
from edgecore.kernels._scheduler import default_floats
from edgecore.kernels.blas import OneThread
from edgecore.summary import Summary, correlations, standardised_rows
from edgecore.training._scoring import store_errors
from edgecore.training.chance import RESOLVED, noise

_BLOCK_CELLS = 32_768  # of rows at a time, which stay in the second-level cache


class Scores(NamedTuple):
    """The root mean squared error and R²: numbers, or one per target if `y` was a matrix."""

    rmse: Any
    r2: Any


@default_floats
def scores(model: Linear, rows: Summary) -> Scores:
    """Return each target's weighted scores on the summarised rows."""
    d, (coef, origin, bias) = rows.n_features, model.parameters()
    mean, rest, std = rows.table[:3, : rows.width]
    features, targets = np.arange(d), np.arange(d, len(std))
    with np.errstate(all="ignore"), OneThread(len(std)):
        offset = coef @ (mean[:d] - origin + rest[:d]) + (bias - mean[d:] - rest[d:])
        unit = np.maximum(np.abs(coef * std[:d]).max(axis=1), std[d:])
        unit[unit == 0] = 1
        weights, own = coef * std[:d] / unit[:, None], std[d:] / unit
        if rows.parts is None:
            taken = weights @ correlations(rows, features, features)
            taken -= 2 * own[:, None] * correlations(rows, targets, features)
            variance = np.maximum(own**2 + (taken * weights).sum(axis=1), 0)
        else:
            fitted = standardised_rows(rows, features) @ weights.T
            variance = ((fitted - own * standardised_rows(rows, targets)) ** 2).sum(axis=0)
        rmse = np.hypot(unit * np.sqrt(variance), offset)
        rmse[np.isnan(rmse)] = np.inf
        return Scores(rmse, np.where(std[d:] > 0, 1 - (rmse / std[d:]) ** 2, rmse == 0))


class Errors:
    """The standard errors of a model of those rows, with a line for each target.

    The standardised weights have the covariance σ² (C + λ)⁻¹ / N, for the correlations C.
    """

    def __init__(self, model: Linear, rows: Summary, l2: float) -> None:
        d = rows.n_features
        self.mean, self.rest, std = rows.table[:3, :d]
        self.constant, self.std = np.flatnonzero(std == 0), np.where(std > 0, std, np.inf)
        self.l2, self.n = l2, rows.effective
        values, vectors = _spectrum(rows)
        self.collinear = COLLINEAR * values.max(initial=1)
        self.spans_all = len(values) == d
        self.values, self.axes = values + l2, vectors / np.sqrt(values + l2)
        freedom = self.n - 1 - len(values) + ((l2 / self.values) ** 2).sum()
        self.sigma = np.full(rows.n_targets, np.inf)
        if freedom > (0 if l2 else 1e-9 * self.n):  # `effective` has been rounded
            self.sigma = scores(model, rows).rmse * np.sqrt(self.n / freedom)
        centre = Summary(d, len(values) + 1, 1, 1.0, ())
        centre.table[:2, :d] = self.mean, self.rest
        with np.errstate(over="ignore"):
            lines = np.r_[self.axes.T / self.std / np.sqrt(self.n), np.zeros((1, d))]
        projection = predictor_of(centre, lines.clip(-1e290, 1e290))
        if projection is None:
            raise ValueError("the standard errors overflow float64; rescale the data")
        self.projection = projection

    def of_weights(self) -> Floats:
        """Return the error of each weight, in the data's units."""
        with np.errstate(all="ignore"):
            variance = (self.axes**2).sum(axis=1)
            errors = np.sqrt(variance / self.n) / self.std * self.sigma[:, None]
            errors[:, self._outside(self.axes, 1) > 0] = errors[:, self.constant] = np.inf
        return np.where(np.isnan(errors), np.inf, errors)

    def of_intercept(self) -> Floats:
        """Return the error of the fitted value at a row of zeros."""
        zeros = self.projection.find(np.zeros((1, len(self.std))), None, "X")
        return self._of_rows(zeros, 1 / self.n, 0).reshape(-1)

    def of_observations(self, X: Found) -> Floats:
        """Return the error of a new observation at each row, with a column for each target."""
        return self._of_rows(X, 1 + 1 / self.n, self.l2)

    def _of_rows(self, X: Found, least: float, penalty: float) -> Floats:
        """Add z (C + λ)⁻¹ z / N to the `least` variance, a block of rows at a time."""
        n, step = len(X.matrix), max(256, _BLOCK_CELLS // len(self.std))
        errors, none = np.empty((n, len(self.sigma))), np.zeros(min(n, step), bool)
        for start in range(0, n, step):
            rows = X if n <= step else X._replace(matrix=X.matrix[start : start + step])
            along = self.projection.apply(rows, None, "X", False, False, none)
            more = None if self.spans_all else self._unseen(rows, along, penalty)
            store_errors(along, least, self.sigma, errors[start : start + step], more)
        return errors

    def _unseen(self, X: Found, along: Floats, penalty: float) -> Floats:
        """Return the variance from what no row has shown, which only a `penalty` bounds."""
        with np.errstate(all="ignore"):
            Z = X.matrix.take(X.picks, axis=1) - self.mean - self.rest
            lengths = ((Z / self.std) ** 2).sum(axis=1)
            outside = self._outside(along[:, :-1] * np.sqrt(self.n), lengths)
            variance = np.where(outside > 0, outside / np.float64(penalty * self.n), 0)
        return np.where(Z[:, self.constant].any(axis=1), np.inf, variance)

    def _outside(self, along: Floats, lengths: Any) -> Floats:
        """Return what the axes leave of the squared `lengths`, unless it is only rounding."""
        outside = lengths - (along**2 * self.values).sum(axis=1)
        return np.where(outside > self.collinear * (1 + (along**2).sum(axis=1)), outside, 0)


@default_floats
def _spectrum(rows: Summary) -> tuple[Floats, Floats]:
    """Return the correlations' eigenvalues that are more than rounding, and their vectors."""
    features = np.arange(rows.n_features)
    with OneThread(len(features)):
        if rows.parts is None:
            values, vectors = np.linalg.eigh(correlations(rows, features, features))
        else:
            vectors, roots, _ = np.linalg.svd(standardised_rows(rows, features).T, False)
            values = roots**2
    counted = values > max(RESOLVED, noise(rows)) * values.max(initial=0)
    return values[counted], vectors[:, counted]
