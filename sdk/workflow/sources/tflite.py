"""A quantized .tflite, with LiteRT's results as the reference."""

from dataclasses import replace
from importlib.metadata import distributions
from itertools import chain, islice

from armsdk.data.items import Data
from armsdk.data.sample_set import as_set
from armsdk.data.samples import DataSet, Intake
from armsdk.data.tensors import Role
from armsdk.lower.tflite import lower_tflite
from armsdk.lower.tflite.check import check_import
from armsdk.lower.tflite.prepare import input_codes
from armsdk.model.dependencies import Dependencies
from armsdk.program.interface import TensorSpec
from armsdk.program.lowered import Lowered
from armsdk.reference.checks import Check, compiler_check
from armsdk.reference.litert import LitertReference
from armsdk.reference.program import outputs_of
from armsdk.report.model import Analysis
from armsdk.tflite.flatbuffer import read_tflite
from armsdk.tflite.flatten import flattened
from armsdk.tflite.settle import settled
from armsdk.workflow.folder.cache import cached_lowering
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request
from armsdk.workflow.sources.files import SEEDED_NOTE, reading, seeded_samples
from armsdk.workflow.sources.opened import OpenModel
from armsdk.workflow.sources.tflite_analysis import analyze_tflite

_OWN_SAMPLES_VERIFIED = 4
_CAME_QUANTIZED = Check(
    "quantizer", "unchecked", "A .tflite keeps its own quantization, and holds no float model."
)
_CALIBRATION_NOTE = "The model is quantized already, so the calibration data only verified streams."


class TfliteModel(OpenModel):
    def __init__(self, request: Request, workspace: Workspace) -> None:
        super().__init__(request, workspace)
        with reading(request.model) as data:
            self._file = read_tflite(data)
            self._file.refuse_custom_operators()
            graph = flattened(self._file)
        specs = [TensorSpec(t.shape, t.dtype, t.grid) for t in graph.own_inputs]
        self.intake = intake = Intake(specs, graph.has_state, request.preparation)
        self.suppression = self._file.suppression

        def given(source: Data, role: Role, like: DataSet | None = None) -> DataSet:
            return DataSet(as_set([])) if source is None else intake.read(source, role, like)

        calibration = given(request.calibration, "calibration")
        self._data = given(request.inputs, "inputs", calibration)
        self._calibration = calibration.samples
        # A float input is drawn over the range to which the model quantizes it.
        self._seeded = seeded_samples(
            [TensorSpec(t.shape, t.dtype, input_codes(graph, t).grid) for t in graph.own_inputs],
            has_state=graph.has_state,
        )
        self._inputs = self._data if self._data.samples else DataSet(as_set(self._seeded))
        if intake.front and not self._data.samples:
            self._inputs = intake.raw_stand_in(None)
        self._graph = settled(graph, self._inputs.samples[0])

    def lower(self) -> Prepared:
        request, workspace = self.request, self.workspace
        own = islice(chain(self._data.samples, self._calibration), _OWN_SAMPLES_VERIFIED)
        cases = [*own, *self._seeded]

        def compute() -> Lowered:
            place = request.board, request.lowering, workspace.folder, workspace.progress
            return lower_tflite(self._graph, cases, *place)

        litert = [package.version for package in distributions(name="ai-edge-litert")]
        content = self._file.data, cases, request.lowering, litert
        lowered = cached_lowering(content, request, workspace, compute)
        notes = [_CALIBRATION_NOTE] * bool(self._calibration)
        notes += self._data.notes if self._data.samples else [SEEDED_NOTE]
        notes += self._file.notes
        return Prepared.of(lowered, Dependencies.on([request.model])).noting(*notes)

    def analyze(self, prepared: Prepared) -> Analysis:
        assert prepared.lowered
        return analyze_tflite(self._graph, prepared.lowered, self._inputs.samples)

    def _with_evidence(self, prepared: Prepared) -> Prepared:
        assert prepared.lowered
        self.workspace.progress("Checking against LiteRT's reference kernels")
        reference, recordings = (
            LitertReference(self._file, prepared.program),
            self._inputs.samples.sequences,
        )
        results = outputs_of(reference, recordings)
        family = self.request.board.npu.name.family
        imported = check_import(self._graph, prepared.lowered, family, recordings, results)
        evidence = Evidence.on(
            self._inputs,
            reference=results,
            reference_name="LiteRT's reference kernels",
            checks=(_CAME_QUANTIZED, imported, compiler_check(prepared.lowered)),
        )
        ties = (
            f"{reference.ties} input values lie halfway between two codes. The firmware takes the "
            "even one and LiteRT the one further from zero, so LiteRT was given the firmware's."
        )
        prepared = replace(prepared, evidence=evidence, reference=reference)
        return prepared.noting(ties) if reference.ties else prepared
