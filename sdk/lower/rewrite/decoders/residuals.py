"""Scales down the few channels of a residual stream that dwarf the others.

They reach thousands of times the usual size in language models. The layers that write to the
stream divide them by a power of two, and each RMS norm that reads it multiplies them back.
"""

from collections import defaultdict
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from armsdk.lower.graph.editing import Replacement, add_weight
from armsdk.lower.graph.kinds import named_arguments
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
    twins: dict[Any, list[Node]] = defaultdict(list)  # The same sum in each method of a model.
    for node in sums:
        layers = (x for x in node.all_input_nodes if x.target is aten.linear.default)
        twins[tuple(x.all_input_nodes[-1].target for x in layers) or node].append(node)
    wanted = {node: _gains_for(group, peaks.of) for group in twins.values() for node in group}
    scaled: dict[Any, Node] = {}
    gains: dict[Node, Tensor] = {}
    for node in sums:
        ones = torch.ones_like(wanted[node])
        old = next((gains[x] for x in node.all_input_nodes if x in gains), ones)
        is_near = (wanted[node] / old).log2().abs().exp2().max() < _WORTH_A_CHANGE
        gains[node] = new = old if is_near else wanted[node]
        for operand in node.all_input_nodes:
            _scale(module, operand, node, gains.get(operand, ones) / new, scaled)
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
    gains = named_arguments(node)["rms_gains"] if node.target is NORMALIZE else None
    return gains is not None and len(gains) == node.meta["val"].shape[-1]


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


def _gains_for(sums: list[Node], peaks: dict[Node, Tensor]) -> Tensor:
    """A sum may cancel an outlier, so its operands count too."""
    peak = torch.stack([peaks[x] for node in sums for x in (node, *node.all_input_nodes)]).amax(0)
    excess = (peak / (_USUAL_REACH * peak.median())).nan_to_num(1, 1)
    gains = excess.clamp(min=1).log2().round().exp2()
    while gains.max() > 1 and gains.square().sum() > most_gain_energy(len(gains)):
        gains = gains.clamp(max=float(gains.max()) / 2)
    return gains


def _scale(
    module: GraphModule, operand: Node, reader: Node, factors: Tensor, scaled: dict[Any, Node]
) -> None:
    if (factors == 1).all():
        return
    if operand.target is aten.linear.default and len(operand.users) == 1:
        terms = operand.all_input_nodes[1:]
        if terms and all(term.op == "get_attr" for term in terms):
            for term in terms:
                if (key := (term.target, tuple(factors.tolist()))) not in scaled:
                    value = attrgetter(str(term.target))(module)
                    rows = factors.view(-1, *[1] * (value.dim() - 1))
                    scaled[key] = add_weight(module, operand, value * rows)
                operand.replace_input_with(term, scaled[key])
            pin_recoding(operand, factors.tolist(), 0)
            return
    product = Replacement(module, reader)(
        aten.mul.Tensor, operand, add_weight(module, reader, factors)
    )
    reader.replace_input_with(operand, product)
