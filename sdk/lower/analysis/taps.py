"""Pairs the tensors of a quantized graph with the float tensors that they stand for."""

import operator
from dataclasses import dataclass

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.origin import operator_name
from armsdk.lower.rewrite.batch_norm import NORMS

_TAG = "armsdk_float_node:"
_QUANTIZE = "quantized_decomposed::quantize_per_tensor"


@dataclass(frozen=True)
class Tap:
    """A tensor that both graphs compute."""

    float_node: Node
    dequantized: Node
    low: float  # The range that its codes cover.
    high: float
    bits: int
    gain: torch.Tensor | float  # By how much tuning scaled each channel.


def tag_nodes(module: GraphModule) -> None:
    """Write each node's name into its module stack, which passes hand down to what they make."""
    for node in module.graph.nodes:
        stack = node.meta.get("nn_module_stack") or {"": ("", "")}
        innermost = next(reversed(stack.values()))
        node.meta["nn_module_stack"] = {**stack, _TAG + node.name: innermost}


def find_taps(
    float_module: GraphModule, quantized: GraphModule, gains: dict[str, torch.Tensor]
) -> list[Tap]:
    """The taps in the float graph's order. A node that became many is tapped at the last."""
    float_nodes = {node.name: node for node in float_module.graph.nodes}
    taps: dict[Node, Tap] = {}
    for node in quantized.graph.nodes:
        if node.op != "call_function" or operator_name(node) != _QUANTIZE or not node.users:
            continue
        producer, scale, zero_point, lowest, highest, dtype = node.args[:6]
        original = float_nodes.get(_origin(producer) or "")
        if original is None or not isinstance(scale, float):
            continue
        low, high = ((code - zero_point) * scale for code in (lowest, highest))
        tapped = _past_folded(original)
        gain = gains.get(node.name, 1.0)
        taps[tapped] = Tap(tapped, next(iter(node.users)), low, high, 8 * dtype.itemsize, gain)
    return [
        taps[node]
        for node in float_module.graph.nodes
        # Ahead of a clamp the range is already the clamp's, and what it cuts off is no error.
        if node in taps and not all(user in taps and is_clamp(user) for user in node.users)
        if is_float(node)
    ]


def is_clamp(node: Node) -> bool:
    return operator_name(node) in ("aten::relu", "aten::relu6", "aten::hardtanh", "aten::clamp")


def is_float(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _origin(node: Node) -> str | None:
    """None for constants, and for the second quantization at a change of precision."""
    if node.op == "placeholder":
        return node.name
    if node.op != "call_function" or "dequantize" in operator_name(node):
        return None
    tags = (key for key in node.meta.get("nn_module_stack", ()) if key.startswith(_TAG))
    return next((tag.removeprefix(_TAG) for tag in tags), None)


def _past_folded(node: Node) -> Node:
    """Batch norm is folded into the weights of the layer before it."""
    has_weights = "conv" in operator_name(node) or operator_name(node) == "aten::linear"
    while has_weights and len(node.users) == 1 and is_folded(user := next(iter(node.users))):
        node = user
    return node


def is_folded(node: Node) -> bool:
    """Whether it is a batch norm, or picks the result of one."""
    return (node.all_input_nodes[0] if node.target is operator.getitem else node).target in NORMS
