"""Sums, products and functions of 8-bit codes, which equal LiteRT's."""

import numpy as np

from armsdk.errors import InputError
from armsdk.program import plan
from armsdk.program.builder import view
from armsdk.program.plan import Array
from armsdk.tflite.cpu.codes import (
    KERNELS,
    CodeScale,
    are_int8,
    centred,
    has_byte_codes,
    requantized,
    rescaled,
    result_codes,
)
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.steps import Steps
from armsdk.tflite.tables import results_of

_LIFT = 20  # By how many bits LiteRT lifts the operands of a sum before it scales them.
_FUNCTIONS = (
    "ABS COS ELU EXP GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC QUANTIZE RELU RELU6 RELU_0_TO_1 "
    "RELU_N1_TO_1 RSQRT SIN SQRT TANH"
)


def add_codes(steps: Steps, operator: Operator, x: Tensor, y: Tensor) -> plan.Tensor:
    start, common = len(steps), 2 * max(x.scale, y.scale)
    factors = x.scale / common, y.scale / common, common / 2**_LIFT / operator.output.scale
    scales = [CodeScale.of(factor, round_twice=True) for factor in factors]
    terms = [
        rescaled(
            steps, steps.call("mul.Scalar_out", centred(steps, t, np.int32), 1 << _LIFT), scale
        )
        for t, scale in zip((x, y), scales, strict=False)
    ]
    total = steps.call(f"{operator.kind.lower()}.out", *terms, 1)
    return _fused(steps, start, operator, requantized(steps, operator, total, scales[2]), scales)


def multiply_codes(steps: Steps, operator: Operator, x: Tensor, y: Tensor) -> plan.Tensor:
    start = len(steps)
    scale = CodeScale.of(x.scale * y.scale / operator.output.scale, round_twice=True)
    product = steps.call("mul.out", centred(steps, x, np.int32), centred(steps, y, np.int32))
    return _fused(steps, start, operator, requantized(steps, operator, product, scale), [scale] * 3)


def _fused(
    steps: Steps, start: int, operator: Operator, result: plan.Tensor, scales: list[CodeScale]
) -> plan.Tensor:
    x, y = operator.operands
    if are_int8(x, y, operator.output):
        numbers = tuple(int(part[0]) for scale in scales for part in scale[:2])
        zeros = x.zero_point, y.zero_point
        arguments = steps[x], steps[y], zeros, numbers, result_codes(operator)
        steps.fuse(start, operator.kind.lower(), arguments, result)
    return result


def table_of(operator: Operator) -> Array | None:
    """What a function of 8-bit codes gives for each, from the lowest. None for other operators."""
    if operator.kind not in _FUNCTIONS.split() or not has_byte_codes(
        *operator.operands, operator.output
    ):
        return None
    try:
        return results_of(operator, operator.operands[0], _all_codes(operator.operands[0]))
    except InputError:  # LiteRT lacks it for this type.
        return None


@KERNELS.of("LOOKUP")
def look_up(steps: Steps, _: Operator, x: Tensor, table: Tensor) -> plan.Tensor:
    start = len(steps)
    result = looked_up(steps, steps[table], steps[x], int(_all_codes(x)[0]))
    steps.fuse(start, "lookup", (steps[x], steps[table]), result)
    return result


def looked_up(steps: Steps, table: plan.Tensor, codes: plan.Tensor, lowest: int) -> plan.Tensor:
    places = steps.call("sub.Scalar_out", steps.cast(view(codes, [-1]), np.int64), lowest, 1)
    found = steps.call("index_select.out", table, 0, places, shape=places.shape)
    return view(found, codes.shape)


def _all_codes(x: Tensor) -> Array:
    return np.arange(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max + 1)
