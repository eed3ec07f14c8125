"""The frame format on both sides, and the firmware's parser under sanitizers."""

import collections
import random
import struct
import subprocess
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armsdk.deploy.frames import VERSION, Frame, FrameDecoder, FrameKind
from armsdk.deploy.replies import Refusal
from armsdk.errors import DeviceError
from tests.deploy.lab import HOST, INPUT_SIZES, RUNNER, compile_runner, open_lab

WORDS = st.integers(0, 0xFFFF_FFFF)
BODIES = st.lists(st.sampled_from(b"\xc0\xdb\xdc\xdd\x00\x04")).map(bytes) | st.binary()
EDGES = (0, 1, 2, 3, 4, 5, 6, 699, 700, 701, 899, 900, 901, 2**31, 2**32 - 900, 2**32 - 1)


def test_the_wire_format_is_the_documented_one():
    wire = bytes.fromhex("c0 01 01 dbdc dbdd 0201 01000000 5de84500 c0")
    assert Frame(FrameKind.HELLO, 0x0102DBC0, 1).encode() == wire


@given(st.builds(Frame, st.integers(0, 255), WORDS, WORDS, BODIES), st.binary(), st.integers(0, 99))
def test_a_frame_is_found_after_any_noise_however_it_is_cut(frame, noise, cut):
    stream, decoder = noise + frame.encode(), FrameDecoder()
    assert (decoder.feed(stream[:cut]) + decoder.feed(stream[cut:]))[-1] == frame


def test_neither_side_accepts_a_frame_with_one_bit_flipped(device):
    wire = Frame(FrameKind.HELLO, 7, 1, b"\xc0body\xdb").encode()
    for bit in range(8, 8 * (len(wire) - 1)):
        damaged = (int.from_bytes(wire) ^ 1 << bit).to_bytes(len(wire))
        assert not any(isinstance(item, Frame) for item in FrameDecoder().feed(damaged))
        device.power_on()
        assert {reply.kind for reply in FrameDecoder().feed(device.feed(damaged))} == {
            FrameKind.RESEND
        }


def test_endless_noise_does_not_pile_up():
    decoder = FrameDecoder()
    for _ in range(100):
        decoder.feed(b"x" * 1000)
        assert len(decoder.pending) < 10_000


def ask(device, *request, **options):
    replies = FrameDecoder().feed(device.feed(Frame(*request, **options).encode()))
    return [(reply.kind, reply.body) for reply in replies if reply.kind != FrameKind.RESEND]


def refused(reason):
    return [(FrameKind.REFUSED, bytes([reason]))]


def test_the_firmware_keeps_requests_in_order(device):
    device.power_on()
    read = struct.pack("<3I", 0, 0, 1)
    crc = struct.pack("<I", zlib.crc32(b"\xa5" * INPUT_SIZES[0] + bytes(INPUT_SIZES[1])))
    assert ask(device, FrameKind.PREPARE, 9, 1) == refused(Refusal.NO_SESSION)
    ask(device, FrameKind.HELLO, 9, 2)
    ask(device, FrameKind.RESET, 9, 3, bytes(4))
    assert ask(device, FrameKind.RUN, 9, 4, crc) == refused(Refusal.OUT_OF_ORDER)
    ask(device, FrameKind.PREPARE, 9, 5)
    ask(device, FrameKind.WRITE, 9, 6, struct.pack("<2I", 1, 0) + bytes(5))
    assert ask(device, FrameKind.READ, 9, 7, read) == refused(Refusal.OUT_OF_ORDER)
    assert ask(device, FrameKind.RUN, 9, 8, bytes(4)) == refused(Refusal.INPUTS_DIFFER)
    assert device.runs.value == 0
    assert ask(device, FrameKind.RUN, 9, 9, crc) == ask(device, FrameKind.RUN, 9, 9, crc)
    assert ask(device, FrameKind.READ, 9, 10, read)[0][0] == FrameKind.REPLY
    assert ask(device, FrameKind.RUN, 9, 9, crc) == []
    assert ask(device, FrameKind.RUN, 9, 11, crc) == refused(Refusal.OUT_OF_ORDER)
    assert device.runs.value == 1
    ask(device, FrameKind.PREPARE, 9, 12)
    assert ask(device, FrameKind.READ, 9, 13, read) == refused(Refusal.OUT_OF_ORDER)


def test_each_side_notices_another_version(device, monkeypatch):
    connection, _ = open_lab(device)
    assert ask(device, FrameKind.HELLO, 9, 1, version=VERSION + 1) == refused(Refusal.MALFORMED)
    monkeypatch.setattr("armsdk.deploy.channel.VERSION", VERSION + 1)
    with pytest.raises(DeviceError, match="speaks protocol version 1, and this armsdk version 2"):
        connection.reset()


def hostile_stream(rng, count):
    """Mostly frames with a right CRC, so that the checks behind the parser are reached too."""
    stream = bytearray()
    zero_crc = struct.pack("<I", zlib.crc32(b"\xa5" * INPUT_SIZES[0] + bytes(INPUT_SIZES[1])))
    for start in range(0, count, 20):
        opening = [
            (FrameKind.HELLO, b""),
            (FrameKind.RESET, bytes(4)),
            (FrameKind.PREPARE, b""),
            (FrameKind.WRITE, struct.pack("<2I", 1, 0) + bytes(INPUT_SIZES[1])),
            (FrameKind.RUN, zero_crc),
        ][: rng.randint(3, 5)]
        for number, (kind, body) in enumerate(opening, start):
            stream += Frame(kind, 1, number, body).encode()
        for number in range(start + len(opening), start + 20):
            words = struct.pack("<3I", rng.choice(EDGES[:3]), rng.choice(EDGES), rng.choice(EDGES))
            size = rng.choice([12, 12, 12, 8, rng.randrange(16), rng.randrange(515, 525), 1100])
            kind = rng.choice(
                [FrameKind.WRITE, FrameKind.READ] * 8 + [rng.randrange(8), rng.randrange(256)]
            )
            wire = bytearray(Frame(kind, 1, number, (words + rng.randbytes(size))[:size]).encode())
            if rng.random() < 0.25:
                place = rng.randrange(len(wire))
                junk = rng.choice([b"", b"\xdb", b"\xc0", b"\xdb" * 600, rng.randbytes(9)])
                wire[place : place + rng.randrange(3)] = junk
            stream += wire
    return stream


@pytest.mark.parametrize("count", [40_000, pytest.param(2_000_000, marks=pytest.mark.slow)])
def test_the_firmware_survives_hostile_frames_under_sanitizers(tmp_path, count):
    sanitize = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    program = compile_runner(
        tmp_path / "runner", *sanitize, RUNNER / "runner.c", HOST / "stdio_uart.c"
    )
    kinds = collections.Counter()
    for seed in range(count // 40_000):
        stream = hostile_stream(random.Random(seed), 40_000)
        result = subprocess.run([program], input=stream, capture_output=True, timeout=300)
        assert (result.returncode, result.stderr.decode()) == (0, "")
        for reply in FrameDecoder().feed(result.stdout):
            kinds[reply.kind, reply.body[0] if reply.kind == FrameKind.REFUSED else None] += 1
    for reached in (
        (FrameKind.REPLY, None),
        (FrameKind.RESEND, None),
        (FrameKind.REFUSED, Refusal.MALFORMED),
        (FrameKind.REFUSED, Refusal.OUT_OF_ORDER),
    ):
        assert kinds[reached] > count // 20
