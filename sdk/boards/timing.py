"""How fast a board's memories are, as the settings with which timing adapters imitate them."""

import configparser
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from armsdk.boards.board import Board
from armsdk.errors import InputError

# Cycles for which an adapter lets requests through, and then blocks them, as in Arm's ML
# evaluation kit. The cap on bandwidth counts the beats of one such period.
_PULSES = {"sram": (3999, 1), "dram": (4000, 1000)}
_FLASH_PULSES = (320, 80)
_FINER_PERIODS = 100
_MOST_PENDING = 63
_LONGEST_LATENCY = 4095


class Timing(NamedTuple):
    """An adapter's first eight registers, in their order. A limit of zero is no limit."""

    max_reads: int
    max_writes: int
    max_reads_and_writes: int
    read_latency: int
    write_latency: int
    pulse_on: int
    pulse_off: int
    bandwidth_cap: int


class MemoryTimings(NamedTuple):
    sram: Timing
    external: Timing


def adapter_timings(board: Board) -> dict[int, Timing]:
    """By the address of each of the board's adapters."""
    adapters = board.npu.timing_adapters
    if adapters is None:
        return {}
    settings = _settings(board.npu.vela_config, board.system_config, 1)
    return dict(zip((adapters.sram, adapters.external), settings, strict=True))


def memory_timings(board: Board) -> MemoryTimings:
    """Those of the system for which Vela compiles."""
    return system_timings(board.npu.vela_config, board.system_config)


def npu_clock_hz(board: Board) -> int:
    """On Arm's own platforms the NPU has the CPU's clock. On a chip, its Vela system says."""
    if not board.is_profile and not board.npu.vela_config:
        return board.cpu.clock_hz
    with _system(board.npu.vela_config, board.system_config) as system:
        return round(float(system.get("core_clock", 0))) or board.cpu.clock_hz


def system_timings(config: str | Path | None, name: str) -> MemoryTimings:
    """A chip, which has a configuration of its own, has no adapter to round its bandwidth."""
    return _settings(config, name, _FINER_PERIODS if config else 1)


def _settings(config: str | Path | None, name: str, periods: int) -> MemoryTimings:
    with _system(config, name) as system:
        sram, external = (system.get(f"axi{port}_port", "sram").lower() for port in (0, 1))
        return MemoryTimings(_timing(system, sram, periods), _timing(system, external, periods))


@contextmanager
def _system(config: str | Path | None, name: str) -> Iterator[dict[str, str]]:
    file = Path(config) if config else files("ethosu") / "config_files/Arm/vela.ini"
    try:
        yield _section(_parsed(file.read_text(encoding="utf-8-sig")), f"System_Config.{name}")
    except (OSError, ValueError, KeyError, RecursionError, configparser.Error) as error:
        raise InputError(
            f"The speeds of the memories cannot be read from {name} in {file}: {error!r}. "
            "Mend it, or change vela_config or system_config in the board's [npu] table."
        ) from None


@lru_cache(8)
def _parsed(text: str) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=";", allow_no_value=True
    )
    parser.read_string(text)
    return parser


def _section(parser: configparser.ConfigParser, name: str) -> dict[str, str]:
    own = dict(parser[name])
    return (_section(parser, own["inherit"]) if "inherit" in own else {}) | own


def _timing(system: dict[str, str], memory: str, periods: int) -> Timing:
    def number(key: str, default: int = 0) -> float:
        return float(system.get(f"{memory}_{key}", default))

    pending = (int(number(key)) for key in ("max_reads", "max_writes"))
    max_reads, max_writes = (count if count <= _MOST_PENDING else 0 for count in pending)
    pulse_on, pulse_off = (periods * cycles for cycles in _PULSES.get(memory, _FLASH_PULSES))
    return Timing(
        max_reads=max_reads,
        max_writes=max_writes,
        max_reads_and_writes=0,
        read_latency=min(int(number("read_latency")), _LONGEST_LATENCY),
        write_latency=min(int(number("write_latency")), _LONGEST_LATENCY),
        pulse_on=pulse_on,
        pulse_off=pulse_off,
        bandwidth_cap=max(1, round(min(number("clock_scale", 1), 1) * (pulse_on + pulse_off))),
    )
