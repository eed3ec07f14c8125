"""The nodes of a graph for fixed input shapes, with all that does not depend on values folded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator

from armsdk.errors import InputError
from armsdk.model.onnx.file import OnnxFile, first_line, is_standard
from armsdk.model.onnx.operators import CONVERTERS
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array

# A computed tensor by its name, a constant, or None for an optional input that is left out.
Operand: TypeAlias = str | Array | None

_OF_SHAPES = ("Shape", "Size")
_QUANTIZED = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinear", "Integer")


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    kind: str
    operands: tuple[Operand, ...]
    outputs: tuple[str, ...]
    # Its attributes, and the inputs that only set it up, by their names in the specification.
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        return [operand for operand in self.operands if isinstance(operand, str)]

    def apply(self, operands: Sequence[Any]) -> list[torch.Tensor]:
        results = CONVERTERS[self.kind].function(*operands, **self.settings)
        return list(results) if isinstance(results, tuple | list) else [results]


@dataclass(frozen=True)
class Nodes:
    inputs: tuple[str, ...]
    outputs: tuple[Operand, ...]
    nodes: list[Node]
    shapes: dict[str, tuple[int, ...]]  # Of each computed tensor.


def refuse_unknown_operators(file: OnnxFile) -> None:
    """All at once, before any work. What only has constants and shapes needs no converter."""
    varying = {port.name for port in file.inputs}
    unknown: dict[str, str] = {}
    for node in file.model.graph.node:
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if not is_standard(node.domain):
            unknown.setdefault(f"{node.domain}.{node.op_type}", _name_of(node))
        elif not has_body and (node.op_type in _OF_SHAPES or varying.isdisjoint(node.input)):
            continue
        elif node.op_type not in CONVERTERS and node.op_type not in ("Identity", "If"):
            unknown.setdefault(node.op_type, _name_of(node))
        varying.update(filter(None, node.output))
    if any(part in kind for kind in unknown for part in _QUANTIZED):
        raise InputError(
            f"The model is quantized already ({', '.join(unknown)}). Give the float .onnx, which "
            "armsdk quantizes for the NPU, or an int8 .tflite."
        )
    if unknown:
        listed = ", ".join(f"{kind} (node {name!r})" for kind, name in unknown.items())
        raise InputError(
            f"armsdk cannot convert {listed}. Export the model without, or end it before that and "
            "do the rest in your code."
        )


def read_nodes(file: OnnxFile, specs: Sequence[TensorSpec]) -> Nodes:
    names = tuple(port.name for port in file.inputs)
    folder = _Folder(file.opset)
    for name, spec in zip(names, specs, strict=True):
        folder.computed[name] = torch.empty(spec.shape, dtype=torch_type(spec.dtype), device="meta")
    folder.add_graph(file.model.graph)
    outputs = tuple(folder.operand(port.name) for port in file.outputs)
    shapes = {name: tuple(tensor.shape) for name, tensor in folder.computed.items()}
    return Nodes(names, outputs, folder.nodes, shapes)


def torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def as_argument(kind: str, operands: Sequence[Operand], position: int) -> Any:
    """A constant as a converter takes it: a number where PyTorch code would have one."""
    constant = operands[position]
    if not isinstance(constant, np.ndarray):
        return None
    if constant.ndim == 0 and position in CONVERTERS[kind].numbers:
        return constant.item()
    return torch.tensor(constant)


class _Folder:
    def __init__(self, opset: int) -> None:
        self.nodes: list[Node] = []
        self.computed: dict[str, torch.Tensor] = {}  # Without data: only shapes and types.
        self._known: dict[str, Operand] = {"": None}  # Constants, and other names of a tensor.
        self._opset = opset

    def operand(self, name: str) -> Operand:
        return name if name in self.computed else self._known[name]

    def add_graph(self, graph: Any) -> None:
        self._known |= {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        for stored in graph.node:
            try:
                self._add(stored, [self.operand(name) for name in stored.input])
            except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
                place = f"{stored.op_type} (node {_name_of(stored)!r})"
                raise InputError(f"armsdk cannot convert {place}: {first_line(error)}") from error

    def _add(self, stored: Any, operands: list[Operand]) -> None:
        kind, first = stored.op_type, next(iter(operands), None)
        if kind in _OF_SHAPES and isinstance(first, str):
            operands = [np.broadcast_to(0, self.computed[first].shape)]
        elif kind == "CastLike" and isinstance(like := operands[1], str):
            operands[1] = torch.empty(0, dtype=self.computed[like].dtype).numpy()

        results: list[Operand]
        if kind == "If":
            results = self._add_branch(stored, first)
        elif kind == "Identity":
            results = [first]
        elif any(isinstance(operand, str) for operand in operands):
            self._add_node(stored, operands)
            return
        else:
            feeds = {name: x for name, x in zip(stored.input, operands, strict=True) if name}
            values = ReferenceEvaluator(_as_graph(stored), {"": self._opset}).run(None, feeds)
            results = list(map(np.asarray, values))
        self._known.update(zip(filter(None, stored.output), results, strict=True))

    def _add_branch(self, stored: Any, condition: Operand) -> list[Operand]:
        if not isinstance(condition, np.ndarray):
            raise ValueError("it branches on a tensor's value. Use torch.where in place of `if`.")
        branch = _attributes(stored)["then_branch" if condition.item() else "else_branch"]
        self.add_graph(branch)
        return [self.operand(value.name) for value in branch.output]

    def _add_node(self, stored: Any, operands: list[Operand]) -> None:
        converter, settings = CONVERTERS[stored.op_type], _attributes(stored)
        for position, name in converter.settings_among(len(operands)):
            if isinstance(setting := operands[position], str):
                raise ValueError(f"its input `{name}` depends on the data, and must be a constant.")
            if setting is not None and (setting.size or name == "shape"):
                settings[name] = setting.tolist()
        context = {"opset": self._opset, "outputs": len(stored.output)}
        settings |= {name: value for name, value in context.items() if converter.takes(name)}
        tensors = tuple(operands[: converter.tensors])
        node = Node(_name_of(stored), stored.op_type, tensors, tuple(stored.output), settings)

        arguments = [
            self.computed[x] if isinstance(x, str) else as_argument(node.kind, tensors, position)
            for position, x in enumerate(tensors)
        ]
        with torch.device("meta"):
            results = node.apply([x.to("meta") if torch.is_tensor(x) else x for x in arguments])
        if any(node.outputs[len(results) :]):
            raise ValueError(f"only its first {len(results)} outputs can be computed.")
        self.computed |= {name: x for name, x in zip(node.outputs, results, strict=False) if name}
        self.nodes.append(node)


def _as_graph(node: Any) -> Any:
    """A node by itself would be evaluated by the rules of the latest opset."""
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name]
        for names in (node.input, node.output)
    )
    return onnx.helper.make_graph([node], "constant", inputs, outputs)


def _attributes(node: Any) -> dict[str, Any]:
    values = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    return {name: x.decode() if isinstance(x, bytes) else x for name, x in values.items()}


def _name_of(node: Any) -> str:
    return str(node.name or next(iter(node.output), node.op_type))[:200]
