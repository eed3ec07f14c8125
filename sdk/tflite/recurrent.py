"""Takes a quantized LSTM or SVDF apart, so that its products can run on the NPU.

The parts are of our own kinds, each with the arithmetic of LiteRT's integer kernel:

- SCALED_PRODUCT(x, weights, bias): a dense layer whose sums are multiplied by `factors`.
- SCALED_SUMS(x, weights, bias): the same, but each row of weights has its own row of `x`.
- LSTM_GATES(from_input, from_output, cell): the next output and cell, from each gate's two sums.
"""

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from armsdk.errors import InputError
from armsdk.program.plan import Array
from armsdk.spec.limits import MAX_OPERATORS, too_many_operators
from armsdk.tflite.graph import Operator, Subgraph, Tensor, Variable
from armsdk.tflite.rules import UNSUPPORTED_FORM, LstmParts, fixed_array

_Parts: TypeAlias = tuple[list[Operator], list[Tensor]]  # With the variables' new values.

_GATE_SCALE = np.float32(2**-12)
_CELL_BITS = range(7)  # Before the point.


def with_recurrent_layers_apart(graph: Subgraph) -> Subgraph:
    """Their variables become state of the graph."""
    held: dict[Tensor, Variable] = {}
    operators: list[Operator] = []
    for operator in graph.operators:
        variables = [tensor for tensor in operator.operands if tensor.is_variable]
        for x in variables:
            old = replace(x, is_variable=False)
            first = np.full(x.shape, x.zero_point * (x.dtype == np.int8), x.dtype)
            held.setdefault(x, Variable(first, old, old))
        parts, new = _apart(operator, [held[x].new for x in variables])
        held |= {x: held[x]._replace(new=y) for x, y in zip(variables, new, strict=True)}
        operators += parts
        if len(operators) > MAX_OPERATORS:
            raise too_many_operators()
    return replace(graph, operators=tuple(operators)).with_state([*graph.state, *held.values()])


def _apart(operator: Operator, state: list[Tensor]) -> _Parts:
    if not state:
        return [operator], []
    try:
        if operator.operands[0].dtype != np.int8 or operator.output.dtype != np.int8:
            raise ValueError("it keeps state, and does not take and give int8")
        if operator.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return _lstm(operator, *state)
        if operator.kind == "SVDF":
            return _svdf(operator, *state)
        raise ValueError("it keeps state inside itself, and is no LSTM or SVDF")
    except UNSUPPORTED_FORM as error:
        raise InputError(f"armsdk cannot run {operator.label}: {error}.") from error


def _lstm(operator: Operator, output: Tensor, cell: Tensor) -> _Parts:
    lstm, y = LstmParts.of(operator), operator.output
    axis, units = int(not operator.option("timeMajor")), y.shape[2]
    batch, count = y.shape[1 - axis], y.shape[axis]
    cell_bits = 15 + round(math.log2(cell.scale))
    if cell.dtype != np.int16 or cell_bits not in _CELL_BITS:
        raise ValueError("its cell does not have 16 bits, with up to 6 before the point")

    def product(x: Tensor, weights: list[Tensor], biases: Array, result: Tensor) -> Operator:
        factors = [np.float32(w.scale) * np.float32(x.scale) / _GATE_SCALE for w in weights]
        stacked = Tensor.holding(np.concatenate(list(map(fixed_array, weights))), np.int8)
        operands = x, stacked, Tensor.holding(biases)
        return operator.part("SCALED_PRODUCT", operands, result, factors=np.repeat(factors, units))

    from_input = Tensor(-1, y.name, np.dtype(np.int16), (*y.shape[:2], 4 * units))
    biases = np.concatenate(list(map(fixed_array, lstm.biases)))
    parts = [product(lstm.x, lstm.input_weights, biases, from_input)]
    from_output = Tensor(-1, y.name, np.dtype(np.int32), (batch, 4 * units))
    recurrent = product(output, lstm.recurrent_weights, 0 * biases, from_output)
    hidden, clip = operator.intermediates[4], np.float32(operator.option("cellClip"))
    settings = {
        "axis": axis,
        "cell_bits": cell_bits,
        "clip": min(int(clip / np.float32(cell.scale)), (1 << 15) - 1),
        "factor": float(np.float32(2.0**-30 / hidden.scale)),
        "zero_point": hidden.zero_point,
    }
    rows = []
    for step in range(count):
        operands = output, *recurrent.inputs[1:]
        parts.append(replace(recurrent, inputs=operands, outputs=(replace(from_output),)))
        sums = from_input, parts[-1].output, cell
        output, cell = (replace(x, name=y.name, shape=(batch, units)) for x in (output, cell))
        parts.append(operator.part("LSTM_GATES", sums, output, cell, step=step, **settings))
        rows.append(output)
    joined = replace(output, shape=y.shape)
    parts.append(operator.part("PACK" if count > 1 else "RESHAPE", rows, joined, axis=axis))
    return [*parts, operator.part("RESHAPE", [joined], y)], [output, cell]


def _svdf(operator: Operator, state: Tensor) -> _Parts:
    x, features, times, *bias, _ = operator.operands
    y, (filters, memory) = operator.output, times.shape
    batch, units = y.shape

    def rows(*shape: int) -> Tensor:
        zero = state.zero_point * (state.dtype == np.int8)
        return replace(state, name=y.name, shape=(batch, *shape), zero_points=(zero,))

    def factors(before: Tensor, weights: Tensor, after: Tensor) -> Array:
        scale = np.array([before.scale], np.float32)
        return scale * np.float32(weights.scale) / np.float32(after.scale)

    newest, old, kept = rows(filters, 1), rows(filters, memory), rows(filters, memory - 1)
    new, by_unit = rows(filters, memory), rows(units, filters * memory // units)
    taps = Tensor.holding(fixed_array(times).reshape(by_unit.shape[1:]), times.dtype)
    offsets = bias[0] if bias else Tensor.holding([0] * units)
    operands = x, features, Tensor.holding([0] * filters)
    parts = [
        operator.part("SCALED_PRODUCT", operands, newest, factors=factors(x, features, state)),
        operator.part("RESHAPE", [state], old),
        operator.part("SLICE", [old, *map(Tensor.holding, ([0, 0, 1], kept.shape))], kept),
        operator.part("CONCATENATION", [kept, newest], new, axis=2),
        operator.part("RESHAPE", [new], by_unit),
        operator.part("SCALED_SUMS", [by_unit, taps, offsets], y, factors=factors(state, times, y)),
    ]
    return parts, [new]
