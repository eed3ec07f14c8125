"""Keeps a 16-bit convolution to one rescale.

Arm lets an addition read the 48-bit accumulator directly. If the result has another reader too,
the accumulator is rescaled twice, which Vela refuses on Ethos-U55: residual networks fail so.
"""

from typing import Any

from executorch.backends.arm import _passes
from torch.fx import GraphModule, Node


class RewriteConvPass(_passes.RewriteConvPass):  # type: ignore[misc]
    def _insert_a16w8_output_branches(self, module: GraphModule, node: Node, *rest: Any) -> None:
        if len(node.users) == 1:
            super()._insert_a16w8_output_branches(module, node, *rest)
