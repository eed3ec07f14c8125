"""What users can tell a runner."""

from msgspec import Struct

from armsdk.boards import Runner
from armsdk.spec.npu import Npu


class RunnerSettings(Struct, frozen=True, kw_only=True):
    """Each field is the command line's option of the same name."""

    runner: Runner = "sim"
    timeout: float | None = None  # Seconds for start-up and for each request.
    port: str | None = None  # A real board's UART, as a pyserial URL.
    board_wait: float | None = None  # Seconds to wait for a board in use; by default, the timeout.
    debug_port: int | None = None  # Wait for a debugger on this loopback port.
    sim_npu: Npu | None = None  # Fit another NPU than the firmware expects.
    fvp: str | None = None  # The executable.
    fvp_fast: bool = False
    gdb_server: str | None = None  # HOST:PORT.
    gdb: str | None = None  # The executable.
    gdb_commands: tuple[str, ...] = ()  # What prepares the target, in place of the usual reset.
    probe: str | None = None  # All or part of a unique ID.
    pyocd_target: str | None = None
    drive: str | None = None  # Where an MPS board's drive is mounted.
    console: str | None = None  # The serial port of its controller.
