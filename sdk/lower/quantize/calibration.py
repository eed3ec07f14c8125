"""Shows samples to the observers of a prepared graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node
from torchao.quantization.pt2e import (
    DerivedObserverOrFakeQuantize,
    MinMaxObserver,
    ObserverBase,
    PerChannelMinMaxObserver,
)

from armsdk.errors import InputError
from armsdk.lower.graph.branches import guards
from armsdk.lower.graph.editing import constant_value
from armsdk.lower.graph.origin import describe

Samples = Sequence[tuple[Tensor, ...]]

aten = torch.ops.aten

RECTIFIERS = (aten.relu.default, aten.hardtanh.default)
_WEIGHT_OBSERVERS = (PerChannelMinMaxObserver, MinMaxObserver)
_BIAS_LIMIT = 2**30  # The other half of an int32 accumulator is left to the products.


@torch.no_grad()
def calibrate(prepared: GraphModule, samples: Samples) -> None:
    calibrator = _Calibrator(prepared)
    for sample in samples:
        calibrator.run(*sample)
    if calibrator.turn_to_untaken_branches():
        for sample in samples:
            calibrator.run(*sample)
    _make_room_for_biases(prepared)


class _Calibrator(Interpreter):
    def __init__(self, prepared: GraphModule) -> None:
        super().__init__(prepared)
        self.extra_traceback = False
        self._observers = _observers(prepared)
        self._skipped = set(filter(self._is_about_to_be_clamped, self._observers))
        self._guards = guards(prepared.graph)
        self._seen: set[ObserverBase] = set()
        self._shows_untaken = False

    def turn_to_untaken_branches(self) -> bool:
        """A branch is calibrated on the samples that take it. If none does, on all of them."""
        self._skipped |= {node for node, x in self._observers.items() if x in self._seen}
        self._shows_untaken = True
        return bool(self._observers.keys() - self._skipped)

    def run_node(self, n: Node) -> Any:
        if n not in self._observers:
            return super().run_node(n)
        source = n.all_input_nodes[0]
        value = self.env[source]
        is_used = all(
            bool(self.env.get(test, wanted)) == wanted for test, wanted in self._guards[n]
        )
        if n in self._skipped or not (is_used or self._shows_untaken):
            return value
        self._seen.add(self._observers[n])
        if not is_used:
            value = value.nan_to_num(posinf=0, neginf=0)
        if value.isnan().any():
            raise InputError(
                f"{describe(source)} gives NaN on the calibration data, so it has no range to "
                "quantize. Check the data, and the model's weights."
            )
        if source.op == "get_attr":
            self._skipped.add(n)  # A weight looks the same every time.
        return self._observers[n](value)

    def _is_about_to_be_clamped(self, node: Node) -> bool:
        """Values that a clamp of the same scale is sure to cut off need no codes.

        16 bits have codes to spare, and a layer that is nearly always off would get a scale so
        small that rescaling its negative values overflows. So there only full clamps count.
        """
        observer = self._observers[node]
        if len(node.users) != 1:
            return False
        (user,) = node.users
        is_full_clamp = user.target is aten.clamp.default and None not in (*user.args, None)[1:3]
        is_rectifier = user.target in RECTIFIERS and observer.dtype == torch.int8
        shares_scale = any(self._observers.get(after) is observer for after in user.users)
        return (is_full_clamp or is_rectifier) and shares_scale


def _observers(prepared: GraphModule) -> dict[Node, Any]:
    nodes = prepared.graph.find_nodes(op="call_module")
    modules = {node: prepared.get_submodule(node.target) for node in nodes}
    return {node: module for node, module in modules.items() if isinstance(module, ObserverBase)}


def _make_room_for_biases(prepared: GraphModule) -> None:
    """Raise the scale of the weights of any channel whose bias would not fit in 32 bits.

    A bias has the product of the input's and the weights' scales. Where it overflows, it is
    so large that the coarser weights err by about one step of the output.
    """
    for node, observer in _observers(prepared).items():
        if not isinstance(observer, DerivedObserverOrFakeQuantize):
            continue
        bias = constant_value(prepared, node.all_input_nodes[0])
        activation, weight = observer.obs_or_fqs
        has_int8_weights = weight.dtype == torch.int8 and isinstance(weight, _WEIGHT_OBSERVERS)
        if bias is not None and has_int8_weights:
            input_scale, _ = activation.calculate_qparams()
            needed = bias.abs() / (input_scale * _BIAS_LIMIT) * weight.quant_max
            if needed.shape != weight.max_val.shape:
                needed = needed.max()
            weight.max_val.copy_(torch.maximum(weight.max_val, needed))
