"""One pass over the calibration rows: every column's moments, and a sample of every class."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgecore._gd import summarise
from edgecore.aliases import Array, Floats, Indices, Layer
from edgecore.classifier import PrunedClassifier
from edgecore.inputs.arrays import NotFiniteError, as_slice
from edgecore.inputs.columns import Found
from edgecore.kernels._summary import Summary, merge
from edgecore.progress import Show
from edgecore.summary import statistics

SAMPLE_ROWS = 4096  # more only for many features or classes
SAMPLE_CELLS = 1 << 25  # rows times features or classes, which bounds the memory
FEWEST_ROWS = 64
_BLOCK_CELLS = 1 << 20
_STRIP = 31  # columns summarised together: with all at once, their correlations would cost d²


class Sample(NamedTuple):
    """What pruning keeps of the calibration rows."""

    means: Floats  # of all the rows, like the deviations
    deviations: Floats
    rows: Array
    stands_for: Floats  # how many calibration rows each of these represents
    class_sizes: Floats  # how many calibration rows have each one's label

    def at(self, values: Floats) -> Sample:
        """Return the sample as a later layer sees it, given that layer's inputs."""
        means, deviations = _moments([values], np.arange(values.shape[1]))
        return self._replace(means=means, deviations=deviations, rows=values)

    def of(self, columns: Indices) -> Sample:
        """Return the sample of some of its columns."""
        means, deviations, rows = (cells[..., columns] for cells in self[:3])
        return Sample(means, deviations, rows, self.stands_for, self.class_sizes)

    def balanced(self) -> Floats:
        """Return weights for the rows, under which a rare class counts above its share."""
        return self.stands_for / np.sqrt(self.class_sizes)


def read_sample(found: Found, layers: Sequence[Layer], show: Show) -> Sample:
    """Read the rows once, in blocks. The first layer has a row for each column that was found."""
    X, d, c = found.matrix, len(layers[0][0]), len(layers[-1][1])
    widest = max(max(W.shape) for W, _ in layers)
    n, picks = len(X), as_slice(found.picks)
    if n < 2:
        raise ValueError(f"calibration needs at least 2 rows to show a spread, but has {n}")
    size = max(min(max(SAMPLE_ROWS, 4 * widest, 8 * c), SAMPLE_CELLS // widest), FEWEST_ROWS)
    labeller = PrunedClassifier(*layers[-1], np.arange(d), d, hidden=layers[:-1])
    draw, step = _Draw(size, c), max(min(_BLOCK_CELLS // d, 1 << 15), 4 * FEWEST_ROWS)

    def blocks() -> Iterator[Array]:
        """Yield the rows, and draw the sample on the way."""
        for start in range(0, n, step):
            show(f"reading calibration rows: {start / n:.0%}")
            block = X[start : start + step, picks]
            try:
                draw.offer(labeller.predict(block))
            except NotFiniteError as error:
                row = start + error.row
                found.require_finite("calibration", np.array([row]))
                raise ValueError(f"a score of calibration row {row} overflows float64") from None
            yield block

    means, deviations = _moments(blocks(), found.positions)
    if not deviations.any():
        raise ValueError("the calibration rows are all the same, so they show no spread")
    order = draw.rows.argsort()
    labels = draw.labels[order]
    class_sizes = draw.seen[labels].astype(np.float64)
    rows = X[draw.rows[order]][:, picks]
    return Sample(means, deviations, rows, class_sizes / np.bincount(labels)[labels], class_sizes)


def _moments(blocks: Iterable[Array], columns: Indices) -> Floats:
    """Return the `columns`' means and deviations, by the training pass over strips of them."""
    totals: dict[int, Summary] = {}
    for block in blocks:
        for first in range(0, len(columns), _STRIP):
            rows = block[:, first : first + _STRIP]
            every = np.arange(rows.shape[1])
            try:
                more = summarise(Found(rows, every, every, None), np.zeros(len(rows)), None, None)
                totals[first] = merge(totals[first], more) if first in totals else more
            except ValueError:
                column = columns[first + np.abs(rows).max(axis=0).argmax()]
                raise ValueError(
                    f"the spread of calibration column {column} overflows; rescale it"
                ) from None
    return np.hstack([np.array(statistics(total))[:, :-1] for total in totals.values()])


class _Draw:
    """A seeded random sample of a stream, in which no class has fewer rows than it could."""

    def __init__(self, size: int, n_classes: int) -> None:
        self._size, self._random = size, np.random.RandomState(0)  # whose numbers never change
        self.seen = np.zeros(n_classes, np.intp)
        self.rows, self.labels = np.empty(0, np.intp), np.empty(0, np.intp)
        self._keys, self._cuts = np.empty(0), np.ones(n_classes)

    def offer(self, labels: Indices) -> None:
        """Give the next rows random keys, and keep those of lowest rank within their class."""
        keys = self._random.random_sample(len(labels))
        new = np.flatnonzero(keys < self._cuts[labels])
        rows = np.append(self.rows, self.seen.sum() + new)
        self.seen += np.bincount(labels, minlength=len(self.seen))
        labels, keys = np.append(self.labels, labels[new]), np.append(self._keys, keys[new])
        if len(rows) > self._size:
            order = (2 * labels + keys).argsort(kind="stable")
            ranks = np.arange(len(order)) - labels[order].searchsorted(labels[order])
            stay, go = np.split(
                order[(2 * ranks + keys[order]).argsort(kind="stable")], [self._size]
            )
            np.minimum.at(self._cuts, labels[go], keys[go])
            rows, labels, keys = rows[stay], labels[stay], keys[stay]
        self.rows, self.labels, self._keys = rows, labels, keys
