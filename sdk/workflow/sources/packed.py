"""A packed model, which runs through the loader that firmware in the field has."""

from dataclasses import replace

from msgspec import structs

from armsdk.data.samples import Intake
from armsdk.errors import InputError
from armsdk.program.interface import model_spec
from armsdk.program.unpacking import unpack
from armsdk.report.model import Analysis
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.prepared import Prepared
from armsdk.workflow.judge.trials import read_trials
from armsdk.workflow.request import OPTIONS, Request
from armsdk.workflow.sources.compiled import UNCHECKED, lowered_already
from armsdk.workflow.sources.files import SEEDED_NOTE, reading, seeded_samples
from armsdk.workflow.sources.opened import OpenModel

_TRIALS_NOTE = "The loader ran the file on the made-up inputs that it holds, with their results."
_INAPPLICABLE = ("audio", "camera", "detect", "profile", "kernels")


class PackedModel(OpenModel):
    def __init__(self, request: Request, workspace: Workspace) -> None:
        super().__init__(request, workspace)
        for name in filter(request.given.get, _INAPPLICABLE):
            raise InputError(f"{OPTIONS[name].flag} cannot apply to a packed model.")
        with reading(request.model) as data:
            self._program, self._host = unpack(data)
        specs = [model_spec(port) for port in self._program.inputs]
        self.intake = Intake(specs, self._program.has_state, request.preparation)

    def lower(self) -> Prepared:
        return Prepared(self._program.packed or b"", self._program)

    def analyze(self, prepared: Prepared) -> Analysis:
        raise lowered_already(self.request)

    def _with_evidence(self, prepared: Prepared) -> Prepared:
        notes: tuple[str, ...]
        if self.request.inputs is not None:
            data = self.intake.read(self.request.inputs, "inputs")
            evidence, notes = Evidence.on(data), data.notes
        elif self.request.expected is not None:
            raise InputError("--expected needs the --inputs that it belongs to.")
        elif self._host.trials:
            inputs, outputs = read_trials(self._program, self._host.trials)
            evidence, notes = Evidence(inputs=inputs, reference=outputs), (_TRIALS_NOTE,)
        else:
            evidence, notes = Evidence(inputs=seeded_samples(self.intake.specs)), (SEEDED_NOTE,)
        return replace(prepared, evidence=structs.replace(evidence, checks=UNCHECKED)).noting(
            *notes
        )
