"""Train all the layers of a pruned network on its source's probabilities, by Adam."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from edgecore.aliases import Array, Floats, Indices, Layer, Mask
from edgecore.kernels.layers import activations
from edgecore.progress import Show
from edgecore.pruning.calibration import Sample
from edgecore.pruning.last_layer import sharpness
from edgecore.pruning.refit import softmax
from edgecore.pruning.source import as_margins
from edgecore.pruning.standardised import Standardised

# Chosen on the networks of bench/accuracy.py.
STEPS, BATCH = 1500, 128
RATE = 0.01  # at the start, for inputs and units of size 1
BLEND = 0.4  # the furthest that a row is moved towards another
NOISE = 0.1  # added to each input, in deviations


def distil(
    source: list[Layer],
    pruned: list[Layer],
    kept: Indices,
    sample: Sample,
    held: Mask,
    show: Show,
) -> list[Layer]:
    """Return the `pruned` layers trained, or as they are if the `held` rows find that no better."""
    whole = Standardised(source[0], sample)
    own = Standardised(pruned[0], sample.of(kept))
    rows, weights = whole.Z[:-1].T, sample.balanced()
    teacher = [(whole.W[:-1], whole.centre), *source[1:]]
    start = [(own.W[:-1], own.centre), *pruned[1:]]
    scores = activations(teacher, rows)[-1]
    sharp, varies = sharpness(scores.T), rows.any(axis=0)
    teacher, _ = _at_unit_size(teacher, rows, sharp)
    student, sizes = _at_unit_size(start, rows[:, kept], sharp)

    def loss(layers: list[Layer]) -> float:
        target = softmax(activations(teacher, rows[held])[-1].T)[0]
        logs = softmax(activations(layers, rows[held][:, kept])[-1].T)[1]
        return -float((target * logs).sum(axis=0) @ weights[held])

    random = np.random.RandomState(0)
    draws = random.choice(len(rows), (STEPS, 2, BATCH), p=weights * ~held / weights[~held].sum())
    noise = (NOISE * random.standard_normal((2 * BATCH, len(rows.T))) * varies).astype(np.float32)
    before, adam = loss(student), _Adam(student)
    for step, (these, those) in enumerate(draws):
        show(f"training the layers: {step / STEPS:.0%}")
        blend = random.uniform(0, BLEND, (BATCH, 1)).astype(np.float32)
        batch = rows[these] + blend * (rows[those] - rows[these])
        batch += noise[random.randint(len(noise), size=BATCH)]
        target = softmax(activations(teacher, batch)[-1].T)[0].T
        adam.step(batch[:, kept], target, RATE * min((step + 1) / 100, 1 - step / STEPS))
    if not loss(adam.layers) < before:
        return pruned
    changes = [
        ((W - W0) * _or_zero(out) / into[:, None], (bias - bias0) * _or_zero(out))
        for (W, bias), (W0, bias0), (into, out) in zip(
            adam.layers, student, pairwise(sizes), strict=True
        )
    ]
    changes[-1] = (
        as_margins(changes[-1][0], source[-1][0]),
        as_margins(changes[-1][1], source[-1][0]),
    )
    later = [
        (W + dW, bias + db) for (W, bias), (dW, db) in zip(pruned[1:], changes[1:], strict=True)
    ]
    return [own.changed(np.arange(len(kept)), np.vstack(changes[0])), *later]


def _at_unit_size(
    layers: list[Layer], rows: Array, sharp: float
) -> tuple[list[Layer], list[Floats]]:
    """Return the network in float32 with every unit of size 1, and the sizes that they had."""
    hidden = [np.sqrt(np.mean(values**2, axis=0)) for values in activations(layers, rows)[1:-1]]
    sizes = [np.ones(rows.shape[1]), *(np.where(size > 0, size, np.inf) for size in hidden)]
    sizes.append(np.full(len(layers[-1][1]), 1 / sharp))
    scaled: list[Any] = [
        (
            (W * _or_zero(into)[:, None] / out).astype(np.float32),
            np.maximum(bias / out, -1e30).astype(np.float32),
        )
        for (W, bias), (into, out) in zip(layers, pairwise(sizes), strict=True)
    ]
    return scaled, sizes


def _or_zero(sizes: Floats) -> Floats:
    """A unit that is never on takes no part: its size divides as infinity, and multiplies as 0."""
    return np.where(sizes < np.inf, sizes, 0)


class _Adam:
    """Layers that are views of one vector, so that a step is a few passes over it."""

    def __init__(self, layers: list[Layer]) -> None:
        self._values = np.concatenate([part.ravel() for layer in layers for part in layer])
        self._gradient, self._mean, self._square = np.zeros((3, len(self._values)), np.float32)
        self.layers, self._slopes = _views(self._values, layers), _views(self._gradient, layers)
        self._steps = 0

    def step(self, rows: Array, target: Array, rate: float) -> None:
        *inputs, scores = activations(self.layers, rows)
        errors = (softmax(scores.T)[0].T - target) / len(rows)
        for number in reversed(range(len(inputs))):
            np.matmul(inputs[number].T, errors, out=self._slopes[number][0])
            errors.sum(axis=0, out=self._slopes[number][1])
            if number:
                errors = (errors @ self.layers[number][0].T) * (inputs[number] > 0)
        self._steps += 1
        self._mean += 0.1 * (self._gradient - self._mean)
        self._square += 0.01 * (self._gradient**2 + 1e-16 - self._square)
        self._values -= rate * self._mean / np.sqrt(self._square / (1 - 0.99**self._steps))


def _views(vector: Array, like: list[Layer]) -> list[Layer]:
    ends = np.cumsum([part.size for layer in like for part in layer])
    parts = np.split(vector, ends[:-1])
    return [(parts[2 * i].reshape(W.shape), parts[2 * i + 1]) for i, (W, _) in enumerate(like)]
