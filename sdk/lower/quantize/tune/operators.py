"""What tuning needs to know about operators, which go by their names without overload."""

from typing import Any

from torch.fx import Node

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE
from armsdk.lower.graph.origin import operator_name


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CONVOLUTIONS = _names("conv1d conv2d conv3d")
LAYERS = CONVOLUTIONS | _names("linear conv_transpose1d conv_transpose2d")
PRODUCTS = _names("bmm matmul mm")
TABLES = _names(
    "acos asin atan cos elu erf exp expm1 gelu hardsigmoid hardswish log log1p reciprocal rsqrt "
    "sigmoid silu sin tanh"
)
CLAMPS = _names("clamp hardtanh relu")
# Their operands and their result may each have any grid.
RESCALING = LAYERS | PRODUCTS | TABLES | _names("add mul normalize sub sum")

RESHAPES = _names(
    "alias clone contiguous dropout flatten reshape squeeze unflatten unsqueeze view _unsafe_view"
)
PERMUTES = _names("permute transpose")
JOINS = _names("cat concat concatenate stack slice_scatter select_scatter")
# Each value of the result is a value of an operand, or zero.
COPIES = (RESHAPES | PERMUTES | JOINS) | _names(
    "amax amin chunk expand flip getitem max_pool2d pixel_shuffle pixel_unshuffle relu repeat "
    "select slice split split_with_sizes unbind upsample_nearest2d"
)


def kind(node: Node) -> str:
    """For example "slice", for aten.slice.Tensor and aten.slice_copy.Tensor."""
    if node.op != "call_function":
        return node.op
    return operator_name(node).rpartition("::")[2].removesuffix("_copy")


def arguments(node: Node) -> dict[str, Any]:
    """By name, with the defaults."""
    target: Any = node.target
    schema = target._schema.arguments
    given = dict(zip((argument.name for argument in schema), node.args, strict=False))
    return {argument.name: argument.default_value for argument in schema} | given | node.kwargs


def writer_of(node: Node) -> Node:
    """What computed a tensor, before any rounding."""
    while node.target in (QUANTIZE, DEQUANTIZE):
        node = node.all_input_nodes[0]
    return node


def shape_of(node: Node) -> tuple[int, ...]:
    return tuple(writer_of(node).meta["val"].shape)
