"""Arm's passes that move transposes, without the faults that shuffle a tensor's values."""

from typing import Any

from executorch.backends.transforms.fuse_identical_input_transforms_pass import (
    FuseIdenticalInputTransformsPass,
)
from torch.fx import Node

from armsdk.lower.graph.internals import (
    PermuteDownPass,
    PermuteUpPass,
    RemovePermutesAroundElementwiseTosaOps,
)
from armsdk.lower.graph.retrace import building, fast


class _RemovePermutes(RemovePermutesAroundElementwiseTosaOps):  # type: ignore[misc]
    def permute_subgraph(self, subgraph: Any) -> bool:
        """A transpose that enters the region must stay if it also leaves it, as in `x + x.mT`.

        So must one that feeds another that enters: bypassing both can give the same tensor twice.
        """
        entering = {permute for permute, _ in subgraph.edges_in}
        leaving = {edge[1] for edge in (*subgraph.edges_out, *subgraph.edges_out_to_update)}
        sources = {permute.args[0] for permute in entering}
        return entering.isdisjoint(leaving | sources) and super().permute_subgraph(subgraph)


class _Fusing:
    exported_program: Any

    fuse_vertical = building(PermuteDownPass.fuse_vertical)

    def make_fusion_pass(self) -> Any:
        return fast(_RemovePermutes)(self.exported_program)


class PropagateViewCopyPermuteDownPass(_Fusing, PermuteDownPass):
    fuse_horizontal = building(PermuteDownPass.fuse_horizontal)


class PropagateViewCopyPermuteUpPass(_Fusing, PermuteUpPass):
    fuse_horizontal = building(PermuteUpPass.fuse_horizontal)

    def may_cross(self, elementwise: Node) -> bool:
        """Arm puts the transpose on the first operand, so in `1 - x` it would be lost."""
        first, *others = elementwise.all_input_nodes
        rank = elementwise.meta["val"].dim()
        return not (others and FuseIdenticalInputTransformsPass.is_layout_invariant(first, rank))
