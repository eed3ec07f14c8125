"""The arithmetic of firmware/kernels/fast.c, step by step.

A last-bit difference ahead of a quantize flips codes, so the reference must round as they do.
"""

import math
from typing import Any

import numpy as np

from armsdk.program.plan import Array, Sample

_LANES = 4
_ROUNDER = 1.5 * 2**23
_LOG2_E = float.fromhex("0x1.715476p0")
_MINUS_LN2 = float.fromhex("-0x1.62e43p-1"), float.fromhex("0x1.05c61p-29")  # In two parts.
_LEAST_EXPONENT = -80


def run_fast_kernel(operator: str, arguments: list[Any]) -> Sample:
    """The tensors among the arguments are arrays. The results may have any shape."""
    with np.errstate(all="ignore"):
        match operator.removeprefix("aten::"), arguments:
            case "_softmax" | "_log_softmax" as name, [x, axis, _]:
                return (_softmax(x.reshape(-1, x.shape[axis]), name == "_log_softmax"),)
            case "native_layer_norm", [x, shape, weight, bias, epsilon]:
                return _normalize(x.reshape(-1, 1, math.prod(shape), 1), weight, bias, epsilon)
            case "native_group_norm", [x, weight, bias, batches, channels, _, groups, epsilon]:
                grouped = x.reshape(batches, groups, channels // groups, -1)
                return _normalize(grouped, weight, bias, epsilon)
            case "addmm", [bias, left, right, _, _]:
                return (_product(left, right) + bias,)
            case _:
                return (_product(*arguments),)


def _fma(a: Array, b: Array | float, c: Array | float) -> Array:
    """The product of two float32 is exact in float64."""
    return np.asarray(a.astype(np.float64) * np.float32(b) + np.float32(c), np.float32)


def _in_lanes(rows: Array) -> Array:
    """[step, row, lane], with zeros after the end of each row."""
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % _LANES)])
    return padded.reshape(len(rows), -1, _LANES).swapaxes(0, 1)


def _across(lanes: Array) -> Array:
    return np.asarray((lanes[:, 0] + lanes[:, 1]) + (lanes[:, 2] + lanes[:, 3]))[:, None]


def _sum(rows: Array) -> Array:
    return _across(np.cumsum(_in_lanes(rows), axis=0)[-1])  # Unlike sum(), it adds in order.


def _exponential(x: Array) -> Array:
    n = _fma(x, _LOG2_E, _ROUNDER) - np.float32(_ROUNDER)
    r = _fma(n, _MINUS_LN2[1], _fma(n, _MINUS_LN2[0], x))
    series = np.full_like(r, 1 / math.factorial(6))
    for power in reversed(range(6)):
        series = _fma(series, r, 1 / math.factorial(power))
    return np.where(x < _LEAST_EXPONENT, np.float32(0), np.ldexp(series, n.astype(np.int32)))


def _softmax(rows: Array, logarithm: bool) -> Array:
    x = rows - np.fmax.reduce(rows, axis=1, keepdims=True)
    exponentials = _exponential(x)
    total = _sum(exponentials)
    if logarithm:
        return np.asarray(x - np.log(total.astype(np.float64)).astype(np.float32))
    return np.asarray(exponentials * (1 / total))


def _normalize(x: Array, weight: Array | None, bias: Array | None, epsilon: float) -> Sample:
    """`x` is [batch, group, weight, run]."""
    rows = x.reshape(x.shape[0] * x.shape[1], -1)
    first, length = rows[:, :1], np.float32(rows.shape[1])
    mean = _sum(rows - first) / length
    centred = rows - first - mean
    squares = np.zeros((len(rows), _LANES), np.float32)
    for step in _in_lanes(centred):
        squares = _fma(step, step, squares)
    factor = 1 / np.sqrt(_across(squares) / length + np.float32(epsilon))
    gain = 1.0 if weight is None else weight.reshape(*x.shape[1:3], 1)
    offset = 0.0 if bias is None else bias.reshape(*x.shape[1:3], 1)
    return _fma((centred * factor).reshape(x.shape), gain, offset), first + mean, factor


def _product(left: Array, right: Array) -> Array:
    total = np.zeros((*left.shape[:-1], right.shape[-1]), np.float32)
    for k in range(left.shape[-1]):
        total = _fma(left[..., k, None], right[..., None, k, :], total)
    return total
