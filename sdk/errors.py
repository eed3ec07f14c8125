"""One root exception, with a branch for each exit status."""

from pathlib import Path


class ArmsdkError(Exception):
    """A failure that armsdk can explain. Its message is written for the user."""

    exit_status = 3


class InputError(ArmsdkError):
    """The input or the request is at fault: a bad file, an unsupported operator, no room."""

    exit_status = 2


class ToolError(ArmsdkError):
    """A program or library that armsdk relies on failed."""


class MissingToolError(ToolError):
    """A program that this step needs is not installed."""

    def __init__(self, program: str, advice: str) -> None:
        super().__init__(f"{program} was not found. {advice}")
        self.program = program


class DeviceError(ArmsdkError):
    """The target faulted, timed out or could not be reached."""


class AccuracyError(ArmsdkError):
    """A model that is lowered or built is less accurate than was asked for."""

    exit_status = 1


class MiscompileError(ArmsdkError):
    """A stage of lowering changed what the model computes, and no repair helped."""

    exit_status = 1

    def __init__(self, message: str, reproducer: Path | None = None) -> None:
        super().__init__(message)
        self.reproducer = reproducer
