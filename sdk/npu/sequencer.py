"""Fetches commands and runs each operation whole, in stream order, without timing."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from armsdk.npu import u55, u85
from armsdk.npu.bits import field
from armsdk.npu.errors import CommandError, ParseError, not_modelled
from armsdk.npu.machine import MAX_WORK, Machine
from armsdk.npu.memory import Region
from armsdk.npu.opcodes import OPERATIONS, REGISTERS, TWO_WORDS
from armsdk.spec.npu import Family, Npu

MAX_LOOP_ITERATIONS = 10_000  # Over all the loops of one job.

_WORD = 4
# These only order or count work, which is already finished when the next command is fetched.
_WITHOUT_EFFECT = frozenset({"dma_wait", "kernel_wait", "pmu_mask"})


class Signalled(NamedTuple):
    """What an irq or a stop command tells the CPU, and what the model did since the last one."""

    mask: int = 0
    next_offset: int = 0  # In bytes.
    work: int = 0
    bytes_moved: tuple[tuple[int, ...], ...] = ()  # Read and written, by region.


def execute(npu: Npu, commands: bytes, regions: Mapping[int, Region]) -> list[Signalled]:
    """Run command words until they stop. `regions` maps base pointer numbers to memory.

    Raises StreamError for a faulty stream and NotModelledError for one that the model refuses.
    """
    sequencer = _Sequencer(Machine(npu, regions), commands)
    try:
        return list(sequencer.run())
    except CommandError as error:
        error.offset = _WORD * sequencer.position
        error.command = sequencer.operation
        raise


class _Sequencer:
    def __init__(self, machine: Machine, commands: bytes) -> None:
        self._machine = machine
        self._words: list[int] = np.frombuffer(commands, "<u4", len(commands) // _WORD).tolist()
        self._iterations = self._reported_work = 0
        self.position = 0  # Of the current command, in words.
        self.operation = "command"

    def run(self) -> Iterator[Signalled]:
        machine = self._machine
        operations, registers = OPERATIONS[machine.family], REGISTERS[machine.family]
        units = u85.UNITS if machine.family is Family.U85 else u55.UNITS
        while True:
            code, value, following = self._fetch()
            if code in registers:
                machine.registers[registers[code]] = value
            elif code in operations:
                self.operation = operations[code]
                if self.operation in ("irq", "stop"):
                    yield self._interrupt(value, following)
                    if self.operation == "stop":
                        return
                elif self.operation == "branch":
                    following = self._branch(value, following)
                elif self.operation not in _WITHOUT_EFFECT:
                    units[self.operation](machine, value)
                self.operation = "command"
            else:
                raise ParseError(f"{code:#06x} is not a command of the {machine.npu}")
            self.position = following

    def _interrupt(self, mask: int, following: int) -> Signalled:
        machine = self._machine
        work, self._reported_work = machine.work - self._reported_work, machine.work
        moved = tuple(tuple(port.bytes_moved) for port in machine.ports)
        for port in machine.ports:
            port.bytes_moved = [0, 0]
        return Signalled(mask, _WORD * following, work, moved)

    def _fetch(self) -> tuple[int, int, int]:
        """The current command's code and value, and the position of the next."""
        words, position = self._words, self.position
        if position >= len(words):
            raise ParseError("The stream ends without a stop command")
        parameter, code = divmod(words[position], 1 << 16)
        if not code & TWO_WORDS:
            return code, parameter, position + 1
        if position + 1 == len(words):
            raise ParseError("The stream ends in the middle of a command")
        return code, parameter << 32 | words[position + 1], position + 2

    def _branch(self, value: int, following: int) -> int:
        if field(value, 32):
            if self._machine.result_flag is None:
                raise not_modelled("a branch on anything but a result of one element")
            if not self._machine.result_flag:
                return following
        target, misalignment = divmod(field(value, 0, 32), _WORD)
        if misalignment or target >= len(self._words):
            raise ParseError(f"The branch target {field(value, 0, 32)} is not a command")
        if target <= self.position:
            self._iterations += 1
            if self._iterations > MAX_LOOP_ITERATIONS or self._machine.work > MAX_WORK:
                raise not_modelled(f"a loop that still runs after {self._iterations - 1:,} rounds")
        return target
