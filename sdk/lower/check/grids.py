"""Shows that quantizing added rounding to the float graph, and changed nothing else.

This holds for all inputs, since it compares the graphs and not their results.
"""

from typing import Any

import torch
from torch import Tensor

from armsdk.lower.check.faults import Deviation
from armsdk.lower.graph.listing import Call, Listing, Ref, substitute

_QUANTIZERS = ("quantize_per_tensor", "quantize_per_channel")
_DEQUANTIZERS = ("dequantize_per_tensor", "dequantize_per_channel")
_HALF_STEP = 0.5 + 2**-10
_FLOAT32_ROUNDING = 2.0**-21


class _Side:
    def __init__(self, listing: Listing) -> None:
        self.calls = {call.name: call for call in listing.calls}
        self.varying = listing.varying
        self._values = dict(listing.constants)

    def constant(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self.calls[name].evaluate(self.constant)
        return self._values[name]


@torch.no_grad()
def find_fault(unrounded: Listing, rounded: Listing, *, weights_may_move: bool) -> Deviation | None:
    """Both have the same calls under the same names, apart from quantize and dequantize."""
    before, after = _Side(unrounded), _Side(rounded)

    def difference(old: Any, new: Any) -> str | None:
        if isinstance(old, Ref) and isinstance(new, Ref):
            # Some constants are computed on the device, and are then like any other tensor.
            is_computed = old.name in before.calls and old.name in after.calls
            if is_computed or old.name in before.varying or new.name in after.varying:
                return _wiring_difference(old.name, new.name, after)
            moved = _weight_difference(old.name, new.name, before, after)
            return None if weights_may_move else moved
        if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            old, new = list(old.values()), [new[key] for key in old]
        if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
            return next(filter(None, map(difference, old, new)), None)
        return None if repr(old) == repr(new) else f"the argument {old!r} became {new!r}"

    for call in rounded.calls:
        if call.operator in (*_QUANTIZERS, *_DEQUANTIZERS):
            continue
        twin = before.calls.get(call.name)
        if twin is None or twin.target != call.target:
            return Deviation("an operator is not in the float graph", twin or call)
        if symptom := difference((twin.args, twin.kwargs), (call.args, call.kwargs)):
            return Deviation(symptom, twin)
    for old, new in zip(unrounded.outputs, rounded.outputs, strict=True):
        if symptom := difference(old, new):
            return Deviation(symptom, before.calls.get(old.name))
    return None


def _wiring_difference(old: str, new: str, after: _Side) -> str | None:
    while new != old and (reading := after.calls.get(new)) and reading.operator in _DEQUANTIZERS:
        writing = after.calls.get(reading.args[0].name)
        if writing is None or writing.operator not in _QUANTIZERS:
            break
        if reading.args[1:] != writing.args[1:]:
            return (
                f"codes are written on the grid {writing.args[1:3]} and read on {reading.args[1:3]}"
            )
        new = writing.args[0].name
    return None if new == old else f"it reads {new} in place of {old}"


def _weight_difference(old: str, new: str, before: _Side, after: _Side) -> str | None:
    exact, actual = before.constant(old), after.constant(new)
    if isinstance(exact, Listing) and isinstance(actual, Listing):
        fault = find_fault(exact, actual, weights_may_move=False)
        return fault.symptom if fault else None
    if not isinstance(exact, Tensor) or not isinstance(actual, Tensor):
        return None if type(exact) is type(actual) else "a constant changed its type"
    if exact.shape != actual.shape:
        return f"a constant of shape {list(exact.shape)} became {list(actual.shape)}"
    low = high = exact.double()
    for rounding in _roundings(new, after):
        step, least, most = _grid(rounding, after, exact.dim())
        slack = _HALF_STEP * step + _FLOAT32_ROUNDING * exact.abs().nan_to_num(posinf=0)
        low, high = low.clamp(least, most) - slack, high.clamp(least, most) + slack
    if missed := int(((actual < low) | (actual > high)).sum()):
        return f"{missed} of {exact.numel()} weights moved by more than half a step"
    return None


def _roundings(name: str, side: _Side) -> list[Call]:
    """The grids that a constant passed through, also on its way through views, first to last."""
    call = side.calls.get(name)
    if call is None or not call.operands:
        return []
    earlier = _roundings(call.operands[0], side)
    earlier = [x for x in earlier if x.operator == "dequantize_per_tensor"]
    return [*earlier, call] if call.operator in _DEQUANTIZERS else earlier


def _grid(dequantize: Call, side: _Side, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """The step, and the values of the lowest and the highest code."""
    scale, zero_point, *rest = substitute(dequantize.args[1:], side.constant)
    step, zero = (torch.as_tensor(0 if x is None else x).double() for x in (scale, zero_point))
    if dequantize.operator == "dequantize_per_channel":
        axis, *rest = rest
        shape = [-1 if other == axis % rank else 1 for other in range(rank)]
        step, zero = step.view(shape), zero.view(shape)
    return step, (rest[0] - zero) * step, (rest[1] - zero) * step
