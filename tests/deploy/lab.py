"""The real C runner, built for the host, behind a bad cable in simulated time."""

import contextlib
import ctypes
import io
import random
import subprocess
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from armsdk.boards import load_board
from armsdk.deploy import Connection, SimSettings
from armsdk.deploy.launch import Launch, Started
from armsdk.deploy.links import Link
from armsdk.deploy.log import DeviceLog
from armsdk.errors import DeviceError
from armsdk.support.resources import FIRMWARE_DIR

HOST = Path(__file__).parent / "host"
RUNNER = FIRMWARE_DIR / "runner"
HASH = bytes([0xAB, 0xC0, 0xDB]).ljust(32, b"\0")
INPUT_SIZES, OUTPUT_SIZES = (700, 5), (900, 3)
BYTE_SECONDS = 10 / 115200
TIMEOUT = 30
LOG = Path("device.log")


class Behaviour(IntEnum):
    WORKS = 0
    DOES_NOTHING = 1
    FAULTS = 2
    NPU_HANGS = 3
    CPU_HANGS = 4


def compile_runner(output, *arguments):
    flags = ["-std=gnu99", "-O1", "-g", "-Wall", "-Wextra", "-Werror"]
    includes = [f"-I{FIRMWARE_DIR / 'include'}", f"-I{RUNNER}"]
    sources = [HOST / "model.c", RUNNER / "frame.c"]
    subprocess.run(["gcc", *flags, *includes, *sources, *arguments, "-o", output], check=True)
    return output


def random_inputs(rng):
    return [rng.randbytes(size) for size in INPUT_SIZES]


def right_outputs(inputs, state=0):
    data, key = (np.resize(np.frombuffer(part, np.uint8), OUTPUT_SIZES[0]) for part in inputs)
    return (3 * data + key + np.uint8(state)).tobytes(), bytes([state] * OUTPUT_SIZES[1])


class HostDevice:
    def __init__(self, folder):
        library = compile_runner(folder / "device.so", "-shared", "-fPIC", HOST / "device.c")
        self._library = ctypes.CDLL(str(library))
        self._sent = ctypes.addressof(ctypes.c_uint8.in_dll(self._library, "sent"))
        self.behaviour, self.stateful, self.runs = (
            ctypes.c_int.in_dll(self._library, name) for name in ("behaviour", "stateful", "runs")
        )

    def power_on(self, stateful=False):
        self.behaviour.value, self.stateful.value, self.runs.value = Behaviour.WORKS, stateful, 0
        self.restart()

    def restart(self):
        self._library.restart()

    def feed(self, data):
        return ctypes.string_at(self._sent, self._library.feed(data, len(data)))


@dataclass
class Faults:
    banner: bytes = b""
    boot_seconds: float = 0
    drop: float = 0  # For each byte, in both directions.
    corrupt: float = 0
    insert: float = 0
    lose_reply: float = 0  # For each write of the host.
    replay_reply: float = 0  # An earlier reply comes again, ahead of the new one.
    replay_request: float = 0
    latency: float = 0.001
    drain_seconds: float = 0  # How long the device takes to empty its one-byte buffer.
    restart_at: tuple[int, ...] = ()  # Counted in writes of the host.
    unplug_at: int | None = None
    echo: bool = False
    chatter: bytes = b""  # Fills every silence.


class Cable(Link):
    def __init__(self, device, faults, rng):
        self.device, self.faults, self.rng = device, faults, rng
        self.now = 0.0
        self.writes = 0
        self.requests, self.replies = [], []
        self._arrivals = [(0, faults.banner)] if faults.banner else []
        self._buffer_free = 0.0

    def clock(self):
        return self.now

    def pause(self, seconds):
        self.now += seconds

    def read(self, timeout):
        assert self.now < 100 * TIMEOUT, "the host hangs"
        if self._arrivals and self._arrivals[0][0] <= self.now + timeout:
            time, data = self._arrivals.pop(0)
            self.now = max(self.now, time) + len(data) * BYTE_SECONDS
            return data
        self.now += min(timeout, 0.01) if self.faults.chatter else timeout
        return self.faults.chatter

    def write(self, data):
        faults, rng = self.faults, self.rng
        self.writes += 1
        if faults.unplug_at is not None and self.writes >= faults.unplug_at:
            raise DeviceError("Lost the port.")
        if self.writes in faults.restart_at:
            self.device.restart()
            self._deliver(faults.banner)
        if faults.echo:
            self._deliver(data)
        if len(data) > 1:  # A whole frame, and not one byte of a slowed one.
            self.requests.append(data)
            if rng.random() < faults.replay_request:
                data = rng.choice(self.requests[-4:]) + data
        received = self._through_one_byte_buffer(self._damage(data))
        if self.now < faults.boot_seconds:
            return
        if reply := self.device.feed(received):
            self.replies.append(reply)
            if rng.random() < faults.replay_reply:
                self._deliver(rng.choice(self.replies))
            if rng.random() >= faults.lose_reply:
                self._deliver(self._damage(reply))

    def _deliver(self, data):
        cut = self.rng.randint(0, len(data))
        for part in filter(None, (data[:cut], data[cut:])):
            self._arrivals.append((self.now + self.faults.latency, part))

    def _through_one_byte_buffer(self, data):
        if not self.faults.drain_seconds:
            self.now += len(data) * BYTE_SECONDS
            return data
        kept = bytearray()
        for byte in data:
            self.now += BYTE_SECONDS
            if self.now >= self._buffer_free:
                kept.append(byte)
                self._buffer_free = self.now + self.faults.drain_seconds
        return bytes(kept)

    def _damage(self, data):
        faults, rng = self.faults, self.rng
        rates = faults.drop, faults.corrupt, faults.insert
        damaged = bytearray(data)
        position = 0
        while any(rates) and (position := position + int(rng.expovariate(sum(rates)))) < len(
            damaged
        ):
            other = rng.choice([0xC0, 0xDB, rng.randrange(256)])
            choices = [[], [other], [other, damaged[position]]]
            damaged[position : position + 1] = rng.choices(choices, rates)[0]
            position += 1
        return bytes(damaged)


def open_lab(device, faults=None, *, seed=0, stateful=False, build_hash=HASH):
    """Power the device on, and return a connection that has not yet spoken, with its cable."""
    device.power_on(stateful)
    cable = Cable(device, faults or Faults(), random.Random(seed))
    inputs, outputs = (
        [SimpleNamespace(tensor=SimpleNamespace(size=size), method="forward") for size in sizes]
        for sizes in (INPUT_SIZES, OUTPUT_SIZES)
    )
    program = SimpleNamespace(inputs=inputs, outputs=outputs, has_state=stateful, delegates=[1])
    program.methods, program.only = (), lambda method: program
    firmware = SimpleNamespace(
        program=program, build_hash=build_hash.hex(), board=_BOARD, elf="firmware.elf"
    )
    image = SimpleNamespace(locate=hex)
    job = Launch(firmware, image, SimSettings(), TIMEOUT, DeviceLog(io.StringIO()))
    return Connection(job, Started(cable), LOG, contextlib.ExitStack()), cable


_BOARD = load_board("corstone-300")
