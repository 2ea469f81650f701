"""Narrow a model to C's `float`, and refuse one whose results that would change.

The header's first layer is `(x - means) @ weights + bias`. Rounding `x` is done before it runs,
so no arithmetic of its own can make up for that.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgecore.aliases import Array, Floats, Indices, Layer, Mask, Singles
from edgecore.kernels.layers import activations

_UNIT = 2.0**-24  # the relative error of one rounding
_EXACT = 2.0**24  # whole numbers up to here are floats, such as the counts of a 24-bit ADC
_TOLERANCE = 0.01  # of a target's deviation, or of a score, whose unit is a log-odds or a margin
_MOST_PER_COUNT = 30.0  # a column that moves a score further for each unit is not in counts
_LARGE = 1e4  # from here rounding reaches the third decimal
_MASK = 2.0**64  # no reading is this large, not even a Unix time in nanoseconds
_ORIGIN = "subtract a fixed origin from it, in training and on the device"


class Spread(NamedTuple):
    """The statistics of a regressor's rows: the features first, then the targets."""

    means: Floats
    deviations: Floats
    n: int | None  # how many rows there are; None if they have weights


class Model(NamedTuple):
    """A model in floats."""

    means: Singles
    layers: list[tuple[Singles, Singles]]

    @np.errstate(over="ignore", invalid="ignore")
    def labels(self, rows: Floats) -> Indices:
        """Return what the header's `predict` returns for each row, without fused multiply-adds."""
        values = rows.astype(np.float32) - self.means
        for W, bias in self.layers:
            sums = np.zeros((len(rows), W.shape[1]), np.float32)
            for column, weights in zip(values.T, W, strict=True):
                sums += column[:, None] * weights
            sums = padded(sums, len(bias)) + bias
            values = np.where(sums > 0, sums, sums - sums)
        return np.where(np.isfinite(sums).all(axis=1), sums.argmax(axis=1), -1)


def stored(W: Array) -> Array:
    """Return the weights that label a row: of two classes, only the second's lead."""
    return W[:, 1:] - W[:, :1] if W.shape[1] == 2 else W


def padded(sums: Array, n_outputs: int) -> Array:
    """Return the sums of the `stored` weights, with 0 for a class that has none."""
    return np.pad(sums, ((0, 0), (n_outputs - sums.shape[1], 0)))


@np.errstate(over="ignore")
def exact_columns(blocks: Iterable[Floats]) -> Mask:
    """Tell which columns of the calibration rows a float holds exactly."""
    exact = [(rows.astype(np.float32) == rows).all(axis=0) for rows in blocks]
    return np.asarray(np.all(exact, axis=0))


@np.errstate(over="ignore", invalid="ignore")
def require_close_predictions(
    W: Floats, rows: Spread, names: Sequence[str], exact: Mask | None
) -> None:
    """Refuse a regressor if rounding a column, which `names` describes, moves a prediction.

    `exact` is which columns a float held exactly in the calibration rows, if there are any.
    """
    d, reach = len(W), 3 * rows.deviations
    steps = _half_step(np.abs(rows.means) + reach)
    steps[:d][_are_counts(rows, reach)[:d] & (True if exact is None else exact)] = 0
    arithmetic = 2 * _UNIT * reach[:d]
    for j, deviation in enumerate(rows.deviations[d:].tolist()):
        if not deviation:
            continue
        if steps[d + j] > _TOLERANCE * deviation:
            raise ValueError(
                f"{names[d + j]} varies by {deviation:.3g} around {rows.means[d + j]:.9g}, where "
                f"a C float moves in steps of {2 * steps[d + j]:.3g}; {_ORIGIN}"
            )
        shares = np.abs(W[:, j]) * (steps[:d] + arithmetic) / deviation
        if (share := np.linalg.norm(shares)) > _TOLERANCE:
            i = int(shares.argmax())
            cancels = abs(W[i, j]) * rows.deviations[i] > 100 * deviation
            raise ValueError(
                f"rounding {names[i]} to a C float, near {rows.means[i]:.9g}, can move a "
                f"prediction by {share * deviation:.3g}, and the target varies by {deviation:.3g}; "
                + (
                    "its weight cancels another's, so pass their difference, or train with l2"
                    if cancels
                    else _ORIGIN
                )
            )


def _are_counts(rows: Spread, reach: Floats) -> Mask:
    """Tell which columns may hold only whole numbers that a float holds exactly.

    Whole numbers have a whole sum and a whole sum of squares, which the statistics still show.
    """
    possible = (np.abs(rows.means) + reach <= _EXACT) & (rows.deviations >= 0.1)
    if rows.n is not None:
        rest = rows.means - np.round(rows.means)
        squares = rows.deviations**2 + rest**2
        error = 2.0**-48 * (np.abs(rows.means) + reach)
        for mean, slack in ((rest, error), (squares, error + 1e-9 * squares)):
            possible &= np.abs(rows.n * mean - np.round(rows.n * mean)) <= rows.n * slack
    return possible


