"""Operator calls with data, for the host and for firmware."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
import torch

from armsdk.program.plan import Buffer, KernelCall, Storage, Tensor
from armsdk.reference.cpu import run_kernel

REALS = ["float32"] * 5 + ["float16", "float64"]
INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]
NUMBERS = REALS + INTEGERS
ANY = [*NUMBERS, "bool"]

_SPECIAL_REALS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, 1e-6, 6e4, np.inf, -np.inf, np.nan]
_buffer_indices = itertools.count()


class Draw(random.Random):
    """A seeded source of shapes and arrays."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))

    def flag(self):
        return self.random() < 0.5

    def maybe(self, value):
        return value if self.flag() else None

    def shape(self, least=0, most=4):
        return tuple(self.randint(1, 5) for _ in range(self.randint(least, most)))

    def sizes(self, count, least, most):
        return tuple(self.randint(least, most) for _ in range(count))

    def axis(self, x):
        return self.randrange(-max(x.ndim, 1), max(x.ndim, 1))

    def axes(self, x):
        chosen = self.sample(range(x.ndim), self.randint(min(x.ndim, 1), x.ndim))
        return tuple(axis - x.ndim * self.flag() for axis in chosen)

    def narrower(self, shape):
        """A shape that broadcasts to the given one."""
        kept = shape[self.randint(0, len(shape)) :] if self.flag() else shape
        return tuple(1 if self.random() < 0.25 else length for length in kept)

    def array(self, dtypes=("float32",), shape=None, extremes=True):
        shape = self.shape() if shape is None else shape
        dtype = np.dtype(self.choice(dtypes))
        if dtype.kind == "b":
            return np.asarray(self.numpy.random(shape) < 0.5)
        if dtype.kind == "f":
            values, special = self.numpy.normal(0, self.choice([0.5, 4]), shape), _SPECIAL_REALS
        else:
            limits = np.iinfo(dtype)
            values = self.numpy.integers(max(limits.min, -9), 10, shape)
            special = [limits.min, limits.max, limits.min + 1, limits.max // 3]
        if extremes and self.flag():
            mask = self.numpy.random(shape) < 0.2
            values = np.where(mask, self.numpy.choice(special, shape), values)
        return np.array(values).astype(dtype)

    def like(self, x, shape=None, **options):
        return self.array([x.dtype], x.shape if shape is None else shape, **options)

    def finite(self, *shape):
        return self.array(shape=shape, extremes=False)

    def scalar(self, x):
        if x.dtype.kind == "f":
            return self.choice([0.1, -2.5, 3, 0.5, 1.0, -1])
        return self.flag() if x.dtype.kind == "b" else self.randint(1, 7)

    def indices(self, shape, length, least=0):
        return np.array(self.numpy.integers(least, length, shape))


@dataclass
class Case:
    """A call whose inputs are constants. `native` is PyTorch's result in the tensors' own types."""

    call: KernelCall
    native: list | None = None

    def expected(self):
        return run_kernel(self.call, lambda tensor: tensor.from_bytes(tensor.buffer.data))

    def __str__(self):
        def show(value):
            if isinstance(value, Tensor):
                return f"{value.dtype}{list(value.shape)} in order {value.dim_order}"
            return f"({', '.join(map(show, value))})" if isinstance(value, tuple) else repr(value)

        call = self.call
        return f"{call.operator}.{call.overload}{show(call.arguments)} -> {show(call.outputs)}"


def constant(array, dim_order=None):
    order = tuple(range(array.ndim) if dim_order is None else dim_order)
    data = array.transpose(order).tobytes()
    buffer = Buffer(next(_buffer_indices), len(data), Storage.CONSTANT, data)
    return Tensor(buffer, array.dtype, array.shape, order)


def temporary(like, dim_order=None):
    order = tuple(range(like.ndim) if dim_order is None else dim_order)
    return Tensor(Buffer(next(_buffer_indices), like.nbytes), like.dtype, like.shape, order)


def make_case(name, arguments, outputs=None, draw=None):
    """PyTorch shapes the outputs if none are given. With `draw`, dimension orders are random."""
    operator, overload = name.split(".")
    operator = operator if "::" in operator else f"aten::{operator}"
    native = None
    if outputs is None:
        outputs = native = _run_functional(operator, overload, arguments)

    def order(array):
        return draw.sample(range(array.ndim), array.ndim) if draw and draw.flag() else None

    def convert(value):
        if isinstance(value, np.ndarray):
            return constant(value, order(value))
        return tuple(map(convert, value)) if isinstance(value, tuple | list) else value

    results = tuple(temporary(output, order(output)) for output in outputs)
    return Case(KernelCall(operator, overload, convert(arguments), results), native)


def _run_functional(operator, overload, arguments):
    def inputs(variant):
        return [(p.name, str(p.type)) for p in variant._schema.arguments if not p.is_out]

    def convert(value):
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value.copy())
        return [convert(item) for item in value] if isinstance(value, tuple | list) else value

    packet = getattr(torch.ops.aten, operator.removeprefix("aten::"))
    wanted = inputs(getattr(packet, overload))
    functional = next(
        variant
        for variant in (getattr(packet, name) for name in packet.overloads())
        if inputs(variant) == wanted and not any(p.is_out for p in variant._schema.arguments)
    )
    names = [name for name, _ in wanted]
    results = functional(**dict(zip(names, convert(arguments), strict=True)))
    return [r.numpy() for r in (results if isinstance(results, tuple | list) else [results])]


def assert_same(case, actual, exact=False):
    """Integers must be equal. A real may be the neighbour of the reference, where two doubles that
    differ in their last bits round apart; 1e-12 covers sums that cancel to zero."""
    for data, tensor, expected in zip(actual, case.call.outputs, case.expected(), strict=True):
        got = tensor.from_bytes(data)
        if exact or got.dtype.kind != "f":
            np.testing.assert_array_equal(got, expected, err_msg=str(case))
        else:
            limits = np.finfo(got.dtype)
            step, floor = (
                max(float(limits.eps), 1e-12),
                max(float(limits.smallest_subnormal), 1e-12),
            )
            np.testing.assert_allclose(got, expected, rtol=step, atol=floor, err_msg=str(case))
