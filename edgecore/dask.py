"""Train and predict on Dask arrays and frames: a map over the blocks, then a merge."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from edgecore.classifier import PrunedClassifier
from edgecore.messages import lacking
from edgecore.regressor import MomentumRegressor

try:
    import dask
    import dask.array
    from dask.utils import key_split
except ImportError as error:
    raise lacking("dask") from error

T = TypeVar("T")

_FAN_IN = 8  # summaries that one task merges
# The tasks of a frame's shuffles and joins whose rows come out in order of arrival.
_UNORDERED = ("diskshuffle", "shuffle-barrier")


def fit(model: MomentumRegressor, X: Any, y: Any, quality: Any = None) -> MomentumRegressor:
    """Train `model` as its `fit` would on all the rows, and return it.

    `X`, `y` and `quality` are Dask arrays, or frames and series with the same partitions. Each
    worker summarises its own blocks, and only the summaries travel.
    """
    given = {"X": X, "y": y} | ({} if quality is None else {"quality": quality})
    if _are_arrays(given):
        models = _summarise_arrays(model.get_params(), given)
    else:
        models = _summarise_frames(model.get_params(), given)
    while len(models) > 1:
        groups = [models[i : i + _FAN_IN] for i in range(0, len(models), _FAN_IN)]
        models = [dask.delayed(reduce)(MomentumRegressor.merge, group) for group in groups]
    return model.fit_from(models[0].compute())


def predict(model: MomentumRegressor | PrunedClassifier, X: Any) -> Any:
    """Return a lazy Dask array of predictions or labels, blocked like the rows of `X`."""
    if _are_arrays({"X": X}):
        blocks, lengths = _whole_rows(X, "X", X).to_delayed().ravel(), X.chunks[0]
        nothing = model.predict(np.empty((0, X.shape[1])))
    else:
        from dask.dataframe.utils import make_meta  # arrays do without pandas

        blocks, nothing = X.to_delayed(), model.predict(make_meta(X))
        lengths = [np.nan] * len(blocks)
    shared = dask.delayed(model.predict, traverse=False)
    pieces = [
        dask.array.from_delayed(
            dask.delayed(_in_block)(number, shared, block),
            (length, *nothing.shape[1:]),
            nothing.dtype,
        )
        for number, (block, length) in enumerate(zip(blocks, lengths, strict=True))
    ]
    return dask.array.concatenate(pieces)


def _are_arrays(given: dict[str, Any]) -> bool:
    """Tell arrays from frames and series. Nothing pairs the rows of one kind with the other's."""
    for name, value in given.items():
        if not dask.is_dask_collection(value):
            kind = type(value).__name__
            raise TypeError(f"{name} must be a Dask array, frame or series, not {kind}")
    kinds = {isinstance(value, dask.array.Array) for value in given.values()}
    if len(kinds) > 1:
        raise TypeError(f"pass {' and '.join(given)} all as arrays, or all as frames and series")
    return kinds.pop()


def _summarise_frames(settings: dict[str, Any], given: dict[str, Any]) -> list[Any]:
    """Return a delayed model per partition, all from one expression.

    Optimised apart, each argument would get a shuffle and a grouping of files of its own.
    """
    _require_same_count({name: value.npartitions for name, value in given.items()})
    X, *others = given.values()
    models = X.map_partitions(
        _summarise_partition,
        *others,
        settings=settings,
        meta=(None, object),
        align_dataframes=False,
        enforce_metadata=False,
    )
    return list(models.to_delayed())


def _summarise_arrays(settings: dict[str, Any], given: dict[str, Any]) -> list[Any]:
    """Return a delayed model per block. What the arrays have in common is computed once."""
    shuffles = [{k for k in value.dask if key_split(k) in _UNORDERED} for value in given.values()]
    if any(keys != shuffles[0] for keys in shuffles):
        raise ValueError(
            "these arrays come from separate runs of a frame's shuffle or join, so their rows are "
            "in different orders; pass the frame and the series themselves"
        )
    arrays = dask.optimize(*[_whole_rows(value, name, given["X"]) for name, value in given.items()])
    blocks = [array.to_delayed(optimize_graph=False).ravel() for array in arrays]
    _require_same_count(dict(zip(given, map(len, blocks), strict=True)))
    return [
        dask.delayed(_in_block)(number, _summarise, settings, *parts)
        for number, parts in enumerate(zip(*blocks, strict=True))
    ]


def _require_same_count(partitions: dict[str, int]) -> None:
    for name, count in partitions.items():
        if count != partitions["X"]:
            raise ValueError(f"X has {partitions['X']} partitions but {name} has {count}")


def _whole_rows(array: Any, name: str, X: Any) -> Any:
    """Return blocks of whole rows, cut like those of `X` where the lengths are known."""
    chunks: dict[int, Any] = dict.fromkeys(range(1, array.ndim), -1)
    if not np.isnan(X.shape[0] + array.shape[0]):
        if array.shape[0] != X.shape[0]:
            raise ValueError(f"X is {X.shape} but {name} is {array.shape}; their rows must match")
        chunks[0] = X.chunks[0]
    return array.rechunk(chunks)


def _in_block(number: int, call: Callable[..., T], *arguments: Any) -> T:
    try:
        return call(*arguments)
    except ValueError as error:
        raise ValueError(f"in block {number}, counting its rows from 0: {error}") from error


def _summarise(settings: dict[str, Any], *batch: Any) -> MomentumRegressor:
    return MomentumRegressor(**settings).partial_fit(*batch)


def _summarise_partition(
    *batch: Any, settings: dict[str, Any], partition_info: Any = None
) -> MomentumRegressor:
    return _in_block(partition_info["number"], _summarise, settings, *batch)
