"""Operators without weights. Those that go through real values can be one step from LiteRT."""

import numpy as np

from armsdk.program import plan
from armsdk.program.builder import view
from armsdk.program.plan import Argument
from armsdk.tflite.cpu.codes import (
    KERNELS,
    finished,
    has_byte_codes,
    real_values,
    stored_as,
)
from armsdk.tflite.cpu.exact import add_codes, multiply_codes
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import fixed_axes, fixed_axis
from armsdk.tflite.steps import Steps, as_nchw

_SAME_NAMES = "abs ceil cos exp floor log neg round rsqrt sign sin sqrt tanh relu maximum minimum"
# A kernel, and what it takes after the operator's inputs.
_ELEMENTWISE: dict[str, tuple[str, *tuple[Argument, ...]]] = {
    **{name.upper(): (f"{name}.out",) for name in _SAME_NAMES.split()},
    "LOGISTIC": ("sigmoid.out",),
    "ELU": ("elu.out", 1, 1, 1),
    "RELU6": ("hardtanh.out", 0, 6),
    "RELU_0_TO_1": ("hardtanh.out", 0, 1),
    "RELU_N1_TO_1": ("hardtanh.out", -1, 1),
    "SQUARE": ("pow.Tensor_Scalar_out", 2),
    "ADD": ("add.out", 1),
    "SUB": ("sub.out", 1),
    "POW": ("pow.Tensor_Tensor_out",),
    "ATAN2": ("atan2.out",),
    "FLOOR_DIV": ("div.out_mode", "floor"),
    "FLOOR_MOD": ("remainder.Tensor_out",),
}
_PREDICATES = {
    "EQUAL": "eq.Tensor_out",
    "NOT_EQUAL": "ne.Tensor_out",
    "LESS": "lt.Tensor_out",
    "LESS_EQUAL": "le.Tensor_out",
    "GREATER": "gt.Tensor_out",
    "GREATER_EQUAL": "ge.Tensor_out",
    "LOGICAL_AND": "logical_and.out",
    "LOGICAL_OR": "logical_or.out",
    "LOGICAL_NOT": "logical_not.out",
}
_REDUCTIONS: dict[str, tuple[str, *tuple[Argument, ...]]] = {
    "MEAN": ("mean.out", None),
    "SUM": ("sum.IntList_out", None),
    "REDUCE_MAX": ("amax.out",),
    "REDUCE_MIN": ("amin.out",),
    "REDUCE_ANY": ("any.dims_out",),
    "REDUCE_ALL": ("all.dims_out",),
}
_L2_EPSILON = 1e-6


@KERNELS.of(*_ELEMENTWISE)
def elementwise(steps: Steps, operator: Operator, *inputs: Tensor) -> plan.Tensor:
    if operator.kind in ("ADD", "SUB") and has_byte_codes(*inputs):
        return add_codes(steps, operator, *inputs)
    name, *settings = _ELEMENTWISE[operator.kind]
    operands = [real_values(steps, x) for x in inputs]
    return finished(steps, operator, steps.call(name, *operands, *settings))


