"""Graphs that come with their own quantization parameters, from PT2E or QAT."""

import operator

import torch
from executorch.backends.arm._passes.quant_args import QuantArgs
from executorch.backends.arm.common.annotation_meta import ArmAnnotationInfo
from executorch.backends.arm.constants import DQ_OPS, Q_OPS
from torch.fx import GraphModule, Node

from armsdk.errors import InputError
from armsdk.lower.origin import describe, operator_name
from armsdk.lower.passes.editing import calls
from armsdk.lower.passes.norm.rewrite import (
    FoundNorm,
    constant_terms,
    find_norms,
    use_norm_operator,
)

aten = torch.ops.aten

_FUSED_ACTIVATIONS = (
    aten.relu.default,
    aten.relu_.default,
    aten.hardtanh.default,
    aten.hardtanh_.default,
)


def is_quantized(graph: GraphModule) -> bool:
    for node in graph.graph.nodes:
        if node.op == "call_function" and "fake_quant" in operator_name(node):
            raise InputError(
                f"The model still has fake quantization in it: {describe(node)}. "
                "Call convert_pt2e on it after training, and export that."
            )
    return bool(calls(graph, *Q_OPS, *DQ_OPS))


def adopt(graph: GraphModule) -> None:
    """Make the graph ready for the Arm backend, and change none of its parameters."""
    use_norm_operator(graph, [norm for norm in find_norms(graph) if _fits_recipe(graph, norm)])
    # The backend delegates only what its own quantizer has marked.
    for node in graph.graph.nodes:
        if node.op == "call_function" and _is_quantized_operator(node):
            mark = {ArmAnnotationInfo.CUSTOM_META_KEY: ArmAnnotationInfo(quantized=True)}
            node.meta["custom"] = mark | node.meta.get("custom", {})


def parameters_around(node: Node) -> tuple[QuantArgs, QuantArgs] | None:
    """Those of the first input and the result, if both are quantized."""
    source, results = node.all_input_nodes[0], _readers(node)
    if source.target not in DQ_OPS or not results:
        return None
    if any(result.target not in Q_OPS for result in results):
        return None
    return _parameters(source), _parameters(results[0])


def _parameters(node: Node) -> QuantArgs:
    return QuantArgs(*node.args[1:6])


def _readers(node: Node) -> list[Node]:
    """The users of a node, or of the items of its tuple."""
    return [
        reader
        for user in node.users
        for reader in (user.users if user.target is operator.getitem else [user])
    ]


def _fits_recipe(graph: GraphModule, norm: FoundNorm) -> bool:
    around = parameters_around(norm.node)
    return (
        around is not None
        and around[0].dtype == around[1].dtype in (torch.int8, torch.int16)
        and constant_terms(graph, norm) is not None
    )


def _is_quantized_operator(node: Node) -> bool:
    """Whether it lies between dequantize and quantize nodes, alone or with its activation."""
    if node.target in (*Q_OPS, *DQ_OPS):
        return False
    first = node.all_input_nodes[0] if node.target in _FUSED_ACTIVATIONS else node
    first = node if first.target in DQ_OPS else first
    last = next(iter(node.users), node)
    last = last if last.target in _FUSED_ACTIVATIONS and len(node.users) == 1 else node
    floats = [source for source in first.all_input_nodes if _is_float(source)]
    return (
        bool(floats)
        and all(source.target in DQ_OPS for source in floats)
        and all(reader.target in Q_OPS for reader in _readers(last))
    )


def _is_float(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_floating_point()
