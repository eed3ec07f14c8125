"""Brings the casts of uint8 and boolean ports next to the ports, where the NPU can take them over.

What the model does to such an input until it is quantized is a table of 256 codes. Transposes and
the like between a port and its cast are then done to the codes. emit/byte_ports.py does the rest.
"""

from itertools import pairwise
from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, calls, constant_value, is_call
from armsdk.lower.graph.varying import varying_nodes
from armsdk.lower.partition.moves_of_codes import CodeMover, shape_of
from armsdk.lower.rewrite.engine import is_any

aten = torch.ops.aten

BYTE_TABLE = "armsdk_byte_table"  # In a quantize's meta["custom"]: an input's position, and codes.

_CASTS = (aten.to, aten._to_copy)
_MOVES = kinds.families(kinds.MOVES | {"flip", "index", "permute_copy"})
_ALL_BYTES = torch.arange(256, dtype=torch.uint8)


def bring_casts_to_ports(module: GraphModule) -> None:
    inputs = module.graph.find_nodes(op="placeholder")
    if ports := [x for x in inputs if x.meta["val"].dtype in (torch.uint8, torch.bool)]:
        varying = varying_nodes(module)
        for quantize in calls(module, QUANTIZE):
            path = _path_back(quantize, varying)
            if path[-1] in ports:
                _hoist_cast(module, path, inputs.index(path[-1]))
                varying = varying_nodes(module)
    for result in module.graph.output_node().all_input_nodes:
        _sink_cast(result)
    module.graph.eliminate_dead_code()


def _path_back(quantize: Node, varying: set[Node]) -> list[Node]:
    path = [quantize]
    while source := _only_source(path[-1], varying):
        if path[-1] is not quantize and not _is_simple(path[-1], source):
            break
        path.append(source)
    return path


def _hoist_cast(module: GraphModule, path: list[Node], position: int) -> None:
    quantize, port = path[0], path[-1]
    move = CodeMover(quantize, path[-2], quantize.args[1:])
    table: Any = _ALL_BYTES.to(port.meta["val"].dtype)
    codes, moves = port, []
    for source, step in pairwise(reversed(path)):
        if is_any(step, _MOVES):
            moves.append(step)
            continue
        operands = {
            x: table if x is source else constant_value(module, x) for x in step.all_input_nodes
        }
        table = step.target(*map_arg(step.args, operands.get), **step.kwargs)  # type: ignore[operator]
        with module.graph.inserting_before(quantize):
            copy = module.graph.node_copy(step)
        copy.replace_input_with(source, codes)
        if "val" in step.meta:
            copy.meta["val"] = step.meta["val"].new_empty(shape_of(port))
        codes = copy
    codes.meta["custom"] = {BYTE_TABLE: (position, table.flatten().tolist())}
    # A constant operand may have given the tensor more axes.
    codes = move(aten.reshape.default, codes, list(port.meta["val"].shape))
    for step in moves:
        codes = move(step.target, codes, *step.args[1:], **step.kwargs)
    quantize.replace_all_uses_with(codes)


def _only_source(node: Node, varying: set[Node]) -> Node | None:
    sources = [source for source in node.all_input_nodes if source in varying]
    return sources[0] if len(sources) == 1 else None


def _is_simple(node: Node, source: Node) -> bool:
    """It moves elements, or does the same to each."""
    if is_any(node, _MOVES):
        return source is node.args[0]
    if torch.Tag.pointwise not in getattr(node.target, "tags", ()) and not is_any(node, _CASTS):
        return False
    others = {shape_of(x).numel() for x in node.all_input_nodes if x is not source}
    return shape_of(node) == shape_of(source) and others <= {1}


def _sink_cast(result: Node) -> None:
    path = [result]
    while is_any(path[-1], _MOVES):
        path.append(path[-1].all_input_nodes[0])
    moves = path[:-1]
    cast: Any = path[-1]
    if not moves or not is_any(cast, _CASTS) or cast.meta["val"].dtype != torch.uint8:
        return
    values = cast.all_input_nodes[0]
    if is_call(values, DEQUANTIZE):
        move = CodeMover(result, cast, values.args[1:])
        codes = values.all_input_nodes[0]
        for step in reversed(moves):
            codes = move(step.target, codes, *step.args[1:], **step.kwargs)
        last = move.add(cast.target, move.dequantized(codes), *cast.args[1:], **cast.kwargs)
        result.replace_all_uses_with(last)
