"""A loaded model with its data. This and the modules that build on it need torch."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from armsdk.data.samples import read_samples
from armsdk.errors import InputError
from armsdk.model.exported import Model
from armsdk.model.load import load_model
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.reference.compare import sqnr_db
from armsdk.reference.program import ModelReference
from armsdk.spec.options import LowerOptions
from armsdk.support.digest import digest
from armsdk.workflow.cache import board_key, cached
from armsdk.workflow.request import Request
from armsdk.workflow.workspace import Workspace


@dataclass(frozen=True)
class Job:
    """A loaded model with the data that the request chose for it."""

    model: Model
    calibration: list[Sample]
    inputs: list[Sample]
    request: Request
    workspace: Workspace

    @classmethod
    def load(cls, request: Request, workspace: Workspace) -> "Job":
        model = load_model(request.model, request.inputs)
        example = [model.example] if model.example else None
        calibration, inputs = model.calibration or example, example
        if request.calibration is not None:
            calibration = read_samples(request.calibration, model.input_specs, "calibration")
        if request.inputs is not None:
            inputs = read_samples(request.inputs, model.input_specs, "inputs")
        if calibration is None:
            raise InputError(f"{request.model_name} holds no example inputs. Give --calibration.")
        if calibration is example:
            read_samples(example, model.input_specs, "calibration")  # Refuses NaN and infinity.
        return cls(model, calibration, inputs or calibration[:1], request, workspace)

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

        if self.passes:  # What a function does cannot be hashed.
            return compute()
        model = digest(self.model.fingerprint(), self.calibration, options)
        return cached(lambda: (model, board_key(self.request.board)), Lowered, compute)

    def lower_to_tosa(self, profile: Literal["int", "fp"]) -> bytes:
        self.workspace.progress("Lowering to TOSA")
        from armsdk.lower.pipeline import lower_to_tosa

        program, options = self.model.program, self.request.lowering
        return lower_to_tosa(program, self.calibration, profile, options, passes=self.passes)

    def worst_sqnr(self, lowered: Lowered, inputs: list[Sample]) -> float | None:
        """The accuracy of the integer reference against float, for its worst output."""
        program = read_program(lowered.pte)
        reference = ModelReference(program, [delegate.tosa for delegate in lowered.delegates])
        integer = zip(*map(reference.run, inputs), strict=True)
        ratios = list(map(sqnr_db, integer, zip(*self.model.run_float(inputs), strict=True)))
        return None if None in ratios else min(ratio for ratio in ratios if ratio is not None)
