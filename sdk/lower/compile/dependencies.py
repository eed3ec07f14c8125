"""Takes back the overlaps of operations that Vela allows and that are not safe."""

from dataclasses import replace

from armsdk.npu.errors import CommandError, DependencyError
from armsdk.npu.ordering import check_order
from armsdk.npu.sequencer import read_operations
from armsdk.program.commands import Command, read_commands
from armsdk.program.payload import read_payload, with_commands
from armsdk.program.stream import Stream

DEPENDENCY_REPAIR = (
    "An operation could read a block before it was written: made it wait for the one before"
)
_BLOCK_DEPENDENCY = 0x12F


def safely_ordered(stream: Stream) -> Stream:
    """The very same stream if it is safe. No command moves, and zero is always a safe value."""
    while True:
        payload = read_payload(stream.payload)
        try:
            check_order(payload.npu, read_operations(payload.npu, payload.commands))
        except DependencyError as error:
            before = list(read_commands(payload.commands[: error.offset]))
            last = max(i for i, command in enumerate(before) if command.code == _BLOCK_DEPENDENCY)
            before[last] = Command(_BLOCK_DEPENDENCY, 0)
            commands = b"".join(map(Command.to_bytes, before)) + payload.commands[error.offset :]
            stream = replace(stream, payload=with_commands(stream.payload, commands))
        except CommandError:  # Verification finds whatever else is wrong.
            return stream
        else:
            return stream
