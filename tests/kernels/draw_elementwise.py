"""Random calls to elementwise operators, quantize and dequantize."""

import numpy as np

from armsdk.program.tensor_types import SCALAR_TYPES
from tests.kernels.cases import ANY, INTEGERS, NUMBERS, REALS

TYPE_CODES = {dtype.name: code for code, dtype in SCALAR_TYPES.items()}
BITS = [*INTEGERS, "bool"]
QUANTIZED = "quantized_decomposed::"


def overloads(names, *suffixes):
    return " ".join(f"{name}.{suffix}" for name in names.split() for suffix in suffixes)


def unary(dtypes, *rest):
    return lambda d: (d.array(dtypes), *(d.choice(choices) for choices in rest))


def pair(d, dtypes, divisor=False):
    shape = d.shape()
    x = d.array(dtypes, d.narrower(shape))
    y = d.array([x.dtype] if d.flag() else dtypes, d.narrower(shape))
    if divisor and y.dtype.kind != "f":
        y = np.where(y.astype("uint8") == 0, y.dtype.type(3), y)  # Not zero in any integer type.
    return x, y


def with_scalar(dtypes, *rest):
    def generate(d):
        x = d.array(dtypes)
        return x, d.scalar(x), *(d.choice(choices) for choices in rest)

    return generate


def compare_with_scalar(d):
    x = d.array(ANY)
    return x, d.choice([d.scalar(x), 0.5, 0, x.flat[0].item() if x.itemsize <= 4 else 2])


def clamp(d):
    x = d.array(NUMBERS)
    return x, *d.choice([(d.scalar(x), None), (None, d.scalar(x)), (d.scalar(x), d.scalar(x))])


def clamp_by_tensors(d):
    x = d.array(NUMBERS)
    low, high = (d.like(x, d.narrower(x.shape)) for _ in range(2))
    return x, *d.choice([(low, None), (None, high), (low, high)])


def where(d):
    x, y = pair(d, ANY)
    return d.array(["bool"], d.narrower(np.broadcast_shapes(x.shape, y.shape))), x, y


def masked_fill(tensor):
    def generate(d):
        x = d.array(ANY)
        value = d.like(x, ()) if tensor else d.scalar(x)
        return x, d.array(["bool"], d.narrower(x.shape)), value

    return generate


def glu(d):
    return d.array(REALS, (*d.shape(0, 2), 2 * d.randint(1, 3), 3)), -2


def arange(d):
    dtype = d.choice(["float32", "int32", "int64"])
    step = d.choice([0.1, -0.25, 2.0] if dtype == "float32" else [1, -3])
    start, count = d.randint(-4, 4), d.randint(1, 20)
    end = start + (count - 0.5) * step if dtype == "float32" else start + count * step
    return {"arguments": (start, end, step), "outputs": [np.empty(count, dtype)]}


def arange_from_zero(d):
    count = d.randint(1, 20)
    return {"arguments": (count,), "outputs": [np.empty(count, d.choice(NUMBERS))]}


def conversion(quantizing, parameters):
    def generate(d):
        dtype = d.choice(["int8", "int8", "uint8", "int16", "int16", "int32"])
        limits = np.iinfo(dtype)
        low, high = d.choice([(limits.min, limits.max), (limits.min + 1, limits.max), (3, 100)])
        shape = d.shape(1)
        reals, codes = d.array(shape=shape), d.array([dtype], shape)
        scale, zero_point = 10 ** d.uniform(-9, 0), d.randint(0, 100)
        if parameters == "tensors":
            values = (np.array([scale]), np.array([zero_point]))
        elif parameters == "channels":
            axis = d.randrange(len(shape))
            scales = d.numpy.uniform(1e-3, 1, shape[axis]).astype(d.choice(["float32", "float64"]))
            zero_points = d.array(["int32", "int64"], scales.shape, extremes=False)
            values = (scales, zero_points if quantizing else d.maybe(zero_points), axis)
        else:
            values = (d.choice([scale, scale, 1e-38]), zero_point)
        settings = (*values, low, high, TYPE_CODES[dtype])
        if quantizing:
            return {"arguments": (reals, *settings), "outputs": [codes]}
        return {"arguments": (codes, *settings, None), "outputs": [reals]}

    return generate


