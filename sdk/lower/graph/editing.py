"""Small tools for editing a functional ATen graph."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, cast

import torch
import torch.ao.quantization.fx._decomposed  # Defines the operators below.
from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

QUANTIZE = torch.ops.quantized_decomposed.quantize_per_tensor.default
DEQUANTIZE = torch.ops.quantized_decomposed.dequantize_per_tensor.default
DEQUANTIZE_CHANNELS = torch.ops.quantized_decomposed.dequantize_per_channel.default

_ORIGIN_FIELDS = ("nn_module_stack", "stack_trace", "source_fn_stack", "torch_fn")


def is_call(node: object, target: object) -> bool:
    """Whether `node` calls this ATen operator, or its twin in the edge dialect."""
    return isinstance(node, Node) and target in (node.target, getattr(node.target, "_op", None))


def results_of(graph: Graph) -> list[Node]:
    """What a flat graph returns."""
    return list(cast(Sequence[Node], graph.output_node().args[0]))


def set_results(graph: Graph, results: Sequence[Node]) -> None:
    graph.output_node().args = (tuple(results),)


class Inserter:
    """Adds calls in front of `before`, which reports then attribute to the layer of `origin`."""

    def __init__(self, before: Node, origin: Node) -> None:
        self._before = before
        self._origin = {key: origin.meta[key] for key in _ORIGIN_FIELDS if key in origin.meta}

    def __call__(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        graph = self._before.graph
        with graph.inserting_before(self._before):
            node = graph.call_function(target, args, kwargs)
        node.meta.update(self._origin)
        return node


def move_result(graph: Graph, position: int, target: Callable[..., Any], argument: Any) -> None:
    """Reshape or permute a result. Done to its codes, that can join the delegate before it."""
    results = results_of(graph)
    result = results[position]
    call = Inserter(graph.output_node(), result)
    if is_call(result, DEQUANTIZE):
        codes, *grid = result.args
        results[position] = call(DEQUANTIZE, call(target, codes, argument), *grid, **result.kwargs)
    else:
        results[position] = call(target, result, argument)
    set_results(graph, results)


class Replacement(Inserter):
    """Adds nodes that know their shape and type, which the quantizer needs."""

    def __init__(self, module: GraphModule, node: Node) -> None:
        super().__init__(node, node)
        self._module = module
        self._fake_mode = node.all_input_nodes[0].meta["val"].fake_mode

    def __call__(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        node = super().__call__(target, *args, **kwargs)
        with self._fake_mode:
            node.meta["val"] = target(*map_arg(args, lambda arg: arg.meta["val"]), **kwargs)
        return node

    def constant(self, tensor: Tensor) -> Node:
        name = unused_name(self._module, "_constant_")
        self._module.register_buffer(name, tensor)
        with self._module.graph.inserting_before(self._before):
            node = self._module.graph.get_attr(name)
        node.meta["val"] = self._fake_mode.from_tensor(tensor, static_shapes=True)
        return node


@contextmanager
def replacing(module: GraphModule, node: Node) -> Iterator[Replacement]:
    """Add nodes in place of `node`. The last one takes over its users."""
    yield Replacement(module, node)
    node.replace_all_uses_with(node.prev)
    module.graph.erase_node(node)


def add_weight(module: GraphModule, before: Node, tensor: Tensor) -> Node:
    tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
    name = unused_name(module, "_rewritten_")
    # Batch norm is folded only into parameters.
    module.register_parameter(name, torch.nn.Parameter(tensor, requires_grad=False))
    with module.graph.inserting_before(before):
        node = module.graph.get_attr(name)
    fake_mode = pytree.tree_leaves(before.meta["val"])[0].fake_mode
    node.meta["val"] = fake_mode.from_tensor(tensor, static_shapes=True)
    return node


def calls(module: GraphModule, *targets: Any) -> list[Node]:
    return [node for node in module.graph.nodes if node.target in targets]


def loosen_views(module: GraphModule) -> None:
    """After an edit a tensor may be laid out differently, which a view would refuse."""
    for target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
        for view in module.graph.find_nodes(op="call_function", target=target):
            view.target = torch.ops.aten.reshape.default


def constant_value(module: GraphModule, node: Node) -> Tensor | None:
    """The value of a node that depends on no input."""
    values: dict[Node, Any] = {}
    waiting = [node]
    while waiting:
        step = waiting[-1]
        if step.is_impure():  # Inputs and random numbers.
            return None
        if source := next((x for x in step.all_input_nodes if x not in values), None):
            waiting.append(source)
        else:
            values[step] = _evaluated(module, waiting.pop(), values)
    value: Tensor = values[node]
    return value


@torch.no_grad()
def _evaluated(module: GraphModule, node: Node, values: dict[Node, Any]) -> Any:
    target = attrgetter(node.target)(module) if isinstance(node.target, str) else node.target
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    return target if node.op == "get_attr" else target(*args, **kwargs)


def unused_name(module: torch.nn.Module, prefix: str) -> str:
    """torch's own helper counts up from 0 each time, which takes long in a large model."""
    taken = len(module._modules) + len(module._parameters) + len(module._buffers)
    names = (f"{prefix.replace('.', '_')}{number}" for number in itertools.count(taken))
    return next(name for name in names if not hasattr(module, name))
