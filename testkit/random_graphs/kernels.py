"""Families of graphs that slide a kernel or reduce an axis."""

from collections.abc import Sequence

from armsdk.tosa import Value, constant
from testkit.random_graphs.builder import BOOL, INT8, INT16, INT32, INT48, RandomBuilder

_UNIT = (1, 1)
_NO_PADDING = (0, 0, 0, 0)


def _window(
    b: RandomBuilder, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int] = _UNIT
) -> tuple[list[int], list[int], list[int]]:
    """Random padding and output size, and the input size that they need."""
    padding, output_size, input_size = [], [], []
    for taps, step, gap in zip(kernel, stride, dilation, strict=True):
        extent = (taps - 1) * gap + 1
        before, after = b.pair(0, (extent - 1) // 2)
        count = b.integer(1, 9)
        padding += [before, after]
        output_size.append(count)
        input_size.append((count - 1) * step + extent - before - after)
    return padding, output_size, input_size


def _conv2d(
    b: RandomBuilder,
    kernel: Sequence[int],
    channels: tuple[int, int],
    stride: Sequence[int] = _UNIT,
    dilation: Sequence[int] = _UNIT,
    sparse: bool = False,
) -> Value:
    inputs, outputs = channels
    pad, output_size, input_size = _window(b, kernel, stride, dilation)
    x = b.input(b.pick(INT8, INT8, INT16), [1, *input_size, inputs])
    weights = b.weights([outputs, *kernel, inputs], b.pick(255, 255, 16, 4), sparse)
    shape = [1, *output_size, outputs]
    return b.convolve("CONV2D", x, weights, shape, pad=pad, stride=stride, dilation=dilation)


def conv(b: RandomBuilder) -> Value:
    channels = b.pick(b.integer(1, 70), b.integer(1, 70), 64, 130), b.integer(1, 70)
    return _conv2d(b, b.pair(1, 4), channels, b.pair(1, 3), b.pair(1, 2))


def conv_sparse(b: RandomBuilder) -> Value:
    size, step = b.pick(1, 1, 2, 3), b.integer(1, 2)
    channels = b.pick(16, 40, 128, 256), b.integer(8, 80)
    return _conv2d(b, (size, size), channels, (step, step), sparse=True)


def conv_large(b: RandomBuilder) -> Value:
    """Kernels, strides and dilations that Vela has to take apart."""
    channels = b.integer(1, 20), b.integer(1, 40)
    return _conv2d(b, b.pair(1, 12), channels, b.pair(1, 5), b.pair(1, 3))


def dense(b: RandomBuilder) -> Value:
    """Few pixels and many weights, for which Vela prefers the U85's fast decoder."""
    size, inputs, outputs = b.pick(1, 1, 1, 3), b.pick(48, 128, 200, 256), b.integer(1, 150)
    x = b.input(b.pick(INT8, INT8, INT16), [1, size, size + b.integer(0, 1), inputs])
    weights = b.weights([outputs, size, size, inputs], b.pick(255, 16, 4), sparse=b.one_in(2))
    shape = [1, 1, x.shape[2] - size + 1, outputs]
    return b.convolve("CONV2D", x, weights, shape, pad=_NO_PADDING, stride=_UNIT, dilation=_UNIT)


def depthwise(b: RandomBuilder) -> Value:
    kernel, stride, dilation = b.pair(1, 10), b.pair(1, 3), b.pair(1, 2)
    pad, output_size, input_size = _window(b, kernel, stride, dilation)
    depth, multiplier = b.pick((b.integer(1, 80), 1), (b.integer(1, 80), 1), (b.integer(1, 9), 2))
    x = b.input(b.pick(INT8, INT16), [1, *input_size, depth])
    weights = b.weights([*kernel, depth, multiplier])
    shape = [1, *output_size, depth * multiplier]
    return b.convolve(
        "DEPTHWISE_CONV2D", x, weights, shape, pad=pad, stride=stride, dilation=dilation
    )


def conv_transpose(b: RandomBuilder) -> Value:
    x = b.input(b.pick(INT8, INT16), [1, *b.pair(1, 9), b.integer(1, 30)])
    kernel, stride, depth = b.pair(2, 5), b.pick((2, 2), (2, 2), (1, 2), (3, 3)), b.integer(1, 30)
    size = [(x.shape[1 + axis] - 1) * stride[axis] + kernel[axis] for axis in (0, 1)]
    weights = b.weights([depth, *kernel, x.shape[3]])
    shape = [1, *size, depth]
    return b.convolve("TRANSPOSE_CONV2D", x, weights, shape, out_pad=_NO_PADDING, stride=stride)


def conv3d(b: RandomBuilder) -> Value:
    x, depth = b.input(INT8, [1, 4, 6, 7, b.integer(1, 20)]), b.integer(1, 20)
    weights = b.weights([depth, 2, 3, 3, x.shape[-1]])
    shape = [1, 3, 4, 5, depth]
    return b.convolve("CONV3D", x, weights, shape, pad=[0] * 6, stride=[1] * 3, dilation=[1] * 3)


def cascade(b: RandomBuilder) -> Value:
    """Large maps between small ones, which Vela stripes through rolling buffers."""
    x = b.input(INT8, [1, *b.pair(24, 40), 3])
    for depth, size in (40, 3), (24, b.pick(1, 3)), (3, 3):
        weights, shape = b.weights([depth, size, size, x.shape[3]]), [*x.shape[:3], depth]
        pad = [size // 2] * 4
        x = b.convolve("CONV2D", x, weights, shape, pad=pad, stride=_UNIT, dilation=_UNIT)
    return x


def matmul(b: RandomBuilder) -> Value:
    dtype = b.pick(INT8, INT8, INT16) if b.is_u85 else INT8
    batch, rows, terms, columns = b.integer(1, 3), *b.pair(1, 70), b.integer(1, 40)
    matrices = [b.input(dtype, [batch, rows, terms]), b.input(dtype, [batch, terms, columns])]
    zero_points = [b.zero_point_operand(dtype), b.zero_point_operand(dtype)]
    sums_type = INT32 if dtype is INT8 else INT48
    sums = b.add("MATMUL", matrices + zero_points, sums_type, [batch, rows, columns])
    if dtype is INT8 and b.one_in(2):
        return sums
    return b.scale(sums, dtype, 2.0**-dtype.bits / terms**0.5)


def pool(b: RandomBuilder) -> Value:
    kernel, stride = b.pair(1, b.pick(4, 8, 12)), b.pair(1, 4)
    pad, output_size, input_size = _window(b, kernel, stride)
    x = b.input(b.pick(INT8, INT16), [1, *input_size, b.integer(1, 40)])
    shape = [1, *output_size, x.shape[3]]
    window = {"kernel": kernel, "stride": stride, "pad": pad}
    if b.one_in(3):
        return b.add("MAX_POOL2D", [x], None, shape, **window)
    operands = [x, b.zero_point_operand(x.dtype), b.zero_point_operand(x.dtype)]
    return b.add("AVG_POOL2D", operands, None, shape, acc_type=INT32, **window)


def reduce(b: RandomBuilder) -> Value:
    kinds = ["REDUCE_SUM", "REDUCE_MAX", "ARGMAX"]
    kind = b.pick(*kinds, *(["REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"] if b.is_u85 else []))
    shape, axis = b.image_shape(), b.integer(1, 3)
    if kind == "ARGMAX":
        x = b.bounded_input(INT8, shape, (-9, 9))  # Narrow, so that there are ties.
        return b.add(kind, [x], INT32, shape[:axis] + shape[axis + 1 :], axis=axis)
    if kind == "REDUCE_SUM":
        x = b.bounded_input(INT32, shape, (-1 << 24, 1 << 24))
    elif kind in ("REDUCE_ANY", "REDUCE_ALL"):
        shape[axis] = 2
        x = b.input(BOOL, shape)
    else:
        x = b.input(b.pick(INT8, INT16, INT32 if b.is_u85 else INT8), shape)
    shape[axis] = 1
    return b.add(kind, [x], None, shape, axis=axis)


def conv_variable_weights(b: RandomBuilder) -> Value:
    size, (inputs, outputs) = b.integer(1, 3), b.pair(1, 30)
    pad, output_size, input_size = _window(b, (size, size), _UNIT)
    operands = [
        b.input(INT8, [1, *input_size, inputs]),
        b.input(INT8, [outputs, size, size, inputs]),
        constant(b.rng.integers(-999, 999, outputs), INT32),
        b.zero_point_operand(INT8),
        constant([0], INT8),
    ]
    window = {"pad": pad, "stride": _UNIT, "dilation": _UNIT}
    sums = b.add("CONV2D", operands, INT32, [1, *output_size, outputs], acc_type=INT32, **window)
    return b.scale(sums, INT8, 0.002 / size)


FAMILIES = {
    family.__name__: family
    for family in (
        conv,
        conv_sparse,
        conv_large,
        dense,
        depthwise,
        conv_transpose,
        conv3d,
        conv_variable_weights,
        cascade,
        matmul,
        pool,
        reduce,
    )
}
