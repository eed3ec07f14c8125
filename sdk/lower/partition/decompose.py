"""Turns a functional graph into a program of core ATen operators, one node at a time.

torch.export and run_decompositions would trace the whole graph several times, though two
nodes in three only quantize or dequantize. Here only the operators that decompose are traced.
"""

import operator
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._export.passes.replace_view_ops_with_view_copy_ops_pass import get_view_copy_of_view_op
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.export._trace import _ignore_backend_decomps
from torch.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    TensorArgument,
)
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn import Parameter

from armsdk.lower.graph.editing import results_of
from armsdk.lower.graph.inference import infer
from armsdk.lower.graph.internals import decomposition_table
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.partition.cpu_forms import CPU_FORMS

aten = torch.ops.aten

SOURCE_NODE = "armsdk_source_node"  # The meta key that names the node that another came from.

_INHERITED = ("custom", "nn_module_stack", "source_fn_stack", "stack_trace", "torch_fn")
_CHECKS = (
    aten._assert_async.msg,
    aten._assert_scalar.default,
    aten._assert_tensor_metadata.default,
)
# Arm lowers these whole, and ExecuTorch's table leaves them so.
_ALWAYS_WHOLE = (aten.upsample_bilinear2d.vec, aten.upsample_nearest2d.vec)


class Decomposition:
    """The parts of an ExportedProgram. The nodes in `whole` are copied as they are."""

    def __init__(self, source: GraphModule, whole: Collection[Node]) -> None:
        self.state_dict: dict[str, Tensor] = {}
        self._graph = Graph()
        self._mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
        self._lifted: dict[tuple[GraphModule, str], Node] = {}
        self._writes: dict[Node, Node] = {}

        values: dict[Node, Any] = {}
        for node in source.graph.find_nodes(op="placeholder"):
            values[node] = self._placeholder(node.name, node.meta["val"])
        self._first_input = next(iter(values.values()))
        results = self._copy(source, values, whole)
        self._graph.output((*self._writes.values(), *results))
        self.module = _LazyGraphModule({}, self._graph)

    def signature(self, graph: Graph) -> ExportGraphSignature:
        """For `graph`, which passes may have made out of this one."""
        inputs = [self._input_spec(node.name) for node in graph.find_nodes(op="placeholder")]
        results = [TensorArgument(node.name) for node in results_of(graph)]
        outputs = [
            OutputSpec(OutputKind.BUFFER_MUTATION, result, buffer.name)
            for buffer, result in zip(self._writes, results, strict=False)
        ]
        outputs += [OutputSpec(OutputKind.USER_OUTPUT, x, None) for x in results[len(outputs) :]]
        return ExportGraphSignature(inputs, outputs)

    def _input_spec(self, name: str) -> InputSpec:
        if name not in self.state_dict:
            return InputSpec(InputKind.USER_INPUT, TensorArgument(name), None)
        if isinstance(self.state_dict[name], Parameter):
            return InputSpec(InputKind.PARAMETER, TensorArgument(name), name)
        return InputSpec(InputKind.BUFFER, TensorArgument(name), name, persistent=True)

    def _copy(
        self,
        module: GraphModule,
        values: dict[Node, Any],
        whole: Collection[Node],
        origin: Node | None = None,
    ) -> Any:
        """Add the nodes of `module`, and give what it returns."""
        for node in module.graph.nodes:
            if node.op == "get_attr" and node.users:
                values[node] = self._lift(module, node.target)
            if node.op != "call_function" or node.target in _CHECKS:
                continue
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.target is aten.copy_.default:
                self._writes[args[0]] = args[1]
            elif node.target is operator.getitem and not isinstance(args[0], Node):
                values[node] = args[0][args[1]]
            elif origin is None and node not in whole and _decomposes(node.target):
                values[node] = self._expand(node, args, kwargs)
            else:
                values[node] = self._call(node.target, args, kwargs, origin or node)
        return map_arg(module.graph.output_node().args[0], values.__getitem__)

    def _expand(self, node: Node, args: Any, kwargs: Any) -> Any:
        operands: list[Node] = []
        map_arg((args, kwargs), operands.append)
        operands = list(dict.fromkeys(operands))

        def call(*tensors: Tensor) -> Any:
            tensor_of = dict(zip(operands, tensors, strict=True))
            positional, named = map_arg((args, kwargs), tensor_of.__getitem__)
            return node.target(*positional, **named)  # type: ignore[operator]

        functional = dispatch_functionalize(call, FunctionalTensorMode(export=False))
        try:
            with self._mode, enable_python_dispatcher(), _ignore_backend_decomps():
                table = _table_for_cpu() if float_reason(node) else _table()
                piece = make_fx(functional, table)(*(x.meta["val"] for x in operands))
        except AssertionError:  # Its parts have effects. Whole, it may have a kernel.
            return self._call(node.target, args, kwargs, node)
        piece.graph.eliminate_dead_code()
        placeholders = piece.graph.find_nodes(op="placeholder")
        return self._copy(piece, dict(zip(placeholders, operands, strict=True)), (), node)

    def _call(self, target: Any, args: Any, kwargs: Any, origin: Node) -> Node:
        if target is aten.lift_fresh_copy.default:
            return args[0]  # type: ignore[no-any-return]
        if target is aten._unsafe_view.default:
            target = aten.view_copy.default
        elif isinstance(target, OpOverload):
            target = get_view_copy_of_view_op(target._schema) or target
        node = self._graph.call_function(target, args, kwargs)
        node.meta.update({key: origin.meta[key] for key in _INHERITED if key in origin.meta})
        node.meta[SOURCE_NODE] = origin.name
        with self._mode, enable_python_dispatcher():
            fakes = map_arg((args, kwargs), lambda operand: operand.meta["val"])
            node.meta["val"] = infer(self._mode, target, *fakes)
        return node

    def _lift(self, module: GraphModule, name: str) -> Node:
        if (module, name) not in self._lifted:
            stored = operator.attrgetter(name)(module)
            tensor, prefix = stored.detach().contiguous(), "b"
            if isinstance(stored, Parameter):  # Some of Arm's passes look weights up by their kind.
                tensor, prefix = Parameter(tensor, requires_grad=False), "p"
            with self._graph.inserting_before(self._first_input):
                node = self._placeholder(f"{prefix}_{name}", tensor)
            self._lifted[module, name] = node
            self.state_dict[node.name] = tensor
        return self._lifted[module, name]

    def _placeholder(self, name: str, like: Tensor) -> Node:
        node = self._graph.placeholder(name)
        node.target = node.name
        with self._mode:
            node.meta["val"] = torch.empty(like.shape, dtype=like.dtype)
        return node


def _decomposes(target: Any) -> bool:
    if not isinstance(target, OpOverload) or target in _ALWAYS_WHOLE:
        return False
    return target in _table() or target._can_decompose()


@cache
def _table() -> dict[OpOverload, Callable[..., Any]]:
    return dict(decomposition_table().items()) | CPU_FORMS


@cache
def _table_for_cpu() -> dict[OpOverload, Callable[..., Any]]:
    """A padding has a kernel of its own, and its parts would compute an index for each element."""
    return {key: parts for key, parts in _table().items() if "reflection_pad" not in key.__name__}
