import struct

import pytest

from armsdk.errors import InputError
from armsdk.program.payload import read_payload
from armsdk.spec.npu import Npu

CONFIGURATION = (0x100001, Npu.U55_128.config_word, 0x10060000)


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


GOOD = b"COP1" + words(*CONFIGURATION, 5, 5, 5, 2 << 16 | 2, 0x11, 0xFFFF0000)


def test_fields():
    payload = read_payload(GOOD)
    assert (payload.npu, payload.config_word, payload.id_word) == (Npu.U55_128, *CONFIGURATION[1:])
    assert (payload.commands_offset, payload.commands) == (32, words(0x11, 0xFFFF0000))


def test_the_length_has_24_bits():
    commands = bytes(4 * 0x10003)
    payload = b"COP1" + words(*CONFIGURATION, 3 << 16 | 1 << 8 | 2) + commands
    assert read_payload(payload).commands == commands


def test_every_truncation_is_refused():
    for size in range(len(GOOD)):
        with pytest.raises(InputError, match="damaged"):
            read_payload(GOOD[:size])


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (b"COP2" + GOOD[4:], "COP2 format"),
        (b"COP1" + words(9), "driver action 9 at byte 4"),
        (b"COP1" + words(2), "which NPU"),
        (b"COP1" + words(1, 0x30000008, 0, 2), "0x30000008 names no known NPU"),
        (GOOD + GOOD[4:], "more driver actions"),
    ],
)
def test_other_payloads_are_refused_with_the_reason(payload, message):
    with pytest.raises(InputError, match=message):
        read_payload(payload)
