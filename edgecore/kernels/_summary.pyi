from edgecore.aliases import Floats

_Parts = tuple[tuple[float, Floats], ...]

MAX_SIDE: int
ROUNDING_LIMIT: float
HOLDING_LIMITS: tuple[float, float]

class Summary:
    n_features: int
    n_targets: int
    width: int
    count: int
    weight: float
    effective: float
    table: Floats
    parts: _Parts | None
    def __init__(
        self, d: int, t: int, count: int, weight: float, parts: _Parts | None, /
    ) -> None: ...

def is_wide(rows: int, features: int) -> bool: ...
def require_room(n_rows: int, n_features: int, n_targets: int = 1) -> None: ...
def merge(a: Summary, b: Summary) -> Summary: ...
def has_rounding(summary: Summary) -> bool: ...
def has_narrowed(recent: Summary, lasting: Summary | None) -> bool: ...
