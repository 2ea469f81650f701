"""A network's weights as the tiles take them, with the error bound of docs/exactness.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgecore.aliases import Array, Floats

_PAD = 16  # numbers in the widest vector
_SPECTRAL = 512  # the largest side whose spectral norm is quick to find
_MOST_UNITS = 65_536  # in all; the float32 bound assumes it


class Packed(NamedTuple):
    """For each layer and then the scores: its weights, and its inputs' shifts and reaches."""

    arrays: list[tuple[Array, ...]]
    widths: list[int]
    numbers: list[tuple[float, float, float]]  # for int16: the radius, gain and margin
    least: float  # the part of the bound that is the same for every row


def activations(layers: Sequence[tuple[Any, Any]], rows: Array) -> list[Array]:
    """Return each layer's inputs, and then the scores."""
    values = [rows]
    for number, (W, bias) in enumerate(layers, 1):
        sums = values[-1] @ W + bias
        values.append(np.maximum(sums, 0) if number < len(layers) else sums)
    return values


@np.errstate(all="ignore")  # a bound that is not finite proves nothing, and rows are rechecked
def pack(
    layers: Sequence[tuple[Floats, Floats]], origin: Floats | None, dtype: Any, lanes: int
) -> Packed | None:
    """Return the layers in `dtype`, with inputs measured from `origin`; None if they do not fit."""
    info = np.finfo(dtype)
    u, tiny = float(info.eps) / 2, float(info.tiny)
    seen = 2.0**-84 if info.bits == 32 else 2.0**-300  # of any sum, so none overflows unseen
    origin = np.zeros(len(layers[0][0])) if origin is None else origin.astype(dtype).astype(float)
    shifts = [-origin, layers[0][1] + origin @ layers[0][0], *(bias for _, bias in layers[1:])]
    if info.bits == 32:
        sizes = [np.abs(cells).max(initial=0) for cells in (*shifts[:-1], *(W for W, _ in layers))]
        if not np.max(sizes) < 2.0**100 or sum(map(len, shifts)) > _MOST_UNITS:
            return None
        shifts[-1] = shifts[-1].clip(-(2.0**120), 2.0**120)
    arrays: list[tuple[Array, ...]] = [
        (np.empty(0, dtype), _padded(shifts[-1], dtype), np.empty(0, dtype))
    ]
    effects, least = np.ones(len(shifts[-1])), 2.0**26 * tiny
    for number, own in zip(reversed(range(len(layers))), _effects(layers), strict=True):
        W = layers[number][0]
        rates = 1.01 * (1.01 * np.arange(len(W), -1, -1) + 32) * u  # the tile adds in this order
        if number < len(layers) - 1:
            least += rates[0] * float(np.abs(shifts[number + 1]) @ effects)
        least += tiny * ((len(W) + 2) * effects.sum() + own.sum())
        if number == 0:
            least += (2 * u + 2.0**-51 * len(W)) * float(np.abs(origin) @ own)
        floor = seen * np.abs(W).max(axis=1, initial=1)
        reaches = np.maximum(rates[:-1] * own, floor) + tiny * effects.sum()
        arrays.insert(
            0, (_by_lanes(W, dtype, lanes), *(_padded(v, dtype) for v in (shifts[number], reaches)))
        )
        effects = own
    return Packed(
        arrays, [max(len(shift), 1) for shift in shifts], [(0, 0, 0)] * len(shifts), least
    )


