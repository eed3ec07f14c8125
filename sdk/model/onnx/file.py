"""Reads a .onnx file, with the weights that it keeps beside it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from armsdk.errors import InputError
from armsdk.model.dependencies import Dependencies
from armsdk.model.onnx.nms import cut_before_nms
from armsdk.stages.heads import Suppression

_OLDEST_CONVERTED, _RAISED_TO = 9, 13
_OLDEST_RUN = 7  # By ONNX Runtime.


@dataclass(frozen=True)
class OnnxPort:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]  # An open size goes by its name.


@dataclass(frozen=True)
class OnnxFile:
    model: Any  # A ModelProto, whole and without local functions.
    original: Any  # The same in the file's own opset, if ONNX Runtime runs that.
    opset: int
    inputs: tuple[OnnxPort, ...]
    outputs: tuple[OnnxPort, ...]
    dependencies: Dependencies
    suppression: Suppression | None

    @property
    def weight_bytes(self) -> int:
        stored = self.model.graph.initializer
        return sum(math.prod(t.dims) * _dtype(t.data_type).itemsize for t in stored)


def read_onnx(path: Path) -> OnnxFile:
    model = _parse(path)
    weight_files = list(_weight_files(model, path))
    for beside in weight_files:
        if not beside.is_file():
            raise InputError(f"{path} keeps its weights in {beside}, which is missing.")
    try:
        onnx.load_external_data_for_model(model, str(path.absolute().parent))
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        suppression = cut_before_nms(model)
        stored = {tensor.name for tensor in model.graph.initializer}
        inputs = tuple(_port(value) for value in model.graph.input if value.name not in stored)
        outputs = tuple(map(_port, model.graph.output))
    except (KeyError, OSError, RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path} is damaged: {first_line(error)}") from None
    opset = max(entry.version for entry in model.opset_import if is_standard(entry.domain))
    raised = _with_newer_opset(model, path, opset) if opset < _OLDEST_CONVERTED else model
    if not inputs:
        raise InputError(f"{path} has no inputs. A model needs at least one tensor.")
    return OnnxFile(
        model=raised,
        original=model if opset >= _OLDEST_RUN else raised,
        opset=opset if raised is model else _RAISED_TO,
        inputs=inputs,
        outputs=outputs,
        dependencies=Dependencies.on([path, *weight_files]),
        suppression=suppression,
    )


def _with_newer_opset(model: Any, path: Path, opset: int) -> Any:
    try:
        raised = onnx.version_converter.convert_version(model, _RAISED_TO)
    except Exception as error:  # It has an error class for each of its steps.
        raise InputError(
            f"{path} has opset {opset}, which onnx's converter cannot raise: {first_line(error)}. "
            f"Export it with opset {_OLDEST_CONVERTED} or later."
        ) from None
    raised.ir_version = max(raised.ir_version, onnx.IR_VERSION_2020_5_8)
    return raised


def walk(graph: Any) -> Iterator[Any]:
    """Its nodes in order, each after those of the graphs inside it."""
    for node in graph.node:
        for attribute in node.attribute:
            yield from walk(attribute.g) if attribute.HasField("g") else ()
        yield node


def is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]


def _parse(path: Path) -> Any:
    foreign = InputError(f"{path} is cut short or not an ONNX model. Export or copy it again.")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except DecodeError:
        raise foreign from None
    # Any prefix of a message that ends between two fields is a message too.
    if not model.graph.output or not any(is_standard(entry.domain) for entry in model.opset_import):
        raise foreign
    return model


def _weight_files(model: Any, path: Path) -> set[Path]:
    attributes = (attribute.t for node in walk(model.graph) for attribute in node.attribute)
    entries = (
        e for tensor in (*model.graph.initializer, *attributes) for e in tensor.external_data
    )
    return {path.parent / entry.value for entry in entries if entry.key == "location"}


def _port(value: Any) -> OnnxPort:
    if not value.type.HasField("tensor_type"):
        raise InputError(f"{value.name!r} is not a tensor, and firmware takes and gives no other.")
    tensor = value.type.tensor_type
    shape = tuple(
        size.dim_value if size.dim_value > 0 else size.dim_param or f"{value.name}[{axis}]"
        for axis, size in enumerate(tensor.shape.dim)
    )
    return OnnxPort(value.name, _dtype(tensor.elem_type), shape)


def _dtype(code: int) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
