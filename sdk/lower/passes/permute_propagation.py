"""Keeps Arm's pass from moving a transpose onto the wrong operand.

Moving a transpose up through `c - x`, where c is one number, it takes the first operand for the
tensor. The transpose lands on c and is lost, so `1 - conv(x).sigmoid()` comes out shuffled.
"""

from executorch.backends.arm import _passes
from executorch.backends.transforms.fuse_identical_input_transforms_pass import (
    FuseIdenticalInputTransformsPass,
)
from torch.fx import Node


# The pass manager checks the order of its passes by their names.
class PropagateViewCopyPermuteUpPass(_passes.PropagateViewCopyPermuteUpPass):  # type: ignore[misc]
    def _can_move_through_elementwise(
        self, moving_node: Node, frontier: Node, next_node: Node
    ) -> bool:
        if not super()._can_move_through_elementwise(moving_node, frontier, next_node):
            return False
        first, *others = next_node.all_input_nodes
        rank = next_node.meta["val"].dim()
        return not (others and FuseIdenticalInputTransformsPass.is_layout_invariant(first, rank))
