"""Families of one-operator TFLite models. They reach units that TOSA graphs never use."""

from collections.abc import Sequence

import numpy as np

from testkit.random_tflite.builder import ModelBuilder, Tensor

_SAME, _VALID = 0, 1


def _image(b: ModelBuilder, *types: str, reach: float = 4) -> Tensor:
    shape = [1, b.integer(4, 12), b.integer(4, 12), b.integer(1, 24)]
    return b.input(shape, b.pick(*types or ("int8", "int16")), reach)


def _exact_result(b: ModelBuilder, x: Tensor, reach: int) -> Tensor:
    """A scale that is a power of two keeps ratios exact in float32, in which Vela takes some."""
    return b.tensor(x.shape, x.dtype, reach / 2 ** (8 * x.dtype.itemsize - 1))


def _result(b: ModelBuilder, x: Tensor, reach: float, shape: Sequence[int] = ()) -> Tensor:
    return b.tensor(shape or x.shape, x.dtype, b.scale(x.dtype, reach))


def _window(b: ModelBuilder, x: Tensor, kernel: Sequence[int]) -> tuple[list[int], dict[str, int]]:
    """The output's height and width, and the options that give them."""
    stride, padding = b.pair(1, 3), b.pick(_SAME, _VALID)
    size = [
        (length - (taps if padding == _VALID else 1)) // step + 1
        for length, taps, step in zip(x.shape[1:3], kernel, stride, strict=True)
    ]
    return size, {"padding": padding, "strideH": stride[0], "strideW": stride[1]}


def _parameters(b: ModelBuilder, x: Tensor, shape: Sequence[int], axis: int) -> list[Tensor]:
    """Weights that keep the input's range, and their bias."""
    channels = shape[axis]
    scales = b.rng.uniform(0.5, 1, channels) / 127 / (np.prod(shape) / channels) ** 0.5
    scales = scales.astype(np.float32)
    weights = b.constant(b.rng.integers(-127, 128, shape), "int8", scales, axis)
    bias_type = "int64" if x.dtype == np.int16 else "int32"
    return [weights, b.constant(b.rng.integers(-999, 999, channels), bias_type, scales * x.scale)]


def conv(b: ModelBuilder) -> bytes:
    x, kernel = _image(b), b.pair(1, 4)
    size, window = _window(b, x, kernel)
    window["fusedActivationFunction"] = b.pick(0, 1, 3)  # None, ReLU or ReLU6.
    if b.one_in(2):
        depth = x.shape[3]
        inputs = [x, *_parameters(b, x, [1, *kernel, depth], axis=3)]
        y = _result(b, x, 4, [1, *size, depth])
        return b.finish(
            "DEPTHWISE_CONV_2D", inputs, y, "DepthwiseConv2D", depthMultiplier=1, **window
        )
    depth = b.integer(1, 30)
    inputs = [x, *_parameters(b, x, [depth, *kernel, x.shape[3]], axis=0)]
    return b.finish("CONV_2D", inputs, _result(b, x, 4, [1, *size, depth]), "Conv2D", **window)


def conv_transpose(b: ModelBuilder) -> bytes:
    x, kernel, depth, padding = _image(b), b.pair(2, 4), b.integer(1, 20), b.pick(_SAME, _VALID)
    size = [2 * x.shape[1 + axis] + (kernel[axis] - 2) * (padding == _VALID) for axis in (0, 1)]
    weights, bias = _parameters(b, x, [depth, *kernel, x.shape[3]], axis=0)
    y = _result(b, x, 2, [1, *size, depth])
    inputs = [b.constant(y.shape, "int32"), weights, x, bias]
    window = {"padding": padding, "strideH": 2, "strideW": 2}
    return b.finish("TRANSPOSE_CONV", inputs, y, "TransposeConv", **window)


