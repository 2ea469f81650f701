from collections.abc import Callable

from numpy.typing import ArrayLike

from edgecore.aliases import Array, Floats, Indices
from edgecore.inputs.columns import Columns, Names
from edgecore.kernels._linear import Linear
from edgecore.kernels._model import Model

def screen_names() -> list[str]: ...
def is_contiguous_floats(W: object) -> bool: ...
def select_rows(
    W: Array, count: int, rule: Callable[[list[float], int], list[int]]
) -> Indices | None: ...

class Labeller(Model):
    linear: Linear
    handovers: int
    def __init__(
        self,
        W: Array,
        rows: Indices,
        kept: Indices,
        n_columns: int,
        bias: Floats | None,
        rule: Callable[[list[float], list[float]], int],
        planned_rows: int,
        names: Names | None = None,
        screen: str | None = None,
    ) -> None: ...
    def winners(self) -> list[str]: ...

class Predicting:
    _labeller: Model
    _classes: Array | None
    def predict(self, X: ArrayLike, *, columns: Columns | None = None) -> Array: ...