@np.errstate(over="ignore", invalid="ignore")
def sways(layers: Sequence[Layer]) -> list[Floats]:
    """Return how far a unit of each layer's inputs moves one class's score against another's.

    What all classes have in common changes no label. The paths through hidden units add up as
    independent errors do.
    """
    found = [np.ptp(layers[-1][0], axis=1)]
    for W, _ in reversed(layers[:-1]):
        found.insert(0, np.linalg.norm(W * found[0], axis=1))
    return found


@np.errstate(over="ignore", invalid="ignore")
def require_close_scores(
    layers: Sequence[Layer],
    means: Floats | None,
    names: Sequence[str],
    exact: Mask | None,
) -> None:
    """Refuse a classifier if rounding a column, which `names` describes, can change a label.

    `exact` is which columns a float held exactly in the calibration rows, if there are any.
    """
    if len(layers[-1][1]) < 2:
        return
    if means is None:
        _require_no_offset(*layers[0])
        means = np.zeros(len(names))
    sway = sways(layers)[0]
    second, best = np.sort(activations(layers, means)[-1])[-2:]
    counts = (np.abs(means) <= _EXACT) & (sway <= _MOST_PER_COUNT)
    counts &= True if exact is None else exact
    errors = np.where(counts, 0, sway * _half_step(np.abs(means)))
    tolerance = _TOLERANCE * max(1, (best - second) / 10)
    if (error := np.linalg.norm(errors)) > tolerance:
        i = int(errors.argmax())
        raise ValueError(
            f"rounding {names[i]} to a C float, near {means[i]:.9g}, can move one class's score "
            f"by {error:.3g} against another's; {_ORIGIN}"
        )
    if _half_step(abs(best)) > max(tolerance, _TOLERANCE * sway.max(initial=0)):
        raise ValueError(
            f"the best scores are all near {best:.3g}, where a C float cannot tell them apart; "
            "subtract what the classes have in common from the bias and from each row of W"
        )


def _require_no_offset(W: Floats, bias: Floats) -> None:
    """Refuse a large bias that only large inputs can cancel: the mark of an unknown offset.

    One that no reading could cancel masks its class, and does no harm.
    """
    norms, size = np.abs(W).sum(axis=0), np.abs(bias)
    far = np.where(size * _UNIT > _TOLERANCE, 10, _LARGE)
    offset = (size > _LARGE) & (size > far * norms) & (size < _MASK * norms)
    if offset.any():
        raise ValueError(
            f"the bias of {bias[offset][0]:g} implies inputs far from 0, where float32 needs "
            "their means to label correctly; export or prune again with calibration rows, "
            "or, if it masks a class, make it -1e30"
        )


def _half_step(size: Any) -> Any:
    """Return the most by which rounding to a float moves a number of that size."""
    return np.where(size > 0, np.ldexp(_UNIT, np.frexp(size)[1] - 1), 0)


def narrowed(layers: Sequence[Layer], means: Floats) -> Model:
    """Return the layers as floats, the first of them for inputs less their `means`."""
    model = Model(narrow(means, "feature mean"), [])
    for depth, (W, bias) in enumerate(layers):
        weights, typical = narrow(W, "weight"), np.ones(len(W))
        if depth == 0:
            # The bias is taken at the rounded means, so their rounding costs nothing.
            bias, typical = model.means.astype(np.float64) @ W + bias, np.maximum(np.abs(means), 1)
        errors, sizes = typical @ np.abs(W - weights), typical @ np.abs(W) + np.abs(bias)
        is_hidden = depth < len(layers) - 1  # training leaves dead units with weights near 0
        if (lost := errors > 1e-6 * (sizes.max() if is_hidden else sizes)).any():
            raise ValueError(
                f"the weights of {'hidden unit' if is_hidden else 'output'} {lost.argmax()} are "
                "too small for a C float; train on data in other units"
            )
        model.layers.append((weights, narrow(bias, "bias")))
    return model


def narrow(values: Array, what: str) -> Singles:
    """Return `values` as floats, or refuse one that is too large, as a `what`."""
    with np.errstate(over="ignore", under="ignore"):
        floats = values.astype(np.float32)
    overflowed = values[~np.isfinite(floats)]
    if overflowed.size:
        raise ValueError(
            f"a {what} of {overflowed[0]:g} is too large for a C float; "
            "train on data in other units"
        )
    return floats
