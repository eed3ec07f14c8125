"""Holds the program that ships, with its TOSA graphs, against the quantized graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from armsdk.lower.check.faults import Deviation, first_difference, symptom_of
from armsdk.lower.check.float_sums import fast_kernel_error, with_exact_sums
from armsdk.lower.check.floats import (
    Recording,
    Watchable,
    as_array,
    rounding_of,
    sample_as_tensors,
    saturating,
)
from armsdk.lower.check.following import follow
from armsdk.lower.check.tolerances import (
    STEEPEST_SEGMENT,
    SUMS,
    TABLE_SEGMENT,
    WEIGHTED,
    cancels,
    reach,
)
from armsdk.lower.check.witnesses import Allowed, Witnesses
from armsdk.lower.graph import kinds
from armsdk.lower.graph.listing import Call, Listing, Run, substitute
from armsdk.program.plan import Array, Sample
from armsdk.reference.compare import steps_apart
from armsdk.reference.program import outputs_of

_QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
_DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"


@dataclass(frozen=True)
class Lowering:
    """The integer reference. It is slow, so what it gives while it is checked is kept."""

    reference: Watchable
    scales: Sequence[float | None] | None  # Of each output that is quantized, if they are known.
    checked_outputs: list[Sample] = field(default_factory=list)

    def outputs(self, recordings: Sequence[Recording]) -> list[Sample]:
        if len(self.checked_outputs) == sum(map(len, recordings)):
            return self.checked_outputs
        return outputs_of(self.reference, recordings)


def find_fault(
    listing: Listing, lowering: Lowering, recordings: Sequence[Recording]
) -> Deviation | None:
    listing = _with_weights_computed(listing)
    run, outputs = Run(listing), lowering.checked_outputs
    for recording in recordings:
        run.reset()
        lowering.reference.reset()
        for sample in recording:
            seen: list[Array] = []
            actual, tensors = lowering.reference.run(sample, seen.append), sample_as_tensors(sample)
            # State would drift apart, so it is followed through every sample.
            if listing.state or not _ends_agree(actual, run(tensors, _plainly), lowering.scales):
                follower = partial(_Follower, listing, actual, len(outputs))
                run, fault = follow(run, tensors, Witnesses(seen), follower)
                if fault:
                    return fault
            outputs.append(actual)
    return None


def _with_weights_computed(listing: Listing) -> Listing:
    """Only up to the first rounding, since the device may compute what follows."""
    constants = dict(listing.constants)
    for call in listing.calls:
        if call.target == _QUANTIZE or call.name in listing.varying:
            continue
        if constants.keys() >= set(call.operands):
            constants[call.name] = call.evaluate(constants.__getitem__)
    return replace(listing, constants=constants)


def _ends_agree(
    actual: Sample, expected: Sequence[Tensor], scales: Sequence[float | None] | None
) -> bool:
    return bool(scales) and all(
        got.shape == wanted.shape and steps_apart(got, as_array(wanted), scale).max(initial=0) <= 1
        for got, wanted, scale in zip(actual, expected, scales or (), strict=True)
    )


def _plainly(call: Call, values: dict[str, Any]) -> Any:
    if call.name in values:
        return values[call.name]
    return _evaluate(call, values.__getitem__)


def _evaluate(call: Call, value_of: Callable[[str], Any]) -> Any:
    if call.target == _DEQUANTIZE:  # Also for bounds, which lie between the codes.
        codes, scale, zero_point = substitute(call.args[:3], value_of)
        return (codes.float() - zero_point) * scale
    if call.operator in ("topk", "sort"):
        return _stable_order(call, value_of)
    return call.evaluate(value_of)


def _stable_order(call: Call, value_of: Callable[[str], Any]) -> tuple[Tensor, ...]:
    """Codes are often equal. PyTorch leaves their order open; the kernels take the earliest."""
    named = substitute(call.named_arguments, value_of)
    x, axis = named["self"], named["dim"]
    if not x.dim():
        return tuple(call.evaluate(value_of))
    descending = named["largest" if call.operator == "topk" else "descending"]
    ordered = x.sort(stable=True, dim=axis, descending=descending)
    return tuple(part.narrow(axis, 0, named.get("k", x.shape[axis])) for part in ordered)


class _Follower:
    """Runs the quantized graph on the codes that the program really had.

    Lowering fuses some roundings away. Such a tensor is only known to lie between two bounds,
    which are carried on to the next one that can be confirmed.
    """

    def __init__(self, listing: Listing, actual: Sample, sample: int, witnesses: Witnesses) -> None:
        self._listing, self._actual, self._sample = listing, actual, sample
        self._calls = {call.name: call for call in listing.calls}
        self._witnesses = witnesses
        self._bounds: dict[str, tuple[Any, Any]] = {}
        self.confirmed: set[str] = set()

    def faults(self, expected: Sequence[Tensor], names: Sequence[str]) -> list[Deviation]:
        found = []
        for index, name in enumerate(names):
            low, high = map(as_array, self._bounds.get(name, (expected[index],) * 2))
            allowed = Allowed(
                as_array(expected[index]), rounding_of(low).low, rounding_of(high).high
            )
            if symptom := symptom_of(self._actual[index], saturating(allowed), index, self._sample):
                found.append(
                    Deviation(symptom, first_difference(self._listing, name, self.confirmed))
                )
        return found

    def __call__(self, call: Call, values: dict[str, Any]) -> Any:
        if call.name in values:
            return values[call.name]
        if call.target == _QUANTIZE:
            return self._quantize(call, values)
        value = _evaluate(call, values.__getitem__)
        self._carry_bounds(call, values, value)
        if call.operator in kinds.COMPARISONS:
            return self._compare_codes(call, values, value)
        return (
            self._follow_float(call, values, value)
            if self._is_on_cpu(call, values, value)
            else value
        )

    def _is_on_cpu(self, call: Call, values: dict[str, Any], value: Any) -> bool:
        """Only then does the program have both its result and its operands as floats."""
        if call.target == _DEQUANTIZE or call.shares_memory or call.name in self._bounds:
            return False
        if not _is_float32(value) or not self._witnesses.has_floats(value.numel()):
            return False
        operands = [values[x] for x in call.operands if x in self._listing.varying]
        floats = (rounding_of(as_array(x)) for x in operands if _is_float32(x))
        return any(map(self._witnesses.has_float, floats))

    def _follow_float(self, call: Call, values: dict[str, Any], value: Tensor) -> Tensor:
        own = as_array(value)
        allowed = rounding_of(own, extra=fast_kernel_error(call, values, own))
        found = self._witnesses.closest(call.name, with_exact_sums(allowed, call, values))
        if found is None:
            return value
        self.confirmed.add(call.name)
        # With the same strides, since a view may follow.
        return value.clone().copy_(torch.tensor(np.where(np.isnan(own), own, found)))

    def _carry_bounds(self, call: Call, values: dict[str, Any], value: Any) -> None:
        """Exact where the operator is monotonic in each operand."""
        loose = [name for name in call.operands if name in self._bounds]
        if not loose or call.operator in (*WEIGHTED, "normalize"):
            return
        if call.target != _DEQUANTIZE and any(self._calls[n].target == _QUANTIZE for n in loose):
            return
        corners = product((0, 1), repeat=len(loose)) if len(loose) <= 2 else _ends(len(loose))
        low = high = value
        for corner in corners:
            chosen = {
                name: self._bounds[name][end] for name, end in zip(loose, corner, strict=True)
            }
            result = _evaluate(call, (values | chosen).__getitem__)
            low = pytree.tree_map(torch.fmin, low, result)
            high = pytree.tree_map(torch.fmax, high, result)
        self._bounds[call.name] = low, high

    def _quantize(self, call: Call, values: dict[str, Any]) -> Tensor:
        source, scale, zero_point, least, most, dtype = call.args
        producer = self._producer(source.name)
        exact = values[source.name].double() / scale
        operand_steps = [x / scale for x in self._operand_scales(producer)] if producer else []
        is_settled = source.name in self._bounds or source.name in self.confirmed
        if producer and cancels(producer, operand_steps) and not is_settled:
            exact = self._in_double(source.name, values) / scale
        low, high = (
            x.double() / scale for x in self._bounds.get(source.name, (exact * scale,) * 2)
        )
        if producer and (table := self._interpolated(producer, values, call)):
            first, last, share, lost = table
            knotted = first.lerp(last, share)
            low, high = torch.minimum(low, knotted - lost), torch.maximum(high, knotted)
            exact = first.round().lerp(last.round(), share)  # The likeliest witness is nearest.
        margin = reach(producer, exact, 8 * dtype.itemsize, operand_steps)
        centre, highest = ((x + zero_point).clamp(least, most) for x in (exact, high + margin))
        # A symmetric grid leaves out the lowest code of its type, at which a rescale saturates.
        lowest = (low - margin + zero_point).clamp(max(least - 1, torch.iinfo(dtype).min), most)
        centre = centre.where(lowest <= highest, torch.nan)
        found = self._witnesses.closest(
            call.name, Allowed(centre.numpy(), lowest.numpy(), highest.numpy())
        )
        codes = torch.empty_like(values[source.name], dtype=dtype)
        if found is not None:
            self.confirmed.add(call.name)
            return codes.copy_(torch.tensor(found))
        # A rounding that is fused away does not saturate either.
        self._bounds[call.name] = (
            torch.fmin(lowest, low + zero_point).nan_to_num(least, most, least).float(),
            torch.fmax(highest, high + zero_point).nan_to_num(most, most, least).float(),
        )
        return codes.copy_((centre.nan_to_num(zero_point) + 0.5).floor())

    def _producer(self, name: str) -> Call | None:
        """The operator that computes a float tensor, looking past one that only clamps it."""
        call = self._calls.get(name)
        if call and call.operator in kinds.CLAMPS:
            earlier = self._calls.get(call.operands[0])
            return earlier if earlier and earlier.target != _DEQUANTIZE else call
        return call

    def _in_double(self, name: str, values: dict[str, Any]) -> Any:
        """A value again, from the codes before it and without the rounding of float32."""
        call, value = self._calls.get(name), values[name]
        if call and call.target == _DEQUANTIZE:
            codes, scale, zero_point = substitute(call.args[:3], values.__getitem__)
            return (codes.double() - zero_point) * scale
        if call and call.operator in (*SUMS, *kinds.CLAMPS):
            return call.evaluate(partial(self._in_double, values=values))
        return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value

    def _operand_scales(self, call: Call) -> list[float]:
        sources = [self._calls.get(name) for name in call.operands]
        return [x.args[1] for x in sources if x and x.target == _DEQUANTIZE]

    def _interpolated(
        self, call: Call, values: dict[str, Any], result: Call
    ) -> tuple[Tensor, Tensor, Tensor, int] | None:
        """A 16-bit table's knots around each code, its place between them, and what they lose."""
        source = self._calls.get(call.operands[0]) if call.operator in kinds.TABLES else None
        if source is None or source.target != _DEQUANTIZE or source.args[5] == torch.int8:
            return None
        codes = values[source.args[0].name].float()
        _, scale, zero_point, least, most, _ = result.args

        def knot(code: Tensor) -> Tensor:
            x = (code - source.args[2]) * source.args[1]
            y: Tensor = call.evaluate((values | {source.name: x}).__getitem__).double() / scale
            return y.clamp(least - zero_point, most - zero_point)

        start = (codes / TABLE_SEGMENT).floor() * TABLE_SEGMENT
        share = (codes - start).double() / TABLE_SEGMENT
        slopes = knot(torch.arange(-(2**15), 2**15 + 1, TABLE_SEGMENT).float()).diff().abs()
        is_halved = bool((slopes > STEEPEST_SEGMENT).any())
        return knot(start), knot(start + TABLE_SEGMENT), share, int(is_halved)

    def _compare_codes(self, call: Call, values: dict[str, Any], value: Tensor) -> Tensor:
        """Both operands are rounded to one grid first, so those within a step may go either way."""
        steps = self._operand_scales(call)
        if not steps:
            return value
        first, second = substitute(call.args[:2], values.__getitem__)
        is_close = (first - second).abs() <= min(steps)
        low, high = self._bounds.get(call.name, (value, value))
        low, high = low & ~is_close, high | is_close
        found = self._witnesses.closest(
            call.name, Allowed(*(x.numpy().astype(np.int8) for x in (value, low, high)))
        )
        if found is None:
            self._bounds[call.name] = low, high
            return value
        self._bounds.pop(call.name, None)
        self.confirmed.add(call.name)
        return torch.tensor(found).bool()


def _is_float32(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype == torch.float32


def _ends(count: int) -> list[tuple[int, ...]]:
    return [(0,) * count, (1,) * count]
