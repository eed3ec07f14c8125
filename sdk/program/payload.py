"""The driver payload: Vela's header, which names the NPU, and the command words after it."""

import struct
from dataclasses import dataclass

from armsdk.errors import InputError
from armsdk.spec.npu import Npu

_MAGIC = b"COP1"
_WORD = 4

# The low byte of a header word names a driver action.
_CONFIGURATION = 1
_COMMANDS = 2
_FILLER = 5


@dataclass(frozen=True)
class Payload:
    """A command stream and the NPU that it was compiled for."""

    npu: Npu
    config_word: int
    id_word: int
    commands: bytes
    commands_offset: int  # Bytes from the start of the payload.


def read_payload(payload: bytes) -> Payload:
    """Take a COP1 payload apart. Raises InputError if it is anything else."""
    if payload[:_WORD] == b"COP2":
        raise InputError(
            "The driver payload is in the COP2 format, which is not supported. "
            "Compile with Vela's --cop-format COP1 and without --separate-io-regions."
        )
    if payload[:_WORD] != _MAGIC:
        raise _damaged("it does not start with COP1")

    configuration: tuple[int, int] | None = None
    offset = _WORD
    while True:
        word = _word_at(payload, offset)
        offset += _WORD
        action = word & 0xFF
        if action == _COMMANDS:
            break
        if action == _CONFIGURATION:
            configuration = _word_at(payload, offset), _word_at(payload, offset + _WORD)
            offset += 2 * _WORD
        elif action != _FILLER:
            raise _damaged(f"driver action {action} at byte {offset - _WORD} is unknown")

    if configuration is None:
        raise _damaged("it does not say which NPU it is for")
    config_word, id_word = configuration
    npu = Npu.from_config_word(config_word)
    if npu is None:
        raise _damaged(f"its configuration word {config_word:#010x} names no known NPU")

    size = _WORD * ((word >> 8 & 0xFF) << 16 | word >> 16)
    commands = payload[offset : offset + size]
    if len(commands) < size:
        raise _damaged(f"it announces {size} bytes of commands and holds {len(commands)}")
    if payload[offset + size :].strip(bytes([0, _FILLER])):
        raise _damaged("more driver actions follow its commands")
    return Payload(npu, config_word, id_word, commands, offset)


def with_commands(payload: bytes, commands: bytes) -> bytes:
    """The same header before other command words."""
    high, low = divmod(len(commands) // _WORD, 1 << 16)
    header = payload[: read_payload(payload).commands_offset - _WORD]
    return header + struct.pack("<BBH", _COMMANDS, high, low) + commands


def _word_at(payload: bytes, offset: int) -> int:
    if offset + _WORD > len(payload):
        raise _damaged("it ends before its commands")
    return int(struct.unpack_from("<I", payload, offset)[0])


def _damaged(reason: str) -> InputError:
    return InputError(f"The driver payload is damaged: {reason}. Compile the model again.")
