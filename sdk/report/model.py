"""The report of a deployment. Its fields are those of the JSON file, and are only ever added to."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from armsdk.errors import ArmsdkError, DeviceError, MiscompileError
from armsdk.program.lowered import CpuOperator, SizePoint, TradeOff
from armsdk.program.plan import Sample
from armsdk.reference.checks import Check, LinkName
from armsdk.reference.compare import Element
from armsdk.report.profile import CycleSource, LayerProfile
from armsdk.support.names import as_text

SCHEMA = 1

Verdict = Literal["pass", "fail", "unverified"]
Blame = Literal[LinkName, "quantization"]  # The last is honest rounding, with every link whole.

_EXIT_STATUSES = {"pass": 0, "fail": 1, "unverified": 4}


class Histogram(Struct, frozen=True):
    """Counts of the device's error against float. There is one more edge than counts."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


class OutputReport(Struct, frozen=True, kw_only=True):
    name: str
    shape: tuple[int, ...]
    scale: float | None  # One quantization step; None if the output is not quantized.
    max_steps: int | None  # None if there was nothing to compare with.
    sqnr_db: float | None
    worst: tuple[Element, ...] = ()
    histogram: Histogram | None = None


class MethodReport(Struct, frozen=True, kw_only=True):
    """One of several methods. Its costs are those of one call."""

    name: str
    samples: int
    npu_cycles_estimate: int | None
    npu_cycles_measured: int | None = None
    cpu_instructions: int | None = None


class MemoryReport(Struct, frozen=True, kw_only=True):
    name: str
    used: int
    size: int
    parts: dict[str, int]


class TaskAccuracy(Struct, frozen=True, kw_only=True):
    """Top-1 of the first output, as fractions."""

    count: int
    device_top1: float
    float_top1: float | None
    agreement: float | None


class Boxes(Struct, frozen=True, kw_only=True):
    """Counts over all samples. Without a float model there is only the device's."""

    device: int
    float_model: int | None
    found: int | None  # Of the float model's, by the device.


class Picture(Struct, frozen=True, kw_only=True):
    title: str
    png: str  # In base 64.
    width: int
    height: int
    # Left, top, right, bottom and a caption.
    device_boxes: tuple[tuple[float, float, float, float, str], ...] = ()
    float_boxes: tuple[tuple[float, float, float, float, str], ...] = ()


class Layer(Struct, frozen=True, kw_only=True):
    """One module's part in the model's error and cost."""

    module: str
    kind: str
    runs_on: Literal["npu", "cpu"]
    precision: str
    sqnr_db: float | None  # Against float, with the error of all earlier layers in it.
    own_sqnr_db: float | None  # Against the float layer on the very same input.
    error_share: float  # Of the outputs' error power, when each layer errs alone.
    clipped: float  # The fraction of float values outside the quantized range.
    cycles_estimate: int

    @property
    def label(self) -> str:
        return self.module or "(model)"


class Analysis(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    samples: int
    layers: tuple[Layer, ...]
    sqnr_db: float | None  # Of the worst output.
    advice: tuple[str, ...]


class Report(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    verdict: Verdict
    blame: Blame | None = None
    reasons: tuple[str, ...] = ()  # Why the verdict is not a pass.
    checks: tuple[Check, ...] = ()
    model: str
    board: str
    npu: str
    memory_mode: str | None
    runner: str
    samples: int
    outputs: tuple[OutputReport, ...]
    methods: tuple[MethodReport, ...] = ()  # The costs below are then their sums.
    lost_signal: tuple[str, ...] = ()  # The parts of outputs that quantization has ruined.
    accuracy: TaskAccuracy | None = None
    boxes: Boxes | None = None
    widened: tuple[str, ...] = ()  # The modules that armsdk gave 16 bits.
    delegates: int
    cpu_ops: tuple[str, ...]
    cpu_layers: tuple[CpuOperator, ...] = ()
    repairs: tuple[str, ...] = ()
    unverified_streams: tuple[str, ...] = ()
    npu_cycles_estimate: int | None
    vela_cycles_estimate: int | None = None
    npu_clock_hz: int | None = None
    npu_cycles_measured: int | None = None
    cpu_instructions: int | None
    ram_bytes: int
    sram_bytes: int
    code_bytes: int
    weight_bytes: dict[str, int] = {}  # With command streams, by the memory that holds them.
    memory: tuple[MemoryReport, ...] = ()
    trade_offs: tuple[TradeOff, ...] = ()
    sizes: tuple[SizePoint, ...] = ()  # If the weights were made coarser, all that was tried.
    analysis: Analysis | None = None
    layers: tuple[LayerProfile, ...] = ()  # With --profile.
    layers_source: CycleSource | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # Those of the notes that call for action.
    build_dir: str
    build_hash: str
    device_outputs: list[Sample] = []  # In the model's own form. Not in the JSON file.
    pictures: tuple[Picture, ...] = ()  # Nor are these.

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUSES[self.verdict]

    def to_json(self) -> bytes:
        fields = msgspec.structs.asdict(self)
        del fields["device_outputs"], fields["pictures"]
        if self.blame is None:
            del fields["blame"]
        return as_json(fields)


def stop_reason(error: ArmsdkError | None) -> str:
    return as_text(str(error)) if error else "The run did not finish."


def stopped_run_json(error: ArmsdkError | None) -> bytes:
    """The report of a run that reached no comparison. It takes the place of any older PASS."""
    fields: dict[str, Any] = {"schema": SCHEMA, "verdict": "unverified"}
    if isinstance(error, MiscompileError | DeviceError):
        fields["verdict"] = "fail"
        fields["blame"] = "device" if isinstance(error, DeviceError) else "compiler"
    fields["reasons"] = [stop_reason(error)]
    return as_json(fields)


def as_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
