"""A loaded model with its data. This and the modules that build on it need torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from armsdk.data.noise import is_placeholder, looks_like_noise
from armsdk.data.sample_set import SampleSet, as_set
from armsdk.data.samples import DataSet
from armsdk.errors import InputError
from armsdk.model.exported import Model
from armsdk.model.operator_count import refuse_if_too_long
from armsdk.model.room import refuse_if_too_large
from armsdk.program.joint import Joint
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.reference.program import ModelReference
from armsdk.reference.signal import Signal
from armsdk.spec.options import DEFAULT_GOAL
from armsdk.support.planned_outputs import refuse_if_planned
from armsdk.workflow.folder.cache import cached_lowering
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.request import Request
from armsdk.workflow.sources.opened import refuse_limits

if TYPE_CHECKING:
    from armsdk.lower.source import Source

_CALIBRATED_ON_INPUTS = (
    "There is no --calibration, so the model was calibrated on its --inputs, and its accuracy on "
    "them is higher than it will be on other data."
)


def refuse_if_unusable(model: Model) -> None:
    refuse_if_planned(model.dependencies.files)
    refuse_if_too_long(model.program)


@dataclass(frozen=True)
class Loaded:
    """A loaded model with the data that the request chose for it."""

    model: Model
    calibration_data: DataSet
    input_data: DataSet
    request: Request
    workspace: Workspace

    @classmethod
    def with_data(cls, model: Model, request: Request, workspace: Workspace) -> Self:
        refuse_if_unusable(model)
        if model.is_quantized:
            refuse_limits(request)
            if request.lowering.goal not in (None, DEFAULT_GOAL):
                raise InputError("--precision auto cannot apply: the model is quantized already.")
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
            elif intake.front:
                inputs = intake.raw_stand_in(calibration)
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

    @property
    def joint(self) -> Joint | None:
        return self.model.methods.joint if self.model.methods else None

    @cached_property
    def source(self) -> "Source":
        self.workspace.progress("Starting ExecuTorch")
        from armsdk.lower.source import Source

        npu, progress = self.request.board.npu.name, self.workspace.progress
        return Source.for_npu(
            self.model.program,
            self.calibration,
            npu,
            passes=self.passes,
            progress=progress,
            joint=self.joint,
        )

    def lower(self) -> Lowered:
        options = self.request.lowering
        if not self.passes:  # A pass may shrink it.
            refuse_if_too_large(self.model, self.request.board, options.io)

        def compute() -> Lowered:
            source = self.source
            from armsdk.lower.pipeline import lower

            return lower(source, self.request.board, options, self.workspace.folder)

        fingerprint = None if self.passes else self.model.fingerprint()
        if fingerprint is None:  # What a function does cannot be hashed.
            return compute()
        methods = self.joint and (repr(self.joint.entries), self.joint.first_state)
        content = fingerprint, self.calibration.digest, options, methods
        return cached_lowering(content, self.request, self.workspace, compute)

    def with_its_data(self, evidence: Evidence) -> Evidence:
        """Adds what only the origin of the inputs and of the calibration samples tells."""
        evidence = replace(evidence, labels=self.input_data.labels, raw=self.input_data.raw)
        if not evidence.usual:
            return evidence
        if self.model.is_example_seeded and self.request.calibration is None:
            return replace(evidence, usual=replace(evidence.usual, lack="seeded noise"))
        is_example = self.request.inputs is None and is_placeholder(self.inputs[0])
        is_example |= self.input_data.is_seeded
        has_real_data = bool(evidence.usual.exact) and not looks_like_noise(self.calibration)
        return replace(evidence, are_placeholders=is_example and has_real_data)

    def worst_sqnr(self, lowered: Lowered, inputs: Sequence[Sample]) -> float | None:
        """The accuracy of the integer reference against float, for its worst output."""
        program = read_program(lowered.pte)
        reference = ModelReference(program, [delegate.tosa for delegate in lowered.delegates])
        outputs: list[Sample] = []
        for recording in as_set(inputs).sequences:
            reference.reset()
            outputs += map(reference.run, recording)
        columns = zip(*outputs, strict=True), zip(*self.model.run_float(inputs), strict=True)
        ratios = [Signal("", actual, exact).sqnr_db for actual, exact in zip(*columns, strict=True)]
        return None if None in ratios else min(ratio for ratio in ratios if ratio is not None)
