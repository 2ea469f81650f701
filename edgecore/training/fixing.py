"""What is left to fit once some weights are fixed, which may be others for each target."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edgecore.aliases import Floats, Indices
from edgecore.summary import Summary, correlations


def parts(summary: Summary, fixed: Floats) -> Iterator[tuple[Indices, Summary]]:
    """Yield each set of targets whose `fixed` weights, those not NaN, are of the same features."""
    groups: dict[bytes, list[int]] = {}
    for target, line in enumerate(np.isnan(fixed)):
        groups.setdefault(line.tobytes(), []).append(target)
    for targets in groups.values():
        yield np.array(targets), _with_fixed(summary, fixed[targets], targets)


def _with_fixed(summary: Summary, weights: Floats, targets: list[int]) -> Summary:
    """Return what is left to fit of `targets` once those of their `weights` not NaN are fixed.

    Each fixes the same features. These become constant, and so do the other targets. A wide
    summary can only fix weights at 0.
    """
    d, features = summary.n_features, np.flatnonzero(~np.isnan(weights[0]))
    if not len(features) and len(targets) == summary.n_targets:
        return summary
    result = Summary(d, summary.n_targets, summary.count, summary.weight, summary.parts)
    result.effective, table = summary.effective, result.table
    table[:] = summary.table
    std, gone = table[2], np.zeros(d + summary.n_targets, bool)
    gone[features] = gone[d:] = True
    for target, fixed in zip(targets, weights[:, features], strict=True):
        gone[d + target] = False
        if fixed.any() and std[d + target]:
            part, line = fixed * std[features] / std[d + target], table[3 + d + target]
            taken = part @ correlations(summary, features, np.arange(d))
            rest = np.sqrt(max(1 + part @ (taken[features] - 2 * line[features]), 1e-16))
            line[:d] = (line[:d] - taken) / rest
            std[d + target] *= rest
    constant = np.flatnonzero(gone)
    std[constant] = 0
    if summary.parts is None:
        table[3 + constant] = table[3:, constant] = 0
    return result
