"""The plots of scores, and the figure of any plot. Users' names are never read as formulas."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edgecore.aliases import Floats
from edgecore.formats.files import replacing
from edgecore.messages import lacking, printable, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_CLASSES = 2000
MOST_TARGETS = 16
MOST_LABELLED = 20  # classes whose names and counts still fit


def against_truth(path: str, truth: Floats, predicted: Floats, targets: Sequence[str]) -> None:
    """Draw a panel for each target, with later rows in lighter colours, so that drift shows."""
    if len(targets) > MOST_TARGETS:
        warn(f"{path} shows only the first {MOST_TARGETS} targets")
    across = math.ceil(math.sqrt(count := min(len(targets), MOST_TARGETS)))
    down, progress = math.ceil(count / across), np.linspace(0, 1, len(truth))
    with new_figure(path, 4.4 * across + 1, 4.4 * down) as figure:
        for index, name in enumerate(map(printable, targets[:count])):
            axes = figure.add_subplot(down, across, index + 1)
            dots = axes.scatter(truth[:, index], predicted[:, index], 9, progress, linewidths=0)
            axes.axline((truth[0, index], truth[0, index]), slope=1, color="grey", linewidth=1)
            axes.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
            axes.grid(alpha=0.3)
        bar = figure.colorbar(dots, ax=figure.axes, shrink=0.8)
        bar.set_ticks([0, 1], labels=["first row", "last row"])


def confusion(path: str, counts: NDArray[np.int64], classes: Sequence[str]) -> None:
    """Draw how often each class was taken for each other, as shares of its rows."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4 + 0.3 * len(classes), 10)
    with new_figure(path, side + 1, side) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, "Blues", vmin=0, vmax=1)
        figure.colorbar(image, label="share of the true class", shrink=0.8)
        axes.set(xlabel="predicted class", ylabel="true class")
        if len(classes) <= MOST_LABELLED:
            names = [printable(name)[:30] for name in classes]
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
            axes.set_yticks(range(len(names)), names)
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, str(counts[row, column]), c=colour, ha="center", va="center")


@contextmanager
def new_figure(
    path: str | os.PathLike[str] | None, width: float, height: float
) -> Iterator[Figure]:
    """Yield a figure, and then save it. Without a path it is pyplot's, to be shown."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        raise lacking("matplotlib") from None
    make = Figure if path is not None else import_module("matplotlib.pyplot").figure
    # Made first, or the context would undo what a notebook sets at its first figure.
    figure = make(figsize=(width, height), layout="constrained")
    with rc_context({"text.parse_math": False, "text.usetex": False}):
        yield figure
        if path is not None:
            with replacing(path) as file:
                figure.savefig(file, format=os.path.splitext(path)[1][1:] or "png", dpi=120)
