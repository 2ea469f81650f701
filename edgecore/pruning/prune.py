"""`prune`: from weights or a trained model to a `PrunedClassifier`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from edgecore.aliases import Indices
from edgecore.classifier import PrunedClassifier
from edgecore.kernels._scheduler import default_floats
from edgecore.pruning.importers import read_source
from edgecore.pruning.ranking import Ranking
from edgecore.pruning.source import Source

if TYPE_CHECKING:
    from edgecore.pruning.recovery import Recovery


@default_floats
def prune(
    source: object,
    ratio: float | Sequence[float],
    *,
    bias: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    calibration: ArrayLike | None = None,
    groups: Iterable[Hashable] | None = None,
) -> PrunedClassifier:
    """Remove the least important `ratio` of a classifier's features, and of its hidden units.

    Args:
        source: Weights `W` (one row per feature, one column per class), a fitted scikit-learn
            linear classifier or `MLPClassifier`, alone or after affine steps, a `torch.nn.Linear`
            or `Sequential`, or an ONNX file.
        ratio: The fraction of each layer's rows to remove, in [0, 1]. A list gives one for the
            features and one for each hidden layer.
        bias: One number per class, for bare weights.
        classes: One label per class, if the source has none.
        feature_names: One name per feature, if the source has none.
        calibration: Typical input rows, without labels. The features that the others can best
            replace then go, and the rest are refitted to the source's outputs. Without rows,
            those of smallest L1 norm go, times their deviation if a pipeline starts with a
            `StandardScaler`; `False` ranks by the L1 norm even then.
        groups: Each feature's sensor. A sensor's features go together; `ratio` counts sensors.
    """
    read = read_source(source, bias, classes, feature_names)
    return pruner(read, calibration, number_sensors(groups, len(read.W))).prune(ratio)


def pruner(
    source: Source, calibration: ArrayLike | None, sensors: Indices | None
) -> Ranking | Recovery:
    """Return the method that `calibration` asks for."""
    if calibration is True:
        raise ValueError("calibration must be typical input rows, or False for none")
    if calibration is False:
        return Ranking(source._replace(deviations=None, estimator=None), sensors)
    if calibration is None:
        return Ranking(source, sensors)
    from edgecore.pruning.recovery import Recovery

    return Recovery(*source.named_by(calibration, "calibration"), sensors)


def number_sensors(groups: Iterable[Hashable] | None, n_features: int) -> Indices | None:
    """Number each column's sensor in order of first appearance, which is how ties are broken."""
    if groups is None:
        return None
    if isinstance(groups, (str, dict, set)):
        raise TypeError(f"groups must list each column's sensor, not be a {type(groups).__name__}")
    numbers: dict[Hashable, int] = {}
    sensors = []
    for column, group in enumerate(groups.tolist() if hasattr(groups, "tolist") else groups):
        if not isinstance(group, Hashable) or group is None or group != group:
            raise ValueError(f"groups needs one sensor per column; column {column} has {group!r}")
        sensors.append(numbers.setdefault(group, len(numbers)))
    if len(sensors) != n_features:
        raise ValueError(f"groups has {len(sensors)} entries but there are {n_features} features")
    return np.array(sensors, dtype=np.intp)
