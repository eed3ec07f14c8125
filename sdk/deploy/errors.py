"""The failures of a device that callers tell apart."""

from armsdk.errors import DeviceError


class RefusedDataError(DeviceError):
    """The model gave ARMSDK_ERROR_KERNEL for an input. The device takes further ones."""


class UnavailableError(DeviceError):
    """The port, probe, drive or GDB server is not there. Tests may skip on it."""


class UnnamedBoardError(UnavailableError):
    """No option says where the board is, which is the request's fault."""

    exit_status = 2
