"""A graph frozen as a list of calls, which can be stored, and run without ExecuTorch."""

import importlib
import operator
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import UnionType
from typing import Any, Self

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.graph.origin import describe, module_path, source_line

Tensors = tuple[Tensor, ...]

_TENSOR = torch.empty(0)
# ExecuTorch's own names for ATen operators, which only importing all of it would register.
_IN_ATEN = {
    "dim_order_ops._to_dim_order_copy.default": "aten._to_copy.default",
    "dim_order_ops._clone_dim_order.default": "aten.clone.default",
    "dim_order_ops._empty_dim_order.default": "aten.empty.memory_format",
}
# Modules that register operators, from the quickest to import. The last brings in all others.
_REGISTRIES = (
    "torch.ao.quantization.fx._decomposed",
    "torchao.quantization.quant_primitives",
    "executorch.exir",
    "executorch.backends.arm.ethosu",
)


@dataclass(frozen=True)
class Ref:
    """Stands for the value of an input, a constant or an earlier call."""

    name: str


@dataclass(frozen=True)
class MemoryFormat:
    """Stands for one of torch's own, which cannot be stored."""

    name: str


@dataclass(frozen=True)
class Call:
    name: str
    target: str  # Such as "aten.add.Tensor", or "_operator:getitem" for a Python function.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    layer: str
    source: str
    description: str

    @property
    def function(self) -> Any:
        return _resolve(self.target)

    @property
    def operator(self) -> str:
        """Without namespace and overload, such as "add"."""
        return self.target.partition(":")[2] or self.target.split(".")[1]

    @cached_property
    def operands(self) -> list[str]:
        names: list[str] = []
        substitute((self.args, self.kwargs), names.append)
        return list(dict.fromkeys(names))

    @property
    def named_arguments(self) -> dict[str, Any]:
        return named_arguments(self)

    @property
    def shares_memory(self) -> bool:
        """Whether it writes to an operand, or may give a view of one."""
        schema = getattr(self.function, "_schema", None)
        return schema is not None and any(argument.alias_info for argument in schema.arguments)

    def evaluate(self, value_of: Callable[[str], Any]) -> Any:
        if self._is_flat:  # Nearly all are, and walking their arguments costs more than the call.
            args = [value_of(x.name) if type(x) is Ref else x for x in self.args]
            return self.function(*args, **self.kwargs)
        args, kwargs = substitute((self.args, self.kwargs), value_of)
        return self.function(*args, **kwargs)

    @cached_property
    def _is_flat(self) -> bool:
        """Whether nothing but whole positional arguments needs to be substituted."""
        others = [x for x in self.args if type(x) is not Ref], self.kwargs
        return not any(isinstance(x, Ref | MemoryFormat) for x in pytree.tree_leaves(others))


# Gives the value of a call. It may read, but not change, the values so far.
Evaluator = Callable[[Call, dict[str, Any]], Any]


