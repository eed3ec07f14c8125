"""Settings with which timing adapters imitate the memories that Vela assumed."""

import configparser
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from armsdk.boards.board import Board
from armsdk.errors import InputError

# Cycles for which an adapter lets requests through, and then blocks them, as in Arm's ML
# evaluation kit. The cap on bandwidth counts the beats of one such period.
_PULSES = {"sram": (3999, 1), "dram": (4000, 1000)}
_FLASH_PULSES = (320, 80)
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


def adapter_timings(board: Board) -> dict[int, Timing]:
    """By the address of each of the board's adapters."""
    adapters = board.npu.timing_adapters
    if adapters is None:
        return {}
    config = board.npu.vela_config
    file = Path(config) if config else files("ethosu") / "config_files/Arm/vela.ini"
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=";"
    )
    try:
        parser.read_string(file.read_text(encoding="utf-8-sig"))
        system = _section(parser, f"System_Config.{board.system_config}")
        return {
            adapters.sram: _timing(system, system["axi0_port"].lower()),
            adapters.external: _timing(system, system["axi1_port"].lower()),
        }
    except (OSError, ValueError, KeyError, RecursionError, configparser.Error) as error:
        raise InputError(
            f"The timing adapters of {board.name} cannot be set from {board.system_config} in "
            f"{file}: {error!r}. Mend it, or set timing_adapters = false in the board file."
        ) from None


def _section(parser: configparser.ConfigParser, name: str) -> dict[str, str]:
    own = dict(parser[name])
    return (_section(parser, own["inherit"]) if "inherit" in own else {}) | own


def _timing(system: dict[str, str], memory: str) -> Timing:
    def number(key: str, default: int = 0) -> float:
        return float(system.get(f"{memory}_{key}", default))

    pending = (int(number(key)) for key in ("max_reads", "max_writes"))
    max_reads, max_writes = (count if count <= _MOST_PENDING else 0 for count in pending)
    pulse_on, pulse_off = _PULSES.get(memory, _FLASH_PULSES)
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
