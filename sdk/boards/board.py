"""A board as typed data. The structures mirror the tables of its TOML file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from armsdk.errors import InputError
from armsdk.spec.npu import Family, MemoryMode, Npu

Runner = Literal["sim", "fvp", "gdb", "pyocd", "mps", "west", "attach"]
Address = Annotated[int, Meta(ge=0, le=0xFFFFFFFF)]
Positive = Annotated[int, Meta(gt=0, le=0xFFFFFFFF)]
Interrupt = Annotated[int, Meta(ge=0, lt=480)]
Identifier = Annotated[str, Meta(pattern=r"\A[A-Za-z][A-Za-z0-9_]*\Z")]

# QEMU's mps3-an547 as a stand-in: its secure DDR takes the place of every memory.
_STAND_IN_BANKS = (0x7000_0000, 0x9000_0000)
_BANK_BYTES = 256 << 20
_STAND_IN_ALIGNMENT = 4096

# The systems that ExecuTorch assumes, so that estimates compare with its own.
_SYSTEM_CONFIGS = {
    Family.U55: "Ethos_U55_High_End_Embedded",
    Family.U65: "Ethos_U65_High_End",
    Family.U85: "Ethos_U85_SYS_DRAM_Mid",
}


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Cpu(_Table, frozen=True, kw_only=True):
    name: Literal["cortex-m55", "cortex-m85", "cortex-m33", "cortex-m7", "cortex-m4"]
    clock_hz: Positive


class Memory(_Table, frozen=True, kw_only=True):
    start: Address
    size: Positive
    writable: bool = True
    npu_port: Literal["sram", "external"] | None = None  # None where the NPU cannot reach.
    npu_start: Address | None = None  # Where the NPU sees it, if not at `start`.

    @property
    def end(self) -> int:
        return self.start + self.size

    def holds(self, address: int, size: int = 1) -> bool:
        return self.start <= address and address + size <= self.end


class Placement(_Table, frozen=True, kw_only=True):
    """The name of the memory that plays each role."""

    vectors: str
    code: str
    data: str  # Stack and small variables.
    sram: str  # Behind the NPU's SRAM port.
    external: str  # Behind the NPU's external port.


class TimingAdapters(_Table, frozen=True, kw_only=True):
    """The registers of the blocks that slow each of the NPU's ports on Arm's own platforms."""

    sram: Address
    external: Address


class NpuSettings(_Table, frozen=True, kw_only=True):
    name: Npu
    base: Address
    irq: Interrupt
    alternatives: tuple[Npu, ...] = ()  # What else --npu may choose.
    memory_modes: tuple[MemoryMode, ...] = tuple(MemoryMode)
    vela_config: str | None = None  # Absolute once loaded; None for Vela's own Arm/vela.ini.
    system_config: str | None = None
    secure: bool = True
    privileged: bool = True
    memory_type: Literal["device", "normal"] = "device"  # Normal is non-cacheable.
    burst_bytes: Literal[64, 128, 256] | None = None  # None for the family's usual size.
    timing_adapters: TimingAdapters | None = None


class Uart(_Table, frozen=True, kw_only=True):
    base: Address
    clock_hz: Positive
    baud: Positive = 115200
    rx_irq: Interrupt | Literal[False] = False  # Without one, the firmware polls.


class Sources(_Table, frozen=True, kw_only=True):
    """C files that replace armsdk's own. Absolute once loaded."""

    startup: tuple[str, ...] = ()
    uart: tuple[str, ...] = ()


class FvpSettings(_Table, frozen=True, kw_only=True):
    executables: dict[Family, str]
    board_prefix: str
    npu_prefix: str
    # These three are for where the FVP differs from the board.
    uart_base: Address | None = None
    clock_hz: Positive | None = None
    timing_adapters: TimingAdapters | None = None
    parameters: tuple[str, ...] = ()  # More NAME=VALUE settings.
    library_dir: str | None = None  # Relative to the executable's folder.


class MpsSettings(_Table, frozen=True, kw_only=True):
    images_dir: str  # The folder of images.txt on the board's drive.
    update: Literal["AUTO", "RAM"]
    image_port: int | None = None  # The controller's way into memory, where it has several.
    image_ports: dict[str, int] = {}  # By memory name, where it differs from image_port.
    # By memory name, where the board's controller sees a memory at another address than the CPU.
    load_addresses: dict[str, Address] = {}


class ZephyrSettings(_Table, frozen=True, kw_only=True):
    board: Annotated[str, Meta(pattern=r"\A\w[\w./@-]*\Z")]  # As `west build -b` takes it.
    baud: Positive = 115200  # Of its console.
    # More devicetree overlays and Kconfig fragments. Absolute once loaded.
    overlays: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()
    sizes: dict[str, Positive] = {}  # By name: the memories of which Zephyr leaves less.


