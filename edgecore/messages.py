"""Names and values as the one-line messages show them."""

import unicodedata
import warnings
from collections.abc import Sequence

LONGEST_QUOTE = 60
LONGEST_LIST = 40
# What each optional package is for, and the extra that installs it.
EXTRAS = {
    "dask": ("edgecore.dask", "dask"),
    "filelock": ("writing over a model on Windows", "tables"),
    "matplotlib": ("plotting", "plot"),
    "ml_dtypes": ("reading bfloat16 weights", "tables"),
    "onnx": ("reading ONNX", "onnx"),
    "pyarrow": ("reading tables", "tables"),
    "safetensors": ("reading .safetensors", "tables"),
}


def lacking(package: str) -> ImportError:
    """Return the error that says how to install an optional package."""
    job, extra = EXTRAS[package]
    return ImportError(
        f'{job} needs {package}; in the edgecore folder run: pip install ".[{extra}]"'
    )


def name_key(name: str) -> str:
    """Return what column names are matched by: case and padding do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def warn(message: str) -> None:
    """Report `message` on standard error, once the command has succeeded."""
    warnings.warn(message, stacklevel=2)


def printable(text: str) -> str:
    """Spell out control characters, so that a file's content cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_text(label: object) -> str:
    """Return a class label or a cell as text. NumPy files may hold them as bytes."""
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def quoted(text: str) -> str:
    """Return `text` in double quotes, cut short if it is long."""
    return f'"{text[:LONGEST_QUOTE]}{"..." * (len(text) > LONGEST_QUOTE)}"'


def listed(names: Sequence[str]) -> str:
    """Return `names` quoted and joined, with the middle of a long list left out."""
    shown = [quoted(name) for name in names]
    if len(shown) > LONGEST_LIST:
        shown[10:-5] = [f"... {len(shown) - 15} more ..."]
    return ", ".join(shown)


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
