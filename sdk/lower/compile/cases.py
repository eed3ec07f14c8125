"""The data that a stream is verified on, with the results of the TOSA reference model."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armsdk.errors import ArmsdkError, InputError
from armsdk.program.guards import Guard
from armsdk.program.plan import Array, DelegateCall, Program, Sample, Step
from armsdk.reference.guards import enforce
from armsdk.reference.program import Reference, as_stored
from armsdk.reference.tosa import run_tosa
from armsdk.tosa import (
    Graph,
    Operator,
    Value,
    cut,
    without_unused_inputs,
    write_graph,
)

MOST_SAMPLES = 8  # Of each kind.
FEWEST_SAMPLES = 2

# Work is counted in multiply-accumulates, or in what takes as long to simulate.
_WORK_BUDGET = 200_000_000
_WORK_PER_ELEMENT = 20
_WORK_PER_OPERATOR = 100_000

Range = tuple[int, int]
# Tried in turn until the reference accepts the data. The narrow ones suit shifts and indices.
_RANGES: Sequence[Range] = (
    (-(2**31), 2**31 - 1),
    (-(2**15), 2**15 - 1),
    (-128, 127),
    (1, 7),
    (0, 1),
)


@dataclass(frozen=True)
class Case:
    inputs: Sequence[Array]
    expected: Sequence[Array]


def sample_count(graphs: Sequence[Graph]) -> int:
    """How many samples of each kind a program gets: fewer, the more one costs."""
    work = sum(_WORK_PER_OPERATOR + arithmetic_in(op) for graph in graphs for op in graph.operators)
    return max(FEWEST_SAMPLES, min(MOST_SAMPLES, _WORK_BUDGET // max(work, 1)))


def arithmetic_in(operator: Operator) -> int:
    products = 0
    if "CONV" in operator.kind:
        products = operator.inputs[1].count // operator.output.shape[-1]
    elif operator.kind == "MATMUL":
        products = operator.inputs[0].shape[-1]
    return operator.output.count * (_WORK_PER_ELEMENT + products)


def calibration_cases(
    program: Program, graphs: Sequence[bytes], samples: Sequence[Sample]
) -> list[list[Case]]:
    """For each delegate, what it takes and gives as the program runs on these samples."""
    cases: list[list[Case]] = [[] for _ in graphs]

    def observe(step: Step, inputs: Sample, outputs: Sample) -> None:
        if isinstance(step, DelegateCall):
            case = Case(as_stored(step.inputs, inputs), as_stored(step.outputs, outputs))
            cases[step.index].append(case)

    reference = Reference(program, graphs)
    for sample in samples:
        # An overflow, or a CPU operator without a reference, leaves later delegates to random data.
        with contextlib.suppress(ArmsdkError):
            reference.run(sample, observe)
    return cases


def random_cases(graph: Graph, tosa: bytes, count: int, guard: Guard | None = None) -> list[Case]:
    """Seeded data, over the widest range for which the graph has a defined result."""
    if any(op.kind == "WHILE_LOOP" for block in (graph, *graph.branches) for op in block.operators):
        return []  # Data that the model was not made for might never leave the loop.
    generator = np.random.default_rng(0)

    def attempt(ranges: Sequence[Range]) -> Case | None:
        inputs = [_draw(generator, v, *span) for v, span in zip(graph.inputs, ranges, strict=True)]
        try:
            if guard:  # The reference model would write outside its own tensor too.
                enforce(guard, [array.tobytes() for array in inputs])
            return Case(inputs, run_tosa(tosa, inputs))
        except InputError:
            return None

    for common in _RANGES:
        ranges = [common] * len(graph.inputs)
        if first := attempt(ranges):
            break
    else:
        return []
    # Often only one input must be narrow, such as an index or a shift.
    for position in range(len(ranges)):
        for wider in _RANGES[: _RANGES.index(common)]:
            trial = [*ranges[:position], wider, *ranges[position + 1 :]]
            if case := attempt(trial):
                first, ranges = case, trial
                break
    return [first, *filter(None, (attempt(ranges) for _ in range(count - 1)))]


def _draw(generator: np.random.Generator, value: Value, low: int, high: int) -> Array:
    low, high = max(low, value.dtype.minimum), min(high, value.dtype.maximum)
    array = generator.integers(low, high, value.count, endpoint=True)
    # Wide types would almost never reach their ends by chance.
    ends = generator.integers(0, value.count, math.ceil(value.count / 64) if value.count > 2 else 0)
    array[ends] = generator.choice([low, high], ends.size)
    return array.reshape(value.shape).astype(value.dtype.numpy)


def evaluate(graph: Graph, values: Sequence[Value], inputs: Sequence[Array]) -> list[Array]:
    """What any of a graph's values hold, by the reference model, when it runs on `inputs`."""
    known = {
        value: array.view(value.dtype.numpy).reshape(value.shape)
        for value, array in zip(graph.inputs, inputs, strict=True)
    }
    computed = [value for value in dict.fromkeys(values) if value in graph.producers]
    if computed:
        part = without_unused_inputs(cut(graph, computed))
        results = run_tosa(write_graph(part), [known[value] for value in part.inputs])
        known.update(zip(computed, results, strict=True))
    return [known[value] if value.data is None else value.data for value in values]
