"""Pairs the tensors of a quantized graph with the float tensors that they stand for."""

import operator
from dataclasses import dataclass, replace

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.kinds import is_float
from armsdk.lower.graph.origin import operator_name, tag_of
from armsdk.lower.graph.pins import is_conversion, is_rescaled, recodings
from armsdk.lower.rewrite.batch_norm import NORMS

_QUANTIZE = "quantized_decomposed::quantize_per_tensor"


@dataclass(frozen=True)
class Tap:
    """A tensor that both graphs compute."""

    float_node: Node
    dequantized: Node
    low: float  # The range that its codes cover.
    high: float
    bits: int
    gain: torch.Tensor | float  # By how much tuning or a rewrite scaled each channel.


def find_taps(
    float_module: GraphModule, quantized: GraphModule, gains: dict[str, torch.Tensor]
) -> list[Tap]:
    """The taps in the float graph's order. A node that became many is tapped at the last."""
    float_nodes = {node.name: node for node in float_module.graph.nodes}
    taps: dict[Node, Tap] = {}
    for node in list(quantized.graph.nodes):
        if node.op != "call_function" or operator_name(node) != _QUANTIZE or not node.users:
            continue
        producer, scale, zero_point, lowest, highest, dtype = node.args[:6]
        original = float_nodes.get(_origin(producer) or "")
        if original is None or not isinstance(scale, float):
            continue
        low, high = ((code - zero_point) * scale for code in (lowest, highest))
        tapped = _past_folded(original)
        tap = Tap(tapped, next(iter(node.users)), low, high, 8 * dtype.itemsize, 1.0)
        taps[tapped] = _recoded(quantized, tap, producer, gains.get(node.name, 1.0))
    return [
        taps[node]
        for node in float_module.graph.nodes
        # Ahead of a clamp the range is already the clamp's, and what it cuts off is no error.
        if node in taps and not all(user in taps and is_clamp(user) for user in node.users)
        if is_float(node)
    ]


def _recoded(module: GraphModule, tap: Tap, producer: Node, tuned: torch.Tensor | float) -> Tap:
    """Where a rewrite scaled and shifted the tensor, calls are added that undo the shift.

    The range is then that of all columns together, in the unit of the widest.
    """
    if not (steps := recodings(producer)):
        return replace(tap, gain=tuned)
    gain, shift = torch.ones(()), torch.zeros(())
    for factor, term in (map(torch.tensor, step) for step in steps):
        gain, shift = gain * factor, shift * factor + term
    gain, shift = gain * tuned, shift * tuned
    unit = 1 / float(gain.abs().min())
    graph, name = module.graph, f"_{tap.dequantized.name}_shift"
    module.register_buffer(name, shift)
    with graph.inserting_before(graph.output_node()):
        operands = graph.node_copy(tap.dequantized), graph.get_attr(name)
        unshifted = graph.call_function(torch.ops.aten.sub.Tensor, operands)
        restored = graph.call_function(torch.ops.aten.mul.Tensor, (unshifted, unit))
    low, high = (tap.low - float(shift.max())) * unit, (tap.high - float(shift.min())) * unit
    return replace(tap, dequantized=restored, low=low, high=high, gain=gain * unit)


def is_clamp(node: Node) -> bool:
    return operator_name(node) in ("aten::relu", "aten::relu6", "aten::hardtanh", "aten::clamp")


def _origin(node: Node) -> str | None:
    """None for constants, and for the second quantization at a change of precision."""
    if node.op == "placeholder":
        return node.name
    if node.op != "call_function" or "dequantize" in operator_name(node) or is_rescaled(node):
        return None
    if is_conversion(node) and not tag_of(node):  # It was added to an input, which has no tag.
        return _origin(node.all_input_nodes[0])
    return tag_of(node)


def _past_folded(node: Node) -> Node:
    """Batch norm is folded into the weights of the layer before it."""
    has_weights = "conv" in operator_name(node) or operator_name(node) == "aten::linear"
    while has_weights and len(node.users) == 1 and is_folded(user := next(iter(node.users))):
        node = user
    return node


def is_folded(node: Node) -> bool:
    """Whether it is a batch norm, or picks the result of one."""
    return (node.all_input_nodes[0] if node.target is operator.getitem else node).target in NORMS
