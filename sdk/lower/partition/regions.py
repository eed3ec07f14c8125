"""Groups the nodes that the NPU can run into as few regions as the CPU's nodes between allow."""

import operator
from collections import defaultdict
from collections.abc import Sequence

from torch.fx import GraphModule, Node
from torch.fx.passes.infra.partitioner import Partition
from torch.fx.passes.operator_support import OperatorSupportBase

from armsdk.lower.graph.editing import results_of
from armsdk.lower.graph.varying import varying_nodes


class Regions:
    """In place of torch's partitioner, whose cost grows with the square of the nodes."""

    def __init__(
        self,
        module: GraphModule,
        support: OperatorSupportBase,
        owners: Sequence[str] = (),
        **_: bool,
    ) -> None:
        """`owners` has the method of each result. No region serves two methods."""
        self._module, self._support, self._owners = module, support, owners

    def propose_partitions(self) -> list[Partition]:
        """Each node joins the last region that it can. They are numbered from the end."""
        nodes, modules = list(self._module.graph.nodes), dict(self._module.named_modules())
        supported = {x for x in reversed(nodes) if self._support.is_node_supported(modules, x)}
        for item in filter(_is_item, nodes):
            (supported.add if item.args[0] in supported else supported.discard)(item)

        levels: dict[Node, int] = {}  # The least region that what it reads can be in.
        for node in reversed(nodes):
            is_cpu = node not in supported
            levels[node] = max(
                (levels[x] + (is_cpu and x in supported) for x in node.users), default=0
            )
        owners = self._owner_of_each(nodes)
        regions: dict[tuple[str, int], list[Node]] = defaultdict(list)
        for node in filter(supported.__contains__, nodes):
            level = levels[node.all_input_nodes[0] if _is_item(node) else node]
            regions[owners.get(node, ""), level].append(node)
        return [Partition(number, regions[key]) for number, key in enumerate(sorted(regions))]

    def _owner_of_each(self, nodes: list[Node]) -> dict[Node, str]:
        if not self._owners:
            return {}
        owners = dict(zip(results_of(self._module.graph), self._owners, strict=False))
        for node in filter(owners.__contains__, reversed(nodes)):
            owners.update({x: owners[node] for x in node.all_input_nodes if x not in owners})
        for item in filter(_is_item, nodes):
            owners[item] = owners.get(item.all_input_nodes[0], "")
        return owners


def repeat_constant_calls(module: GraphModule) -> None:
    """Each reader gets its own, since no method can take a value from another's region."""
    varying = varying_nodes(module)
    for node in reversed(list(module.graph.nodes)):
        if node.op == "call_function" and node not in varying:
            for reader in list(node.users)[1:]:
                with module.graph.inserting_before(node):
                    reader.replace_input_with(node, module.graph.node_copy(node))
    module.recompile()


def _is_item(node: Node) -> bool:
    """One of an operator's several results, which must stay with it."""
    return node.target is operator.getitem
