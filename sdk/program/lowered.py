"""The result of lowering, as plain data that can be cached and read back without torch."""

from collections import Counter

from msgspec import Struct

from armsdk.program.loads import StreamLoads
from armsdk.spec.npu import MemoryMode
from armsdk.spec.options import LowerOptions

# Compile specs that armsdk adds to each delegate, as decimal text. The stock runtime ignores them.
CYCLES_SPEC = "armsdk_cycles_estimate"  # Vela's. Our own follows from the stream.
FAST_SCRATCH_SPEC = "armsdk_fast_scratch_bytes"


class Delegate(Struct, frozen=True, kw_only=True):
    """What is known about one delegate beyond the .pte."""

    tosa: bytes  # The graph as lowered, before any repair: it defines the integer reference.
    unverified_reason: str | None = None  # None if its stream was run and agreed with the graph.
    repairs: tuple[str, ...] = ()
    loads: StreamLoads = StreamLoads()


class CpuOperator(Struct, frozen=True, kw_only=True):
    """An operator that the partitioner left on the CPU."""

    name: str
    module: str
    source: str  # file:line
    reason: str


class TradeOff(Struct, frozen=True, kw_only=True):
    """One of the compiler settings that the search tried."""

    memory_mode: MemoryMode
    setting: str
    cycles_estimate: int
    ram_bytes: int
    sram_bytes: int
    fits: bool
    chosen: bool


class Widening(Struct, frozen=True, kw_only=True):
    """The layers that got 16 bits to reach a goal. The figures are on calibration samples."""

    modules: tuple[str, ...]
    int8_db: float
    mixed_db: float
    failure: str | None = None  # Why they could not be lowered, so that the model stayed int8.


class SizePoint(Struct, frozen=True, kw_only=True):
    """The model with weights of one coarseness. Its accuracy is on calibration samples."""

    flash_bytes: int
    sqnr_db: float
    is_compiled: bool = False  # Otherwise its size is an estimate.
    chosen: bool = False


class Lowered(Struct, frozen=True, kw_only=True):
    pte: bytes
    delegates: tuple[Delegate, ...]  # Indexed by DelegateCall.index.
    joint_pte: bytes = b""  # Of several methods: the model that was split into them.
    cpu_operators: tuple[CpuOperator, ...] = ()
    trade_offs: tuple[TradeOff, ...] = ()
    notes: tuple[str, ...] = ()  # Choices made for the user, and other plain information.
    warnings: tuple[str, ...] = ()  # What the user should act on.
    trail: bytes = b""  # The graphs on the way, which the checks need.
    is_calibrated: bool = False  # Whether its ranges come from the calibration samples.
    widening: Widening | None = None
    sizes: tuple[SizePoint, ...] = ()  # Those that were tried, to fit the flash.
    options: LowerOptions = LowerOptions()  # Those that it was lowered with in the end.

    @property
    def widened(self) -> tuple[str, ...]:
        return self.widening.modules if self.widening and not self.widening.failure else ()

    def cycles_by_module(self) -> Counter[str]:
        cycles: Counter[str] = Counter()
        for delegate in self.delegates:
            cycles.update({name: load.cycles for name, load in delegate.loads.by_module.items()})
        return cycles

    @property
    def repairs(self) -> tuple[str, ...]:
        return tuple(repair for delegate in self.delegates for repair in delegate.repairs)

    @property
    def unverified(self) -> tuple[str, ...]:
        """Why each stream that could not be verified was not."""
        return tuple(filter(None, (delegate.unverified_reason for delegate in self.delegates)))
