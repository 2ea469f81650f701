"""The systems that take more than a factorisation or plain steps, and what can go wrong."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from functools import cache
from math import inf
from typing import Any

import numpy as np

from edgecore._gd import COLLINEAR, System
from edgecore.aliases import Floats
from edgecore.kernels._linear import Linear
from edgecore.kernels._scheduler import default_floats
from edgecore.kernels._summary import has_narrowed, has_rounding
from edgecore.kernels.blas import OneThread
from edgecore.summary import Summary, standardised_rows, statistics
from edgecore.training.chance import RESOLVED, rounding_features, weak_directions
from edgecore.training.fixing import parts
from edgecore.training.holding import held_weights

Settings = tuple[float | None, float, float, int | None]  # learning_rate, momentum, l2, n_iter

SETTINGS = ("learning_rate", "momentum", "l2", "n_iter")


class DivergenceWarning(RuntimeWarning):
    """The learning rate is past the bound under which the iteration is stable."""


class NotFittedError(ValueError, AttributeError):
    """A result was asked of a model that has seen no valid row."""

    def __reduce__(self) -> tuple[Any, ...]:
        return not_fitted, self.args


def not_fitted(*message: object) -> NotFittedError:
    """Return an error that is also scikit-learn's if that is loaded, as its tools look for it."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
    return (NotFittedError if theirs is None else _both_errors(theirs))(*message)


