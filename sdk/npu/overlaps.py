"""Takes back the overlaps of operations that Vela allows and that are not safe."""

from dataclasses import replace

from armsdk.npu.errors import CommandError, DependencyError
from armsdk.npu.ordering import faults_of_order
from armsdk.npu.sequencer import read_operations
from armsdk.program.commands import Command, read_commands
from armsdk.program.payload import read_payload, with_commands
from armsdk.program.stream import Stream

DEPENDENCY_REPAIR = (
    "An operation could read a block before it was written: made it wait for the one before"
)
_BLOCK_DEPENDENCY = 0x12F
_NO_OVERLAP = Command(_BLOCK_DEPENDENCY, 0).to_bytes()


def safely_ordered(stream: Stream, *, only_after_transposes: bool = False) -> Stream:
    """The very same stream if it is safe. No command moves, and zero is always a safe value."""
    payload = read_payload(stream.payload)
    try:
        faults = faults_of_order(payload.npu, read_operations(payload.npu, payload.commands))
        early = {
            fault.offset
            for fault in faults
            if isinstance(fault, DependencyError)
            and (fault.follows_transpose or not only_after_transposes)
        }
    except CommandError:  # Verification finds whatever else is wrong.
        return stream
    if not early:
        return stream
    words, offset, setting = bytearray(payload.commands), 0, 0
    for command in read_commands(payload.commands):
        if command.code == _BLOCK_DEPENDENCY:
            setting = offset
        elif offset in early:
            words[setting : setting + len(_NO_OVERLAP)] = _NO_OVERLAP
        offset += len(command.to_bytes())
    return replace(stream, payload=with_commands(stream.payload, bytes(words)))
