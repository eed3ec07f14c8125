"""What the device's outputs are compared with."""

from collections.abc import Sequence

from msgspec import Struct

from armsdk.model.dependencies import Dependencies
from armsdk.program.interface import from_device, to_device
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Program, Sample
from armsdk.reference.program import Reference
from armsdk.report.model import Analysis


class Evidence(Struct, frozen=True, kw_only=True):
    """Inputs, and what is known of their outputs. All are in the model's own form."""

    inputs: list[Sample] = []
    reference: list[Sample] | None = None  # The integer reference.
    exact: list[Sample] | None = None  # The float model.
    expected: list[Sample] | None = None  # The user's, or a .bpte's.


class Outcome(Struct, frozen=True, kw_only=True):
    """All that needs torch to work out, so that a repeated run can do without it."""

    lowered: Lowered
    evidence: Evidence
    analysis: Analysis | None
    dependencies: Dependencies


class ModelReference:
    """The integer reference of a lowered model, in the model's own form."""

    def __init__(self, program: Program, lowered: Lowered) -> None:
        self._program = program
        self._reference = Reference(program, [delegate.tosa for delegate in lowered.delegates])

    def reset(self) -> None:
        self._reference.reset()

    def run(self, samples: Sequence[Sample]) -> list[Sample]:
        """Run the samples in order, going on from the state that earlier ones left."""
        inputs = (tuple(map(to_device, self._program.inputs, sample)) for sample in samples)
        outputs = map(self._reference.run, inputs)
        return [tuple(map(from_device, self._program.outputs, sample)) for sample in outputs]
