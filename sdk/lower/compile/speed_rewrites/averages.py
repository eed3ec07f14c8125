"""Spreads the channels of a global average over several pixels."""

from armsdk.npu.feature_map import BRICK
from armsdk.tosa import Builder, Graph, Operator, Value, rewrite

_TALLEST_POOL = 256


def is_global_average(operator: Operator) -> bool:
    if operator.kind != "AVG_POOL2D" or any(operator.attributes["pad"]):
        return False
    return bool(operator.attributes["kernel"] == operator.inputs[0].shape[1:3])


def spread_averages(graph: Graph) -> Graph:
    """A result of one pixel leaves most of the NPU idle, so groups of channels count as pixels."""
    return rewrite(graph, _spread)


def _spread(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if not is_global_average(operator):
        return None
    value, *zero_points = operator.inputs
    batch, height, width, depth = value.shape
    taps, groups = height * width, depth // BRICK
    if batch > 1 or groups < 2 or depth % BRICK or taps > _TALLEST_POOL:
        return None
    operands = [builder.reshape(value, (1, taps, groups, BRICK)), *zero_points]
    window = {**operator.attributes, "kernel": (taps, 1), "stride": (1, 1)}
    mean = builder.add("AVG_POOL2D", operands, value.dtype, (1, 1, groups, BRICK), **window)
    return builder.reshape(mean, operator.output.shape)