COMPARISONS = "eq ne lt le gt ge"
ROUNDINGS = [None, "trunc", "floor"]
GENERATORS = {
    overloads(
        "acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh erf erfc exp exp2 expm1 log "
        "log10 log1p log2 sqrt rsqrt reciprocal sigmoid isnan isinf logical_not",
        "out",
    ): unary([*ANY, *REALS]),
    overloads("ceil floor trunc round abs neg sign relu", "out"): unary(NUMBERS),
    overloads("silu hardsigmoid hardswish", "out"): unary(REALS),
    "bitwise_not.out": unary(BITS),
    "hardtanh.out": unary(NUMBERS, [0, 1], [2, 6]),
    "leaky_relu.out": unary(REALS, [0.01, -2]),
    "elu.out": unary(REALS, [1, 1.67], [1, 1.05], [1, 0.5]),
    "softplus.out": unary(REALS, [1, 2.5], [20, 2]),
    "gelu.out": lambda d: (d.array(REALS, extremes=False), d.choice(["none", "tanh"])),
    "logit.out": unary(REALS, [None, 1e-3, 0.25]),
    "glu.out": glu,
    "erfinv.out": lambda d: (np.array(np.tanh(d.array()) * d.choice([1, 1, 1.1])),),
    "add.out": lambda d: (*pair(d, ANY), 1) if d.flag() else (*pair(d, NUMBERS), 3),
    "sub.out rsub.Tensor_out": lambda d: (*pair(d, NUMBERS), d.choice([1, 3])),
    "add.Scalar_out sub.Scalar_out rsub.Scalar_out": with_scalar(NUMBERS, [1, 2]),
    overloads("mul div floor_divide remainder fmod", "Scalar_out"): with_scalar(NUMBERS),
    overloads("mul div maximum minimum logical_and logical_or logical_xor", "out"): lambda d: pair(
        d, ANY
    ),
    "floor_divide.out remainder.Tensor_out fmod.Tensor_out": lambda d: pair(d, NUMBERS, True),
    "div.out_mode": lambda d: (*pair(d, NUMBERS, True), d.choice(ROUNDINGS)),
    "div.Scalar_mode_out": with_scalar(NUMBERS, ROUNDINGS),
    "pow.Tensor_Tensor_out atan2.out fmax.out fmin.out": lambda d: pair(d, NUMBERS),
    "copysign.out hypot.out": lambda d: pair(d, ["float32"]),
    "pow.Tensor_Scalar_out": unary(NUMBERS, [0, 1, 2, 3, 5, 0.5, -0.5, 1.7, -1.0, 2.0]),
    "pow.Scalar_out": lambda d: (d.choice([2, 3, 0.5]), d.array(NUMBERS)),
    overloads("bitwise_and bitwise_or bitwise_xor", "Tensor_out"): lambda d: pair(d, BITS),
    overloads("bitwise_and bitwise_or bitwise_xor", "Scalar_out"): with_scalar(BITS),
    overloads("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__", "Tensor_out"): (
        lambda d: pair(d, INTEGERS)
    ),
    overloads("bitwise_left_shift bitwise_right_shift", "Tensor_Scalar_out"): with_scalar(INTEGERS),
    overloads("__lshift__ __rshift__", "Scalar_out"): with_scalar(INTEGERS),
    overloads(COMPARISONS, "Tensor_out"): lambda d: pair(d, ANY),
    overloads(COMPARISONS, "Scalar_out"): compare_with_scalar,
    "clamp.out": clamp,
    "clamp.Tensor_out": clamp_by_tensors,
    "where.self_out": where,
    "masked_fill.Scalar_out": masked_fill(tensor=False),
    "masked_fill.Tensor_out": masked_fill(tensor=True),
    "tril.out triu.out": lambda d: (d.array(ANY, d.shape(2)), d.randint(-3, 3)),
    "arange.out": arange_from_zero,
    "arange.start_out": arange,
    f"{QUANTIZED}quantize_per_tensor.out": conversion(True, "numbers"),
    f"{QUANTIZED}quantize_per_tensor.Tensor_out": conversion(True, "tensors"),
    f"{QUANTIZED}quantize_per_channel.out": conversion(True, "channels"),
    f"{QUANTIZED}dequantize_per_tensor.out": conversion(False, "numbers"),
    f"{QUANTIZED}dequantize_per_tensor.Tensor_out": conversion(False, "tensors"),
    f"{QUANTIZED}dequantize_per_channel.out": conversion(False, "channels"),
}
