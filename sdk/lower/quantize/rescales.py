"""Adds the rescale that Arm leaves out at an operator that only moves or negates codes.

Arm takes the scales on both sides to be equal. They differ where a tensor shares its scale with
others, and in models from other quantizers.
"""

from typing import Any

from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, Inserter, is_call
from armsdk.lower.graph.kinds import kind

_MOVES = (kinds.COPIES | {"movedim", "moveaxis", "max_pool1d"}) - kinds.JOINS - {"relu"}


def add_missing_rescales(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        results = [user for user in node.users if is_call(user, QUANTIZE)]
        if results and kind(node) in kinds.CONCATENATIONS:
            _rescale_operands(node, results[0])
        elif kind(node) in _MOVES | {"neg"}:
            for result in results:
                _rescale_result(node, result)


def _rescale_operands(join: Node, result: Node) -> None:
    if not all(is_call(source, DEQUANTIZE) for source in join.all_input_nodes):
        return
    call, grid = Inserter(join, join), result.args[1:]
    for source in join.all_input_nodes:
        if _differ(source.args[1:], grid):
            join.replace_input_with(source, call(DEQUANTIZE, call(QUANTIZE, source, *grid), *grid))


def _rescale_result(node: Node, result: Node) -> None:
    source = node.all_input_nodes[0]
    if kind(node) == "getitem" and kind(source) in kinds.SPLITS:
        source = source.all_input_nodes[0]
    if not is_call(source, DEQUANTIZE):
        return
    grid: Any = source.args[1:]
    scale, zero_point, least, most, dtype = grid
    if kind(node) == "neg":  # TOSA's negation does apply both zero points.
        if scale == result.args[1]:
            return
        grid = scale, least + most - zero_point, least, most, dtype
    elif not _differ(grid, result.args[1:]):
        return
    call = Inserter(result, node)
    result.update_arg(0, call(DEQUANTIZE, call(QUANTIZE, node, *grid), *grid))


def _differ(grid: Any, other: Any) -> bool:
    return bool(grid[:2] != other[:2])
