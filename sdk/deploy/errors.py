"""The device failure that tests may skip on."""

from armsdk.errors import DeviceError


class UnavailableError(DeviceError):
    """The port, probe, drive or GDB server is not there, or no option names it."""
