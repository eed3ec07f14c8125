"""Fetches commands, and runs each operation whole and in stream order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from armsdk.npu import u55, u85
from armsdk.npu.bits import field
from armsdk.npu.errors import CommandError, ParseError, not_modelled
from armsdk.npu.machine import MAX_WORK, Machine
from armsdk.npu.memory import Region
from armsdk.npu.opcodes import OPERATIONS, REGISTERS, TWO_WORDS
from armsdk.npu.operations import Operation, describe
from armsdk.npu.ordering import check_order
from armsdk.spec.npu import Family, Npu

MAX_LOOP_ITERATIONS = 10_000  # Over all the loops of one job.

_WORD = 4


def execute(npu: Npu, commands: bytes, regions: Mapping[int, Region]) -> list[Operation]:
    """Run command words until they stop, and give what ran. `regions` are by base pointer.

    Raises StreamError for a faulty stream and NotModelledError for one that the model refuses.
    """
    units = u85.UNITS if npu.family is Family.U85 else u55.UNITS
    operations = _Sequencer(Machine(npu, regions), commands, units).operations()
    check_order(npu, operations)
    return operations


@lru_cache(4)
def read_operations(npu: Npu, commands: bytes) -> Sequence[Operation]:
    """The same without computing. No branch is taken, so the body of a loop is there once."""
    return _Sequencer(Machine(npu, {}), commands, {}).operations()


class _Sequencer:
    def __init__(
        self, machine: Machine, commands: bytes, units: Mapping[str, Callable[[Machine, int], None]]
    ) -> None:
        self._machine = machine
        self._units = units
        self._words: list[int] = np.frombuffer(commands, "<u4", len(commands) // _WORD).tolist()
        self._iterations = 0
        self._position = 0  # Of the current command, in words.
        self._name = "command"

    def operations(self) -> list[Operation]:
        try:
            return list(self._run())
        except CommandError as error:
            error.offset, error.command = _WORD * self._position, self._name
            raise

    def _run(self) -> Iterator[Operation]:
        machine = self._machine
        names, registers = OPERATIONS[machine.family], REGISTERS[machine.family]
        while True:
            code, value, following = self._fetch()
            if code in registers:
                machine.registers[registers[code]] = value
            elif code in names:
                name = self._name = names[code]
                if name in self._units:
                    self._units[name](machine, value)
                elif name == "branch" and self._units:
                    following = self._branch(value, following)
                if operation := describe(machine, name, value, _WORD * self._position):
                    yield operation
                if name == "stop":
                    return
                self._name = "command"
            else:
                raise ParseError(f"{code:#06x} is not a command of the {machine.npu}")
            self._position = following

    def _fetch(self) -> tuple[int, int, int]:
        """The current command's code and value, and the position of the next."""
        words, position = self._words, self._position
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
        if target <= self._position:
            self._iterations += 1
            if self._iterations > MAX_LOOP_ITERATIONS or self._machine.work > MAX_WORK:
                raise not_modelled(f"a loop that still runs after {self._iterations - 1:,} rounds")
        return target
