"""Every form of operator that the NPU runs. Each takes a net and an image, as in operators.py."""

import numpy as np

from testkit.random_tflite.nets import RELU6, SAME, VALID
from testkit.random_tflite.operators import CASES, SHAPE, binary, moved, unary, weight_type


def _positive(kind):
    """Its input starts at zero."""

    def case(n, x):
        lowest = 0 if x.dtype.itemsize > 1 else int(np.iinfo(x.dtype).min)
        y = n.add("ABS", [x], n.tensor(x.shape, x.dtype, x.scale, lowest))
        return unary(kind)(n, y)

    return case


def _same_grid(kind, options=""):
    def case(n, x):
        n.inputs.append(n.like(x, (1, 1, 8, 4)))
        return n.add(kind, [x, n.inputs[-1]], n.like(x, SHAPE), options)

    return case


def _compared(n, x, kind):
    return n.add(kind, [x, n.input((1, 1, 8, 4), x.dtype)], n.tensor(SHAPE, "bool", 1))


def _logical(kind):
    def case(n, x):
        truths = [_compared(n, x, "LESS") for _ in range(1 if kind == "LOGICAL_NOT" else 2)]
        return n.add(kind, truths, n.tensor(SHAPE, "bool", 1))

    return case


def _reduced(kind, axes, reach=4):
    def case(n, x):
        shape = [size for axis, size in enumerate(SHAPE) if axis not in axes]
        x = _compared(n, x, "LESS") if kind in ("REDUCE_ANY", "REDUCE_ALL") else x
        y = n.result(x, shape, reach) if kind in ("MEAN", "SUM") else n.like(x, shape)
        return n.add(kind, [x, n.ints(axes)], y, "Reducer")

    return case


def _resized(mode, size, **fields):
    options = "ResizeBilinear" if mode == "BILINEAR" else "ResizeNearestNeighbor"
    return moved(f"RESIZE_{mode}", (1, *size, 4), size, options=options, **fields)


def _of_one_pixel(case):
    return lambda n, x: case(n, moved("SLICE", (1, 1, 1, 4), [0] * 4, [1, 1, 1, 4])(n, x))


