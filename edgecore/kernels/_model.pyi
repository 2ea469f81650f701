from edgecore.aliases import Indices
from edgecore.inputs.columns import Columns, Found

class Model:
    n_columns: int
    n_outputs: int
    def find(self, X: object, columns: Columns | None, name: str) -> Found: ...
    def label(self, X: object, columns: Columns | None = None) -> Indices: ...
