"""The failures that tests may skip on."""

from armsdk.errors import DeviceError


class UnavailableError(DeviceError):
    """The port, probe, drive or GDB server is not there."""


class UnnamedBoardError(UnavailableError):
    """No option says where the board is, which is the request's fault."""

    exit_status = 2