class Board(_Table, frozen=True, kw_only=True):
    name: str
    description: str = ""
    status: str = ""  # What has really been run.
    runners: Annotated[tuple[Runner, ...], Meta(min_length=1)]  # The first is the default.
    cpu: Cpu
    memory: dict[Identifier, Memory]
    placement: Placement
    npu: NpuSettings
    uart: Uart | None = None
    sources: Sources = Sources()
    fvp: FvpSettings | None = None
    mps: MpsSettings | None = None
    zephyr: ZephyrSettings | None = None

    @property
    def is_profile(self) -> bool:
        """Whether it only describes an NPU and memories, so that armsdk cannot start it."""
        return self.uart is None

    @property
    def own_uart(self) -> Uart:
        """The UART of armsdk's own board support."""
        if self.uart is None:
            raise no_board_support(self)
        return self.uart

    @property
    def baud(self) -> int:
        return self.own_uart.baud

    @property
    def sram(self) -> Memory:
        return self.memory[self.placement.sram]

    @property
    def external(self) -> Memory:
        return self.memory[self.placement.external]

    @property
    def system_config(self) -> str:
        return self.npu.system_config or _SYSTEM_CONFIGS[self.npu.name.family]

    @property
    def memory_modes(self) -> tuple[MemoryMode, ...]:
        """The modes that lowering may choose from."""
        return tuple(
            mode
            for mode in self.npu.memory_modes
            if mode.works_on(self.npu.name)
            and (mode is not MemoryMode.DEDICATED_SRAM or self.external.writable)
        )

    def memory_at(self, address: int, size: int = 1) -> str | None:
        """The name of the memory that holds all of these bytes."""
        return next((name for name, m in self.memory.items() if m.holds(address, size)), None)

    def with_npu(self, npu: Npu) -> "Board":
        choices = dict.fromkeys((self.npu.name, *self.npu.alternatives))
        if npu not in choices:
            raise InputError(f"{self.name} has no {npu}. Its NPUs are: {', '.join(choices)}.")
        return replace(self, npu=replace(self.npu, name=npu, alternatives=tuple(choices)))

    def with_memory_mode(self, mode: MemoryMode) -> "Board":
        if mode not in self.memory_modes:
            raise InputError(
                f"{self.name} with {self.npu.name} cannot use {mode}. "
                f"Its memory modes are: {', '.join(self.memory_modes)}."
            )
        return replace(self, npu=replace(self.npu, memory_modes=(mode,)))

    def with_weights_in_place(self) -> "Board":
        """Without the mode that copies them all to SRAM, unless it has no other."""
        modes = tuple(mode for mode in self.memory_modes if mode is not MemoryMode.SRAM_ONLY)
        return replace(self, npu=replace(self.npu, memory_modes=modes)) if modes else self

    def under_zephyr(self) -> "Board":
        sizes = self.zephyr.sizes if self.zephyr else {}
        memories = {
            name: replace(memory, size=min(memory.size, sizes.get(name, memory.size)))
            for name, memory in self.memory.items()
        }
        return replace(self, memory=memories)

    def for_runner(self, runner: Runner) -> "Board":
        """The board as firmware started by this runner sees it."""
        if runner not in self.runners:
            raise InputError(
                f"{self.name} has no {runner!r} runner. Its runners are: {', '.join(self.runners)}."
            )
        if runner == "sim" and self.is_profile:
            return self._stand_in()
        if runner == "west" or self.is_profile:
            return ZephyrBoard(**asdict(self.under_zephyr()))
        if runner == "fvp" and self.fvp:
            fvp, uart = self.fvp, self.own_uart
            adapters = fvp.timing_adapters or self.npu.timing_adapters
            return replace(
                self,
                cpu=replace(self.cpu, clock_hz=fvp.clock_hz or self.cpu.clock_hz),
                npu=replace(self.npu, timing_adapters=adapters),
                uart=replace(uart, base=uart.base if fvp.uart_base is None else fvp.uart_base),
            )
        return self

    def _stand_in(self) -> "StandIn":
        used, memories = dict.fromkeys(_STAND_IN_BANKS, 0), {}
        for name, memory in self.memory.items():
            size = min(memory.size, _BANK_BYTES)
            bank = next((bank for bank in used if used[bank] + size <= _BANK_BYTES), None)
            if bank is None:
                raise InputError(f"The simulator has no room for memory.{name} of {self.name}.")
            memories[name] = replace(memory, start=bank + used[bank], size=size)
            used[bank] += size + -size % _STAND_IN_ALIGNMENT
        return replace(
            StandIn(**asdict(self)),
            cpu=replace(self.cpu, clock_hz=32_000_000),
            memory=memories,
            npu=replace(self.npu, base=0x5810_2000, irq=56, timing_adapters=None),
            uart=Uart(base=0x5930_3000, clock_hz=25_000_000, rx_irq=33),
            sources=Sources(),
        )


class StandIn(Board, frozen=True, kw_only=True):
    """A profile's NPU, with memories of its sizes and ports, at the simulator's addresses.

    A memory of more than 256 MiB is cut to that.
    """


class ZephyrBoard(Board, frozen=True, kw_only=True):
    """A board that Zephyr starts, with Zephyr's drivers for the UART and the NPU."""

    @property
    def zephyr_settings(self) -> ZephyrSettings:
        if self.zephyr is None:
            raise InputError(f"{self.name} has no [zephyr] table.")
        return self.zephyr

    @property
    def baud(self) -> int:
        return self.zephyr_settings.baud


def no_board_support(board: Board) -> InputError:
    return InputError(
        f"armsdk has no start-up code or UART for {board.name} itself. Link the model's library "
        "with the vendor's SDK or Zephyr. With the runner `sim`, the simulator stands in for it."
    )
