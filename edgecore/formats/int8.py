"""Round a classifier's weights to int8, and repeat the header's integer arithmetic.

Inputs and hidden units are int16 counts of a step each, and sums are int32. The steps are chosen
so that every row of weights uses most of int8's range, whatever its input's unit.

A reading is counted by one addition. Floats near `1.5 * 2**23 * step` lie `step` apart, so adding
that number less the reading's mean centres, scales and rounds it, and leaves the count in the low
bits. No other float takes part in a label, which is therefore the same on every target.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecore.aliases import Floats, Indices, Layer, Singles
from edgecore.formats import float32
from edgecore.kernels.layers import activations

HEADROOM = 8  # how far beyond the calibration rows a count may go
_MOST_SUM = 2**29 - 1  # with a bias of twice this, two scores' difference still fits int32
_MOST_BIAS = 2**30
_NEVER = 256.0  # a class this far behind has a probability of 0 as a float
_MIDDLE = 1.5 * 2**23
_EXPONENT_BIAS = 127 + 23  # from a step's exponent to that in the bits of `_MIDDLE * step`


class Rounded(NamedTuple):
    """One layer, with what makes counts of its inputs."""

    weights: NDArray[np.int8]
    bias: NDArray[np.int32]
    shifts: NDArray[np.uint8]  # of the layer before's sums; for the first, the offsets' exponents
    limit: int  # the largest count that cannot overflow a sum


class Model(NamedTuple):
    """A classifier in integers. With two classes, only the second has weights."""

    offsets: Singles  # what is added to each reading
    layers: list[Rounded]
    unit: float  # of the last layer's sums, as a score

    @np.errstate(over="ignore")
    def labels(self, rows: Floats) -> Indices:
        """Return what the header's `predict` returns for each row."""
        bits = (rows.astype(np.float32) + self.offsets).view(np.uint32).astype(np.int64)
        sums, beyond = bits, np.zeros(len(rows), bool)
        for depth, (W, bias, shifts, limit) in enumerate(self.layers):
            if depth:
                counts = np.maximum(sums, 0) >> shifts
            else:
                counts = bits - (shifts.astype(np.int64) << 23 | 1 << 22)
            beyond |= (np.abs(counts) > limit).any(axis=1)
            products = counts.astype(np.float64) @ W.astype(np.float64)  # exact, and uses BLAS
            sums = float32.padded(products, len(bias)).astype(np.int64) + bias
        return np.where(beyond, -1, sums.argmax(axis=1))


def quantised(layers: Sequence[Layer], blocks: Iterable[Floats]) -> Model:
    """Return the integer model, scaled for the calibration rows in `blocks`."""
    *hidden, (W, bias) = layers
    ranges = _ranges(layers, blocks)
    means, reach = ranges[0]
    if len(means) and not reach.any():
        raise ValueError("the calibration rows are all the same, so they show no range")
    # What all classes share changes no label, and would waste int8's range.
    shared = W[:, 0] if len(bias) == 2 else W.max(axis=1) / 2 + W.min(axis=1) / 2
    layers = [*hidden, (W - shared[:, None], bias)]
    sways = [*float32.sways(layers)[1:], np.ones(len(bias))]
    rounded: list[Rounded] = []
    units = np.empty(0)
    for depth, (W, bias) in enumerate(layers):
        means, reach = ranges[depth]
        steps = _steps(W * sways[depth], reach)
        if depth:
            shifts = np.ceil(np.log2(steps) - np.log2(units)).clip(0, 30)
            steps = units * 2**shifts
            centres = steps * (0.5 - 0.5 / 2**shifts) * (means > 0)  # a shift rounds down
        else:
            shifts = np.ceil(np.log2(steps)).clip(-120, 100)
            steps = 2**shifts
            shifts += _EXPONENT_BIAS
            offsets = float32.narrow(_MIDDLE * steps - means, "feature mean")
            centres = _MIDDLE * steps - offsets
        outputs = means @ W + bias
        W = W * steps[:, None]
        largest = np.abs(W).max(axis=0, initial=0) / 127
        if depth < len(hidden):
            units = np.maximum(largest, outputs / _MOST_SUM)  # a clipped negative bias stays dead
        else:
            outputs -= outputs.max()
            units = np.maximum(largest.max(), min(-outputs.min(), _NEVER) / _MOST_BIAS)
        units = np.maximum(units, 1e-300)
        W = np.rint(W / units)
        # The bias takes up the mean error of all the rounding.
        with np.errstate(over="ignore"):
            bias = np.rint(outputs / units - (means - centres) / steps @ W)
        if depth == len(hidden):
            W, bias = float32.stored(W), bias - bias.max()
        bias = bias.clip(-_MOST_BIAS, _MOST_BIAS).astype(np.int32)
        rounded.append(Rounded(W.astype(np.int8), bias, shifts.astype(np.uint8), _limit(W)))
    return Model(offsets, rounded, float(units))


def _ranges(layers: Sequence[Layer], blocks: Iterable[Floats]) -> list[tuple[Floats, Floats]]:
    """Return the means of each layer's inputs, and how far from the count 0 they go."""
    sizes = []
    seen: list[list[Any]] = [[] for _ in layers]
    no_scores = [*layers[:-1], (layers[-1][0][:, :0], 0.0)]  # many classes would fill the memory
    for rows in blocks:
        sizes.append(len(rows))
        for parts, values in zip(seen, activations(no_scores, rows), strict=False):
            parts.append((values.mean(axis=0), values.min(axis=0), values.max(axis=0)))
    ranges = []
    for depth, parts in enumerate(seen):
        centres, lows, highs = np.swapaxes(parts, 0, 1)
        low, high = lows.min(axis=0), highs.max(axis=0)
        means = np.average(centres, axis=0, weights=sizes).clip(low, high)
        ranges.append((means, high if depth else np.maximum(high - means, means - low)))
    return ranges


def _steps(effects: Floats, reach: Floats) -> Floats:
    """Return a step for each input, such that one step of any has the same largest effect."""
    sizes = np.abs(effects).max(axis=1)
    sizes = np.maximum(sizes, max(sizes.max(initial=0) * 1e-60, 1e-150))
    rows = np.abs(effects) / sizes[:, None]
    limit = _limit(127 * rows / np.maximum(rows.max(axis=0, initial=0), 1e-150))
    effect = (sizes * reach).max(initial=0) or 1.0
    return np.asarray(effect * HEADROOM / limit / sizes)


def _limit(W: Floats) -> int:
    return int(min(2**15 - 1, _MOST_SUM // np.abs(W).sum(axis=0).max(initial=1)))
