"""The top link for a .tflite: the imported graphs against LiteRT's reference kernels."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from armsdk.errors import InputError
from armsdk.lower.tflite.operators import NotImportedError, import_graph
from armsdk.lower.tflite.prepare import without_conversions
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.reference.checks import Check
from armsdk.reference.program import ModelReference
from armsdk.reference.tosa import run_tosa
from armsdk.spec.npu import Family
from armsdk.tflite.graph import VIEWS, Operator, Subgraph
from armsdk.tflite.settle import Trace, traces
from armsdk.tosa import write_graph

_CLAIM = "Importing the file to TOSA changed the model"
# LiteRT scales it in double, which 31 bits miss where a sum lies a hair from a tie.
_ROUNDED_OTHERWISE = "FULLY_CONNECTED"
_MOST_EXAMINED = 4
_MOST_STEPS_BACK = 32  # In which a difference may have entered the state.


def check_import(
    graph: Subgraph,
    lowered: Lowered,
    family: Family,
    recordings: Sequence[Sequence[Sample]],
    wanted: Sequence[Sample],
) -> Check:
    """`wanted` are LiteRT's outputs. Whatever this finds, they also judge the device."""
    program = read_program(lowered.pte)
    reference = ModelReference(program, [delegate.tosa for delegate in lowered.delegates])
    differing: list[Sequence[Sample]] = []  # Each ends in a sample whose outputs differ.
    outputs = iter(wanted)
    try:
        for recording in recordings:
            reference.reset()
            same = [all(map(np.array_equal, reference.run(x), next(outputs))) for x in recording]
            places = [place for place, is_same in enumerate(same) if not is_same]
            if graph.has_state:
                differing += [recording[: place + 1] for place in places[:1]]
            else:
                differing += [[recording[place]] for place in places]
    except InputError as error:
        return Check("tosa", "unchecked", str(error))
    holds = f"TOSA equals LiteRT on {len(wanted)} sample{'s' * (len(wanted) != 1)}"
    if not differing:
        return Check("tosa", "holds", f"{holds}.")

    inexact = [
        f"{op.name} in layer {op.module!r} (on the CPU)"
        for op in lowered.cpu_operators
        if op.name != "LSTM_GATES"
    ]
    for samples in differing[:_MOST_EXAMINED]:
        latest = deque(traces(graph, samples), _MOST_STEPS_BACK)
        for operator, steps in _differences(without_conversions(graph), lowered, family, latest):
            if operator.kind != _ROUNDED_OTHERWISE or steps > 1:
                detail = (
                    f"{_CLAIM}: {operator.label} is {steps} step{'s' * (steps > 1)} from LiteRT."
                )
                return Check("tosa", "broken", detail, operator.layer, f"operator {operator.index}")
            inexact.append(operator.label)
    if not inexact:
        return Check("tosa", "broken", f"{_CLAIM}, though each operator alone equals LiteRT.")
    cause = ", ".join(dict.fromkeys(inexact))
    return Check("tosa", "holds", f"{holds}, but for the rounding of {cause}.")


def _differences(
    graph: Subgraph, lowered: Lowered, family: Family, runs: Sequence[Trace]
) -> Iterator[tuple[Operator, int]]:
    """Each of the NPU's operators by itself, on the inputs that it has in LiteRT."""
    on_cpu = {(operator.source, operator.name) for operator in lowered.cpu_operators}
    for operator in graph.operators:
        if (f"operator {operator.index}", operator.kind) in on_cpu or operator.kind in VIEWS:
            continue
        part = graph.part([operator])
        try:
            tosa = write_graph(import_graph(part, family))
        except NotImportedError:  # It was taken apart, or a shortcut went round it.
            continue
        for values in runs:
            results = run_tosa(tosa, [values[tensor] for tensor in part.inputs])
            for tensor, result in zip(part.outputs, results, strict=True):
                actual = np.frombuffer(result.tobytes(), tensor.dtype).astype(np.int64)
                if steps := int(np.abs(actual - values[tensor].ravel()).max()):
                    yield operator, steps
