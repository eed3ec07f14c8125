"""Vela as a function from a graph's bytes to a command stream."""

import marshal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from armsdk.boards.board import Board
from armsdk.boards.timing import system_timings
from armsdk.errors import InputError
from armsdk.npu.timing import Estimate, Memories, estimate_stream
from armsdk.program.stream import Stream, StreamTensor
from armsdk.spec.npu import Family, MemoryMode, Npu

TIMEOUT_SECONDS = 600

Feature = Literal["chaining", "fwd", "cascading", "buffering", "ifm-reuse"]

_CORE_FEATURE_NAMES: dict[Feature, str] = {
    "chaining": "Grouping",
    "fwd": "FWD",
    "cascading": "Cascading",
    "buffering": "WeightBuffering",
    "ifm-reuse": "ReuseIFM",
}
_FORMATS = {b"TOSA": "TOSA", b"TFL3": "TFLITE"}
_OWN_CONFIG = "Arm/vela.ini"


class VelaError(InputError):
    """Vela refused a graph, crashed on it or did not finish."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(f"Vela could not compile the graph: {reason}")
        self.reason = reason
        self.log = log


class VelaTimeoutError(VelaError):
    """Vela did not finish."""


@dataclass(frozen=True)
class VelaSettings:
    """Everything but the graph that decides a command stream."""

    npu: Npu
    memory_mode: MemoryMode
    system_config: str
    config_file: Path | None = None  # None for Vela's own.
    optimise: Literal["Performance", "Size"] = "Performance"
    arena_cache_size: int | None = None  # A limit with Dedicated_Sram; otherwise only a wish.
    disabled: tuple[Feature, ...] = ()

    @classmethod
    def for_board(cls, board: Board, memory_mode: MemoryMode) -> Self:
        config_file = Path(board.npu.vela_config) if board.npu.vela_config else None
        return cls(board.npu.name, memory_mode, board.system_config, config_file)

    def without(self, *features: Feature) -> Self:
        return replace(self, disabled=tuple(sorted({*self.disabled, *features})))

    @property
    def tuning_flags(self) -> tuple[str, ...]:
        flags = [f"--optimise={self.optimise}"]
        if self.arena_cache_size is not None:
            flags.append(f"--arena-cache-size={self.arena_cache_size}")
        return (*flags, *(f"--disable-{feature}" for feature in self.disabled))

    @property
    def flags(self) -> tuple[str, ...]:
        """The arguments with which the `vela` command gives the same stream."""
        return (
            f"--accelerator-config={self.npu}",
            f"--config={self.config_file.name if self.config_file else _OWN_CONFIG}",
            "--output-format=raw",
            f"--system-config={self.system_config}",
            f"--memory-mode={self.memory_mode}",
            *self.tuning_flags,
        )


@dataclass(frozen=True)
class CompiledGraph:
    stream: Stream
    vela_cycles: int  # Vela's own estimate, which is only reported.
    settings: VelaSettings
    # Positions in the source graph's list of operators, by the byte offset of commands that start
    # an NPU operation. -1 is for what Vela cannot attribute.
    operators_by_offset: Mapping[int, int] = field(default_factory=dict, compare=False)
    # By the same positions, the bytes of SRAM that are live while each runs.
    operator_usage: Mapping[int, int] = field(default_factory=dict, compare=False)
    is_reordered: bool = False  # Whether a block dependency is lower than Vela made it.

    @cached_property
    def estimate(self) -> Estimate:
        """Of a stream that the NPU model cannot read, Vela's figure is all that is known."""
        timings = system_timings(self.settings.config_file, self.settings.system_config)
        found = estimate_stream(self.stream, Memories.of(timings, self.memory_mode))
        return found or Estimate(self.vela_cycles)

    @property
    def cycles_estimate(self) -> int:
        return self.estimate.cycles

    @property
    def ram_bytes(self) -> int:
        return self.stream.scratch_size + self.stream.fast_scratch_size

    @property
    def flash_bytes(self) -> int:
        return len(self.stream.constants) + len(self.stream.payload)

    @property
    def memory_mode(self) -> MemoryMode:
        return self.settings.memory_mode

    @property
    def flags(self) -> tuple[str, ...]:
        return self.settings.flags


def run_vela(
    graph: bytes, settings: VelaSettings, timeout: float = TIMEOUT_SECONDS
) -> CompiledGraph:
    """Compile a TOSA or TFLite flatbuffer, silently and in a process of its own."""
    graph_format = _FORMATS.get(graph[4:8])
    if graph_format is None:
        raise VelaError("it is neither a TOSA nor a TFLite flatbuffer.")
    accelerator = f"Ethos{settings.npu.family.upper()}"
    arguments = (accelerator, graph, graph_format, _system_text(settings), _options_text(settings))
    script = Path(__file__).with_name("vela_process.py")
    try:
        process = subprocess.run(
            [sys.executable, "-I", "-S", script],
            input=marshal.dumps(([str(entry) for entry in sys.path], arguments)),
            capture_output=True,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise VelaTimeoutError(f"it did not finish in {timeout:g} s.") from None
    log = process.stderr.decode(errors="replace").strip()
    if process.returncode < 0:
        raise VelaError(f"it crashed with signal {-process.returncode}.", log)
    if process.returncode:
        raise VelaError(" ".join(log.splitlines()[-3:]), log)

    reply = marshal.loads(process.stdout)
    has_cache = settings.memory_mode is MemoryMode.DEDICATED_SRAM
    stream = Stream(
        payload=reply["payload"],
        constants=reply["constants"],
        scratch_size=reply["scratch"][1],
        fast_scratch_size=reply["fast_scratch"][1] if has_cache else 0,
        inputs=tuple(StreamTensor(*fields) for fields in reply["inputs"]),
        outputs=tuple(StreamTensor(*fields) for fields in reply["outputs"]),
    )
    names = ("operators_by_offset", "operator_usage")
    return CompiledGraph(stream, reply["cycles"], settings, *(reply[name] for name in names))


def _system_text(settings: VelaSettings) -> str:
    config_file = settings.config_file or files("ethosu") / "config_files" / _OWN_CONFIG
    try:
        config = config_file.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the Vela configuration {config_file}: {error}") from None
    # The core falls back to defaults, without a word, for a section that it cannot find.
    sections = (
        f"[System_Config.{settings.system_config}]",
        f"[Memory_Mode.{settings.memory_mode}]",
    )
    for section in sections:
        if section not in config:
            raise InputError(
                f"The Vela configuration {config_file} has no section {section}. "
                "Add it, or change system_config or memory_modes in the board's [npu] table."
            )
    cores = 2 if settings.npu is Npu.U65_512 else 1
    return (
        f"[architecture]\nmacs={settings.npu.macs // cores}\ncores={cores}\n"
        f"[vela]\nsystem_config_name={settings.system_config}\n"
        f"memory_mode_name={settings.memory_mode}\n{config}"
    )


def _options_text(settings: VelaSettings) -> str:
    address_space = 1 << (32 if settings.npu.family is Family.U55 else 40)
    limit = address_space if settings.arena_cache_size is None else settings.arena_cache_size
    disabled = "|".join(_CORE_FEATURE_NAMES[feature] for feature in settings.disabled)
    return (
        "[compiler]\nenable_db=true\noutput_format=Raw\ncop_format=COP1\n"
        f"[scheduler]\noptimize={settings.optimise}\narena_size_limit={limit}\n"
        f"disable_feature={disabled}\ncpu_tensor_alignment=16\ntensor_allocator=HillClimb\n"
    )