@cache
def _both_errors(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": __name__})


def report(model: Linear | None, bound: float, summary: Summary, settings: Settings) -> None:
    """Raise an error if no finite model came out, or warn if the learning rate is past `bound`."""
    if model is None:
        raise ValueError(f"a weight overflows float64; {advice(summary, settings)}")
    if (settings[0] or 0) >= bound:
        message = f"training diverges; {_advice(bound, settings)}"
        warnings.warn(message, DivergenceWarning, stacklevel=3)


def by_eigenvalues(
    system: System, summary: Summary, settings: Settings, names: Sequence[str] | None
) -> float:
    """Train a system whose `train` has declined, and return the bound on the learning rate."""
    learning_rate, momentum, _, n_iter = settings
    with OneThread(summary.width):
        if n_iter is None:
            _converge(system, summary, names)
            return inf
        system.descend(_rate(system, learning_rate), momentum, int(n_iter))
        return inf if learning_rate is None else _rate_bound(system, momentum)


def _idle(summary: Summary) -> Floats:
    """Return 0 for the weights of features that count as constant, and NaN for the others."""
    if has_rounding(summary):
        return np.where(rounding_features(summary), 0.0, np.nan)
    return np.full((summary.n_targets, summary.n_features), np.nan)


def with_fixed_weights(
    summary: Summary, settings: Settings, lasting: Summary | None, names: Sequence[str] | None
) -> tuple[Floats, float]:
    """Return the weights, of which some are fixed first, and the bound on the learning rate."""
    weights, bound, known = _idle(summary), inf, None
    for targets, part in parts(summary, weights) if lasting else ():
        if lasting and has_narrowed(part, lasting):
            if known is None:
                known = _lasting_weights(lasting, settings[2])
            held = held_weights(part, lasting, known, targets)
            weights[targets] = np.where(np.isfinite(held), held, weights[targets])
    for targets, part in parts(summary, weights):
        system = System(part, settings[2])
        if not system.train(settings[0], settings[1], settings[3]):
            bound = min(bound, by_eigenvalues(system, part, settings, names))
        predictor = system.predictor()
        fitted = predictor.parameters()[0][targets] if predictor else inf
        weights[targets] = np.where(np.isnan(weights[targets]), fitted, weights[targets])
    return weights, bound


def _lasting_weights(lasting: Summary, l2: float) -> Floats:
    try:
        return with_fixed_weights(lasting, (None, 0, l2, None), None, None)[0]
    except ValueError:  # rows long forgotten must not stop the model; they then hold nothing
        return np.full((lasting.n_targets, lasting.n_features), inf)


def advice(summary: Summary, settings: Settings) -> str:
    """Say what to do about an overflow or divergence, naming the bound on the learning rate."""
    with OneThread(summary.width):
        systems = (System(part, settings[2]) for _, part in parts(summary, _idle(summary)))
        return _advice(min(_rate_bound(system, settings[1]) for system in systems), settings)


def _advice(bound: float, settings: Settings) -> str:
    learning_rate, _, _, n_iter = settings
    if learning_rate is None or n_iter is None or learning_rate < bound:
        return f"the run is stable (a learning rate below {bound:.6g} is), so rescale the data"
    return (
        f"the learning rate is {learning_rate:g}, but it must be below {bound:.6g} for these rows"
    )


@default_floats
def loss_curve(summary: Summary, settings: Settings) -> Floats:
    """Return each target's objective after each iteration, or only at the point of convergence."""
    curve = np.empty((int(settings[3] or 1), summary.n_targets))
    with OneThread(summary.width), np.errstate(all="ignore"):
        for targets, part in parts(summary, _idle(summary)):
            curve[:, targets] = _losses(part, settings)[:, targets]
    return curve


def _losses(summary: Summary, settings: Settings) -> Floats:
    learning_rate, momentum, l2, n_iter = settings
    system = System(summary, l2)
    matrix, targets, weights = system.arrays()
    if n_iter is None and not system.train(None, 0, None):
        _converge(system, summary, None)
    rate = n_iter and _rate(system, learning_rate)
    curve, step = np.empty((int(n_iter or 1), len(weights))), 1 + 65_536 // (weights.size + 1)
    for losses in np.split(curve, range(step, len(curve), step)):
        history = np.empty((len(losses), *weights.shape))
        for line in history:
            system.descend(rate or 0, momentum, 1 if n_iter else 0)
            line[:] = weights
        product = history @ matrix
        if summary.parts is None:
            varies = statistics(summary)[1][system.size :] > 0
            losses[:] = varies + (history * (product - 2 * targets)).sum(axis=2)
        else:
            fitted = product - l2 * history
            losses[:] = ((fitted - targets) ** 2 + l2 * history * fitted).sum(axis=2)
    return np.maximum(curve / 2, 0, out=curve)


def _largest_eigenvalue(system: System) -> float:
    """Return L + λ."""
    return float(np.linalg.eigvalsh(system.arrays()[0])[-1]) if system.size else system.l2


def _rate_bound(system: System, momentum: float) -> float:
    return 2 * (1 + float(momentum)) / largest if (largest := _largest_eigenvalue(system)) else inf


def _rate(system: System, learning_rate: float | None) -> float:
    return learning_rate or 1 / max(_largest_eigenvalue(system), 1.0)  # L ≥ 1 if any column varies


def _converge(system: System, summary: Summary, names: Sequence[str] | None) -> None:
    """Set the weights to the solution of least norm, with none on collinear directions."""
    matrix, targets, weights = system.arrays()
    values, vectors = np.linalg.eigh(matrix)
    largest, along = float(values[-1]) - system.l2, targets @ vectors
    weak = int(values.searchsorted(max(COLLINEAR * largest, 0), "right"))
    weights[:] = (along[:, weak:] / values[weak:]) @ vectors[:, weak:].T
    explaining = weak_directions(summary, values, vectors, along, weak) if weak else None
    if explaining is None:
        return
    needed = np.flatnonzero(explaining.any(axis=0))
    if values[needed[0]] < RESOLVED * largest:
        # Rounding mixes the direction with any exactly null ones; the target tells them apart.
        lost = along[int(explaining[:, needed[0]].argmax())] * (values < RESOLVED * largest)
        raise _unresolved(summary, vectors @ lost, names)
    weights += (explaining[:, needed] * along[:, needed] / values[needed]) @ vectors[:, needed].T


def _unresolved(summary: Summary, direction: Floats, names: Sequence[str] | None) -> ValueError:
    if summary.parts is not None:
        direction = direction @ standardised_rows(summary, np.arange(summary.n_features))
    shares = np.abs(direction)
    columns = np.flatnonzero(shares > shares.max() / 10).tolist()
    shown = ", ".join(repr(names[j]) if names else str(j) for j in columns[:10])
    return ValueError(
        f"the target depends on a difference between the columns {shown}"
        f"{', ...' * (len(columns) > 10)} that is too small for float64 to resolve beside their "
        "spread; replace one of them by that difference, or set l2=1e-9 to fit without it"
    )
