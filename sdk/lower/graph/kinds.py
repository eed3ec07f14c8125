"""The classes of ATen operators, by their names without overload. All passes read these."""

from typing import Any

import torch
from torch.fx import Node

from armsdk.lower.graph.origin import operator_name


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CONVOLUTIONS = _names("conv1d conv2d conv3d")
TRANSPOSED_CONVOLUTIONS = _names("conv_transpose1d conv_transpose2d conv_transpose3d")
# They take data, weights and a bias.
LAYERS = CONVOLUTIONS | TRANSPOSED_CONVOLUTIONS | {"linear"}
PRODUCTS = _names("bmm matmul mm")
RECURRENT = _names("gru lstm rnn_relu rnn_tanh")
SOFTMAXES = _names("softmax _softmax _safe_softmax")
POOLS = _names(
    "adaptive_avg_pool1d adaptive_avg_pool2d avg_pool1d avg_pool2d max_pool1d max_pool2d "
    "upsample_bilinear2d upsample_nearest2d"
)
# Functions of one tensor that the NPU looks up.
TABLES = _names(
    "acos acosh asin asinh atan atanh ceil celu cos cosh elu erf erfinv exp expm1 floor gelu "
    "hardsigmoid hardswish leaky_relu log log10 log1p pow reciprocal remainder round rsqrt selu "
    "sigmoid silu sin sinh sqrt tan tanh"
)
CLAMPS = _names("clamp hardtanh relu")
COMPARISONS = _names("eq ge gt le lt ne")

RESHAPES = _names(
    "alias clone contiguous detach dropout flatten reshape squeeze unflatten unsqueeze view "
    "_unsafe_view"
)
PERMUTES = _names("permute transpose")
SLICES = _names("expand select slice")
SPLITS = _names("chunk split split_with_sizes unbind")
CONCATENATIONS = _names("cat concat concatenate stack")
JOINS = CONCATENATIONS | _names("select_scatter slice_scatter")
SHUFFLES = _names("pixel_shuffle pixel_unshuffle")
# Each value of the result is one of the first operand, but not each of those is kept once.
SELECTIONS = _names("amax amin flip max_pool2d relu repeat upsample_nearest2d")
MOVES = RESHAPES | PERMUTES | SLICES
# Each value of the result is a value of an operand, or zero.
COPIES = MOVES | SPLITS | JOINS | SHUFFLES | SELECTIONS | {"getitem"}


def kind(node: Node) -> str:
    """For example "slice", for aten.slice.Tensor and aten.slice_copy.Tensor."""
    if node.op != "call_function":
        return node.op
    return operator_name(node).rpartition("::")[2].removesuffix("_copy")


def is_table(node: Node) -> bool:
    return kind(node) in TABLES and len(node.all_input_nodes) == 1


def families(names: frozenset[str]) -> tuple[Any, ...]:
    """The operators themselves, each with all its overloads."""
    return tuple(getattr(torch.ops.aten, name) for name in sorted(names))


def named_arguments(call: Any) -> dict[str, Any]:
    """All arguments of an ATen call by the names of its schema, with the defaults."""
    operator: Any = call.target if isinstance(call, Node) else call.function
    schema = operator._schema.arguments
    given = dict(zip((argument.name for argument in schema), call.args, strict=False))
    return {argument.name: argument.default_value for argument in schema} | given | {**call.kwargs}


def is_float(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_floating_point()
