from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from edgecore.inputs.columns import Names
from edgecore.kernels._model import Model

_Floats = NDArray[np.float64]

class Network(Model):
    rechecks: list[int]
    def __init__(
        self,
        layers: Sequence[tuple[_Floats, _Floats]],
        kept: NDArray[np.intp],
        n_columns: int,
        names: Names | None,
        origin: _Floats | None,
        rule: Callable[[list[float], list[float]], int],
    ) -> None: ...
    def apply(self, X: object, columns: object, name: str, *, softmax: bool = False) -> _Floats: ...
    def parameters(self) -> tuple[_Floats, None, _Floats]: ...
