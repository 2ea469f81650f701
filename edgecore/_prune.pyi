from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgecore.inputs.columns import Columns, Names
from edgecore.kernels._linear import Linear
from edgecore.kernels._model import Model

_Indices = NDArray[np.intp]

def screen_names() -> list[str]: ...
def is_contiguous_floats(W: object) -> bool: ...
def select_rows(
    W: NDArray[Any], count: int, rule: Callable[[list[float], int], list[int]]
) -> _Indices | None: ...

class Labeller(Model):
    linear: Linear
    handovers: int
    def __init__(
        self,
        W: NDArray[Any],
        rows: _Indices,
        kept: _Indices,
        n_columns: int,
        bias: NDArray[np.float64] | None,
        rule: Callable[[list[float], list[float]], int],
        planned_rows: int,
        names: Names | None = None,
        screen: str | None = None,
    ) -> None: ...
    def winners(self) -> list[str]: ...

class Predicting:
    _labeller: Model
    _classes: NDArray[Any] | None
    def predict(self, X: ArrayLike, *, columns: Columns | None = None) -> NDArray[Any]: ...
