"""Families that mix operators, for Vela to fuse."""

from armsdk.tosa import Graph, Value
from testkit.random_graphs.builder import INT8, INT16, INT32, RandomBuilder
from testkit.random_graphs.kernels import pool
from testkit.random_graphs.movement import layout, move

_MOST_ELEMENTS = 20_000


def _convolve(b: RandomBuilder, x: Value) -> Value:
    size = b.pick(1, 3)
    window = {"pad": [size // 2] * 4, "stride": (1, 1), "dilation": (1, 1)}
    if b.one_in(2):
        weights = b.weights([size, size, x.shape[3], 1])
        return b.convolve("DEPTHWISE_CONV2D", x, weights, x.shape, **window)
    depth = b.integer(1, 40)
    weights = b.weights([depth, size, size, x.shape[3]])
    return b.convolve("CONV2D", x, weights, [*x.shape[:3], depth], **window)


def _pool(b: RandomBuilder, x: Value) -> Value:
    window = {"kernel": (3, 3), "stride": (1, 1), "pad": (1, 1, 1, 1)}
    if b.one_in(2):
        return b.add("MAX_POOL2D", [x], **window)
    zero_point = b.zero_point_operand(x.dtype)
    return b.add("AVG_POOL2D", [x, zero_point, zero_point], acc_type=INT32, **window)


def _activate(b: RandomBuilder, x: Value) -> Value:
    if b.one_in(2):
        return b.add("CLAMP", [x], min_val=x.dtype.minimum // 3, max_val=x.dtype.maximum // 2)
    return b.table(x) if x.dtype is INT8 else b.rescale(b.table(x), INT16, shift=37)


def _residual(b: RandomBuilder, x: Value) -> Value:
    branch = b.pick(_pool, _activate)(b, x)
    if b.one_in(2):
        return b.scale(b.multiply(x, branch), x.dtype, 2.0 ** (1 - x.dtype.bits))
    gain = 2.0 ** (26 - x.dtype.bits)
    total = b.binary("ADD", b.scale(x, INT32, gain), b.scale(branch, INT32, gain))
    return b.scale(total, x.dtype, 0.5 / gain)


def _requantize(b: RandomBuilder, x: Value) -> Value:
    return b.scale(x, x.dtype, 1)


def rescale_after(b: RandomBuilder) -> Value:
    """A rescale of any form, which Vela fuses into the pooling or the movement before it."""
    x = b.pick(pool, layout)(b)
    target = b.pick(INT8, INT16, INT32)
    gain = 2.0 ** (min(target.bits, 20) - x.dtype.bits - 1)
    return b.scale(x, target, gain, per_channel=b.one_in(2))


def network(b: RandomBuilder) -> Graph:
    """A small network with branches and several outputs."""
    x = b.input(b.pick(INT8, INT8, INT16), [1, *b.pair(2, 12), b.integer(1, 30)])
    outputs = []
    for _ in range(b.integer(3, 7)):
        layers = [_convolve, _pool, _activate, _activate, _residual, _requantize]
        x = b.pick(*layers, *[move] * 2 * (x.count < _MOST_ELEMENTS))(b, x)
        if b.one_in(6):
            outputs.append(x)
    return b.finish(*dict.fromkeys([*outputs, x]))
