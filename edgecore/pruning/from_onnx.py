"""Read an ONNX graph of dense layers, as PyTorch and skl2onnx write one."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from edgecore.pruning.layers import ENDS, Layers
from edgecore.pruning.source import Source

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_PASSING = ("Identity", "Dropout", "Flatten", "Reshape", "Cast")


def read_graph(given: Any) -> Source:
    """Return the classifier in an ONNX file or `ModelProto`."""
    name = os.fspath(given) if isinstance(given, (str, os.PathLike)) else "the ONNX model"
    try:
        model = given if isinstance(given, onnx.ModelProto) else onnx.load(name, format="protobuf")
        return _Reader(model.graph).source()
    except (DecodeError, onnx.checker.ValidationError, LookupError, TypeError) as error:
        raise ValueError(f"{name} cannot be read as an ONNX network: {error!r}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


class _Reader:
    """Follows the one value that runs from the graph's input to its scores."""

    def __init__(self, graph: Any) -> None:
        self._graph, self._layers = graph, Layers()
        self._constants = {cells.name: numpy_helper.to_array(cells) for cells in graph.initializer}
        inputs = [value.name for value in graph.input if value.name not in self._constants]
        if len(inputs) != 1:
            raise ValueError(f"it has {len(inputs)} inputs, but must take one matrix of rows")
        self._value, self._classes = inputs[0], None
        self._roles: dict[str, str] = {}  # of the values from the scores on
        self._widths: list[int] = []  # that the rows are reshaped to before the next dense layer

    def source(self) -> Source:
        for node in self._graph.node:
            options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
            if node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
                raise _refuse(node)
            if node.op_type == "Constant" and "value" in options:
                self._constants[node.output[0]] = numpy_helper.to_array(options["value"])
            elif node.op_type in ("Identity", "Transpose") and node.input[0] in self._constants:
                cells = self._constants[node.input[0]]
                turned = node.op_type == "Transpose"
                self._constants[node.output[0]] = (
                    cells.transpose(options.get("perm")) if turned else cells
                )
            elif self._roles or node.op_type == "ArgMax":
                self._roles = self._roles or {self._value: "scores"}
                self._roles[node.output[0]] = self._role(node, options)
            else:
                self._add(node, options)
                self._value = node.output[0]
        if not {value.name for value in self._graph.output} & {self._value, *self._roles}:
            raise ValueError("its output is not that of its last layer")
        return self._layers.source()._replace(classes=self._classes)

    def _add(self, node: Any, options: dict[str, Any]) -> None:
        kind, layers = node.op_type, self._layers
        given = [name for name in node.input if name]
        if kind in ("Add", "Mul") and given[-1] == self._value:
            given.reverse()
        if given[:1] != [self._value] or not all(name in self._constants for name in given[1:]):
            raise _refuse(node, "on a branch of its own")
        others = [self._constants[name].astype(np.float64) for name in given[1:]]
        if kind in ("MatMul", "Gemm") and others[0].ndim == 2 and not options.get("transA"):
            W = options.get("alpha", 1) * (others[0].T if options.get("transB") else others[0])
            if set(self._widths) - {len(W), -1, 0}:
                raise ValueError(f"rows are reshaped to {self._widths[0]} before {len(W)} inputs")
            self._widths = []
            bias = options.get("beta", 1) * _per_column(node, others[1]) if others[1:] else None
            layers.dense(W, bias)
        elif kind in _ARITHMETIC:
            cells = _per_column(node, others[0])
            steps = {"Add": (1, cells), "Sub": (1, -cells), "Mul": (cells, 0)}
            layers.scale(*steps.get(kind) or (1 / cells, 0))
        elif kind == "Scaler":
            factors = np.array(options.get("scale", 1.0))
            layers.scale(factors, -factors * np.array(options.get("offset", 0.0)))
        elif kind == "BatchNormalization" and not options.get("training_mode"):
            gain, offset, mean, variance = others
            layers.normalise(mean, variance + options.get("epsilon", 1e-5), gain, offset)
        elif kind == "Relu":
            layers.relu()
        elif kind in ENDS and options.get("axis", 1) in (1, -1):
            layers.end(ENDS[kind])
            self._roles[node.output[0]] = "second" if kind == "Sigmoid" else "scores"
        elif kind == "Reshape" and len(others[0]) == 2:
            self._widths.append(int(others[0][1]))
        elif not (
            (kind == "Cast" and options["to"] in (TensorProto.FLOAT, TensorProto.DOUBLE))
            or (kind == "Flatten" and options.get("axis", 1) == 1)
            or (kind in ("Identity", "Dropout") and not np.any(others[1:]))
        ):
            raise _refuse(node)

    def _role(self, node: Any, options: dict[str, Any]) -> str:
        """Follow the scores to a label: the class of the highest, by name or by position."""
        kind, first = node.op_type, self._constants.get(node.input[0])
        roles = [self._roles.get(name) for name in node.input]
        if kind in (*_PASSING, "ZipMap") and roles[0]:
            return roles[0]
        if kind == "Sub" and roles == [None, "second"] and np.all(first == 1):
            return "first"
        if kind == "Concat" and roles == ["first", "second"]:
            return "scores"
        if kind == "ArgMax" and roles == ["scores"] and options.get("axis", 0) in (1, -1):
            return "position"
        if kind == "ArrayFeatureExtractor" and roles == [None, "position"] and first is not None:
            self._classes = np.array(first.ravel().tolist())  # type: ignore[assignment]
            return "label"
        raise _refuse(node, "after its scores")


def _per_column(node: Any, cells: Any) -> Any:
    if cells.ndim and cells.size != cells.shape[-1]:
        raise _refuse(node, f"of the shape {cells.shape}")
    return cells.ravel()


def _refuse(node: Any, how: str = "") -> ValueError:
    what = " ".join(filter(None, [node.op_type, node.name and repr(node.name), how]))
    return ValueError(
        f"cannot prune a graph with {what}; it must be a chain of dense layers, scalings and ReLU"
    )
