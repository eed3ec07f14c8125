"""What tuning needs to know about operators beyond their classes."""

from torch.fx import Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE

# Their operands and their result may each have any grid.
RESCALING = kinds.LAYERS | kinds.PRODUCTS | kinds.TABLES | {"add", "mul", "normalize", "sub", "sum"}


def writer_of(node: Node) -> Node:
    """What computed a tensor, before any rounding."""
    while node.target in (QUANTIZE, DEQUANTIZE):
        node = node.all_input_nodes[0]
    return node


def shape_of(node: Node) -> tuple[int, ...]:
    return tuple(writer_of(node).meta["val"].shape)
