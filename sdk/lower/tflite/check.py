"""The top link for a .tflite: the imported graphs against LiteRT's reference kernels."""

from collections.abc import Iterator, Sequence

import numpy as np

from armsdk.errors import InputError
from armsdk.lower.tflite.operators import import_graph
from armsdk.lower.tflite.prepare import settled, trace, without_conversions
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.reference.checks import Check
from armsdk.reference.program import ModelReference
from armsdk.reference.tosa import run_tosa
from armsdk.spec.npu import Family
from armsdk.tflite.flatbuffer import TfliteFile
from armsdk.tflite.graph import VIEWS, Operator
from armsdk.tosa import write_graph

_CLAIM = "Importing the file to TOSA changed the model"
# LiteRT scales it in double, which 31 bits miss where a sum lies a hair from a tie.
_ROUNDED_OTHERWISE = "FULLY_CONNECTED"
_MOST_EXAMINED = 4


def check_import(
    file: TfliteFile,
    lowered: Lowered,
    family: Family,
    samples: Sequence[Sample],
    wanted: Sequence[Sample],
) -> Check:
    """`wanted` are LiteRT's outputs. Whatever this finds, they also judge the device."""
    program = read_program(lowered.pte)
    reference = ModelReference(program, [delegate.tosa for delegate in lowered.delegates])
    try:
        differing = [
            sample
            for sample, outputs in zip(samples, wanted, strict=True)
            if not all(map(np.array_equal, reference.run(sample), outputs))
        ]
    except InputError as error:
        return Check("tosa", "unchecked", str(error))
    holds = f"TOSA equals LiteRT on {len(samples)} sample{'s' * (len(samples) != 1)}"
    if not differing:
        return Check("tosa", "holds", f"{holds}.")

    inexact = [f"{op.name} in layer {op.module!r} (on the CPU)" for op in lowered.cpu_operators]
    for sample in differing[:_MOST_EXAMINED]:
        for operator, steps in _differences(file, lowered, family, sample):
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
    file: TfliteFile, lowered: Lowered, family: Family, sample: Sample
) -> Iterator[tuple[Operator, int]]:
    """Each of the NPU's operators by itself, on the inputs that it has in LiteRT."""
    values = trace(file, sample)
    graph = without_conversions(settled(file.graph, values))
    on_cpu = {operator.source for operator in lowered.cpu_operators}
    for operator in graph.operators:
        if f"operator {operator.index}" not in on_cpu and operator.kind not in VIEWS:
            part = graph.part([operator])
            tosa = write_graph(import_graph(part, family))
            results = run_tosa(tosa, [values[tensor.index] for tensor in part.inputs])
            for tensor, result in zip(part.outputs, results, strict=True):
                actual = np.frombuffer(result.tobytes(), tensor.dtype).astype(np.int64)
                if steps := int(np.abs(actual - values[tensor.index].ravel()).max()):
                    yield operator, steps
