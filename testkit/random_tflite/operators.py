"""One small case for each form of operator that has a CPU kernel. Each takes a net and an image."""

import numpy as np

from testkit.random_tflite.nets import RELU, RELU6, SAME, VALID

SHAPE = (1, 6, 8, 4)


def moved(kind, shape, *settings, options="", **fields):
    return lambda n, x: n.add(
        kind, [x, *map(n.ints, settings)], n.like(x, shape), options, **fields
    )


def weight_type(x):
    return "int8" if x.dtype == np.int16 else x.dtype


def _other(n, x, shape=(1, 1, 8, 4)):
    return n.input(shape, x.dtype, reach=2)


def binary(kind, options, reach=8, **fields):
    return lambda n, x: n.add(kind, [x, _other(n, x)], n.result(x, reach=reach), options, **fields)


def unary(kind, options="", **fields):
    return lambda n, x: n.add(kind, [x], n.result(x), options, **fields)


def _fixed_range(kind, scale, zero_point, options="", **fields):
    """LiteRT prescribes these outputs' quantization."""

    def case(n, x):
        grid = {1: (scale, zero_point + 128 * (x.dtype == np.uint8)), 2: (2**-15, 0), 4: ()}[
            x.dtype.itemsize
        ]
        return n.add(kind, [x], n.tensor(x.shape, x.dtype, *grid), options, **fields)

    return case


def _pool(kind):
    window = {"filterHeight": 3, "filterWidth": 4, "strideH": 2, "strideW": 3, "padding": SAME}
    return moved(kind, (1, 3, 3, 4), options="Pool2D", fusedActivationFunction=RELU, **window)


def _depthwise(n, x):
    window = {"strideH": 2, "strideW": 1, "padding": VALID, "depthMultiplier": 2}
    inputs = [x, *n.weights(x, [1, 2, 3, 8], axis=3)]
    return n.add(
        "DEPTHWISE_CONV_2D", inputs, n.result(x, (1, 3, 6, 8)), "DepthwiseConv2D", **window
    )


def _transposed_conv(n, x):
    (weights, bias), y = n.weights(x, [3, 3, 4, 4]), n.result(x, (1, 12, 16, 3))
    inputs = [n.ints(y.shape), weights, x, bias]
    return n.add("TRANSPOSE_CONV", inputs, y, "TransposeConv", padding=SAME, strideH=2, strideW=2)


def _matmul(n, x):
    inputs = [x, _other(n, x, (1, 1, 5, 4))]
    return n.add("BATCH_MATMUL", inputs, n.result(x, (1, 6, 8, 5), 12), "BatchMatMul", adjY=True)


def _select(n, x):
    mask = n.add(
        "GREATER",
        [x, n.add("REVERSE_V2", [x, n.ints([2])], n.like(x, SHAPE))],
        n.tensor(SHAPE, "bool"),
    )
    other = n.add("REVERSE_V2", [x, n.ints([1])], n.like(x, SHAPE))
    return n.add("SELECT_V2", [mask, x, other], n.like(x, SHAPE))


def _reduced(kind):
    return lambda n, x: n.add(kind, [x, n.ints([1, -2])], n.result(x, (1, 4), 16), "Reducer")


def _resized(kind, options, **fields):
    return moved(kind, (1, 9, 11, 4), [9, 11], options=options, **fields)


def _parts(kind, shapes, inputs, options, **fields):
    return lambda n, x: n.add(kind, inputs(n, x), [n.like(x, s) for s in shapes], options, **fields)


_PADS = [[0, 0], [1, 2], [2, 0], [0, 1]]
_BLOCKS = [2, 2], [[1, 1], [0, 2]]

