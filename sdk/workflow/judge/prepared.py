"""A lowered model with all that is known of it, as one step hands it to the next."""

from dataclasses import dataclass, field, replace
from typing import Self

from armsdk.model.dependencies import Dependencies
from armsdk.npu.state_in_place import with_state_in_place
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Program
from armsdk.program.reader import read_program
from armsdk.reference.program import Computation
from armsdk.report.model import Analysis
from armsdk.workflow.judge.evidence import Evidence


@dataclass(frozen=True)
class Prepared:
    pte: bytes
    program: Program
    lowered: Lowered | None = None  # None for a file that was compiled elsewhere.
    reference: Computation | None = None  # What the device must match on further inputs.
    evidence: Evidence = field(default_factory=Evidence)
    analysis: Analysis | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    dependencies: Dependencies = field(default_factory=Dependencies)

    @classmethod
    def of(cls, lowered: Lowered, dependencies: Dependencies) -> Self:
        return cls(
            lowered.pte,
            read_program(lowered.pte),
            lowered,
            notes=lowered.notes,
            warnings=lowered.warnings,
            dependencies=dependencies,
        )

    @property
    def model_operators(self) -> tuple[str, ...]:
        """What the model itself leaves to the CPU."""
        stages = self.evidence.stages
        return cpu_operator_names(stages.model if stages else self.program)

    def for_firmware(self) -> Self:
        """Generated code can do what a .pte and a packed model cannot say."""
        if self.program.packed:
            return self
        return replace(self, program=with_state_in_place(self.program))

    def noting(self, *notes: str, warnings: tuple[str, ...] = ()) -> Self:
        return replace(self, notes=self.notes + notes, warnings=self.warnings + warnings)
