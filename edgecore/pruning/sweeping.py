"""`sweep`: what each pruning ratio saves and what it costs, on the user's own rows."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgecore.aliases import Array, Indices
from edgecore.classifier import PrunedClassifier
from edgecore.formats.export import table_bytes
from edgecore.inputs.rows import require_same_index
from edgecore.kernels._scheduler import default_floats
from edgecore.plots import new_figure
from edgecore.pruning.importers import read_source
from edgecore.pruning.prune import number_sensors, pruner

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Ratio = float | tuple[float, ...]  # one for all layers, or one for each
_RATIOS = tuple(tenths / 10 for tenths in range(10))
_Z = 1.959963984540054  # the normal quantile of a two-sided 95% interval


class Point(NamedTuple):
    """One ranking cut at one ratio. `accuracy` and `interval` are None without `y`."""

    ranking: str
    ratio: Ratio
    n_kept: int
    n_bytes: int  # of the tables in the exported C header
    agreement: float  # the fraction of rows labelled as the unpruned model labels them
    accuracy: float | None
    interval: tuple[float, float] | None  # Wilson's 95% interval for the accuracy
    recall: float  # each class's fraction right, averaged; without `y`, by the source's labels

    @property
    def score(self) -> float:
        """The accuracy if it is known, and otherwise the agreement."""
        return self.agreement if self.accuracy is None else self.accuracy


@dataclass(frozen=True, repr=False)
class Sweep:
    """The result of `sweep`, which prints as a table.

    The first ranking in `points` is the one that `prune` uses given the same arguments.
    """

    points: tuple[Point, ...]
    n_rows: int
    unpruned_accuracy: float | None
    unpruned_recall: float

    def largest_ratio(self, max_loss: float, *, ranking: str | None = None) -> Ratio:
        """Return the ratio of the smallest model that loses at most `max_loss`, or else 0.

        Both the accuracy and the mean recall must stay within it, so that a rare class is not
        given up. 0.01 is one percentage point. Without `y`, the source's labels are the truth.
        """
        if not 0 <= max_loss <= 1:
            raise ValueError(f"max_loss is a fraction in [0, 1], such as 0.01, not {max_loss}")
        curves = self._curves()
        if ranking is not None and ranking not in curves:
            raise ValueError(f"ranking must be {' or '.join(map(repr, curves))}, not {ranking!r}")
        best, allowed = self._unpruned_score(), max_loss + 1e-14  # 0.95 - 0.94 is above 0.01
        within = [
            point
            for point in reversed(curves[ranking or self.points[0].ranking])
            if max(best - point.score, self.unpruned_recall - point.recall) <= allowed
        ]
        return min(within, key=lambda point: point.n_bytes).ratio if within else 0.0

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw accuracy against ratio, and return the figure.

        It is saved to `path` in the format of its suffix. Without a path it is a pyplot figure,
        which a notebook or `matplotlib.pyplot.show()` displays.
        """
        with new_figure(path, 6.4, 3.6) as figure:
            self._draw(figure.subplots())
        return figure

    def __repr__(self) -> str:
        judged = [] if self.unpruned_accuracy is None else ["accuracy", "95% interval"]
        table = [["ranking", "ratio", "kept", "bytes", "agreement", *judged, "mean recall"]]
        for ranking, ratio, n_kept, n_bytes, agreement, accuracy, interval, recall in self.points:
            table.append([ranking, shown(ratio), str(n_kept), str(n_bytes), f"{agreement:.4f}"])
            if interval is not None:
                table[-1] += [f"{accuracy:.4f}", f"{interval[0]:.4f}-{interval[1]:.4f}"]
            table[-1].append(f"{recall:.4f}")
        first, *rest = (max(map(len, column)) for column in zip(*table, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, rest)]) for name, *cells in table
        )

    def _unpruned_score(self) -> float:
        return 1.0 if self.unpruned_accuracy is None else self.unpruned_accuracy

    def _curves(self) -> dict[str, list[Point]]:
        curves: dict[str, list[Point]] = {}
        for point in self.points:
            curves.setdefault(point.ranking, []).append(point)
        return curves

    def _draw(self, axes: Any) -> None:
        for name, points in self._curves().items():
            ratios = [max(np.ravel(point.ratio)) for point in points]
            (line,) = axes.plot(ratios, [point.score for point in points], "o-", label=name)
            recalls = [point.recall for point in points]
            axes.plot(ratios, recalls, "--", color=line.get_color(), label=f"{name}, mean recall")
            if self.unpruned_accuracy is not None:
                low, high = np.array([point.interval for point in points]).T
                axes.fill_between(ratios, low, high, color=line.get_color(), alpha=0.15, lw=0)
        axes.axhline(self._unpruned_score(), color="grey", linestyle=":", label="unpruned")
        measure = "agreement" if self.unpruned_accuracy is None else "accuracy"
        axes.set(xlabel="ratio removed", ylabel=f"{measure} on {self.n_rows:,} rows")
        axes.grid(alpha=0.3)
        axes.legend()


