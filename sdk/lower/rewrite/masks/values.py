"""The values that some nodes take on the calibration data."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

Samples = Sequence[tuple[Tensor, ...]]
Values = dict[Node, Any]


def values_of(module: GraphModule, nodes: Collection[Node], samples: Samples) -> Iterator[Values]:
    """For each sample, those of `nodes` and of all that they read. Nothing else is run."""
    needed = set(nodes)
    for node in reversed(module.graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    inputs = module.graph.find_nodes(op="placeholder")
    interpreter = Interpreter(module)
    for sample in samples:
        interpreter.env = values = dict(zip(inputs, sample, strict=True))
        for node in module.graph.nodes:
            if node in needed and node not in values:
                values[node] = interpreter.run_node(node)
        yield values
