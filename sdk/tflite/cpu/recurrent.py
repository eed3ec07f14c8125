"""The parts of an LSTM or an SVDF that are not plain products."""

import numpy as np

from armsdk.program import plan
from armsdk.program.builder import view
from armsdk.program.plan import Array
from armsdk.tflite.cpu.codes import KERNELS, CodeScale, centred, requantized, rescaled
from armsdk.tflite.cpu.curves import sigmoid_table, tanh_table
from armsdk.tflite.cpu.exact import looked_up
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.steps import Steps

_LOWEST, _HIGHEST = -(1 << 15), (1 << 15) - 1
_GATE_BITS = 3  # Before the point.


@KERNELS.of("SCALED_SUMS")
def row_sums(
    steps: Steps, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor
) -> plan.Tensor:
    terms = steps.call("mul.out", centred(steps, x, np.int64), centred(steps, weights, np.int64))
    sums = steps.call("sum.IntList_out", terms, (-1,), False, None, shape=x.shape[:-1])
    biased = steps.call("add.out", sums, centred(steps, bias, np.int64), 1)
    return requantized(
        steps, operator, biased, CodeScale.of(operator.option("factors"), round_twice=True)
    )


@KERNELS.of("LSTM_GATES")
def gates(
    steps: Steps, operator: Operator, from_input: Tensor, from_output: Tensor, cell: Tensor
) -> list[plan.Tensor]:
    start, (batch, units) = len(steps), operator.output.shape
    axis, step, bits, clip, zero_point = map(
        operator.option, ("axis", "step", "cell_bits", "clip", "zero_point")
    )

    def curve(table: Array, codes: plan.Tensor) -> plan.Tensor:
        found = looked_up(steps, steps.constant(table, np.int16), codes, _LOWEST)
        return steps.cast(found, np.int32)

    def product(a: plan.Tensor, b: plan.Tensor, scale: CodeScale) -> plan.Tensor:
        return rescaled(steps, steps.call("mul.out", a, b), scale)

    def shift(places: int) -> CodeScale:
        return CodeScale(np.array([1]), np.array([places]), False)

    own = steps.call("select_copy.int_out", steps[from_input], axis, step, shape=from_output.shape)
    sums = steps.call("add.out", steps.cast(own, np.int32), steps[from_output], 1)
    sums = steps.call("clamp.out", sums, _LOWEST, _HIGHEST)
    tables = [*[sigmoid_table()] * 3, tanh_table(_GATE_BITS)]
    enter, forget, leave, news = (
        curve(
            table,
            steps.call(
                "slice_copy.Tensor_out",
                sums,
                1,
                i * units,
                (i + 1) * units,
                1,
                shape=(batch, units),
            ),
        )
        for i, table in enumerate(tables)
    )
    old = steps.cast(view(steps[cell], (batch, units)), np.int32)
    total = steps.call(
        "add.out", product(forget, old, shift(15)), product(enter, news, shift(15 + bits)), 1
    )
    limits = (-clip, clip) if clip > 0 else (_LOWEST, _HIGHEST)
    new = steps.cast(steps.call("clamp.out", total, *limits), np.int16)
    scale = CodeScale.of(operator.option("factor"), round_twice=True)
    output = product(leave, curve(tanh_table(bits), new), scale)
    output = steps.call("clamp.out", steps.call("add.Scalar_out", output, zero_point, 1), -128, 127)
    results = [steps.cast(output, np.int8), new]

    numbers = bits, *limits, int(scale.multipliers[0]), int(scale.shifts[0]), zero_point
    tensors = steps[from_input], steps[from_output], steps[cell]
    steps.fuse(start, "lstm_gates", (*tensors, axis, step, numbers), *results)
    return results
