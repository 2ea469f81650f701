from typing import Any

from edgecore.aliases import Floats
from edgecore.inputs.columns import Columns, Names
from edgecore.kernels._linear import Linear
from edgecore.summary import Summary
from edgecore.training.solve import Settings
from edgecore.training.statistics import Errors

class Training:
    summary: Summary
    lasting: Summary | None
    n_features: int
    dropped: int
    flat: bool
    names: Names | None
    target_names: Names | None
    errors: tuple[Linear, Errors] | None
    def __init__(self, summary: Summary, dropped: int, flat: bool, *rest: Any) -> None: ...
    def faded(self, factor: float) -> Training: ...
    def plus(self, other: Training) -> Training: ...
    def predictor(self, settings: Settings) -> Linear: ...
    def predict(
        self, settings: Settings, X: object, columns: Columns | None, name: str
    ) -> Floats: ...
    def score(self, settings: Settings, *batch: object) -> float: ...

def require_same_columns(a: Training, b: Training) -> None: ...
def read_batch(earlier: Training | None, *batch: object) -> Training: ...
def train_and_predict(settings: Settings, *arrays: object) -> Floats: ...