def _convolution(depth, taps, stride, padding, groups=1):
    def case(n, x):
        spans = zip(SHAPE[1:3], taps, stride, strict=True)
        size = [(old - (k if padding == VALID else 1)) // step + 1 for old, k, step in spans]
        inputs = [x, *n.weights(x, [depth, *taps, 4 // groups])]
        window = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        return n.add("CONV_2D", inputs, n.result(x, (1, *size, depth)), "Conv2D", **window)

    return case


def _narrow_bias(n, x):
    weights, _ = n.weights(x, [5, 1, 1, 4])
    bias = n.constant(n.rng.integers(-999, 999, 5), "int32", [weights.scale * x.scale] * 5)
    y = n.result(x, (1, 6, 8, 5))
    return n.add("CONV_2D", [x, weights, bias], y, "Conv2D", strideH=1, strideW=1)


def _transposed(taps, stride, padding):
    def case(n, x):
        size = [old * stride + max(taps - stride, 0) * (padding == VALID) for old in SHAPE[1:3]]
        (weights, bias), y = n.weights(x, [3, taps, taps, 4]), n.result(x, (1, *size, 3))
        window = {"padding": padding, "strideH": stride, "strideW": stride}
        return n.add(
            "TRANSPOSE_CONV", [n.ints(y.shape), weights, x, bias], y, "TransposeConv", **window
        )

    return case


def _pooled(kind, taps, stride):
    size = [(old - k) // step + 1 for old, k, step in zip(SHAPE[1:3], taps, stride, strict=True)]
    window = {"filterHeight": taps[0], "filterWidth": taps[1], "padding": VALID}
    return moved(
        kind, (1, *size, 4), options="Pool2D", strideH=stride[0], strideW=stride[1], **window
    )


def _computed_weights(n, x):
    n.inputs.append(n.tensor((5, 4), weight_type(x), 0.004, 128 * (x.dtype == np.uint8)))
    return n.add("FULLY_CONNECTED", [x, n.inputs[-1], None], n.result(x, (48, 5)), "FullyConnected")


def _constant_matrix(n, x):
    matrix = n.constant(n.rng.integers(-127, 128, (4, 5)), x.dtype, 0.004)
    return n.add("BATCH_MATMUL", [x, matrix], n.result(x, (1, 6, 8, 5)), "BatchMatMul")


def _with_constant(kind, options):
    def case(n, x):
        other = n.constant(n.rng.integers(1, 128, 4), x.dtype, 0.01)
        return n.add(kind, [other, x], n.result(x, reach=8), options)

    return case


def _powers_of_two(n, x):
    unit = 2.0 ** (3 - 8 * x.dtype.itemsize)
    n.inputs += [n.tensor(SHAPE, x.dtype, unit), n.tensor(SHAPE, x.dtype, unit / 4)]
    return n.add("ADD", n.inputs[-2:], n.tensor(SHAPE, x.dtype, unit), "Add", potScaleInt16=True)


def _converted(kind, dtype):
    def case(n, x):
        scale = n.scale(dtype, 4) or 2.0**-16
        return n.add(kind, [x], n.tensor(SHAPE, dtype, scale))

    return case


def _wide(kind, options):
    def case(n, x):
        left = n.add("CAST", [x], n.tensor(SHAPE, "int32", 1))
        right = n.constant(n.rng.choice([-7, 3, 100], 4), "int32", 1)
        return n.add(kind, [left, right], n.like(left, SHAPE), options)

    return case


def _position(axis, dtype):
    def case(n, x):
        y = n.tensor(np.delete(SHAPE, axis), dtype)
        return n.add(
            "ARG_MAX", [x, n.ints(axis)], y, "ArgMax", outputType=2 + 2 * (dtype == "int64")
        )

    return case


def _looked_up(dtype):
    def case(n, x):
        rows = n.reshape(x, (48, 4))
        return n.add("GATHER", [rows, _position(3, dtype)(n, x)], n.like(x, (1, 6, 8, 4)), "Gather")

    return case


def _scattered(n, x):
    inputs = [n.ints([[7], [0], [2], [3], [8], [5]]), n.reshape(x, (6, 32)), n.ints([9, 32])]
    return n.add("SCATTER_ND", inputs, n.like(x, (9, 32)), "ScatterNd")


def _joined_scales(n, x):
    parts = [x, n.input(SHAPE, x.dtype)]
    return n.add("CONCATENATION", parts, n.result(x, (1, 6, 8, 8)), "Concatenation", axis=3)


def _padded_with(n, x):
    fill = n.constant(77, x.dtype, x.scale)
    n.set_zero_point(fill, x.zero_point)
    return n.add(
        "PADV2", [x, n.ints([[0, 0], [1, 0], [0, 2], [0, 0]]), fill], n.like(x, (1, 7, 10, 4))
    )


def _prelu(slopes):
    return lambda n, x: n.add(
        "PRELU", [x, n.constant(slopes, weight_type(x), 1 / 128)], n.result(x)
    )


def _softmax(reach, dtype=None):
    def case(n, x):
        x, wide = n.input((24, 10), x.dtype, reach), np.dtype(dtype or x.dtype)
        lowest = 0 if x.dtype == np.int16 else int(np.iinfo(wide).min)
        scale = 2.0 ** ((x.dtype == np.int16) - 8 * wide.itemsize)
        return n.add("SOFTMAX", [x], n.tensor(x.shape, wide, scale, lowest), "Softmax", beta=1.0)

    return case


FORMS = CASES | {
    **{kind.lower(): unary(kind) for kind in ("EXP", "RELU", "RELU_0_TO_1", "RELU_N1_TO_1")},
    **{kind.lower(): _positive(kind) for kind in ("LOG", "RSQRT")},
    **{kind.lower(): _same_grid(kind) for kind in ("MAXIMUM", "MINIMUM")},
    **{
        kind.lower(): lambda n, x, kind=kind: _compared(n, x, kind)
        for kind in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
    },
    **{kind.lower(): _logical(kind) for kind in ("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")},
    **{kind.lower(): _reduced(kind, [2]) for kind in ("REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")},
    **{f"{kind.lower()}_32": _wide(kind.upper(), kind) for kind in ("Add", "Sub", "Mul", "Div")},
    **{f"{kind.lower()}_constant": _with_constant(kind.upper(), kind) for kind in ("Sub", "Mul")},
    **{f"quantize_{to}": _converted("QUANTIZE", to) for to in ("int8", "uint8", "int16", "int32")},
    **{f"cast_{to}": _converted("CAST", to) for to in ("int8", "uint8", "int16", "int32", "bool")},
    "neg": moved("NEG", SHAPE),
    "leaky_negative": unary("LEAKY_RELU", "LeakyRelu", alpha=-0.3),
    "prelu_alike": _prelu([20] * 4),
    "add_clamped": binary("ADD", "Add", fusedActivationFunction=RELU6),
    "add_itself": lambda n, x: n.add("ADD", [x, x], n.result(x, reach=8), "Add"),
    "add_powers_of_two": _powers_of_two,
    "div": binary("DIV", "Div"),
    "mean_rows": _reduced("MEAN", [1]),
    "mean_depth": _reduced("MEAN", [3]),
    "mean_apart": _reduced("MEAN", [1, 3]),
    "sum_depth": _reduced("SUM", [3], 16),
    "argmax": _position(3, "int32"),
    "argmax_64": _position(3, "int64"),
    "argmax_rows": _position(1, "int32"),
    "look_up": _looked_up("int32"),
    "look_up_64": _looked_up("int64"),
    "scatter": _scattered,
    "joined_scales": _joined_scales,
    "padded_with": _padded_with,
    "reflected": moved(
        "MIRROR_PAD", (1, 10, 11, 4), [[0, 0], [2, 2], [1, 2], [0, 0]], options="MirrorPad"
    ),
    "reversed_depth": moved("REVERSE_V2", SHAPE, [3]),
    "every_third": moved(
        "STRIDED_SLICE", (1, 3, 3, 4), [0, 1, 0, 0], SHAPE, [1, 2, 3, 1], options="StridedSlice"
    ),
    "grouped": _convolution(6, (3, 3), (1, 1), SAME, groups=2),
    "unread_rows": _convolution(5, (3, 2), (2, 4), VALID),
    "skipping": _convolution(5, (1, 1), (2, 2), SAME),
    "narrow_bias": _narrow_bias,
    "transposed_valid": _transposed(3, 2, VALID),
    "transposed_even": _transposed(2, 2, SAME),
    "transposed_in_place": _transposed(3, 1, SAME),
    "global_average": _pooled("AVERAGE_POOL_2D", (6, 8), (6, 8)),
    "average_far_apart": _pooled("AVERAGE_POOL_2D", (2, 4), (4, 4)),
    "max_far_apart": _pooled("MAX_POOL_2D", (2, 4), (4, 4)),
    "dense_wide": lambda n, x: n.dense(n.input((6, 2048), x.dtype), 24, per_channel=True),
    "dense_computed": _computed_weights,
    "matmul_constant": _constant_matrix,
    "softmax_flat": _softmax(0.1),
    "softmax_steep": _softmax(200),
    "softmax_to_16": _softmax(8, "int16"),
    **{
        f"{mode.split('_')[0].lower()}_{name}": case(mode)
        for mode in ("BILINEAR", "NEAREST_NEIGHBOR")
        for name, case in {
            "2": lambda mode: _resized(mode, (12, 16)),
            "8": lambda mode: _resized(mode, (48, 64)),
            "16": lambda mode: _resized(mode, (96, 128), halfPixelCenters=True),
            "centres": lambda mode: _resized(mode, (12, 16), halfPixelCenters=True),
            "corners_4": lambda mode: _resized(mode, (21, 29), alignCorners=True),
            "width": lambda mode: _resized(mode, (6, 16)),
            "half": lambda mode: _resized(mode, (3, 4)),
            "pixel": lambda mode: _of_one_pixel(_resized(mode, (5, 3))),
        }.items()
    },
}
