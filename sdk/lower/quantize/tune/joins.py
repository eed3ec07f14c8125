"""Joins an output's parts after they are dequantized, so that each can have a scale of its own.

A detector's boxes reach the hundreds, and on their grid its scores would all be 0 or 1.
"""

from torch.fx import Node

from armsdk.lower.graph.editing import DEQUANTIZE, results_of, set_results
from armsdk.lower.graph.pins import pin_to_float
from armsdk.lower.quantize.tune import operators
from armsdk.lower.quantize.tune.extents import reach_of
from armsdk.lower.quantize.tune.network import Network, copy_of
from armsdk.lower.quantize.tune.operators import kind, writer_of
from armsdk.lower.quantize.tune.simulation import Batch, Simulation

UNEVEN = 8  # A part this much narrower than another loses three of its bits.
_MOVES = operators.JOINS | operators.RESHAPES | operators.PERMUTES
_NPU_MARKS = ("custom", "quantization_annotation")


def with_parts_apart(network: Network, batch: Batch) -> Network | None:
    """None if no output joins parts of very different range."""
    results = results_of(network.module.graph)
    parts = {part for x in results if len(_parts(x, network)) > 1 for part in _parts(x, network)}
    if not parts:
        return None
    spans = _spans(network, parts, batch)

    def is_uneven(node: Node) -> bool:
        found = [spans[part] for part in _parts(node, network) if spans.get(part)]
        return bool(found) and max(found) >= UNEVEN * min(found)

    if not any(map(is_uneven, results)):
        return None
    module = copy_of(network.module)
    graph = module.graph
    twins: dict[str, Node] = {node.name: node for node in graph.nodes}

    def in_float(node: Node) -> Node:
        if not is_uneven(node):
            return twins[_first_rounding(node).name]
        moved: Node = graph.node_copy(writer_of(node), in_float)
        moved.meta = {key: value for key, value in moved.meta.items() if key not in _NPU_MARKS}
        pin_to_float(moved, "It joins parts of an output that have different scales.")
        return moved

    with graph.inserting_before(graph.output_node()):
        set_results(graph, [in_float(x) if is_uneven(x) else twins[x.name] for x in results])
    graph.eliminate_dead_code()
    return Network(module)


def _parts(node: Node, network: Network) -> list[Node]:
    """The tensors that `node` is put together from, by moves alone."""
    if not network.rounding_of(node):
        return []
    writer = writer_of(node)
    if kind(writer) not in _MOVES:
        return [writer]
    return [part for x in writer.all_input_nodes for part in _parts(x, network)] or [writer]


def _first_rounding(node: Node) -> Node:
    """Leaves out a rescale to the common grid."""
    while node.target is DEQUANTIZE and node.all_input_nodes[0].all_input_nodes:
        earlier = node.all_input_nodes[0].all_input_nodes[0]
        if earlier.target is not DEQUANTIZE:
            break
        node = earlier
    return node


def _spans(network: Network, parts: set[Node], batch: Batch) -> dict[Node, float]:
    spans = dict.fromkeys(parts, 0.0)

    class Watcher(Simulation):
        def step(self, node: Node) -> None:
            for part in parts.intersection(node.all_input_nodes):
                spans[part] = max(spans[part], float(reach_of(self.values[part]).amax(0).sum()))
            super().step(node)

    Watcher(network, network.untuned_plan(), "nothing")(batch)
    return spans
