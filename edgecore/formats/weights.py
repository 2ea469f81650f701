"""A classifier's weights from `.safetensors`, `.npz` and `.npy` files."""

import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from edgecore.aliases import Array, Floats
from edgecore.messages import listed, quoted

MAX_NPZ_BYTES = 2 << 30  # unpacked
_WEIGHT_NAME = re.compile(r"(weights?|kernel|coef|(?<![a-z])w)(?=[_0-9]*$)", re.IGNORECASE)
_CLASS_NAMES = ("classes", "classes_")
_INERT = ("n_features_in_", "n_iter_", "feature_names_in_", "feature_names")


class Weights(NamedTuple):
    """A matrix as its file holds it, with what was found beside it."""

    path: str
    matrix: Array
    rows: str | None  # "classes" or "features", if that is known
    bias: Array | None
    classes: list[Any] | None

    def feature_counts(self) -> list[int]:
        """Return how many features there are, or both possible numbers."""
        height, width = self.matrix.shape
        return {"features": [height], "classes": [width]}.get(self.rows or "", [height, width])

    def oriented(self, n_features: int | None) -> tuple[Array, Array | None]:
        """Return `W`, features by classes, and its bias, given the data's width if it is known."""
        rows = self.rows or _rows_hold("features", "classes", n_features, self.matrix.shape)
        if rows is None:
            raise ValueError(
                f"{self.path}: the weights have shape {self.matrix.shape}, and nothing tells which "
                "way round they are; pass --rows classes (PyTorch, scikit-learn) or --rows features"
            )
        W, bias = self.matrix if rows == "features" else self.matrix.T, self.bias
        if bias is not None and bias.shape != W.shape[1:]:
            raise ValueError(
                f"{self.path}: the weights have {W.shape[1]} classes, but the bias has shape "
                f"{bias.shape}; see --rows and --bias"
            )
        return W, bias


class _Tensors(NamedTuple):
    shapes: dict[str, tuple[int, ...]]
    load: Callable[[str], Array]


def read_weights(
    path: str,
    tensor: str | None,
    bias: str | None,
    rows: str | None,
    classes: list[str] | None,
    ignore_tensors: list[str] | None,
) -> Weights:
    """Read the weights in `path`. The other arguments are the flags of the same names."""
    suffix = Path(path).suffix.lower()
    if suffix not in _OPENERS:
        raise ValueError(f"{path}: weights must be in a .safetensors, .npz, .npy or .onnx file")
    tensors = _OPENERS[suffix](path)
    name = _choose(path, tensors, tensor)
    matrix = _numeric(path, name, tensors.load(name))
    bias_name, offsets = _find_bias(path, tensors, name, bias)
    _require_no_others(path, tensors, name, bias_name, ignore_tensors or [])
    stored = (tensors.load(key).ravel().tolist() for key in _CLASS_NAMES if key in tensors.shapes)
    labels = classes or next(stored, None)
    if rows is None and suffix == ".safetensors":
        rows = "features" if name.endswith("kernel") else "classes"  # Flax, or else PyTorch
    for vector in (offsets, labels):
        if rows is None and vector is not None:
            # Two labels beside a single row or column belong to a two-class model.
            count = 1 if len(vector) == 2 and 1 in matrix.shape else len(vector)
            rows = _rows_hold("classes", "features", count, matrix.shape)
    return Weights(path, matrix, rows, offsets, labels)


def _rows_hold(this: str, other: str, count: int | None, shape: tuple[int, ...]) -> str | None:
    """Return what the rows are, if having `count` of `this` settles it."""
    if shape[0] == shape[1] or count not in shape:
        return None
    return this if count == shape[0] else other


def _choose(path: str, tensors: _Tensors, name: str | None) -> str:
    matrices = [key for key, shape in tensors.shapes.items() if len(shape) == 2 and all(shape)]
    if not matrices:
        raise ValueError(f"{path} holds no matrix of weights")
    # A bias that was saved as a row or a column is no rival to its weights.
    biases = set().union(*map(_bias_names, matrices))
    rivals = [key for key in matrices if key.lower() not in biases]
    if name is None and len(rivals) == 1:
        return rivals[0]
    for key in (name, f"{name}.weight"):
        if key in matrices:
            return key
    problem = "several matrices" if name is None else f"no matrix {quoted(name)}"
    raise ValueError(f"{path} holds {problem}; pass --tensor with one of {listed(matrices)}")


def _layer(weight: str) -> str:
    return weight[: max(weight.rfind("."), weight.rfind("/")) + 1]


def _bias_names(weight: str) -> set[str]:
    """Return the usual names of the bias of `weight`, in lower case."""
    names = [_WEIGHT_NAME.sub(word, weight) for word in ("bias", "b", "intercept")]
    return {name.lower() for name in (*names, f"{_layer(weight)}bias")} - {weight.lower()}


def _could_be_bias(shape: tuple[int, ...], matrix: tuple[int, ...]) -> bool:
    size = math.prod(shape)
    return size in matrix and shape in ((), (size,), (1, size), (size, 1))


