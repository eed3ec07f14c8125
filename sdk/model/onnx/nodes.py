"""The nodes of a graph for fixed input shapes, with all that does not depend on values folded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator

from armsdk.errors import InputError
from armsdk.model.onnx.choices import OF_SHAPES
from armsdk.model.onnx.file import OnnxFile, first_line, is_standard
from armsdk.model.onnx.operators import CONVERTERS
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array
from armsdk.spec.limits import MAX_OPERATORS, too_many_operators

# A computed tensor by its name, a constant, or None for an optional input that is left out.
Operand: TypeAlias = str | Array | None

_CONVERSIONS, _CODES_OPSET = ("QuantizeLinear", "DequantizeLinear"), 19
_QUANTIZED = ("DynamicQuantizeLinear", "QLinear", "Integer", "microsoft.Q")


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
    flat: Any  # A GraphProto with the file's own nodes, of the branches that are taken.
    # Each constant that the file holds in codes, with its scales and zero points.
    coded: list[tuple[Array, Array, Array]]


def refuse_unknown_operators(file: OnnxFile) -> None:
    """All at once, before any work. What only has constants and shapes needs no converter."""
    varying = {port.name for port in file.inputs}
    unknown: dict[str, str] = {}
    for node in file.model.graph.node:
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if not is_standard(node.domain):
            unknown.setdefault(f"{node.domain}.{node.op_type}", _name_of(node))
        elif not has_body and (node.op_type in OF_SHAPES or varying.isdisjoint(node.input)):
            continue
        elif node.op_type not in CONVERTERS and node.op_type not in ("Identity", "If"):
            unknown.setdefault(node.op_type, _name_of(node))
        varying.update(filter(None, node.output))
    if any(part in kind for kind in unknown for part in _QUANTIZED):
        raise InputError(
            f"The model is quantized already ({', '.join(unknown)}). Quantize it statically in "
            "the QDQ format, or give the float .onnx, which armsdk quantizes for the NPU."
        )
    if unknown:
        listed = ", ".join(f"{kind} (node {name!r})" for kind, name in unknown.items())
        raise InputError(
            f"armsdk cannot convert {listed}. Export the model without, or end it before that and "
            "do the rest in your code."
        )


def read_nodes(
    file: OnnxFile, specs: Sequence[TensorSpec], settings: Mapping[str, Array] | None = None
) -> Nodes:
    """`settings` are the values of the inputs that are fixed. `specs` are those of the others."""
    names = tuple(port.name for port in file.inputs if port.name not in (settings or ()))
    folder = _Folder(file, settings or {})
    for name, spec in zip(names, specs, strict=True):
        folder.computed[name] = torch.empty(spec.shape, dtype=torch_type(spec.dtype), device="meta")
    folder.add_graph(file.model.graph)
    outputs = tuple(folder.operand(port.name) for port in file.outputs)
    shapes = {name: tuple(tensor.shape) for name, tensor in folder.computed.items()}
    return Nodes(names, outputs, folder.nodes, shapes, folder.flat, folder.coded)


def torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def numpy_type(tensor: torch.Tensor) -> np.dtype[Any]:
    return np.asarray(torch.empty(0, dtype=tensor.dtype)).dtype


def as_argument(kind: str, operands: Sequence[Operand], position: int) -> Any:
    """A constant as a converter takes it: a number where PyTorch code would have one."""
    constant = operands[position]
    if not isinstance(constant, np.ndarray):
        return None
    if constant.ndim == 0 and position in CONVERTERS[kind].numbers:
        return constant.item()
    return torch.tensor(constant)


class _Folder:
    def __init__(self, file: OnnxFile, settings: Mapping[str, Array]) -> None:
        self.flat = onnx.GraphProto()
        self.coded: list[tuple[Array, Array, Array]] = []
        self.nodes: list[Node] = []
        self.computed: dict[str, torch.Tensor] = {}  # Without data: only shapes and types.
        # Constants, and other names of a tensor.
        self._known: dict[str, Operand] = {"": None, **settings}
        self._opset, self._producer = file.opset, file.model.producer_name

    def operand(self, name: str) -> Operand:
        return name if name in self.computed else self._known[name]

    def add_graph(self, graph: Any) -> None:
        self._known |= {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        if len(self.flat.node) + len(graph.node) > MAX_OPERATORS:
            raise too_many_operators()
        for stored in graph.node:
            try:
                self.flat.node.extend([stored] * (stored.op_type != "If"))
                self._add(stored, [self.operand(name) for name in stored.input])
            except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
                place = f"{stored.op_type} (node {_name_of(stored)!r})"
                raise InputError(f"armsdk cannot convert {place}: {first_line(error)}") from error

    def _add(self, stored: Any, operands: list[Operand]) -> None:
        kind, first = stored.op_type, next(iter(operands), None)
        if kind in OF_SHAPES and isinstance(first, str):
            operands = [np.broadcast_to(0, self.computed[first].shape)]
        elif kind == "CastLike" and isinstance(like := operands[1], str):
            operands[1] = np.empty(0, numpy_type(self.computed[like]))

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
            # The evaluator lacks the first forms of these, which the later ones include.
            opset = max(self._opset, _CODES_OPSET) if kind in _CONVERSIONS else self._opset
            values = ReferenceEvaluator(_as_graph(stored), {"": opset}).run(None, feeds)
            results = list(map(np.asarray, values))
            if kind == "DequantizeLinear":
                zeros = next(iter(operands[2:]), None)
                zeros = (
                    np.zeros((), self._type_of_codes(stored, operands)) if zeros is None else zeros
                )
                self.coded.append(
                    (np.asarray(values[0]), np.asarray(operands[1]), np.asarray(zeros))
                )
        self._known.update(zip(filter(None, stored.output), results, strict=True))

    def _add_branch(self, stored: Any, condition: Operand) -> list[Operand]:
        if not isinstance(condition, np.ndarray):
            raise ValueError("it branches on a tensor's value. Use torch.where in place of `if`.")
        branch = _attributes(stored)["then_branch" if condition.item() else "else_branch"]
        self.add_graph(branch)
        self.flat.initializer.extend(branch.initializer)
        for inner, outer in zip(branch.output, stored.output, strict=True):
            self.flat.node.append(onnx.helper.make_node("Identity", [inner.name], [outer]))
        return [self.operand(value.name) for value in branch.output]

    def _type_of_codes(self, stored: Any, operands: list[Operand]) -> Any:
        if stored.op_type == "QuantizeLinear":
            code = _attributes(stored).get("output_dtype") or onnx.TensorProto.UINT8
            return onnx.helper.tensor_dtype_to_np_dtype(code)
        codes = operands[0]
        return (
            numpy_type(self.computed[codes]) if isinstance(codes, str) else np.asarray(codes).dtype
        )

    def _without_full_lengths(self, operands: list[Operand], axis: int) -> list[Operand]:
        x, lengths = operands[0], next(iter(operands[4:]), None)
        if isinstance(x, str) and isinstance(lengths, np.ndarray):
            is_full = (lengths == self.computed[x].shape[axis]).all()
            return [*operands[:4], None if is_full else lengths, *operands[5:]]
        return operands

    def _add_node(self, stored: Any, operands: list[Operand]) -> None:
        if stored.op_type not in CONVERTERS:
            raise ValueError("it has no form in PyTorch.")
        converter, defaults = CONVERTERS[stored.op_type], _defaults(stored.op_type, self._opset)
        settings = {
            name: value
            for name, value in _attributes(stored).items()
            if converter.takes(name) or name not in defaults or value != defaults[name]
        }
        for position, name in converter.settings_among(len(operands)):
            if isinstance(setting := operands[position], str):
                raise ValueError(f"its input `{name}` depends on the data, and must be a constant.")
            if setting is not None and (setting.size or name == "shape"):
                settings[name] = setting if name == "zero_point" else setting.tolist()
        if stored.op_type in _CONVERSIONS:
            settings.setdefault("zero_point", np.zeros((), self._type_of_codes(stored, operands)))
        context = {"opset": self._opset, "outputs": len(stored.output), "producer": self._producer}
        settings |= {name: value for name, value in context.items() if converter.takes(name)}
        if stored.op_type in ("GRU", "LSTM"):
            operands = self._without_full_lengths(operands, settings.get("layout", 0))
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
    return {item.name: _value_of(item) for item in node.attribute}


@cache
def _defaults(kind: str, opset: int) -> dict[str, Any]:
    known = onnx.defs.get_schema(kind, opset).attributes if onnx.defs.has(kind, opset) else {}
    return {name: _value_of(x.default_value) for name, x in known.items() if x.default_value.type}


def _value_of(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode() if isinstance(value, bytes) else value


def _name_of(node: Any) -> str:
    return str(node.name or next(iter(node.output), node.op_type))[:200]
