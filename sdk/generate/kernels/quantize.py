"""Quantize and dequantize, with the arithmetic of PyTorch's quantized_decomposed operators."""

from collections.abc import Sequence

import numpy as np

from armsdk.generate.kernels.c_text import literal, single, type_name
from armsdk.generate.kernels.formulas import INTEGER, REAL, Operand, map_elements, promote
from armsdk.generate.kernels.function import (
    Function,
    UnsupportedCallError,
    View,
    memory_order,
    merged_axes,
)
from armsdk.generate.kernels.registry import binds

QUANTIZE = "quantized_decomposed::quantize_per_tensor"
DEQUANTIZE = "quantized_decomposed::dequantize_per_tensor"

_FAST_SCALES = (2.0**-100, 2.0**100)  # See quantize.h.


@binds(f"{QUANTIZE}.out", f"{QUANTIZE}.Tensor_out")
def quantize_per_tensor(
    function: Function,
    x: View,
    scale: float | View,
    zero_point: int | View,
    minimum: int,
    maximum: int,
    _dtype: int,
) -> None:
    out = function.out
    _check_types(reals=x, codes=out, code_range=(minimum, maximum))
    if isinstance(scale, np.ndarray) or isinstance(zero_point, np.ndarray):
        code = "nearbyintf((float)a * (float)(1 / b)) + (float)c"
        _quantize(function, code, [x, _only(scale), _only(zero_point)], minimum, maximum)
    elif not _convert_fast(function, x, out, 1 / scale, zero_point, (minimum, maximum)):
        code = "nearbyintf((float)a * (float)b) + (float)c"
        _quantize(function, code, [x, 1 / scale, zero_point], minimum, maximum)


@binds(f"{DEQUANTIZE}.out", f"{DEQUANTIZE}.Tensor_out")
def dequantize_per_tensor(
    function: Function, x: View, scale: float | View, zero_point: int | View, *_: object
) -> None:
    out = function.out
    _check_types(reals=out, codes=x)
    if (
        isinstance(scale, np.ndarray)
        or isinstance(zero_point, np.ndarray)
        or not _convert_fast(function, out, x, scale, zero_point, (0, 0))
    ):
        operands = [x, _only(scale), _only(zero_point)]
        map_elements(function, out, "((float)a - (float)c) * (float)b", operands, REAL)


@binds("quantized_decomposed::quantize_per_channel.out")
def quantize_per_channel(
    function: Function,
    x: View,
    scales: View,
    zero_points: View,
    axis: int,
    minimum: int,
    maximum: int,
    _dtype: int,
) -> None:
    _check_types(reals=x, codes=function.out, code_range=(minimum, maximum))
    operands = [x, _along(scales, axis, x), _along(zero_points, axis, x)]
    # PyTorch computes in the type of the scales.
    if scales.dtype == np.float32:
        code = "nearbyintf((float)a * (1 / (float)b)) + (float)c"
        _quantize(function, code, operands, minimum, maximum)
    else:
        code = f"fmin(fmax(nearbyint(a * (1 / b)) + c, {minimum}), {maximum})"
        map_elements(function, function.out, f"isnan(a) ? 0 : (int64_t){code}", operands, REAL)


@binds("quantized_decomposed::dequantize_per_channel.out")
def dequantize_per_channel(
    function: Function, x: View, scales: View, zero_points: View | None, axis: int, *_: object
) -> None:
    _check_types(reals=function.out, codes=x)
    zero = 0 if zero_points is None else _along(zero_points, axis, x)
    real = "float" if scales.dtype == np.float32 else "double"
    centred = f"({type_name(promote(x, zero))})armsdk_add(a, armsdk_negate(c))"
    operands = [x, _along(scales, axis, x), zero]
    expression = f"({real}){centred} * ({real})b"
    map_elements(function, function.out, expression, operands, [INTEGER, REAL, INTEGER])


def _convert_fast(
    function: Function,
    reals: View,
    codes: View,
    factor: float,
    zero_point: int,
    code_range: tuple[int, int],
) -> bool:
    """Use a kernel of quantize.h, if one covers the case."""
    if not (
        codes.dtype in (np.int8, np.int16)
        and codes.size
        and _FAST_SCALES[0] <= factor <= _FAST_SCALES[1]
        and abs(zero_point) < 1 << 16
        and code_range[0] <= 0 <= code_range[1]
    ):
        return False
    shape = _transposition(reals, codes)
    if shape is None:
        return False
    batches, rows, columns = shape
    quantizing = codes is function.out
    verb = "quantize" if quantizing else "dequantize"
    arguments = [
        function.struct(
            "armsdk_quantization",
            factor=f"{literal(single(factor))}f",
            zero_point=zero_point,
            minimum=code_range[0],
            maximum=code_range[1],
        ),
        function.pointer(function.out),
        function.pointer(reals if quantizing else codes),
    ]
    if rows == 1:
        function.use(f"{verb}.c")
        kernel = f"armsdk_{verb}_{codes.dtype}"
        if codes.dtype == np.int8 and code_range == (-128, 127) and abs(zero_point) <= 128:
            kernel += "_full_range"
        function.call(kernel, *arguments, codes.size)
    else:
        layout = function.struct(
            "armsdk_transposition",
            batches=batches,
            rows=rows,
            columns=columns,
            code_size=codes.itemsize,
        )
        function.use("quantize_transposed.c")
        function.call(f"armsdk_{verb}_transposed", *arguments, layout)
    return True


def _transposition(reals: View, codes: View) -> tuple[int, int, int] | None:
    """The batches, rows and columns of an armsdk_transposition between two dense views."""
    axes = merged_axes([reals, codes], memory_order(reals))
    if len(axes) <= 1:
        return 1, 1, codes.size
    *outer, (rows, _, row_stride), (columns, _, column_stride) = axes
    if len(outer) > 1 or (row_stride, column_stride) != (codes.itemsize, rows * codes.itemsize):
        return None
    return codes.size // (rows * columns), rows, columns


def _quantize(
    function: Function, code: str, operands: Sequence[Operand], minimum: int, maximum: int
) -> None:
    function.use("quantize.h")
    # PyTorch rounds the limits to float32 too.
    minimum, maximum = (min(int(single(limit)), 2**31 - 1) for limit in (minimum, maximum))
    expression = f"armsdk_saturate({code}, {minimum}, {maximum})"
    map_elements(function, function.out, expression, operands, REAL)


def _check_types(reals: View, codes: View, code_range: tuple[int, int] = (0, 0)) -> None:
    if reals.dtype != np.float32 or codes.dtype.kind not in "iu" or codes.itemsize > 4:
        raise UnsupportedCallError(f"{reals.dtype} values with {codes.dtype} codes")
    limits = np.iinfo(codes.dtype)
    if not limits.min <= code_range[0] <= code_range[1] <= limits.max:
        raise ValueError(f"{code_range} is no range of {codes.dtype} codes")


def _only(value: Operand) -> Operand:
    return value.reshape(()) if isinstance(value, np.ndarray) else value


def _along(values: View, axis: int, x: View) -> View:
    shape = [1] * x.ndim
    shape[axis] = x.shape[axis]
    return values.reshape(shape)
