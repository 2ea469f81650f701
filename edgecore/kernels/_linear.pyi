from edgecore.aliases import Floats, Mask
from edgecore.kernels._model import Model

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
        used: Mask | None = None,
    ) -> Floats: ...
    def parameters(self) -> tuple[Floats, Floats, Floats]: ...
