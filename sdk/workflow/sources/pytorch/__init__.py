"""A model that PyTorch can export. Imports are late where they bring in ExecuTorch."""

from collections.abc import Iterator
from dataclasses import replace

from armsdk.model.exported import Model
from armsdk.reference.program import ModelReference
from armsdk.report.model import Analysis
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.calibration_fit import MORE_SAMPLES, are_nearly_alike
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request
from armsdk.workflow.sources.opened import OpenModel, TosaProfile
from armsdk.workflow.sources.pytorch.checking import gather_evidence
from armsdk.workflow.sources.pytorch.loaded import Loaded

_PLACEHOLDER_NOTE = (
    "The model's example is placeholder data, so the default limits of accuracy were checked on "
    "calibration samples. Give real test data with --inputs."
)


class PyTorchModel(OpenModel):
    def __init__(self, request: Request, workspace: Workspace, model: Model) -> None:
        super().__init__(request, workspace)
        self._loaded = Loaded.with_data(model, request, workspace)
        self.intake, self.suppression = model.intake, model.suppression

    def lower(self) -> Prepared:
        loaded, model = self._loaded, self._loaded.model
        prepared = Prepared.of(loaded.lower(), model.dependencies)
        notes = (*model.notes, *loaded.calibration_data.notes, *loaded.input_data.notes)
        return replace(
            prepared, notes=notes + prepared.notes, warnings=(*model.warnings, *prepared.warnings)
        )

    def analyze(self, prepared: Prepared) -> Analysis:
        from armsdk.workflow.sources.pytorch.analysis import analyze_layers

        assert prepared.lowered
        return analyze_layers(self._loaded, prepared.lowered)

    def as_tosa(self, profile: TosaProfile) -> bytes:
        self.workspace.progress("Lowering to TOSA")
        from armsdk.workflow.sources.pytorch.tosa_file import checked_tosa

        return checked_tosa(self._loaded, profile)

    def _with_evidence(self, prepared: Prepared) -> Prepared:
        loaded, lowered = self._loaded, prepared.lowered
        assert lowered
        self.workspace.progress("Checking each stage against the one before it")
        evidence, notes = gather_evidence(
            loaded.model, lowered, loaded.inputs.sequences, loaded.calibration
        )
        evidence = loaded.with_its_data(evidence)
        reference = ModelReference(prepared.program, [part.tosa for part in lowered.delegates])
        return replace(prepared, evidence=evidence, reference=reference).noting(
            *[_PLACEHOLDER_NOTE] * evidence.are_placeholders,
            *notes,
            warnings=tuple(self._calibration_warnings(evidence)),
        )

    def _calibration_warnings(self, evidence: Evidence) -> Iterator[str]:
        if evidence.usual and evidence.usual.lack:
            yield f"Calibrated on {evidence.usual.lack}, so other inputs may clip. {MORE_SAMPLES}"
        elif evidence.usual and are_nearly_alike(self._loaded.calibration):
            yield f"The calibration samples are nearly all alike. {MORE_SAMPLES}"
