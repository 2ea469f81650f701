from edgecore.aliases import Floats

def store_errors(
    along: Floats, least: float, sigma: Floats, out: Floats, more: Floats | None = None
) -> None: ...
