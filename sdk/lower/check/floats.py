"""Holds two float computations against each other: equal up to float rounding."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from armsdk.lower.check.faults import Deviation, first_difference, symptom_of
from armsdk.lower.check.float_sums import with_exact_sums
from armsdk.lower.check.following import follow
from armsdk.lower.check.witnesses import Allowed, Witnesses
from armsdk.lower.graph.listing import Call, Listing, Run
from armsdk.program.plan import Array, Sample

# Of a tensor's peak, so below half a step of any 16-bit grid over it. float32 has 8 bits more.
FLOAT_ROUNDING = 2.0**-17
# What a mask that is made shallow may let through, with room for the layers that follow it.
FITTED = 2.0**-7

_MASK = -1e4  # Values below this hide positions, and say nothing of a tensor's scale.
_LEAST_INFINITY = 255.0  # Integers have none, and Arm's passes write this in its place.
_JITTER = 2.0**-21
_JITTER_MULTIPLE = 8
# A decomposed sigmoid stops following its tails at a quarter of a 16-bit step.
_ABSOLUTE = {"sigmoid": 2.0**-17}

Recording = Sequence[Sample]  # Samples that run in order, from the model's first state.


class Watchable(Protocol):
    """Anything that computes the model: a graph, the user's module or another runtime."""

    def reset(self) -> None: ...

    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        """`seen` is shown as many of the tensors on the way as can be had."""


class ListedGraph:
    """A listing as a `Computation`."""

    def __init__(self, listing: Listing) -> None:
        self._run = Run(listing)
        self._mutates = listing.mutates
        self.reset = self._run.reset

    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        def evaluate(call: Call, values: dict[str, Any]) -> Any:
            value = call.evaluate(values.__getitem__)
            if seen and _is_real(value):
                seen(as_array(value.clone() if self._mutates else value))
            return value

        # Copies, since thousands of small tensors that are kept fragment PyTorch's heap.
        return tuple(as_array(x).copy() for x in self._run(sample_as_tensors(sample), evaluate))


def sample_as_tensors(sample: Sample) -> tuple[Tensor, ...]:
    return tuple(map(torch.tensor, sample))


