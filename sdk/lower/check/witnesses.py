"""Finds, among the tensors that a later graph computed, one that an operator could have given.

A check goes on from such a tensor in place of its own, so that each operator is judged on the
inputs that it really had and rounding cannot pile up. Taking a wrong tensor can raise a false
alarm, but cannot hide a fault: whatever is taken lies within the operator's own tolerance.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np

from armsdk.program.plan import Array

_PROBES = 24
_MOST_PERMUTED_AXES = 6


@dataclass(frozen=True)
class Allowed:
    """What an operator may give. Where `centre` is NaN, it may give anything."""

    centre: Array
    low: Array
    high: Array

    def misses(self, values: Array) -> Array:
        return np.asarray(~((values >= self.low) & (values <= self.high) | np.isnan(self.centre)))

    def at(self, index: tuple[Array, ...]) -> "Allowed":
        return Allowed(self.centre[index], self.low[index], self.high[index])


class Witnesses:
    def __init__(self, tensors: Iterable[Array]) -> None:
        self._by_size: dict[int, list[Array]] = defaultdict(list)
        for tensor in tensors:
            if tensor.dtype.kind in "biuf":
                self._by_size[tensor.size].append(tensor)
        self._sums: dict[int, float] = {}
        self._ranks: dict[str, int] = {}
        # Calls with the ranks of their other fits. A new list starts where nothing fits.
        self._others: list[list[tuple[str, int]]] = [[]]

    @property
    def passed_over(self) -> list[tuple[str, int]]:
        """Likeliest first: a wrong choice is soon followed by a call that nothing fits."""
        return [choice for stretch in self._others for choice in reversed(stretch)]

    def choosing(self, name: str, rank: int) -> "Witnesses":
        """The same, but the call `name` gets a tensor that is not the closest."""
        other = copy(self)
        other._ranks, other._others = self._ranks | {name: rank}, [[]]
        return other

    def closest(self, name: str, allowed: Allowed) -> Array | None:
        """In the shape of `allowed`, whatever order of axes the later graph held it in."""
        with np.errstate(invalid="ignore", over="ignore"):
            found: list[Array] = []
            for values in self._matches(allowed):
                if not any(np.array_equal(values, other) for other in found):
                    found.append(values)
            if len(found) > 1:
                centre = allowed.centre.astype(np.float64)  # Truth values have no difference.
                found.sort(key=lambda values: float(np.nansum(np.abs(values - centre))))
        if not found:
            self._others.append([])
            return None
        self._others[-1] += [(name, rank) for rank in range(len(found) - 1, 0, -1)]
        return found[min(self._ranks.get(name, 0), len(found) - 1)]

    def has_floats(self, size: int) -> bool:
        return any(tensor.dtype.kind == "f" for tensor in self._by_size.get(size, ()))

    def has_float(self, allowed: Allowed) -> bool:
        with np.errstate(invalid="ignore", over="ignore"):
            return any(values.dtype.kind == "f" for values in self._matches(allowed))

    def _matches(self, allowed: Allowed) -> Iterator[Array]:
        shape = allowed.centre.shape
        extents = tuple(n for n in shape if n != 1) or (1,)
        if not allowed.centre.size:
            return
        parts = allowed.centre, allowed.low, allowed.high
        squeezed = Allowed(*(part.reshape(extents) for part in parts))
        index = _probes(extents)
        probed = squeezed.at(index)
        least, most = (bound.sum(dtype=np.float64) for bound in parts[1:])
        slack = 1e-9 * (abs(least) + abs(most))
        for tensor in self._by_size.get(allowed.centre.size, ()):
            total = self._sum(tensor)
            if total < least - slack or total > most + slack:
                continue
            for stored, back in _layouts(extents):
                values = tensor.reshape(stored).transpose(back)
                if not probed.misses(values[index]).any() and not squeezed.misses(values).any():
                    yield values.reshape(shape)

    def _sum(self, tensor: Array) -> float:
        if id(tensor) not in self._sums:
            self._sums[id(tensor)] = float(tensor.sum(dtype=np.float64))
        return self._sums[id(tensor)]


@cache
def _layouts(extents: tuple[int, ...]) -> list[tuple[list[int], list[int]]]:
    """Each shape in which a tensor may be stored, with the permutation that undoes it."""
    axes = range(len(extents))
    orders = permutations(axes) if len(axes) <= _MOST_PERMUTED_AXES else [tuple(axes)]
    return [([extents[a] for a in order], np.argsort(order).tolist()) for order in orders]


@cache
def _probes(extents: tuple[int, ...]) -> tuple[Array, ...]:
    """A few scattered elements, which rule out most layouts cheaply."""
    random = np.random.default_rng(0)
    return tuple(random.integers(0, extent, _PROBES) for extent in extents)