@KERNELS.of("HARD_SWISH")
def hard_swish(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    """ExecuTorch has no kernel for the whole."""
    values = real_values(steps, x)
    gate = steps.call("hardtanh.out", steps.call("add.Scalar_out", values, 3, 1), 0, 6)
    return finished(
        steps, operator, steps.call("div.Scalar_out", steps.call("mul.out", values, gate), 6)
    )


@KERNELS.of(*_PREDICATES)
def predicate(steps: Steps, operator: Operator, *inputs: Tensor) -> plan.Tensor:
    operands = [real_values(steps, x) for x in inputs]
    return steps.call(_PREDICATES[operator.kind], *operands, dtype=np.bool_)


@KERNELS.of("QUANTIZE", "DEQUANTIZE")
def convert(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    return stored_as(steps, real_values(steps, x), operator.output)


@KERNELS.of("CAST")
def cast(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    return steps.cast(steps[x], operator.output.dtype)


@KERNELS.of("SELECT", "SELECT_V2")
def select(
    steps: Steps, operator: Operator, condition: Tensor, x: Tensor, y: Tensor
) -> plan.Tensor:
    mask = steps[condition]
    if operator.kind == "SELECT":  # Its condition may cover the first axis alone.
        mask = view(mask, mask.shape + (1,) * (len(x.shape) - len(mask.shape)))
    return steps.call("where.self_out", mask, steps[x], steps[y], dtype=x.dtype)


@KERNELS.of("MUL")
def multiply(steps: Steps, operator: Operator, x: Tensor, y: Tensor) -> plan.Tensor:
    if not has_byte_codes(x, y):
        product = steps.call("mul.out", real_values(steps, x), real_values(steps, y))
        return finished(steps, operator, product)
    return multiply_codes(steps, operator, x, y)


@KERNELS.of("DIV")
def divide(steps: Steps, operator: Operator, x: Tensor, y: Tensor) -> plan.Tensor:
    dividend, divisor = real_values(steps, x), real_values(steps, y)
    rounding = None if dividend.dtype.kind == "f" else "trunc"
    return finished(steps, operator, steps.call("div.out_mode", dividend, divisor, rounding))


@KERNELS.of("SQUARED_DIFFERENCE")
def squared_difference(steps: Steps, operator: Operator, x: Tensor, y: Tensor) -> plan.Tensor:
    difference = steps.call("sub.out", real_values(steps, x), real_values(steps, y), 1)
    return finished(steps, operator, steps.call("mul.out", difference, difference))


@KERNELS.of("LEAKY_RELU", "PRELU")
def leaky(steps: Steps, operator: Operator, x: Tensor, slopes: Tensor | None = None) -> plan.Tensor:
    value = real_values(steps, x)
    if slopes is None:
        return finished(
            steps, operator, steps.call("leaky_relu.out", value, operator.option("alpha"))
        )
    is_negative = steps.call("lt.Scalar_out", value, 0, dtype=np.bool_)
    sloped = steps.call("mul.out", value, real_values(steps, slopes))
    chosen = steps.call("where.self_out", is_negative, sloped, value, dtype=value.dtype)
    return finished(steps, operator, chosen)


@KERNELS.of("GELU")
def gelu(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    form = "tanh" if operator.option("approximate") else "none"
    return finished(steps, operator, steps.call("gelu.out", real_values(steps, x), form))


@KERNELS.of("SOFTMAX", "LOG_SOFTMAX")
def softmax(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    value = real_values(steps, x)
    if (beta := operator.option("beta", 1.0)) != 1:
        value = steps.call("mul.Scalar_out", value, beta)
    return finished(steps, operator, steps.call(f"_{operator.kind.lower()}.out", value, -1, False))


@KERNELS.of("L2_NORMALIZATION")
def normalize(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    value = real_values(steps, x)
    squares = steps.call("mul.out", value, value)
    total = steps.call("sum.IntList_out", squares, (-1,), True, None, shape=(*x.shape[:-1], 1))
    length = steps.call("clamp.out", steps.call("sqrt.out", total), _L2_EPSILON, None)
    return finished(steps, operator, steps.call("div.out", value, length))


@KERNELS.of(*_REDUCTIONS)
def reduce(steps: Steps, operator: Operator, x: Tensor, along: Tensor) -> plan.Tensor:
    name, *settings = _REDUCTIONS[operator.kind]
    axes = fixed_axes(along, len(x.shape))
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    value = real_values(steps, x)
    if axes:
        value = steps.call(name, value, axes, True, *settings, shape=shape)
    return finished(steps, operator, value)


@KERNELS.of("ARG_MAX", "ARG_MIN")
def position_of_extreme(steps: Steps, operator: Operator, x: Tensor, along: Tensor) -> plan.Tensor:
    axis = fixed_axis(along, len(x.shape))
    name = "argmax.out" if operator.kind == "ARG_MAX" else "argmin.out"
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    found = steps.call(name, steps[x], axis, False, shape=shape, dtype=np.int64)
    return steps.cast(found, operator.output.dtype)


@KERNELS.of("TOPK_V2")
def top_k(steps: Steps, operator: Operator, x: Tensor, _count: Tensor) -> list[plan.Tensor]:
    shape = operator.output.shape
    values, positions = steps.new(shape, x.dtype), steps.new(shape, np.int64)
    steps.call_into("topk.values", [steps[x], shape[-1], -1, True, True], values, positions)
    return [values, steps.cast(positions, operator.outputs[1].dtype)]


@KERNELS.of("RESIZE_BILINEAR")
def resize_bilinear(steps: Steps, operator: Operator, x: Tensor, _size: Tensor) -> plan.Tensor:
    corners = bool(operator.option("alignCorners"))
    if corners == bool(operator.option("halfPixelCenters")):
        raise ValueError("it needs one of align_corners and half_pixel_centers")
    result = steps.new(operator.output.shape, np.float32)
    arguments = as_nchw(real_values(steps, x)), result.shape[1:3], corners, None
    steps.call_into("upsample_bilinear2d.vec_out", arguments, as_nchw(result))
    return finished(steps, operator, result)