# These give LiteRT's very codes at 8 bits.
EXACT = {
    "reshape": lambda n, x: n.reshape(x, (6, 32)),
    "transpose": moved("TRANSPOSE", (4, 8, 1, 6), [3, 2, 0, 1]),
    "concatenation": lambda n, x: n.add(
        "CONCATENATION", [x, x], n.like(x, (1, 6, 16, 4)), "Concatenation", axis=-2
    ),
    "pack": lambda n, x: n.add(
        "PACK", [x, x], n.like(x, (1, 6, 2, 8, 4)), "Pack", axis=2, valuesCount=2
    ),
    "split": _parts("SPLIT", [(1, 3, 8, 4)] * 2, lambda n, x: [n.ints(1), x], "Split", numSplits=2),
    "split_v": _parts(
        "SPLIT_V",
        [(1, 6, 8, 1), (1, 6, 8, 3)],
        lambda n, x: [x, n.ints([1, -1]), n.ints(-1)],
        "SplitV",
        numSplits=2,
    ),
    "unpack": _parts("UNPACK", [(1, 6, 8)] * 4, lambda n, x: [x], "Unpack", num=4, axis=-1),
    "slice": moved("SLICE", (1, 3, 6, 4), [0, 1, 2, 0], [1, 3, -1, 4]),
    "strided_slice": moved(
        "STRIDED_SLICE",
        (1, 3, 4),
        [0, -2, 7, 1],
        [1, 0, 1, 0],
        [1, 1, -2, 1],
        options="StridedSlice",
        shrinkAxisMask=2,
        beginMask=8,
        endMask=8,
    ),
    "ellipsis": moved(
        "STRIDED_SLICE",
        (1, 6, 8, 1, 2),
        [0, 0, 1],
        [0, 0, 3],
        [1, 1, 1],
        options="StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
    ),
    "pad": moved("PAD", (1, 9, 10, 5), _PADS),
    "mirror_pad": moved("MIRROR_PAD", (1, 9, 10, 5), _PADS, options="MirrorPad", mode=1),
    "tile": moved("TILE", (2, 6, 16, 4), [2, 1, 2, 1]),
    "gather": moved("GATHER", (1, 6, 2, 2, 4), [[7, 0], [3, 3]], options="Gather", axis=2),
    "depth_to_space": moved("DEPTH_TO_SPACE", (1, 12, 16, 1), options="DepthToSpace", blockSize=2),
    "space_to_depth": moved("SPACE_TO_DEPTH", (1, 3, 4, 16), options="SpaceToDepth", blockSize=2),
    "batches": lambda n, x: moved("BATCH_TO_SPACE_ND", (1, 7, 9, 4), [2, 2], [[1, 0], [0, 1]])(
        n, moved("SPACE_TO_BATCH_ND", (4, 4, 5, 4), *_BLOCKS)(n, x)
    ),
    "nearest": _resized("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", halfPixelCenters=True),
    "nearest_corners": _resized(
        "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", alignCorners=True
    ),
    "select": _select,
    "argmin": lambda n, x: n.add(
        "ARG_MIN", [x, n.ints(2)], n.tensor((1, 6, 4), "int32"), "ArgMin", outputType=2
    ),
    "top_k": lambda n, x: n.add(
        "TOPK_V2", [x, n.ints(2)], [n.like(x, (1, 6, 8, 2)), n.tensor((1, 6, 8, 2), "int32")]
    ),
    "reduce_max": moved("REDUCE_MAX", (1, 8, 4), [1], options="Reducer"),
    "mul": binary("MUL", "Mul", fusedActivationFunction=RELU6),
    "dense": lambda n, x: n.dense(x, 5, RELU),
    "dense_by_channel": lambda n, x: n.dense(x, 5, per_channel=True),
    "matmul": _matmul,
    "conv": lambda n, x: n.conv(x, 3, kernel=4, stride=2, activation=RELU),
    "dilated": lambda n, x: n.conv(x, 3, dilation=2),
    "depthwise": _depthwise,
    "transposed_conv": _transposed_conv,
    "max_pool": _pool("MAX_POOL_2D"),
    "average_pool": _pool("AVERAGE_POOL_2D"),
}
# These are computed on real values.
WITHIN_A_STEP = {
    "add": binary("ADD", "Add", fusedActivationFunction=RELU),
    "sub": binary("SUB", "Sub"),
    "squared_difference": binary("SQUARED_DIFFERENCE", "SquaredDifference", reach=40),
    "prelu": lambda n, x: n.add(
        "PRELU",
        [
            x,
            n.constant(np.arange(4) * 30, weight_type(x), None if x.dtype.kind == "f" else 1 / 128),
        ],
        n.result(x),
    ),
    "leaky_relu": unary("LEAKY_RELU", "LeakyRelu", alpha=0.2),
    "abs": unary("ABS"),
    "elu": unary("ELU"),
    "gelu": unary("GELU", "Gelu", approximate=True),
    "hard_swish": unary("HARD_SWISH"),
    "relu6": unary("RELU6"),
    "logistic": _fixed_range("LOGISTIC", 2**-8, -128),
    "tanh": _fixed_range("TANH", 2**-7, 0),
    "softmax": _fixed_range("SOFTMAX", 2**-8, -128, "Softmax", beta=0.7),
    "log_softmax": _fixed_range("LOG_SOFTMAX", 2**-4, 127),
    "l2_normalization": _fixed_range("L2_NORMALIZATION", 2**-7, 0, "L2Norm"),
    "mean": _reduced("MEAN"),
    "sum": _reduced("SUM"),
    "bilinear": _resized("RESIZE_BILINEAR", "ResizeBilinear", halfPixelCenters=True),
}
CASES = EXACT | WITHIN_A_STEP
