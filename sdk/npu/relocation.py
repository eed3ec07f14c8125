"""Makes the operations of a stream find some of their operands elsewhere."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from armsdk.npu.bits import field
from armsdk.npu.errors import CommandError
from armsdk.npu.opcodes import REGISTERS
from armsdk.npu.operations import BlockOperation, Footprint, Operation, Transfer, footprints_of
from armsdk.npu.sequencer import read_operations
from armsdk.program.commands import Command, read_commands
from armsdk.program.payload import read_payload, with_commands
from armsdk.program.resident import can_relocate
from armsdk.program.stream import Stream

Use = tuple[int, str]  # An operation's offset, and the prefix of the registers of one operand.

_SHORTEST = 16  # Bytes.
_ADDRESSES = {
    **{role: [f"{role}_base{n}" for n in range(4)] for role in ("ifm", "ifm2", "ofm")},
    **{role: [f"{role}{n}_base" for n in range(4)] for role in ("weight", "scale")},
    **{role: [role] for role in ("dma_src", "dma_dst", "dma_index")},
}


class Touch(NamedTuple):
    role: str
    footprints: Sequence[Footprint]
    is_written: bool = False


class Move(NamedTuple):
    region: int
    shift: int  # Is added to its addresses.


def operands(op: Operation) -> Iterator[Touch]:
    """Reads come before the write."""
    if isinstance(op, BlockOperation):
        if op.weights or op.scales:
            yield Touch("weight", op.weights)
            yield Touch("scale", op.scales)
        yield Touch("ifm", footprints_of(op.input))
        yield Touch("ifm2", footprints_of(op.second))
        yield Touch("ofm", footprints_of(op.output), True)
    elif isinstance(op, Transfer):
        if op.indices:
            yield Touch("dma_index", [op.indices])
        yield Touch("dma_src", [op.source])
        yield Touch("dma_dst", [op.target], True)


def with_moves(
    payload: bytes,
    operations: Sequence[Operation],
    moves: Mapping[Use, Move],
    shortened: Collection[int] = (),
) -> bytes:
    """For a stream without branches. `shortened` has the offsets of plain transfers to cut short.

    They stay in the stream, because waits count the transfers before them.
    """
    header = read_payload(payload)
    codes = {name: code for code, name in REGISTERS[header.npu.family].items()}
    selectors = {role: codes[name] for role in _ADDRESSES if (name := f"{role}_region") in codes}
    addresses = {role: [codes[x] for x in _ADDRESSES[role] if x in codes] for role in selectors}
    deferred = {*selectors.values(), *(code for own in addresses.values() for code in own)}
    deferred.add(length := codes["dma_length"])
    roles = {op.offset: [operand.role for operand in operands(op)] for op in operations}
    # Vela sets a register only when it changes, so these are set anew before each operation.
    given: dict[int, int] = {}
    actual: dict[int, int] = {}
    commands, offset = [], 0
    for command in read_commands(header.commands):
        if command.code in deferred:
            given[command.code] = command.value
        else:
            for role in roles.get(offset, ()):
                selector = selectors[role]
                wanted = {x: given[x] for x in (selector, *addresses[role]) if x in given}
                if move := moves.get((offset, role)):
                    wanted = {code: max(0, value + move.shift) for code, value in wanted.items()}
                    old = given.get(selector, 0)
                    wanted[selector] = old - field(old, 0, 3) + move.region
                if role == "dma_src":
                    wanted[length] = (
                        min(given[length], _SHORTEST) if offset in shortened else given[length]
                    )
                commands += [Command(*x) for x in wanted.items() if actual.get(x[0]) != x[1]]
                actual |= wanted
            commands.append(command)
        offset += len(command.to_bytes())
    return with_commands(payload, b"".join(command.to_bytes() for command in commands))


def movable_operations(stream: Stream) -> list[Operation]:
    """Empty if its operands must stay where they are."""
    if stream.resident or not can_relocate(stream):
        return []
    payload = read_payload(stream.payload)
    try:
        return list(read_operations(payload.npu, payload.commands))
    except CommandError:
        return []