@np.errstate(all="ignore")
def pack_rounded(
    layers: Sequence[tuple[Floats, Floats]], origin: Floats | None, lanes: int
) -> Packed | None:
    """Return the layers in int16, with every unit rescaled to fill it; None if they do not fit."""
    u, first = 2.0**-24, layers[0][0]
    origin = np.zeros(len(first)) if origin is None else origin
    balance = _lengths(first).clip(min=2.0**-59).astype(np.float32).astype(float)
    scales, shifts, scaled = [balance], [-origin * balance], []
    for number, (W, bias) in enumerate(layers):
        W, bias = W / scales[-1][:, None], bias if number else bias + origin @ first
        sizes = np.maximum(np.abs(W).max(axis=0, initial=0), _lengths(W.T) / 1.98)
        sizes = np.maximum(sizes, 2.0**-20 * sizes.max(initial=0))
        scales.append(1 / (sizes if number < len(layers) - 1 else sizes.max(keepdims=True)))
        scaled.append(W * scales[-1])
        shifts.append(bias * scales[-1])
    sizes, units = np.abs(np.log2(np.concatenate(scales))), np.concatenate(shifts[:-1])
    if not (all(W.size for W in scaled) and sizes.max() < 60 and np.abs(units).max() < 2.0**60):
        return None
    unit = float(1 / scales[-1][0])  # of the scaled scores
    scores = _padded(layers[-1][1].clip(-(2.0**120), 2.0**120), np.float32)
    packed = Packed([(scores[:0], scores, scores[:0])], [len(shifts[-1])], [(0, 0, 0)], 0)
    gain, least = 1.01 * unit, 2.0**-100  # the most that an error of norm 1 moves a score
    for number, W in reversed(list(enumerate(scaled))):
        is_last, k = number == len(layers) - 1, len(W) + len(W) % 2
        whole = np.zeros((k, W.shape[1]), np.int16)
        whole[: len(W)] = np.rint(32767 * W)
        lost = W - whole[: len(W)] / 32767
        own, lost = (_lengths(M.T).max() if is_last else _gain(M) for M in (W, lost))
        radius = 32766 - np.ceil(k**0.5 / 2)
        margin = gain * (lost + (own + lost) * (k**0.5 / 2 / radius + 16 * u))
        if not is_last:
            least += gain * 4 * u * _lengths(shifts[number + 1])
        if number == 0:
            least += gain * (4 * u + 2.0**-51 * k) * (np.abs(shifts[0]) @ _lengths(W))
        pairs = np.ascontiguousarray(whole.T).view(np.int32).T
        inputs = _padded(shifts[number], np.float32), _padded(balance, np.float32)
        packed.arrays.insert(0, (_by_lanes(pairs, np.int32, lanes), *inputs))
        packed.widths.insert(0, k)
        packed.numbers.insert(0, (radius, (unit if is_last else 1) / 32767 / radius, margin))
        gain *= own
    return packed._replace(least=least) if sum(packed.widths) <= _MOST_UNITS else None


def _effects(layers: Sequence[tuple[Floats, Floats]]) -> Iterator[Floats]:
    """From the last layer back, yield the most that each input's products can move a score.

    That is the smaller of two bounds: sums of |weights| along all ways, and spectral norms.
    """
    paths = np.abs(layers[-1][0])
    gain = _lengths(paths.T).max(initial=0)
    yield paths.max(axis=1, initial=0)
    for number in reversed(range(len(layers) - 1)):
        W = layers[number][0]
        paths = np.abs(W) @ paths
        along = paths.max(axis=1, initial=0)
        yield np.fmin(along, np.maximum(gain * _lengths(W), 2.0**-20 * along))
        if number:
            gain *= _gain(W)


def _gain(W: Floats) -> float:
    """Return at least the spectral norm."""
    return float(np.linalg.norm(W, 2) if 0 < min(W.shape) <= _SPECTRAL else _lengths(W.ravel()))


def _lengths(rows: Floats) -> Any:
    """Return Euclidean norms that no underflow lowers."""
    return np.sqrt((rows**2).sum(axis=-1) + 1e-300)


def _aligned(count: int, dtype: Any) -> Array:
    """Return zeros that start on a cache line."""
    cells = np.zeros(count + _PAD, dtype)
    start = -cells.ctypes.data % 64 // cells.itemsize
    return cells[start : start + count]


def _padded(values: Floats, dtype: Any) -> Array:
    cells = _aligned(len(values) // _PAD * _PAD + _PAD, dtype)
    cells[: len(values)] = values
    return cells


def _by_lanes(W: Array, dtype: Any, lanes: int) -> Array:
    """Return, for each vector of outputs, a line of its weights on every input."""
    k, c = W.shape
    vectors = c // lanes + 1
    square = np.zeros((k | 1, vectors * lanes))  # odd, so that the lines spread over the cache
    square[:k, :c] = W
    cells = _aligned(square.size, dtype).reshape(vectors, k | 1, lanes)
    cells[:] = square.reshape(k | 1, vectors, lanes).swapaxes(0, 1)
    return cells
