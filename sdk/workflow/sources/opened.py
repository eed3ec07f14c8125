"""What the steps can ask of a model, whatever its format."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal, TypeAlias

from msgspec import structs

from armsdk.data.preparation import Preparation
from armsdk.data.samples import Intake
from armsdk.errors import InputError
from armsdk.report.model import Analysis
from armsdk.stages.heads import Suppression
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.expectations import read_expected_calls, with_classes
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.request import Request
from armsdk.workflow.sources.staging import with_stages

TosaProfile: TypeAlias = Literal["int", "fp"]


class OpenModel(ABC):
    intake: Intake
    suppression: Suppression | None = None
    selects_by_calls = False  # Whether --calls may have picked its one method out of several.

    def __init__(self, request: Request, workspace: Workspace) -> None:
        self.request, self.workspace = request, workspace

    @abstractmethod
    def lower(self) -> Prepared: ...

    def check_to_ship(self, prepared: Prepared) -> Prepared:
        """Check each link that needs no device."""
        return self._with_stages(self._with_classes(self._with_evidence(prepared)))

    def check(self, prepared: Prepared) -> Prepared:
        """The same, with all else that a device is held to and that its report shows."""
        tensors = self._with_classes(self._with_evidence(prepared))
        prepared = self._with_stages(tensors)
        evidence, request = prepared.evidence, self.request
        if evidence.no_reference:
            raise InputError(evidence.no_reference)
        if request.expected is not None:
            expected = read_expected_calls(request.expected, prepared.program, evidence.inputs)
            prepared = replace(prepared, evidence=structs.replace(evidence, expected=expected))
        try:
            return replace(prepared, analysis=self.analyze(tensors) if request.analyze else None)
        except InputError as error:  # The verdict does not need it.
            return prepared.noting(f"There is no layer analysis. {error}")

    @abstractmethod
    def analyze(self, prepared: Prepared) -> Analysis: ...

    def as_tosa(self, profile: TosaProfile) -> bytes:
        name = self.request.model_name
        raise InputError(f"--tosa takes a PyTorch or ONNX model. Leave it out to lower {name}.")

    @abstractmethod
    def _with_evidence(self, prepared: Prepared) -> Prepared: ...

    def _with_stages(self, prepared: Prepared) -> Prepared:
        if prepared.program.methods:
            return prepared
        if self.request.calls and not self.selects_by_calls:
            raise InputError(f"--calls cannot apply: {self.request.model_name} has one method.")
        return with_stages(prepared, self.intake, self.suppression, self.request.anchors)

    def _with_classes(self, prepared: Prepared) -> Prepared:
        if self.suppression or self.intake.preparation.detect:
            if self.request.labels is not None or self.request.limits.max_top1_drop is not None:
                raise InputError("A detector has no top-1, so --labels and its limit cannot apply.")
            return prepared
        evidence, notes = with_classes(prepared.evidence, self.request, prepared.program)
        prepared = replace(prepared, evidence=evidence)
        return (
            prepared.noting(warnings=notes) if evidence.classes is None else prepared.noting(*notes)
        )


def refuse_with_methods(request: Request, preparation: Preparation) -> None:
    """These options speak of the one input or output of a model."""
    given = {
        "--audio": preparation.audio,
        "--camera": preparation.camera,
        "--detect": preparation.detect,
        "--anchors": request.anchors is not None,
        "--labels": request.labels is not None,
        "--profile": request.profile,
    }
    for flag in filter(given.get, given):
        raise InputError(f"{flag} cannot apply: {request.model_name} has several methods.")


def refuse_limits(request: Request) -> None:
    """For a model that comes without its float form."""
    for flag in request.limits.flags:
        raise InputError(
            f"{flag} needs the float model, which {request.model_name} does not hold: it is "
            "quantized already. Use --expected, or start from the float model."
        )
