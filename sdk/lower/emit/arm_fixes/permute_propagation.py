"""Arm's passes that move transposes, without the faults that shuffle a tensor's values."""

from typing import Any

from executorch.backends.arm import _passes
from executorch.backends.arm._passes.remove_permutes_around_elementwise_tosa_ops import (
    RemovePermutesAroundElementwiseTosaOps,
)
from executorch.backends.transforms.fuse_identical_input_transforms_pass import (
    FuseIdenticalInputTransformsPass,
)
from torch.fx import Node


class _RemovePermutes(RemovePermutesAroundElementwiseTosaOps):  # type: ignore[misc]
    def permute_subgraph(self, subgraph: Any) -> bool:
        """A transpose that enters the region must stay if it also leaves it, as in `x + x.mT`.

        So must one that feeds another that enters: bypassing both can give the same tensor twice.
        """
        entering = {permute for permute, _ in subgraph.edges_in}
        leaving = {edge[1] for edge in (*subgraph.edges_out, *subgraph.edges_out_to_update)}
        sources = {permute.args[0] for permute in entering}
        return entering.isdisjoint(leaving | sources) and super().permute_subgraph(subgraph)


class PropagateViewCopyPermuteDownPass(_passes.PropagateViewCopyPermuteDownPass):  # type: ignore[misc]
    def make_fusion_pass(self) -> _RemovePermutes:
        return _RemovePermutes(self.exported_program)


class PropagateViewCopyPermuteUpPass(_passes.PropagateViewCopyPermuteUpPass):  # type: ignore[misc]
    def make_fusion_pass(self) -> _RemovePermutes:
        return _RemovePermutes(self.exported_program)

    def _can_move_through_elementwise(
        self, moving_node: Node, frontier: Node, next_node: Node
    ) -> bool:
        """Arm puts the transpose on the first operand, so in `1 - x` it would be lost."""
        if not super()._can_move_through_elementwise(moving_node, frontier, next_node):
            return False
        first, *others = next_node.all_input_nodes
        rank = next_node.meta["val"].dim()
        return not (others and FuseIdenticalInputTransformsPass.is_layout_invariant(first, rank))
