"""From a quantized .tflite to its .pte, with LiteRT's results as the reference."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import distributions
from itertools import chain, islice

import msgspec

from armsdk.data.items import Data
from armsdk.data.sample_set import as_set
from armsdk.data.samples import DataSet, Intake
from armsdk.data.tensors import Role
from armsdk.lower.tflite import lower_tflite
from armsdk.lower.tflite.prepare import input_codes, refuse_unsupported
from armsdk.model.dependencies import Dependencies
from armsdk.program.interface import TensorSpec
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.reference.checks import Check, compiler_check
from armsdk.reference.litert import LitertReference
from armsdk.tflite.flatbuffer import read_tflite
from armsdk.tflite.graph import Subgraph
from armsdk.workflow.cache import cached_lowering
from armsdk.workflow.evidence import Evidence, Outcome
from armsdk.workflow.model_files import SEEDED_NOTE, reading, seeded_samples
from armsdk.workflow.request import Request
from armsdk.workflow.tflite_analysis import analyze_tflite
from armsdk.workflow.workspace import Workspace

_OWN_SAMPLES_VERIFIED = 4
_REFERENCE = "LiteRT's reference kernels"
_CAME_QUANTIZED = Check(
    "quantizer", "unchecked", "A .tflite keeps its own quantization, and holds no float model."
)
_CALIBRATION_NOTE = "The model is quantized already, so the calibration data only verified streams."


def lower_and_evaluate(request: Request, workspace: Workspace) -> Outcome:
    with reading(request.model) as data:
        file = read_tflite(data)
        refuse_unsupported(file.graph)
    specs = [TensorSpec(t.shape, t.dtype, t.grid) for t in file.graph.inputs]

    def given(source: Data, role: Role) -> DataSet:
        intake = Intake(specs, preparation=request.preparation)
        return DataSet(as_set([])) if source is None else intake.read(source, role)

    evaluation = given(request.inputs, "inputs")
    inputs: Sequence[Sample] = evaluation.samples
    calibration = given(request.calibration, "calibration").samples
    seeded = _seeded(file.graph, specs)
    own = list(islice(chain(inputs, calibration), _OWN_SAMPLES_VERIFIED))
    cases = [*own, *seeded]

    def lower() -> Lowered:
        workspace.progress("Compiling")
        return lower_tflite(file, cases, request.board, request.lowering)

    litert = [package.version for package in distributions(name="ai-edge-litert")]
    content = data, cases, request.lowering, litert
    lowered = cached_lowering(content, request, workspace, lower)

    workspace.progress("Running LiteRT's reference kernels")
    notes = [_CALIBRATION_NOTE] * bool(calibration) + [SEEDED_NOTE] * (not inputs)
    notes += evaluation.notes
    inputs = inputs or seeded
    if not request.max_steps:  # Equal can only mean equal to the file itself.
        lowered = msgspec.structs.replace(lowered, tflite=data)
    evidence, remarks = _evidence(data, lowered, inputs)
    notes += remarks
    return Outcome(
        lowered=msgspec.structs.replace(lowered, notes=(*lowered.notes, *notes)),
        evidence=msgspec.structs.replace(evidence, labels=evaluation.labels),
        analysis=analyze_tflite(file, lowered, inputs) if request.analyze else None,
        dependencies=Dependencies.on([request.model]),
    )


def _evidence(
    file: bytes, lowered: Lowered, inputs: Sequence[Sample]
) -> tuple[Evidence, list[str]]:
    """Also gives notes."""
    program, notes = read_program(lowered.pte), []
    reference = LitertReference(lowered.tflite, program)
    results, name, of_the_file = list(map(reference.run, inputs)), _REFERENCE, None
    if lowered.tflite != file:
        name += " with the NPU's 15-bit scales"
        of_the_file = list(map(LitertReference(file, program).run, inputs))
        notes.append(f"The reference is {name}. An output's steps are counted from the file's own.")
    if reference.ties:
        notes.append(
            f"{reference.ties} input values lie halfway between two codes. The firmware takes the "
            "even one and LiteRT the one further from zero, so LiteRT was given the firmware's."
        )
    oracle = "LiteRT, but for the layers that a note names," if lowered.notes else "LiteRT"
    checks = _CAME_QUANTIZED, compiler_check(lowered, oracle)
    evidence = Evidence(
        inputs=inputs,
        reference=results,
        reference_name=name,
        of_the_file=of_the_file,
        checks=checks,
    )
    return evidence, notes


def _seeded(graph: Subgraph, specs: Sequence[TensorSpec]) -> list[Sample]:
    """A float input is drawn over the range to which the model quantizes it."""
    grids = [input_codes(graph, tensor).grid for tensor in graph.inputs]
    return seeded_samples([replace(s, quantization=g) for s, g in zip(specs, grids, strict=True)])