def _require_no_others(
    path: str, tensors: _Tensors, weight: str, bias: str | None, ignored: list[str]
) -> None:
    """Refuse tensors that may take part in the answer: a scaler, a norm, a mask or a scale."""
    shapes, layer = tensors.shapes, _layer(weight)
    for pattern in ignored:
        if not any(fnmatchcase(name, pattern) for name in shapes):
            raise ValueError(f"{path} holds no {quoted(pattern)}, only {listed([*shapes])}")
    matrices = [name for name, shape in shapes.items() if len(shape) > 1 and min(shape) > 0]
    layers = [name for name in matrices if _WEIGHT_NAME.search(name)]
    known = {weight.lower(), str(bias).lower(), *_CLASS_NAMES, *_INERT}
    known.update(*map(_bias_names, [weight, *layers]))
    # Where other layers come first, the rows that the user has are this layer's own inputs.
    has_backbone = any(_layer(name) != layer for name in layers)
    per_class = [shapes[bias]] if bias else [(size,) for size in shapes[weight]]
    stem = weight.removesuffix("_orig").removesuffix("_v")

    def matters(name: str) -> bool:
        if name.startswith((f"{stem}_", f"{stem}.", layer or f"{stem}_")):
            return True
        if has_backbone and _layer(name):
            return shapes[name] in per_class
        return _could_be_bias(shapes[name], shapes[weight]) or math.prod(shapes[name]) == 1

    others = [
        name
        for name in shapes
        if name.lower() not in known
        and matters(name)
        and not any(fnmatchcase(name, pattern) for pattern in ignored)
    ]
    if others:
        raise ValueError(
            f"{path} also holds {listed(others)}, which may shape the answer; fold that into the "
            "weights (edgecore.prune does so for a pipeline), or pass --ignore-tensors with "
            "those names if the matrix and its bias alone give the scores"
        )


def _find_bias(
    path: str, tensors: _Tensors, weight: str, name: str | None
) -> tuple[str | None, Array | None]:
    """Return the bias, and its name if it is in the same file."""
    if name == "none":
        return None, None
    matrix = tensors.shapes[weight]
    if name is not None and name.lower().endswith(".npy"):
        return None, _as_bias(name, "the bias", load_array(name), matrix)
    if name is None:
        beside = [
            key
            for key, shape in tensors.shapes.items()
            if key.startswith(_layer(weight))
            and key not in (weight, *_CLASS_NAMES)
            and _could_be_bias(shape, matrix)
        ]
        usual = _bias_names(weight)
        name = next((key for key in (*beside, *tensors.shapes) if key.lower() in usual), None)
        if name is None and beside:
            raise ValueError(
                f"{path}: is the bias one of {listed(beside)}? Pass --bias NAME or --bias none"
            )
        if name is None:
            return None, None
    if name not in tensors.shapes:
        raise ValueError(f"{path} holds no {quoted(name)}, only {listed([*tensors.shapes])}")
    return name, _as_bias(path, name, tensors.load(name), matrix)


def _as_bias(path: str, name: str, array: Array, matrix: tuple[int, ...]) -> Array:
    if not _could_be_bias(array.shape, matrix):
        raise ValueError(
            f"{path}: {name} has shape {array.shape}, which is not one number for each class of "
            f"weights of shape {matrix}; pass --bias NAME or --bias none"
        )
    return _numeric(path, name, array).ravel()


def _numeric(path: str, name: str, array: Array) -> Floats:
    if not (array.dtype.kind in "iuf" or array.dtype.name == "bfloat16"):
        raise ValueError(f"{path}: {name} holds {array.dtype}, not real numbers")
    values = np.array(array, np.float64)
    if not (finite := np.isfinite(values)).all():
        index = [int(i) for i in np.unravel_index(finite.argmin(), values.shape)]
        raise ValueError(f"{path}: {name} is not a finite number at index {index}")
    return values


@contextmanager
def _naming(path: str, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Restate what NumPy and zipfile raise for a damaged or foreign file."""
    errors += (ValueError, EOFError, SyntaxError, TokenError, OverflowError)
    try:
        yield
    except errors as error:
        raise ValueError(f"{path} cannot be read as {kind}: {error}") from None


def load_array(path: str) -> Array:
    """Map a `.npy` file into memory, so that its header cannot claim more than it holds."""
    with _naming(path, ".npy"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def _open_npy(path: str) -> _Tensors:
    array = load_array(path)
    return _Tensors({"weight": array.shape}, lambda name: array)


def _open_npz(path: str) -> _Tensors:
    faults = (zipfile.BadZipFile, zlib.error, RuntimeError)
    with _naming(path, ".npz", *faults), zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_NPZ_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_NPZ_BYTES >> 30} GiB")
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
            for name in archive.namelist()
        }
    if "edgecore" in arrays:
        raise ValueError(f"{path} is an edgecore model already; give the weights that it came from")
    return _Tensors({name: array.shape for name, array in arrays.items()}, arrays.__getitem__)


def _open_safetensors(path: str) -> _Tensors:
    from safetensors import SafetensorError, safe_open

    def load(name: str) -> Array:
        kind = file.get_slice(name).get_dtype()
        if kind == "BF16":
            import ml_dtypes  # noqa: F401  (it teaches NumPy the type)
        elif kind not in ("F16", "F32", "F64"):
            raise ValueError(f"{path}: {name} is {kind}; quantised weights are not supported")
        return np.asarray(file.get_tensor(name))

    open(path, "rb").close()  # words a missing or forbidden file as for any other format
    with _naming(path, ".safetensors", SafetensorError):
        file: Any = safe_open(path, "numpy")
    names = file.keys()
    return _Tensors({name: tuple(file.get_slice(name).get_shape()) for name in names}, load)


_OPENERS = {".npy": _open_npy, ".npz": _open_npz, ".safetensors": _open_safetensors}
