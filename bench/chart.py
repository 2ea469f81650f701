"""Draw the README's chart of speed-ups."""

from pathlib import Path

from harness import Result
from matplotlib.figure import Figure

PANELS = {
    "Classifying: rows × features × classes, ratio (float32, model.predict)": ", float32, predict",
    "Training: rows × features (float64, fit_predict)": ", float64, T = ",
}


def draw(results: list[Result], path: Path) -> None:
    panels = {title: [r for r in results if mark in r.name] for title, mark in PANELS.items()}
    panels = {title: rows for title, rows in panels.items() if rows}
    figure = Figure(figsize=(8, 1 + 0.3 * sum(map(len, panels.values()))), layout="constrained")
    heights = [len(rows) for rows in panels.values()]
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (title, rows) in zip(grid[:, 0], panels.items(), strict=True):
        names = [row.name.split(PANELS[title])[0] for row in rows]
        bars = axes.barh(names, [row.speed_up for row in rows], color="#2a6f97")
        axes.bar_label(bars, [f"{row.speed_up:.1f}× {row.peer}" for row in rows], padding=3, size=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(title, loc="left", size=10)
        axes.invert_yaxis()
        axes.margins(x=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("times as fast as the fastest peer, on one thread")
    figure.savefig(path, dpi=110)
