"""A TOSA builder that draws shapes, constants and scales at random."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from armsdk.program.plan import Array
from armsdk.spec.npu import Family
from armsdk.tosa import Builder, DType, Rounding, Value, constant

BOOL, INT8, INT16, INT32, INT48 = DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.INT48

Span = tuple[int, int]  # Both ends are included.

_T = TypeVar("_T")


class Dice:
    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        self.rng = rng

    def integer(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def pair(self, low: int, high: int) -> tuple[int, int]:
        return self.integer(low, high), self.integer(low, high)

    def pick(self, *options: _T) -> _T:
        return options[self.integer(0, len(options) - 1)]

    def one_in(self, count: int) -> bool:
        return self.integer(1, count) == 1


class RandomBuilder(Dice, Builder):
    def __init__(self, rng: np.random.Generator, target: Family) -> None:
        super().__init__(rng)
        self.is_u85 = target is Family.U85
        self._spans: dict[Value, Span] = {}

    def image_shape(self) -> list[int]:
        return [1, self.integer(1, 20), self.integer(1, 20), self.integer(1, 50)]

    def bounded_input(self, dtype: DType, shape: Sequence[int], span: Span | None) -> Value:
        """An input whose samples stay within a span, or fill its type."""
        value = self.input(dtype, shape)
        if span:
            self._spans[value] = span
        return value

    def operands(
        self, dtype: DType, left: Span | None = None, right: Span | None = None
    ) -> tuple[Value, Value]:
        """Two inputs, either of which may broadcast."""
        full = self.image_shape()
        part = [self.pick(size, size, 1) for size in full]
        shapes = self.pick((full, part), (part, full))
        first = self.bounded_input(dtype, shapes[0], left)
        return first, self.bounded_input(dtype, shapes[1], right)

    def sample(self) -> list[Array]:
        arrays = []
        for value in self.inputs:
            low, high = self._spans.get(value, (value.dtype.minimum, value.dtype.maximum))
            array = self.rng.integers(low, high, value.shape, endpoint=True)
            arrays.append(array.astype(value.dtype.numpy))
        return arrays

    def zero_point(self, dtype: DType) -> int:
        return self.integer(-100, 100) if dtype is INT8 else 0

    def zero_point_operand(self, dtype: DType) -> Value:
        return constant([self.zero_point(dtype)], dtype)

    def scale(self, value: Value, dtype: DType, gain: float, per_channel: bool = False) -> Value:
        """A RESCALE by roughly `gain`, in any of its forms."""
        scale32 = value.dtype is not INT48 and (gain > 1000 or not self.one_in(3))
        count = value.shape[-1] if per_channel else 1
        fraction, exponent = np.frexp(gain * self.rng.uniform(0.7, 1.3, count))
        if self.one_in(4):
            fraction = np.floor(fraction * 4) / 4  # Short multipliers produce rounding ties.
        bits = 31 if scale32 else 15
        return self.rescale(
            value,
            dtype,
            multiplier=fraction * 2.0**bits,
            shift=bits - exponent,
            input_zero_point=self.zero_point(value.dtype),
            output_zero_point=self.zero_point(dtype),
            rounding=Rounding.DOUBLE if scale32 and self.one_in(2) else Rounding.SINGLE,
            scale32=scale32,
        )

    def table(self, value: Value) -> Value:
        if value.dtype is INT8:
            return self.add("TABLE", [value, constant(self.rng.integers(-128, 128, 256), INT8)])
        points = constant(self.rng.integers(-16000, 16000, 513), INT16)
        return self.add("TABLE", [value, points], INT32)

    def weights(self, shape: Sequence[int], levels: int = 255, sparse: bool = False) -> Array:
        """Weights with a mean of zero, so that outputs do not saturate."""
        sizes = self.rng.choice(np.arange(1, 128), levels // 2 - sparse, replace=False)
        palette = [*sizes, *-sizes] + [0] * (levels % 2)
        weights: Array = self.rng.choice(palette, shape)
        if sparse:
            *outer, depth = shape
            ranks = self.rng.random((*outer, -(-depth // 4), 4)).argsort(axis=-1)
            weights *= (ranks < 2).reshape(*outer, -1)[..., :depth]
        return weights

    def convolve(
        self, kind: str, value: Value, weights: Array, shape: Sequence[int], **attributes: Any
    ) -> Value:
        """A convolution of any kind, scaled back to its input's type."""
        sums_type = INT32 if value.dtype is INT8 else INT48
        gain = 0.005 / (weights.size / shape[-1]) ** 0.5
        has_zero_point = np.count_nonzero(weights) > 0.9 * weights.size and self.one_in(4)
        weight_type = INT8
        if value.dtype is INT8 and self.one_in(10):
            weight_type, weights, has_zero_point = DType.INT4, np.fmod(weights, 8), False
            gain *= 16
        operands = [
            value,
            constant(weights, weight_type),
            constant(self.rng.integers(-5000, 5000, shape[-1]), sums_type),
            self.zero_point_operand(value.dtype),
            constant([self.integer(-9, 9) if has_zero_point else 0], weight_type),
        ]
        sums = self.add(kind, operands, sums_type, shape, acc_type=sums_type, **attributes)
        return self.scale(sums, value.dtype, gain, per_channel=self.one_in(2))
