"""Keeps a 16-bit convolution to one rescale.

Arm lets an addition read the 48-bit accumulator directly. If the result has another reader too,
the accumulator is rescaled twice, which Vela refuses on Ethos-U55: residual networks fail so.
"""

from torch.fx import Node

from armsdk.lower.graph.internals import ConvolutionPass


class RewriteConvPass(ConvolutionPass):
    def may_expose_accumulator(self, convolution: Node) -> bool:
        return len(convolution.users) == 1
