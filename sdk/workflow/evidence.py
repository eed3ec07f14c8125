"""What the device's outputs are compared with."""

from msgspec import Struct

from armsdk.model.dependencies import Dependencies
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.reference.checks import Check
from armsdk.report.model import Analysis


class Evidence(Struct, frozen=True, kw_only=True):
    """Inputs, and what is known of their outputs. All are in the model's own form."""

    inputs: list[Sample] = []
    reference: list[Sample] | None = None  # The integer reference.
    leeway: int = 0  # The steps by which the NPU's documented arithmetic moves the reference.
    exact: list[Sample] | None = None  # The float model.
    expected: list[Sample] | None = None  # The user's, or a .bpte's.
    checks: tuple[Check, ...] = ()  # The links that need no device.
    no_reference: str | None = None  # Why a model that was lowered here has none.


class Outcome(Struct, frozen=True, kw_only=True):
    """All that needs torch to work out, so that a repeated run can do without it."""

    lowered: Lowered
    evidence: Evidence
    analysis: Analysis | None
    dependencies: Dependencies
