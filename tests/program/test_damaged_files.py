"""Seeded mutations of good files: each is read or refused, and nothing else happens."""

import contextlib
import random
import struct
import tracemalloc

import pytest

from armsdk.errors import InputError
from armsdk.generate.kernels import bind_kernel
from armsdk.memory.fusion import fuse_conversions
from armsdk.program.bundled import read_bundle
from armsdk.program.flatbuffer import MAX_FILE_SIZE, Flatbuffer
from armsdk.program.reader import read_program
from tests.program.exports import (
    VIEWS_INPUTS,
    Streaming,
    Views,
    bundle,
    delegated,
    export,
    views_export,
)

pytestmark = pytest.mark.xdist_group("reader")

EDGES = [0, 1, 2, 4, 5, 16, 0xFF, 0xFFFF, 0x10000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]


def read_and_bind(data):
    for call in fuse_conversions(read_program(data)).kernels:
        bind_kernel(call, "step")


@pytest.fixture(scope="module")
def files():
    outputs = [output.detach() for output in Views()(*VIEWS_INPUTS)]
    state = export(Streaming(), (VIEWS_INPUTS[0][:4].clone(), VIEWS_INPUTS[1][1:].clone()))
    return {
        "kernels": (views_export().buffer, read_and_bind),
        "state": (state.buffer, read_and_bind),
        "delegate": (delegated(extract_delegate_segments=True), read_and_bind),
        "bundle": (bundle(views_export(), [(VIEWS_INPUTS, outputs)]), read_bundle),
    }


def mutate(rng, original):
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) - 4)
        match rng.randrange(4):
            case 0:
                data[at] ^= 1 << rng.randrange(8)
            case 1:
                data[at] = rng.randrange(256)
            case 2:
                struct.pack_into("<I", data, at & ~3, rng.choice(EDGES))
            case 3:
                source = rng.randrange(len(data) - 4) & ~3
                data[at & ~3 : (at & ~3) + 4] = data[source : source + 4]
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


@pytest.mark.parametrize("count", [500, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["kernels", "state", "delegate", "bundle"])
def test_only_input_errors(files, kind, count):
    original, read = files[kind]
    read(original)
    rng, refused = random.Random(count), 0
    for _ in range(count):
        try:
            read(mutate(rng, original))
        except InputError:
            refused += 1
    assert 0 < refused < count


def test_memory_stays_bounded(files):
    rng = random.Random(0)
    tracemalloc.start()
    try:
        for kind in ("state", "delegate") * 100:
            with contextlib.suppress(InputError):
                read_program(mutate(rng, files[kind][0]))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 << 20


def test_parts_that_share_their_bytes_cannot_multiply_the_work():
    file = Flatbuffer(b"\0\0\0\0ET12" + bytes(100_000), b"ET12", ".pte")
    with pytest.raises(InputError, match="overlap"):
        [file.copy(0, 100_000) for _ in range(20)]
    with pytest.raises(InputError, match="too many"):
        [file.unpack("B", 0, 100_000) for _ in range(20)]


@pytest.mark.parametrize("data", [b"", b"PK\x03\x04 an archive", b"\0\0\0\0ET99"])
def test_other_files_are_named_as_such(data):
    with pytest.raises(InputError, match=r"not a \.pte"):
        read_program(data)


def test_the_size_limit():
    with pytest.raises(InputError, match=r"limit is 256\.00 MiB"):
        read_program(bytes(MAX_FILE_SIZE + 1))
