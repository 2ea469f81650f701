"""A model's plain values to and from the bytes of its file. docs/model-files.md is the format."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import struct
import sys
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib import format as npy

from edgecore.aliases import Array, Floats, Indices
from edgecore.formats.files import replacing

VERSION = 2

_HEADER = "edgecore"  # the first member, so a file's first bytes tell whether it is ours
_SIGNATURE = re.compile(rb"PK\x03\x04.{22}\x0c\x00..edgecore\.npy", re.DOTALL)
_SIGNATURE_BYTES = 42
_DIGEST_BYTES = 64
_NPY_HEADER_BYTES = 256
_DTYPES = r"\|b1|\|[iu]1|<[iu][248]|<f[248]|<U[1-9]\d*|\|S[1-9]\d*"
# What zipfile, json, NumPy and the models' own checks raise on bytes that save did not write.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    EOFError,
    RuntimeError,
    SyntaxError,
    Warning,  # where warnings are errors
    struct.error,
    tokenize.TokenError,
    zipfile.BadZipFile,
)

Values = dict[str, Any]
_Arrays = dict[str, Array]
_Path = str | os.PathLike[str]


def write(path: _Path, data: bytes) -> None:
    """Write `data` to exactly `path`. On any failure a file already there stays whole."""
    with replacing(path) as file:
        file.write(data)


def read(path: _Path) -> bytes:
    """Return a model file's bytes, without reading far into a file of another kind."""
    with open(path, "rb") as file:
        start = file.read(_SIGNATURE_BYTES)
        if not _SIGNATURE.match(start):
            raise ValueError(f"{path} is not an edgecore model file")
        return start + file.read()


def encode(kind: str, values: Values) -> bytes:
    """Return the file of a "classifier" or a "regressor" with these values."""
    header, arrays = (_classifier_parts if kind == "classifier" else _regressor_parts)(**values)
    text = json.dumps({"version": VERSION, "kind": kind, **header}).encode()
    members: dict[str, Any] = {_HEADER: np.frombuffer(text, np.uint8)}
    for name, array in arrays.items():
        members[name] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    buffer = io.BytesIO()
    np.savez(buffer, **members)
    # A zip file ends with the length of its comment. Ours is the digest of all before it.
    buffer.seek(-2, os.SEEK_END)
    buffer.write(_DIGEST_BYTES.to_bytes(2, "little"))
    buffer.write(_digest(buffer.getbuffer()))
    return buffer.getvalue()


def decode(data: bytes, source: _Path) -> tuple[str, Values]:
    """Return the kind and values that `encode` was given. Errors name the `source`."""
    with checking(source):
        file = _Archive(data)
        version, kind = file.field("version", int), file.header.get("kind")
        if version < 1:
            raise ValueError("its version is not valid")
        if version <= VERSION:
            if _digest(memoryview(data)[:-_DIGEST_BYTES]) != data[-_DIGEST_BYTES:]:
                raise ValueError("its checksum does not match")
            if kind not in ("classifier", "regressor"):
                raise ValueError("its kind of model is not known")
            return kind, (_read_classifier if kind == "classifier" else _read_regressor)(file)
    raise ValueError(
        f"{source} is from a newer edgecore: its format is version {version} and this release "
        f"reads up to version {VERSION}; upgrade edgecore"
    )


@contextmanager
def checking(source: _Path) -> Iterator[None]:
    """Report whatever goes wrong with a file's contents as damage to it."""
    try:
        yield
    except _MALFORMED as error:
        raise ValueError(f"{source} is truncated or altered: {error}") from error


def holds(classes: Array) -> bool:
    """Tell whether a file gives these classes back with their dtype."""
    return bool(re.fullmatch(_DTYPES, classes.dtype.str))


def _digest(data: memoryview) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


class _Archive:
    """A file's header fields and members, each checked as it is taken."""

    def __init__(self, data: bytes) -> None:
        self._zip, self._size = zipfile.ZipFile(io.BytesIO(data)), len(data)
        self.header = json.loads(self.member(_HEADER, r"\|u1", 1).tobytes())

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._zip.namelist()

    def member(self, name: str, dtypes: str, ndim: int) -> Array:
        """Return an array as a view of bytes that the file holds, whatever its header claims."""
        info = self._zip.getinfo(f"{name}.npy")
        if info.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        data = self._zip.read(info)
        start = io.BytesIO(data[:_NPY_HEADER_BYTES])
        if start.read(npy.MAGIC_LEN) != npy.magic(1, 0):
            raise ValueError(f"{name} is not an array")
        shape, by_column, dtype = npy.read_array_header_1_0(start)
        if by_column or not re.fullmatch(dtypes, dtype.str):
            raise ValueError(f"{name} is not an array of the right type")
        # An empty array takes no bytes, but another member has an entry for each of its columns.
        if len(shape) != ndim or not all(0 <= length <= self._size for length in shape):
            raise ValueError(f"{name} has the wrong shape")
        return np.frombuffer(data, dtype, offset=start.tell()).reshape(shape)

    def floats(self, name: str, ndim: int) -> Floats:
        array = self.member(name, "<f8", ndim)
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        return array

    def field(self, name: str, *types: type) -> Any:
        if type(self.header[name]) not in types:
            raise ValueError(f"{name} has the wrong type")
        return self.header[name]

    def names(self, field: str, count: int) -> tuple[str, ...] | None:
        names = self.field(field, list, type(None))
        if names is None:
            return None
        if not (
            all(type(name) is str for name in names) and len(set(names)) == len(names) == count
        ):
            raise ValueError(f"{field} is not a list of {count} different names")
        return tuple(names)


