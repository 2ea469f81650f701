"""Bring one model's rows into line with the columns of another."""

from edgecore import summary
from edgecore.inputs.columns import Names
from edgecore.training._state import Training, require_same_columns


def matched(other: Training, state: Training) -> Training:
    """Return another model's rows with their columns in the order of `state`."""
    d, t = other.summary.n_features, other.summary.n_targets
    features, names = _order(other.names, state.names, d)
    targets, target_names = _order(other.target_names, state.target_names, t)
    if (names, target_names) != (other.names, other.target_names):
        order = features + [d + i for i in targets]
        rows, lasting = summary.reordered(other.summary, order), other.lasting
        lasting = lasting and summary.reordered(lasting, order)
        other = Training(rows, other.dropped, other.flat, names, target_names, lasting)
    require_same_columns(state, other)
    if (state.names is None) != (other.names is None):
        raise ValueError("only one of the models has column names, so they cannot be matched")
    return other


def _order(names: Names | None, wanted: Names | None, count: int) -> tuple[list[int], Names | None]:
    if names is None or wanted is None or set(names) != set(wanted):
        return list(range(count)), names
    place = {name: i for i, name in enumerate(names)}
    return [place[name] for name in wanted], wanted


def with_targets(state: Training, names: Names) -> Training:
    """Return the same rows with other names for the targets."""
    return Training(state.summary, state.dropped, state.flat, state.names, names, state.lasting)
