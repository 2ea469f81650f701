"""Run the examples and the Python blocks of the manual."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
OPTIONAL = {"dask", "distributed", "matplotlib", "pandas", "pyarrow", "safetensors", "sklearn"}
OPTIONAL |= {"statsmodels", "torch"}


def code_of(path):
    """Return a file's Python, with prose blanked so that tracebacks give the file's own lines."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".py":
        return text
    pieces = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```)", text)
    return "".join(
        piece if index % 2 else "\n" * piece.count("\n") for index, piece in enumerate(pieces)
    )


def packages_used(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (part for alias in node.names for part in alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            yield from node.module.split(".")
        elif isinstance(node, ast.Attribute) and node.attr == "plot":
            yield "matplotlib"
        elif isinstance(node, ast.keyword) and node.arg == "as_frame":
            yield "pandas"


PAGES = [*ROOT.glob("examples/*.py"), *ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize(
    "path",
    sorted(path for path in PAGES if code_of(path).strip()),
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_the_code_runs(path, tmp_path, monkeypatch):
    tree = ast.parse(code_of(path), str(path))
    for package in OPTIONAL.intersection(packages_used(tree)):
        if find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
    monkeypatch.chdir(tmp_path)
    exec(compile(tree, str(path), "exec"), {"__name__": "__main__"})
