"""From a quantized .tflite to its .pte, with LiteRT's results as the reference."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

import msgspec

from armsdk.data.sample_set import as_set
from armsdk.data.samples import Data, DataSet, Intake, Role
from armsdk.lower.tflite import lower_tflite
from armsdk.lower.tflite.prepare import input_codes, refuse_unsupported
from armsdk.model.dependencies import Dependencies, path_state
from armsdk.program.interface import TensorSpec
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.reference.checks import Check
from armsdk.reference.litert import LitertReference
from armsdk.tflite.flatbuffer import read_tflite
from armsdk.tflite.graph import Graph
from armsdk.workflow.evidence import Evidence, Outcome
from armsdk.workflow.model_files import SEEDED_NOTE, reading, seeded_samples
from armsdk.workflow.request import Request
from armsdk.workflow.tflite_analysis import analyze_tflite
from armsdk.workflow.workspace import Workspace

_OWN_SAMPLES_VERIFIED = 4
_CAME_QUANTIZED = Check(
    "quantizer", "unchecked", "A .tflite keeps its own quantization, and holds no float model."
)
_CALIBRATION_NOTE = "The model is quantized already, so the calibration data only verified streams."


def lower_and_evaluate(request: Request, workspace: Workspace) -> Outcome:
    dependencies = Dependencies(paths={str(request.model.absolute()): path_state(request.model)})
    with reading(request.model) as data:
        file = read_tflite(data)
        refuse_unsupported(file.graph)
    specs = [TensorSpec(t.shape, t.dtype, t.grid) for t in file.graph.inputs]

    def given(data: Data, role: Role) -> DataSet:
        intake = Intake(specs, preparation=request.preparation)
        return DataSet(as_set([])) if data is None else intake.read(data, role)

    evaluation = given(request.inputs, "inputs")
    inputs: Sequence[Sample] = evaluation.samples
    calibration = given(request.calibration, "calibration").samples
    seeded = _seeded(file.graph, specs)
    own = list(islice(chain(inputs, calibration), _OWN_SAMPLES_VERIFIED))
    workspace.progress("Compiling")
    lowered = lower_tflite(file, [*own, *seeded], request.board, request.lowering)

    workspace.progress("Running LiteRT's reference kernels")
    notes = [_CALIBRATION_NOTE] * bool(calibration) + [SEEDED_NOTE] * (not inputs)
    notes += evaluation.notes
    inputs = inputs or seeded
    reference = LitertReference(lowered.tflite, read_program(lowered.pte))
    results = list(map(reference.run, inputs))
    evidence = Evidence(
        inputs=inputs,
        labels=evaluation.labels,
        reference=results,
        leeway=reference.leeway,
        checks=(_CAME_QUANTIZED, _compiler(lowered)),
    )
    if reference.leeway > 1:
        notes.append(
            "With scales cut to the NPU's 15 bits, LiteRT's own outputs move by up to "
            f"{reference.leeway} steps. Without --max-steps, the device is allowed that much."
        )
    if reference.ties:
        notes.append(
            f"{reference.ties} input values lie halfway between two codes. The firmware takes the "
            "even one and LiteRT the one further from zero, so LiteRT was given the firmware's."
        )
    return Outcome(
        lowered=msgspec.structs.replace(lowered, notes=(*lowered.notes, *notes)),
        evidence=evidence,
        analysis=analyze_tflite(file, lowered, inputs) if request.analyze else None,
        dependencies=dependencies,
    )


def _seeded(graph: Graph, specs: Sequence[TensorSpec]) -> list[Sample]:
    """A float input is drawn over the range to which the model quantizes it."""
    grids = [input_codes(graph, tensor).grid for tensor in graph.inputs]
    return seeded_samples([replace(s, quantization=g) for s, g in zip(specs, grids, strict=True)])


def _compiler(lowered: Lowered) -> Check:
    if lowered.unverified:
        return Check("compiler", "unchecked", " ".join(lowered.unverified))
    if not lowered.delegates:
        return Check("compiler", "holds", "There is no command stream.")
    but = ", apart from one step in the layers that the notes name" * bool(lowered.notes)
    return Check("compiler", "holds", f"Each command stream equals LiteRT on the NPU model{but}.")
