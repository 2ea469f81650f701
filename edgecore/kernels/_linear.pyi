import numpy as np
from numpy.typing import NDArray

from edgecore.kernels._model import Model

_Floats = NDArray[np.float64]

LAYOUTS: tuple[str, ...]

class Linear(Model):
    layout: str | None
    def apply(
        self,
        X: object,
        columns: object,
        name: str,
        flat: bool = False,
        softmax: bool = False,
        used: NDArray[np.bool_] | None = None,
    ) -> _Floats: ...
    def parameters(self) -> tuple[_Floats, _Floats, _Floats]: ...