def pool(b: ModelBuilder) -> bytes:
    x, kernel = _image(b, "int8", "int16", "uint8"), b.pair(1, 4)
    size, window = _window(b, x, kernel)
    kind, y = b.pick("AVERAGE_POOL_2D", "MAX_POOL_2D"), b.like(x, [1, *size, x.shape[3]])
    return b.finish(kind, [x], y, "Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **window)


def binary(b: ModelBuilder) -> bytes:
    x, name = _image(b, "int8", "int16", "uint8"), b.pick("Add", "Sub", "Mul")
    other = b.input([b.pick(size, size, 1) for size in x.shape], x.dtype, b.pick(1, 4))
    options = {} if name == "Mul" else {"potScaleInt16": False}
    inputs = b.pick([x, other], [other, x])
    y = _exact_result(b, x, 16) if name == "Mul" else _result(b, x, 8)
    return b.finish(name.upper(), inputs, y, name, **options)


def curve(b: ModelBuilder) -> bytes:
    x = _image(b, "int8", "uint8", "int16", "int16", reach=b.pick(4, 8))
    kind = b.pick("TANH", "LOGISTIC")
    if x.dtype == np.int16:
        return b.finish(kind, [x], b.tensor(x.shape, x.dtype, 2**-15))
    scale, zero_point = (2**-7, 0) if kind == "TANH" else (2**-8, -128)
    zero_point += 128 * (x.dtype == np.uint8)
    return b.finish(kind, [x], b.tensor(x.shape, x.dtype, scale, zero_point))


def softmax(b: ModelBuilder) -> bytes:
    x = b.input([b.integer(1, 9), b.integer(2, 40)], b.pick("int8", "int16"))
    scale, zero_point = (2**-15, 0) if x.dtype == np.int16 else (2**-8, -128)
    y = b.tensor(x.shape, x.dtype, scale, zero_point)
    return b.finish("SOFTMAX", [x], y, "Softmax", beta=1.0)


def leaky_relu(b: ModelBuilder) -> bytes:
    x = _image(b)
    y = b.pick(b.like(x, x.shape), _exact_result(b, x, 8))
    return b.finish("LEAKY_RELU", [x], y, "LeakyRelu", alpha=b.integer(50, 900) / 1024)


def prelu(b: ModelBuilder) -> bytes:
    x = _image(b, "int8")
    slopes = b.constant(b.rng.integers(-127, 128, [1, 1, x.shape[3]]), "int8", b.pick(1, 3) / 256)
    return b.finish("PRELU", [x, slopes], _exact_result(b, x, 8))


def squared_difference(b: ModelBuilder) -> bytes:
    x = _image(b, "int8")
    inputs = [x, b.input(x.shape, x.dtype)]
    return b.finish("SQUARED_DIFFERENCE", inputs, _result(b, x, 64), "SquaredDifference")


def absolute(b: ModelBuilder) -> bytes:
    x = _image(b)
    return b.finish("ABS", [x], _result(b, x, 5))


def quantize(b: ModelBuilder) -> bytes:
    source, target = b.pick(
        ("int8", "int8"), ("int8", "uint8"), ("uint8", "int8"), ("int16", "int8")
    )
    x = _image(b, source)
    return b.finish("QUANTIZE", [x], b.tensor(x.shape, target, b.scale(target, 4)))


def mean(b: ModelBuilder) -> bytes:
    x = _image(b)
    inputs, y = [x, b.constant([1, 2], "int32")], _result(b, x, 2, [1, 1, 1, x.shape[3]])
    return b.finish("MEAN", inputs, y, "Reducer", keepDims=True)


def resize(b: ModelBuilder) -> bytes:
    x, factor = _image(b), b.pick(2, 4)
    corners, centres = b.pick((False, False), (False, True), (True, False))
    size = [(length - corners) * factor + corners for length in x.shape[1:3]]
    inputs, y = [x, b.constant(size, "int32")], b.like(x, [1, *size, x.shape[3]])
    kind, options = b.pick(
        ("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")
    )
    return b.finish(kind, inputs, y, options, alignCorners=corners, halfPixelCenters=centres)


def argmax(b: ModelBuilder) -> bytes:
    x, index_type = _image(b, "int8"), b.pick("int32", "int64")
    inputs, y = [x, b.constant(3, "int32")], b.tensor(x.shape[:3], index_type)
    return b.finish("ARG_MAX", inputs, y, "ArgMax", outputType=2 if index_type == "int32" else 4)


FAMILIES = {
    f"tflite_{family.__name__}": family
    for family in (
        conv,
        conv_transpose,
        pool,
        binary,
        curve,
        softmax,
        leaky_relu,
        prelu,
        squared_difference,
        absolute,
        quantize,
        mean,
        resize,
        argmax,
    )
}
