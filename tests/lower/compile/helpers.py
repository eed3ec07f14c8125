"""Small TOSA graphs, and programs round them, made without torch."""

from itertools import count

import numpy as np

from armsdk.boards.files import load_board
from armsdk.lower.compile.cases import random_cases
from armsdk.lower.compile.program import choose_streams
from armsdk.lower.compile.vela import VelaSettings
from armsdk.npu import run_stream
from armsdk.program.plan import Buffer, DelegateCall, Port, Program, Tensor
from armsdk.reference.tosa import run_tosa
from armsdk.spec.npu import MemoryMode
from armsdk.spec.options import LowerOptions
from armsdk.tosa import Builder, DType, constant, write_graph

I8, I16, I32, I48 = DType.INT8, DType.INT16, DType.INT32, DType.INT48
U55_BOARD = load_board("corstone-300")
U85_BOARD = load_board("corstone-320")
U55 = VelaSettings.for_board(U55_BOARD, MemoryMode.SHARED_SRAM)
U85 = VelaSettings.for_board(U85_BOARD, MemoryMode.SHARED_SRAM)
MAP = (1, 6, 5, 20)


class Network(Builder):
    """A builder of layers with seeded constants."""

    def __init__(self, seed=0):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def table(self, x):
        if x.dtype is I8:
            return self.add("TABLE", [x, constant(self.random.integers(-128, 128, 256), I8)])
        entries = constant(self.random.integers(-16000, 16000, 513), I16)
        return self.rescale(self.add("TABLE", [x, entries], I32), I16, shift=37)

    def kernel(self, kind, x, size, shape, zero_points=(0, 0), **window):
        wide = I32 if x.dtype is I8 else I48
        operands = [
            x,
            constant(self.random.integers(-127, 128, (shape[3], *size, x.shape[3])), I8),
            constant(self.random.integers(-999, 999, shape[3]), wide),
            constant(zero_points[:1], x.dtype),
            constant(zero_points[1:], I8),
        ]
        return self.add(kind, operands, wide, shape, acc_type=wide, **window)

    def accumulate(self, x, channels, size=3, zero_points=(0, 0)):
        """A convolution that keeps the height and the width."""
        window = {"pad": (size // 2,) * 4, "stride": (1, 1), "dilation": (1, 1)}
        shape = (*x.shape[:3], channels)
        return self.kernel("CONV2D", x, (size, size), shape, zero_points, **window)

    def narrow(self, total, dtype):
        return self.rescale(total, dtype, 1 << 14, 24, scale32=False)

    def conv(self, x, channels, size=3, zero_points=(0, 0)):
        return self.narrow(self.accumulate(x, channels, size, zero_points), x.dtype)

    def by_channel(self, total, dtype, shift=39):
        depth = total.shape[3]
        multipliers, shifts = (
            self.random.integers(1 << 30, 1 << 31, depth),
            shift + np.arange(depth) % 3,
        )
        if dtype is I16:
            return self.rescale(total, dtype, multipliers >> 16, shifts - 16, scale32=False)
        return self.rescale(total, dtype, multipliers, shifts, output_zero_point=-5)

    def layer(self, x, channels, size=(1, 1), stride=(1, 1), pad=(0, 0, 0, 0)):
        """A convolution as lowering makes it: with zero points, and a scale for each channel."""
        lengths = (x.shape[1 + i] + sum(pad[2 * i : 2 * i + 2]) - size[i] for i in range(2))
        shape = (x.shape[0], *(n // step + 1 for n, step in zip(lengths, stride, strict=True)))
        window = {"pad": tuple(pad), "stride": tuple(stride), "dilation": (1, 1)}
        zero_points = (7 if x.dtype is I8 else 0, 0)
        total = self.kernel("CONV2D", x, size, (*shape, channels), zero_points, **window)
        return self.by_channel(total, x.dtype)

    def average(self, x):
        zero_points = [constant([number if x.dtype is I8 else 0], x.dtype) for number in (-5, 3)]
        window = {"kernel": x.shape[1:3], "stride": (1, 1), "pad": (0, 0, 0, 0), "acc_type": I32}
        return self.add("AVG_POOL2D", [x, *zero_points], shape=(1, 1, 1, x.shape[3]), **window)

    def scaled_sum(self, left, right, scales, kind="ADD", **output):
        operands = [
            self.rescale(value, I32, scale << 31 - scale.bit_length(), 31 - scale.bit_length())
            for value, scale in zip((left, right), scales, strict=True)
        ]
        shift = 30 + sum(scales).bit_length()
        return self.rescale(self.binary(kind, *operands), left.dtype, 1431655821, shift, **output)


def random_inputs(graph, seed=1):
    random = np.random.default_rng(seed)
    return [
        random.integers(v.dtype.minimum, v.dtype.maximum, v.shape, v.dtype.numpy, endpoint=True)
        for v in graph.inputs
    ]


def cases_for(graph, count=2):
    return random_cases(graph, write_graph(graph), count)


def is_exact(stream, graph, inputs=None):
    """An independent check, on data that verification has not seen."""
    inputs = random_inputs(graph) if inputs is None else inputs
    expected = [array.tobytes() for array in run_tosa(write_graph(graph), inputs)]
    return run_stream(stream, [array.tobytes() for array in inputs]) == expected


def assert_same_function(graph, other, inputs=None):
    inputs = random_inputs(graph) if inputs is None else inputs
    expected, actual = (run_tosa(write_graph(g), inputs) for g in (graph, other))
    for one, another in zip(expected, actual, strict=True):
        np.testing.assert_array_equal(another, one, strict=True)


def chain(graphs, compiled, board):
    """A program in which each delegate takes the outputs of the one before."""
    indices = count()

    def tensors(values):
        return tuple(
            Tensor(
                Buffer(next(indices), value.count * value.dtype.numpy.itemsize),
                value.dtype.numpy,
                value.shape,
                tuple(range(len(value.shape))),
            )
            for value in values
        )

    first = current = tensors(graphs[0].inputs)
    steps = []
    for index, (graph, result) in enumerate(zip(graphs, compiled, strict=True)):
        steps.append(DelegateCall(index, result.stream, current, tensors(graph.outputs)))
        current = steps[-1].outputs
    ports = (tuple(map(Port, side)) for side in (first, current))
    return Program(*ports, tuple(steps), board.npu.name, compiled[0].memory_mode)


def choose(graphs, board, folder, samples=(), **options):
    return choose_streams(
        [write_graph(graph) for graph in graphs],
        lambda compiled: chain(graphs, compiled, board),
        board,
        LowerOptions(**options),
        samples,
        folder,
    )


def chosen(choice):
    (row,) = (row for row in choice.trade_offs if row.chosen)
    return row