@default_floats
def sweep(
    source: object,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    calibration: ArrayLike | None = None,
    ratios: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    groups: Iterable[Hashable] | None = None,
) -> Sweep:
    """Prune `source` at each of `ratios` (0, 0.1, … 0.9) and measure it on held-out `X` and `y`.

    For a network, each of `ratios` may be a list with one for each layer. The other arguments
    are those of `prune`. Given calibration rows, the ranking without them is
    measured too, because rows that are not typical can do harm.
    """
    cuts = _as_ratios(_RATIOS if ratios is None else ratios)
    read = read_source(source, bias, classes, feature_names)
    sensors = number_sensors(groups, len(read.W))
    require_same_index(X=X, y=y)
    W, offsets = read.layers()[-1]
    labelled = read.model(read.used[:0], [(W[:0], offsets)]).classes_  # as `prune` checks them
    read = read._replace(classes=None)  # the models below give each class's position
    methods = [pruner(read, calibration, sensors)]
    read = read._replace(feature_names=methods[0].source.feature_names)
    if methods[0].name == "calibrated":
        methods.append(pruner(read, False if read.deviations is None else None, sensors))
    n = len(read.named_by(X, "X")[1].matrix)
    if n == 0:
        raise ValueError("X has no rows to measure on")
    reference = methods[0].prune(0).predict(X)
    truth = reference if y is None else _as_positions(y, n, labelled)

    def measure(ranking: str, ratio: Ratio, model: PrunedClassifier) -> Point:
        labels, k = model.predict(X), len(model.kept_)
        size = table_bytes([k, *(len(bias) for _, bias in model.hidden_), len(labelled)])
        agreement, recall = float(np.mean(labels == reference)), _mean_recall(labels, truth)
        accuracy = None if y is None else float(np.mean(labels == truth))
        interval = None if accuracy is None else _wilson(accuracy, n)
        return Point(ranking, ratio, k, size, agreement, accuracy, interval, recall)

    points = [measure(each.name, ratio, each.prune(ratio)) for each in methods for ratio in cuts]
    accuracy = None if y is None else float(np.mean(reference == truth))
    return Sweep(tuple(points), n, accuracy, _mean_recall(reference, truth))


def shown(ratio: Ratio) -> str:
    """Return a ratio as the command line takes it."""
    return ":".join(f"{share:g}" for share in np.ravel(ratio))


def _as_ratios(ratios: Any) -> list[Ratio]:
    """Return the distinct ratios, ascending."""
    given = {
        tuple(np.ravel(each).astype(float).tolist())
        for each in (ratios if np.iterable(ratios) else [ratios])
    }
    if not (given and all(each and all(0 <= share <= 1 for share in each) for each in given)):
        raise ValueError(f"ratios must be one or more numbers in [0, 1], not {ratios}")
    return [each if each[1:] else each[0] for each in sorted(given, key=lambda r: (max(r), r))]


def _as_positions(y: ArrayLike, n_rows: int, classes: Array) -> Indices:
    """Return each label's place among the classes. One that has none is a mix-up, not a miss."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        raise ValueError(f"y is {labels.shape} but X has {n_rows} rows; it must be ({n_rows},)")
    position = {label: place for place, label in enumerate(classes.tolist())}
    positions = np.fromiter(map(position.get, labels.tolist(), repeat(-1)), np.intp, n_rows)
    if positions.min() < 0:
        row = int(positions.argmin())
        raise ValueError(
            f"y row {row} is {labels.item(row)!r}, which is not among the model's classes "
            f"{np.array2string(classes, threshold=10, max_line_width=1000)}"
        )
    return positions


def _mean_recall(labels: Indices, truth: Indices) -> float:
    sizes = np.bincount(truth)
    return float(np.mean(np.bincount(truth, labels == truth)[sizes > 0] / sizes[sizes > 0]))


def _wilson(share: float, n: int) -> tuple[float, float]:
    """Return Wilson's interval, which unlike the normal one holds near 0 and 1."""
    centre = (share * n + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(share * (1 - share) * n + _Z**2 / 4) / (n + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)