@dataclass(frozen=True)
class Listing:
    inputs: tuple[str, ...]
    constants: dict[str, Any]  # Tensors, numbers, and the listings of branches and loops.
    calls: tuple[Call, ...]
    results: Any
    state: Tensors = ()  # The first values of the last inputs, which the last results feed.

    @classmethod
    def of(cls, module: GraphModule) -> Self:
        """Later edits of `module` or its weights do not reach the listing."""
        inputs, constants, calls = [], {}, []
        names: dict[Node, str] = {}

        def frozen(value: Any) -> Any:
            value = _map(value, torch.memory_format, lambda x: MemoryFormat(str(x).split(".")[1]))
            return _map(value, Node, lambda node: Ref(names[node]))

        for node in module.graph.nodes:
            names[node] = node.name
            if node.op == "placeholder" and isinstance(node.meta.get("val", _TENSOR), Tensor):
                inputs.append(node.name)
            elif node.op == "placeholder":
                constants[node.name] = node.meta["val"]
            elif node.op == "get_attr" and node.users:
                names[node] = node.target  # Two reads of a buffer must share its writes.
                constants[node.target] = _copy(operator.attrgetter(node.target)(module))
            elif node.op == "call_module":  # An observer, which changes nothing.
                names[node] = names[node.all_input_nodes[0]]
            elif node.op == "call_function":
                place = module_path(node), source_line(node), describe(node)
                args, kwargs = frozen((node.args, node.kwargs))
                if (target := _name_of(node.target)) in _IN_ATEN:
                    target = _IN_ATEN[target]
                    kwargs["memory_format"] = _memory_format(kwargs.pop("dim_order", None))
                calls.append(Call(node.name, target, args, kwargs, *place))
        return cls(
            tuple(inputs), constants, tuple(calls), frozen(module.graph.output_node().args[0])
        )

    def __call__(self, *inputs: Any) -> Any:
        """How a branch or the body of a loop is called."""
        return substitute(self.results, self.values(inputs).__getitem__)

    def values(self, inputs: Sequence[Any], evaluate: Evaluator | None = None) -> dict[str, Any]:
        values = self.constants | dict(zip(self.inputs, inputs, strict=True))
        for call in self.calls:
            values[call.name] = (
                evaluate(call, values) if evaluate else call.evaluate(values.__getitem__)
            )
        return values

    @property
    def outputs(self) -> list[Ref]:
        return [leaf for leaf in pytree.tree_leaves(self.results) if isinstance(leaf, Ref)]

    @cached_property
    def varying(self) -> frozenset[str]:
        """The values that may differ from one run to the next."""
        names = set(self.inputs)
        mutates = self.mutates
        for call in self.calls:
            if mutates or not names.isdisjoint(call.operands):
                names.add(call.name)
        return frozenset(names)

    @property
    def mutates(self) -> bool:
        schemas = (getattr(call.function, "_schema", None) for call in self.calls)
        nested = (x for x in self.constants.values() if isinstance(x, Listing))
        return any(s and s.is_mutable for s in schemas) or any(x.mutates for x in nested)


class Run:
    """Calls a listing on one sample after another, and carries its state."""

    def __init__(self, listing: Listing) -> None:
        self._first = listing
        self._mutates = listing.mutates
        self.reset()

    def reset(self) -> None:
        self.listing, self._state = self._first, self._first.state
        if self._mutates:
            copies = {name: _copy(value) for name, value in self._first.constants.items()}
            self.listing = replace(self._first, constants=copies)

    @torch.no_grad()
    def __call__(self, sample: Tensors, evaluate: Evaluator | None = None) -> Tensors:
        """`output_names` then holds the names of the values that it gave."""
        values = self.listing.values((*map(torch.clone, sample), *self._state), evaluate)
        names = [ref.name for ref in self.listing.outputs if isinstance(values[ref.name], Tensor)]
        count = len(names) - len(self._state)
        results = tuple(values[name].clone() for name in names)
        self.output_names, self._state = names[:count], results[count:]
        return results[:count]


def substitute(arguments: Any, value_of: Callable[[str], Any]) -> Any:
    def resolved(mark: Ref | MemoryFormat) -> Any:
        return value_of(mark.name) if isinstance(mark, Ref) else getattr(torch, mark.name)

    return _map(arguments, Ref | MemoryFormat, resolved)


def _map(value: Any, kind: type | UnionType, change: Callable[[Any], Any]) -> Any:
    """Also turns fx's immutable containers into plain ones."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, dict):
        return {key: _map(item, kind, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map(item, kind, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _copy(value: Any) -> Any:
    if isinstance(value, GraphModule):
        return Listing.of(value)
    return value.detach().clone() if isinstance(value, Tensor) else value


def _name_of(target: Any) -> str:
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return str(target)
    return f"{target.__module__}:{target.__name__}"


def _memory_format(dim_order: Sequence[int] | None) -> MemoryFormat | None:
    if dim_order is None:
        return None
    names = {(0, 2, 3, 1): "channels_last", (0, 2, 3, 4, 1): "channels_last_3d"}
    return MemoryFormat(names.get(tuple(dim_order), "contiguous_format"))


@cache
def _resolve(target: str) -> Any:
    """A stored listing may name an operator that nothing in this process has registered yet."""
    if ":" in target:
        return pkgutil.resolve_name(target)
    for registry in _REGISTRIES:
        try:
            return operator.attrgetter(target)(torch.ops)
        except AttributeError:
            importlib.import_module(registry)
    return operator.attrgetter(target)(torch.ops)
