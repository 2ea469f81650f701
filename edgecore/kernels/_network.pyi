from collections.abc import Callable, Sequence

from edgecore.aliases import Floats, Indices
from edgecore.inputs.columns import Names
from edgecore.kernels._model import Model

class Network(Model):
    rechecks: list[int]
    def __init__(
        self,
        layers: Sequence[tuple[Floats, Floats]],
        kept: Indices,
        n_columns: int,
        names: Names | None,
        origin: Floats | None,
        rule: Callable[[list[float], list[float]], int],
    ) -> None: ...
    def apply(self, X: object, columns: object, name: str, *, softmax: bool = False) -> Floats: ...
    def parameters(self) -> tuple[Floats, None, Floats]: ...
