"""An operator that only moves or negates codes is followed by a rescale if its grids differ."""

import pytest
import torch
from torch.fx import Graph, GraphModule

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, calls
from armsdk.lower.quantize.rescales import add_missing_rescales

NEGATION = (torch.ops.aten.neg.default,)
MOVE = (torch.ops.aten.movedim.int, 0, 1)


@pytest.mark.parametrize(
    ("call", "grid", "is_rescaled"),
    [
        (NEGATION, (0.1, 3), False),
        (NEGATION, (0.1001, 0), True),
        (MOVE, (0.1, 0), False),
        (MOVE, (0.1, 1), True),
        (MOVE, (0.1001, 0), True),
    ],
)
def test_however_little_the_grids_differ(call, grid, is_rescaled):
    graph, codes = Graph(), (-128, 127, torch.int8)
    x = graph.call_function(DEQUANTIZE, (graph.placeholder("x"), 0.1, 0, *codes))
    moved = graph.call_function(call[0], (x, *call[1:]))
    graph.output(graph.call_function(QUANTIZE, (moved, *grid, *codes)))
    module = GraphModule({}, graph)
    add_missing_rescales(module)
    assert len(calls(module, QUANTIZE)) == 1 + is_rescaled


def test_a_concatenation_rescales_the_operands_that_differ():
    graph, codes = Graph(), (-128, 127, torch.int8)
    parts = [
        graph.call_function(DEQUANTIZE, (graph.placeholder(name), scale, 0, *codes))
        for name, scale in (("x", 0.1), ("y", 0.2))
    ]
    joined = graph.call_function(torch.ops.aten.cat.default, (parts,))
    graph.output(graph.call_function(QUANTIZE, (joined, 0.2, 0, *codes)))
    add_missing_rescales(GraphModule({}, graph))
    assert [part.args[1] for part in joined.args[0]] == [0.2, 0.2]