def as_array(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def rounding_of(value: Array, fraction: float = FLOAT_ROUNDING, extra: Any = 0) -> Allowed:
    """Integers and truth values have none."""
    if value.dtype.kind != "f":
        return Allowed(value, value, value)
    finite = np.isfinite(value)
    magnitudes = np.where(finite, np.abs(value), 0)
    peak = magnitudes.max(initial=0, where=value > _MASK)
    fraction = max(fraction, 4 * float(np.finfo(value.dtype).eps))
    reach = fraction * (magnitudes.astype(np.float64) + peak) + extra
    return Allowed(value, value - reach, value + reach)


def saturating(allowed: Allowed) -> Allowed:
    """An infinite output may come out as a large number of its sign."""
    if allowed.centre.dtype.kind != "f":
        return allowed
    limit = np.finfo(np.float32).max
    low = np.where(allowed.centre >= limit, _LEAST_INFINITY, allowed.low)
    high = np.where(allowed.centre <= -limit, -_LEAST_INFINITY, allowed.high)
    return Allowed(allowed.centre, low, high)


def agree(first: Sequence[Sample], second: Sequence[Sample]) -> bool:
    return all(
        len(ours) == len(theirs) and all(map(_agree, ours, theirs))
        for ours, theirs in zip(first, second, strict=True)
    )


def _agree(first: Array, second: Array) -> bool:
    return np.array_equal(first, second) or not symptom_of(second, rounding_of(first), 0, 0)


def find_fault(
    listing: Listing,
    other: Watchable,
    recordings: Sequence[Recording],
    fraction: float = FLOAT_ROUNDING,
) -> Deviation | None:
    """Compare operator by operator, each on the inputs that it had in `other`."""
    run, number = Run(listing), 0
    for recording in recordings:
        run.reset()
        other.reset()
        for sample in recording:
            tensors: list[Array] = []
            actual = other.run(sample, tensors.append)
            follower = partial(_Follower, listing, fraction, actual, number)
            run, fault = follow(
                run, sample_as_tensors(sample), Witnesses([*tensors, *actual]), follower
            )
            if fault:
                return fault
            number += 1
    return None


class _Follower:
    def __init__(
        self, listing: Listing, fraction: float, actual: Sample, sample: int, witnesses: Witnesses
    ) -> None:
        self._listing, self._fraction, self._witnesses = listing, fraction, witnesses
        self._actual, self._sample = actual, sample
        self._calls = {call.name: call for call in listing.calls}
        self._random = torch.Generator().manual_seed(0)
        self.confirmed: set[str] = set()

    def faults(self, expected: Sequence[Tensor], names: Sequence[str]) -> list[Deviation]:
        if len(self._actual) != len(expected):
            return [Deviation(f"there are {len(self._actual)} outputs, not {len(expected)}")]
        found = []
        for index, name in enumerate(names):
            allowed = saturating(rounding_of(as_array(expected[index]), self._fraction))
            if symptom := symptom_of(self._actual[index], allowed, index, self._sample):
                found.append(
                    Deviation(symptom, first_difference(self._listing, name, self.confirmed))
                )
        return found

    def __call__(self, call: Call, values: dict[str, Any]) -> Any:
        value = call.evaluate(values.__getitem__)
        if call.name not in self._listing.varying or not _is_real(value):
            return value
        own = as_array(value)
        if call.operator == "quantize_per_tensor":
            return self._codes(call, values, value)
        allowed = rounding_of(own, self._fraction, _ABSOLUTE.get(call.operator, 0))
        found = self._witnesses.closest(call.name, allowed)
        if found is None and own.dtype.kind == "f" and not call.shares_memory:
            spread = self._spread(call, values, own)
            wider = with_exact_sums(rounding_of(own, self._fraction, spread), call, values)
            found = self._witnesses.closest(call.name, wider)
        if found is None:
            return value
        self.confirmed.add(call.name)
        if call.shares_memory or own.dtype.kind != "f" or np.array_equal(found, own):
            return value
        # With the same strides, since a view may follow.
        return value.clone().copy_(torch.tensor(np.where(np.isnan(own), own, found)))

    def _codes(self, call: Call, values: dict[str, Any], own: Tensor) -> Tensor:
        """A value that lies halfway between two codes, but for float rounding, may take either."""

        def moved(sign: int) -> Array:
            def operand(name: str) -> Any:
                return values[name] + sign * self._fraction * values[name].abs()

            return as_array(call.evaluate(operand))

        found = self._witnesses.closest(call.name, Allowed(as_array(own), moved(-1), moved(1)))
        if found is None:
            return own
        self.confirmed.add(call.name)
        return own.clone().copy_(torch.tensor(found))

    def _spread(self, call: Call, values: dict[str, Any], own: Array) -> Array:
        """How far the last bits of its operands move the result, as they do where terms cancel."""

        def jittered(name: str) -> Any:
            value = values[name]
            if isinstance(value, tuple) and name in self._calls:  # One of several results.
                return self._calls[name].evaluate(jittered)
            if not _is_real(value) or not value.is_floating_point():
                return value
            noise = torch.rand(value.shape, generator=self._random) * 2 - 1
            return value.clone().mul_(1 + _JITTER * noise)

        with np.errstate(invalid="ignore"):
            moved = np.abs(as_array(call.evaluate(jittered)).astype(np.float64) - own)
        moved = np.nan_to_num(moved, nan=0, posinf=0)
        ordinary = moved[own > _MASK]
        return np.asarray(_JITTER_MULTIPLE * (moved + (ordinary.mean() if ordinary.size else 0)))


def _is_real(value: Any) -> bool:
    return isinstance(value, Tensor) and not value.is_complex()
