"""A loaded model with its data. This and the modules that build on it need torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from armsdk.data.sample_set import SampleSet, as_set
from armsdk.data.samples import DataSet
from armsdk.errors import InputError
from armsdk.model.exported import Model
from armsdk.model.load import load_model
from armsdk.model.room import check_room
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.reference.compare import sqnr_db
from armsdk.reference.program import ModelReference
from armsdk.spec.options import LowerOptions
from armsdk.support.planned_outputs import refuse_if_planned
from armsdk.workflow.cache import cached_lowering
from armsdk.workflow.request import Request
from armsdk.workflow.workspace import Workspace

_CALIBRATED_ON_INPUTS = "There is no --calibration, so the model was calibrated on its --inputs."


@dataclass(frozen=True)
class Job:
    """A loaded model with the data that the request chose for it."""

    model: Model
    calibration_data: DataSet
    input_data: DataSet
    request: Request
    workspace: Workspace

    @classmethod
    def load(cls, request: Request, workspace: Workspace, *, for_board: bool = True) -> "Job":
        model = load_model(request.model, request.inputs, request.preparation, request.calibration)
        refuse_if_planned(model.dependencies.files)
        if for_board and not model.passes and not request.passes:  # A pass may shrink it.
            check_room(model, request.board, request.lowering.io)
        intake, calibration = model.intake, model.calibration
        with model.surroundings():
            if request.calibration is not None:
                calibration = intake.read(request.calibration, "calibration")
            elif calibration is None and model.example:
                calibration = DataSet(intake.read([model.example], "calibration").samples)
            if calibration is None and request.inputs is not None:
                inputs = intake.read(request.inputs, "inputs")
                calibration = DataSet(inputs.samples, notes=(_CALIBRATED_ON_INPUTS,))
                return cls(model, calibration, inputs, request, workspace)
            if calibration is None:
                name = request.model_name
                raise InputError(f"{name} holds no example inputs. Give --calibration.")
            if request.inputs is not None:
                inputs = intake.read(request.inputs, "inputs", like=calibration)
            else:
                inputs = DataSet(as_set([model.example or calibration.samples[0]]))
        return cls(model, calibration, inputs, request, workspace)

    @property
    def calibration(self) -> SampleSet[Sample]:
        return self.calibration_data.samples

    @property
    def inputs(self) -> SampleSet[Sample]:
        return self.input_data.samples

    @property
    def passes(self) -> tuple[Any, ...]:
        return (*self.model.passes, *self.request.passes)

    def lower(self, options: LowerOptions) -> Lowered:
        def compute() -> Lowered:
            self.workspace.progress("Starting ExecuTorch")
            from armsdk.lower.pipeline import lower

            lowered = lower(
                self.model.program,
                self.calibration,
                self.request.board,
                options,
                artifacts=self.workspace.folder,
                passes=self.passes,
                progress=self.workspace.progress,
            )
            return replace(lowered, options=options)

        fingerprint = None if self.passes else self.model.fingerprint()
        if fingerprint is None:  # What a function does cannot be hashed.
            return compute()
        content = fingerprint, self.calibration.digest, options
        return cached_lowering(content, self.request, self.workspace, compute)

    def worst_sqnr(self, lowered: Lowered, inputs: Sequence[Sample]) -> float | None:
        """The accuracy of the integer reference against float, for its worst output."""
        program = read_program(lowered.pte)
        reference = ModelReference(program, [delegate.tosa for delegate in lowered.delegates])
        outputs: list[Sample] = []
        for recording in as_set(inputs).sequences:
            reference.reset()
            outputs += map(reference.run, recording)
        integer = zip(*outputs, strict=True)
        ratios = list(map(sqnr_db, integer, zip(*self.model.run_float(inputs), strict=True)))
        return None if None in ratios else min(ratio for ratio in ratios if ratio is not None)
