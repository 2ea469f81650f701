"""Remove what the other features can best stand in for, as Optimal Brain Surgeon does.

With H the features' second moments, removing the set g costs the trace of
V[g]ᵀ (H⁻¹[g, g])⁻¹ V[g], once the other weights have made up for it. A unit is a feature or a
sensor. The last row of V is the bias, which belongs to none and stays.
"""

from __future__ import annotations

import numpy as np

from edgecore.aliases import Floats, Indices, Mask
from edgecore.pruning.curvature import Inverse

EXACT = 128  # up to so many features go one by one; more go in batches of this size
_CHEAP = 512  # up to so many, the inverse is renewed more often
_SIDE = 512  # a sensor of more columns costs the sum of such parts


def costs(inverse: Inverse, V: Floats, units: Indices) -> Floats:
    """Return what removing each unit would cost. `units` numbers the rows of V from 0."""
    total = np.zeros(units.max() + 1)
    for members in _members(units):
        owners = units[members[:, 0]]
        total += np.bincount(owners, _costs(inverse.blocks(members), V[members]), len(total))
    return total


def choose(inverse: Inverse, V: Floats, units: Indices, most: int) -> Mask:
    """Return which rows of V go: those of at least one unit, and at `most` that many."""
    if len(units) <= EXACT:
        return np.isin(units, _one_by_one(inverse, V, units, most))
    each, sizes = costs(inverse, V, units), np.bincount(units)
    most = min(most, 1 + len(each) // (16 if len(units) <= _CHEAP else 4))
    order = each.argsort(kind="stable")
    rows, ends = order.argsort()[units].argsort(kind="stable"), np.append(0, sizes[order].cumsum())
    gone: list[int] = []
    first = 0
    while first < len(order) and len(gone) < most:
        stop = max(int(ends.searchsorted(ends[first] + EXACT, "right")) - 1, first + 1)
        batch, members = order[first:stop], rows[ends[first] : ends[stop]]
        if len(batch) > 1:
            # Each of two twins is free only while the other stays. They cost the same, so they
            # meet in a batch, where the second one's cost leaps once the first has gone.
            factor = np.linalg.cholesky(inverse.blocks(members))
            in_turn = (np.linalg.solve(factor, V[members]) ** 2).sum(axis=1)
            in_turn = np.add.reduceat(in_turn, ends[first:stop] - ends[first])
            batch = batch[in_turn <= 2 * max(each[batch[-1]], each[order[most - 1]], in_turn[0])]
        gone += batch.tolist()
        first = stop
    return np.isin(units, gone[:most])


def _one_by_one(inverse: Inverse, V: Floats, units: Indices, count: int) -> list[int]:
    """Return the first `count` units to go, when each step sees those before it."""
    A, V = inverse.blocks(np.arange(len(units))), V[:-1].copy()
    groups = _members(units)
    members = [member for group in groups for member in group]
    owners = units[[member[0] for member in members]]
    places = [(group[:, :, None], group[:, None, :]) for group in groups]
    barred, gone = np.zeros(len(members)), list[int]()
    for _ in range(count):
        parts = [_costs(A[place], V[group]) for place, group in zip(places, groups, strict=True)]
        best = (np.concatenate(parts) + barred).argmin()
        for j in members[best]:
            column = (A[j] / A[j, j])[:, None]
            V -= column * V[j]
            A -= column * A[j]
            A[j, j] = 1  # so that its block can still be solved
        barred[best] = np.inf
        gone.append(int(owners[best]))
    return gone


def _costs(blocks: Floats, V: Floats) -> Floats:
    solved = V / blocks if blocks.shape[-1] == 1 else np.linalg.solve(blocks, V)
    each: Floats = np.einsum("ijk,ijk->i", V, solved)
    return each


def _members(units: Indices) -> list[Indices]:
    """Return, for each size of unit, a matrix with a line for each unit that lists its rows."""
    rows = units.argsort(kind="stable")
    ranks = np.arange(len(rows)) - units[rows].searchsorted(units[rows])
    starts = np.flatnonzero(ranks % _SIDE == 0)
    sizes = np.diff(starts, append=len(rows))
    return [rows[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
