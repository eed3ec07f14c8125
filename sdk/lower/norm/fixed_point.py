"""int32 arithmetic on which the TOSA reference model and every Ethos-U agree bit for bit.

Right shifts always round, since an Ethos-U55 has no other kind. MUL never shifts by more than 31,
since Vela then rounds twice.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from armsdk.tosa import Builder, DType, Value, constant

SAFE_BITS = 30  # Values stay within 2**30, so that two of them can be added.
MAX_SHIFT = 31
INVERSE_ROOT_SCALE = 2**30.5

_LONGEST_RUN = 4096
_SHORTEST_RUN = 16


def ceil_log2(count: int) -> int:
    return (count - 1).bit_length()


def integers(values: ArrayLike, rank: int) -> Value:
    """An int32 constant of the given rank, rounded to nearest."""
    return constant(np.array(np.rint(values), ndmin=rank), DType.INT32)


def run_length(count: int, longest: int) -> int | None:
    """The longest run that divides `count`, or None if only very short ones do."""
    longest = min(longest, count)
    length = next(length for length in range(longest, 0, -1) if count % length == 0)
    return length if length >= min(longest, _SHORTEST_RUN) else None


class FixedPoint(Builder):
    """Builds TOSA operators on fixed-point numbers."""

    def widen(self, value: Value) -> Value:
        return self.add("CAST", [value], DType.INT32) if value.dtype.bits < 32 else value

    def widen_for_sum(self, value: Value) -> Value:
        """Vela folds a RESCALE into a sum or a subtraction. Elsewhere a CAST is cheaper."""
        return self.rescale(value, DType.INT32) if value.dtype.bits < 32 else value

    def narrow(self, value: Value, dtype: DType, shift: int) -> Value:
        """Divide by 2**shift, round and saturate."""
        if shift < 0:
            # RESCALE is undefined on values that it would scale beyond 32 bits.
            value = self.binary("MINIMUM", value, dtype.maximum)
            value = self.binary("MAXIMUM", value, dtype.minimum)
            shift = max(shift, -14)
        return self.rescale(value, dtype, 1 << 30, 30 + shift)

    def shift_left(self, value: Value, shift: Value | int) -> Value:
        return self.binary("LOGICAL_LEFT_SHIFT", value, shift)

    def shift_right(self, value: Value, shift: Value | int) -> Value:
        return self.binary("ARITHMETIC_RIGHT_SHIFT", value, shift, round=True)

    def subtract_from(self, minuend: float, value: Value) -> Value:
        return self.binary("SUB", integers(minuend, len(value.shape)), value)

    def product(self, left: Value, right: Value, shift: int) -> Value:
        """left * right / 2**shift, for any shift that is not negative."""
        result = self.multiply(left, right, min(shift, MAX_SHIFT))
        if shift > MAX_SHIFT:
            return self.shift_right(result, min(shift - MAX_SHIFT, MAX_SHIFT))
        return result

    def scale(self, value: Value, factor: float) -> Value:
        """Multiply by a positive constant, which is rounded to 31 bits."""
        if factor == 1:
            return value
        mantissa, exponent = math.frexp(max(factor, 2.0**-32))
        multiplier, shift = min(round(mantissa * 2**31), 2**31 - 1), 31 - exponent
        if shift > MAX_SHIFT:
            return self.rescale(value, DType.INT32, multiplier, shift)
        return self.multiply(value, integers(multiplier, len(value.shape)), shift)

    def averages(
        self, codes: Value, groups: int, term: Callable[[Value], Value], bits: int, fraction: int
    ) -> Value:
        """The mean of `term` over each of `groups` equal parts of `codes`, times 2**fraction.

        `term` maps 0 to 0, and its results are within 2**bits. The means form a single row.
        """
        count = codes.count // groups
        sums = self._sum_runs(codes, groups, 1 << SAFE_BITS - bits, term)
        shift = max(0, bits + ceil_log2(count) - SAFE_BITS)
        return self.scale(self._shifted_sum(sums, shift), 2.0 ** (fraction + shift) / count)

    def square_sums(self, values: Value, groups: int, shift: int) -> Value:
        """A row with each part's sum of squares, which must fit once each is shifted right."""
        runs = self._sum_runs(values, groups, _LONGEST_RUN, lambda x: self.multiply(x, x, shift))
        return self._sum(runs)

    def spare_bit_pairs(self, value: Value) -> Value:
        """The greatest k for which a positive value times 4**k is still an int32."""
        return self.shift_right(self.binary("SUB", self.add("CLZ", [value]), 2), 1)

    def inverse_root(self, value: Value, steps: int) -> Value:
        """INVERSE_ROOT_SCALE / sqrt(value), by Newton's method, which needs no table loaded.

        Two steps give 12 bits. With three, rounding the result to 15 bits or more is the limit.
        """
        pairs = self.spare_bit_pairs(value)
        normalized = self.shift_left(self.shift_left(value, pairs), pairs)
        # With 31 fraction bits that lies in [1/4, 1). Its inverse root has 29 of them.
        root = self.subtract_from(2.134 * 2**29, self.scale(normalized, 1.22 / 4))
        for _ in range(steps):
            near_one = self.multiply(self.multiply(normalized, root, 31), root, 29)
            root = self.multiply(root, self.subtract_from(3 * 2**29, near_one), 30)
        return self.shift_right(root, self.subtract_from(14, pairs))

    def _shifted_sum(self, rows: Value, shift: int) -> Value:
        """Each row's sum divided by 2**shift, where the sum itself might not fit."""
        if not shift:
            return self._sum(rows)
        high = self.shift_right(rows, shift)
        low = self.binary("SUB", rows, self.shift_left(high, shift))
        excess = max(0, shift - 1 + ceil_log2(rows.shape[1]) - SAFE_BITS)
        high_sum, low_sum = self._sum(high), self._shifted_sum(low, excess)
        return self.binary("ADD", high_sum, self.shift_right(low_sum, shift - excess))

    def _sum(self, rows: Value) -> Value:
        while rows.shape[1] > 1:
            rows = self._sum_runs(rows, rows.shape[0], _LONGEST_RUN, self.widen)
        return self.reshape(rows, (1, rows.shape[0]))

    def _sum_runs(
        self, codes: Value, groups: int, longest: int, term: Callable[[Value], Value]
    ) -> Value:
        """Sum `term` over runs of at most `longest` elements. Each group gives a row of sums."""
        longest = min(longest, _LONGEST_RUN)
        if codes.shape[-1] > longest:
            codes = self._cut(codes, groups, longest)
        axis = len(codes.shape) - 1
        sums = self.add("REDUCE_SUM", [term(codes)], shape=(*codes.shape[:axis], 1), axis=axis)
        return self.reshape(sums, (groups, sums.count // groups))

    def _cut(self, codes: Value, groups: int, longest: int) -> Value:
        *outer, count = codes.shape
        length = run_length(count, longest) or longest
        if missing := -count % length:
            padding = constant([0, 0] * len(outer) + [0, missing], DType.SHAPE)
            operands = [codes, padding, constant([0], codes.dtype)]
            codes = self.add("PAD", operands, shape=(*outer, count + missing))
        return self.reshape(codes, (groups, codes.count // (groups * length), length))