def _classifier_parts(
    weights: Floats,
    bias: Floats,
    kept: Indices,
    n_features: int,
    classes: Array | None,
    feature_names: tuple[str, ...] | None,
    means: Floats | None,
    probabilities: bool,
    hidden: tuple[tuple[Floats, Floats], ...],
) -> tuple[Values, _Arrays]:
    labels = np.arange(len(bias)) if classes is None else classes
    if labels.dtype.kind in "OT":  # Python objects and NumPy's strings of any length
        given, labels = labels.tolist(), np.array(labels.tolist())
        if labels.ndim != 1 or labels.tolist() != given:
            labels = labels.astype(object)
    if not holds(labels.astype(labels.dtype.newbyteorder("<"))):
        raise ValueError("to be saved, the classes must be all numbers or all strings")
    # A mask, not indices: the file then holds a byte for every feature that it claims.
    mask = np.zeros(n_features, dtype=bool)
    mask[kept] = True
    arrays = {"kept": mask, "weights": weights, "bias": bias, "classes": labels}
    if means is not None:
        arrays["means"] = means
    for number, layer in enumerate(hidden):
        arrays[f"weights_{number}"], arrays[f"bias_{number}"] = layer
    return {
        "feature_names": feature_names,
        "probabilities": bool(probabilities),
        "hidden": len(hidden),
    }, arrays


def _read_classifier(file: _Archive) -> Values:
    mask, classes = file.member("kept", r"\|b1", 1), file.member("classes", _DTYPES, 1)
    if classes.dtype.kind == "U" and (classes.view("<u4") > sys.maxunicode).any():
        raise ValueError("classes is not Unicode")
    return {
        "weights": file.floats("weights", 2),
        "bias": file.floats("bias", 1),
        "kept": np.flatnonzero(mask),
        "n_features": len(mask),
        "classes": classes,
        "feature_names": file.names("feature_names", len(mask)),
        "means": file.floats("means", 1) if "means" in file else None,
        "probabilities": file.field("probabilities", bool),
        "hidden": [
            (file.floats(f"weights_{number}", 2), file.floats(f"bias_{number}", 1))
            for number in range(file.field("hidden", int) if file.header["version"] > 1 else 0)
        ],
    }


def _regressor_parts(
    summary: _Arrays, lasting: _Arrays | None, **header: Any
) -> tuple[Values, _Arrays]:
    _require_json(header["metadata"], 0)
    return header, summary | {f"lasting_{name}": array for name, array in (lasting or {}).items()}


def _require_json(value: object, depth: int) -> None:
    """Refuse notes that would not come back as they are."""
    if depth > 100:
        raise ValueError("metadata_ may be nested at most 100 deep, and may not contain itself")
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"metadata_ has the key {key!r}, but JSON's keys are strings")
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            _require_json(item, depth + 1)
    elif not isinstance(value, (str, int, float, type(None))):
        raise TypeError(f"metadata_ may hold only JSON's types, not {type(value).__name__}")


def _read_summary(file: _Archive, prefix: str) -> _Arrays:
    square = "rows" if f"{prefix}rows" in file else "correlation"
    vectors = ["weight", "mean", "mean_rest", "std", *["effective"] * (file.header["version"] > 1)]
    return {
        "counts": file.member(f"{prefix}counts", "<i8", 1),
        **{name: file.floats(prefix + name, 1) for name in vectors},
        square: file.floats(prefix + square, 2),
    }


def _read_regressor(file: _Archive) -> Values:
    summary = _read_summary(file, "")
    d, t, _ = summary["counts"].tolist()
    dropped, flat = file.field("dropped", int), file.field("flat", bool)
    lasting = _read_summary(file, "lasting_") if "lasting_counts" in file else None
    if dropped < 0 or (flat and t > 1) or (lasting and lasting["counts"][:2].tolist() != [d, t]):
        raise ValueError("its header contradicts its arrays")
    return {
        "feature_names": file.names("feature_names", d),
        "target_names": file.names("target_names", t),
        "flat": flat,
        "dropped": dropped,
        "settings": file.field("settings", dict),
        "metadata": file.field("metadata", dict),
        "log": file.field("log", dict) if file.header["version"] > 1 else None,
        "record": file.field("record", list) if "record" in file.header else [],
        "summary": summary,
        "lasting": lasting,
    }
