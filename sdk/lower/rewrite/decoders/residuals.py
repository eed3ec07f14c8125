"""Scales down the few channels of a residual stream that dwarf the others.

They reach thousands of times the usual size in language models. The layers that write to the
stream divide them by a power of two, and each RMS norm that reads it multiplies them back.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from armsdk.lower.graph.editing import Replacement, add_weight, constant_value
from armsdk.lower.graph.pins import float_reason, pin_recoding
from armsdk.lower.norm.operator import NORMALIZE
from armsdk.lower.norm.rms import most_gain_energy
from armsdk.lower.rewrite.masks.values import Samples

aten = torch.ops.aten

_USUAL_REACH = 4  # A channel may be this many times the median one.
_WORTH_A_CHANGE = 8  # The gains of a stream change only to save three bits.
_GAINS = 5  # Their place among the arguments of a norm.


@torch.no_grad()
def level_residual_streams(module: GraphModule, samples: Samples) -> list[str]:
    """Gives notes."""
    sums = _stream_sums(module)
    if not sums:
        return []
    peaks = _Peaks(module, {x for node in sums for x in (node, *node.all_input_nodes)})
    for sample in samples:
        peaks.run(*sample)
    wanted = {node: _gains_for(node, peaks.of) for node in sums}
    gains: dict[Node, Tensor] = {}
    for node in sums:
        ones = torch.ones_like(wanted[node])
        old = next((gains[x] for x in node.all_input_nodes if x in gains), ones)
        is_near = (wanted[node] / old).log2().abs().exp2().max() < _WORTH_A_CHANGE
        gains[node] = new = old if is_near else wanted[node]
        for operand in node.all_input_nodes:
            _scale(module, operand, node, gains.get(operand, ones) / new)
        if new.max() > 1:
            pin_recoding(node, (1 / new).tolist(), 0)
        for norm in [user for user in node.users if user.target is NORMALIZE]:
            norm.update_arg(_GAINS, new.int().tolist())
    most = max(int(each.max()) for each in gains.values())
    if most == 1:
        return []
    module.graph.eliminate_dead_code()
    module.recompile()
    return [f"Outlying channels of the residual stream are scaled down, by up to {most} times."]


def _stream_sums(module: GraphModule) -> list[Node]:
    """The sums that only RMS norms and other such sums read, in their order."""
    found: set[Node] = set()
    for node in reversed(module.graph.nodes):
        if node.target is aten.add.Tensor and not node.kwargs and not float_reason(node):
            shapes = [x.meta["val"].shape for x in node.all_input_nodes]
            is_read_so = all(user in found or _is_rms_of_rows(user) for user in node.users)
            if shapes == [node.meta["val"].shape] * 2 and node.users and is_read_so:
                found.add(node)
    return [node for node in module.graph.nodes if node in found]


def _is_rms_of_rows(node: Any) -> bool:
    gains = node.args[_GAINS:] if node.target is NORMALIZE else ()
    return bool(gains) and len(gains[0]) == node.meta["val"].shape[-1]


class _Peaks(Interpreter):
    def __init__(self, module: GraphModule, nodes: set[Node]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.of = dict.fromkeys(nodes, torch.zeros(()))

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n in self.of:
            rows = value.reshape(-1, value.shape[-1]).abs().nan_to_num(posinf=0)
            self.of[n] = torch.maximum(self.of[n], rows.amax(0))
        return value


def _gains_for(node: Node, peaks: dict[Node, Tensor]) -> Tensor:
    """A sum may cancel an outlier, so its operands count too."""
    peak = torch.stack([peaks[x] for x in (node, *node.all_input_nodes)]).amax(0)
    excess = (peak / (_USUAL_REACH * peak.median())).nan_to_num(1, 1)
    gains = excess.clamp(min=1).log2().round().exp2()
    while gains.max() > 1 and gains.square().sum() > most_gain_energy(len(gains)):
        gains = gains.clamp(max=float(gains.max()) / 2)
    return gains


def _scale(module: GraphModule, operand: Node, reader: Node, factors: Tensor) -> None:
    if (factors == 1).all():
        return
    if operand.target is aten.linear.default and len(operand.users) == 1:
        terms = [constant_value(module, x) for x in operand.all_input_nodes[1:]]
        if terms and all(term is not None for term in terms):
            for place, term in enumerate(terms, 1):
                assert term is not None
                scaled = term * factors.view(-1, *[1] * (term.dim() - 1))
                operand.update_arg(place, add_weight(module, operand, scaled))
            pin_recoding(operand, factors.tolist(), 0)
            return
    product = Replacement(module, reader)(
        aten.mul.Tensor, operand, add_weight(module, reader, factors)
    )
    reader.replace_input_with(operand, product)
