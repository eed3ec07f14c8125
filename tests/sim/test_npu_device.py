"""The NPU's register window, driven from the host by the documented offsets."""

import contextlib
import itertools

import numpy as np
import pytest
from msgspec.structs import replace

from armsdk.boards import load_board
from armsdk.boards.timing import memory_timings
from armsdk.errors import DeviceError
from armsdk.npu import NotModelledError
from armsdk.npu.timing import Memories, estimate_stream
from armsdk.program.payload import read_payload
from armsdk.program.vela_npz import read_vela_npz
from armsdk.sim.image import read_image
from armsdk.sim.npu_device import NpuDevice
from armsdk.sim.qemu import launch
from armsdk.spec.npu import MemoryMode, Npu
from tests.npu.helpers import patched
from tests.sim.helpers import BOARD, IDLE, compile_program

ID, STATUS, CMD, RESET, QBASE, QREAD, QCONFIG, QSIZE, PROT = 0, 4, 8, 12, 16, 24, 28, 32, 36
CONFIG, REGIONCFG, MEM_ATTR, BASEP = 0x28, 0x3C, 0x40, 0x80
RUNNING, IRQ, BUS_ERROR, PARSE_ERROR, ENDED = 0x01, 0x02, 0x04, 0x10, 0x20
COMMANDS, WEIGHTS, SCRATCH = 0x7000_0000, 0x7010_0000, 0x3100_0000

pytestmark = pytest.mark.xdist_group("npu_device")


@pytest.fixture(scope="module")
def qemu(tmp_path_factory):
    image = read_image(compile_program(tmp_path_factory.mktemp("idle"), IDLE), BOARD)
    with launch(image) as machine:
        machine.boot_from(image.vectors)
        ticks = itertools.count(step=1 << 24)  # The CPU is halted, so its own clock stands.
        machine.now = lambda: next(ticks)
        yield machine


class Job:
    def __init__(self, qemu, case, board=BOARD):
        self.qemu = qemu
        self.stream = read_vela_npz(case / "case.npz")
        payload = read_payload(self.stream.payload)
        self.commands = payload.commands
        self.npu = NpuDevice(qemu, board, payload.npu)
        with contextlib.closing(np.load(case / "case.npz")) as arrays:
            data, self.expected = arrays["input_0"].tobytes(), arrays["expected_0"].tobytes()
        qemu.write(COMMANDS, self.commands)
        qemu.write(WEIGHTS, self.stream.constants)
        qemu.write(SCRATCH, bytes(self.stream.scratch_size))
        qemu.write(SCRATCH + self.stream.inputs[0].offset, data)

    def run(self, changes=()):
        registers = {QBASE: COMMANDS, QSIZE: len(self.commands), QCONFIG: 2, REGIONCFG: 0x13}
        registers |= {BASEP: WEIGHTS, BASEP + 8: SCRATCH, MEM_ATTR + 8: 4, MEM_ATTR + 12: 4}
        for offset, value in (registers | dict(changes) | {CMD: 1}).items():
            self.npu.write(offset, value)
        return self.npu.read(STATUS) & 0xFFFF

    def output(self):
        return self.qemu.read(SCRATCH + self.stream.outputs[0].offset, len(self.expected))


@pytest.mark.parametrize(
    ("npu", "id_word", "size"),
    [
        (Npu.U55_32, 0x10104201, 4096),
        (Npu.U65_512, 0x10066001, 4096),
        (Npu.U85_256, 0x20007001, 8192),
    ],
)
def test_identity_and_reset(qemu, npu, id_word, size):
    device = NpuDevice(qemu, BOARD, npu)
    for offset in ID, CONFIG, STATUS, QSIZE:
        device.write(offset, 0x55)
    assert [device.read(r) for r in (ID, CONFIG, STATUS, QSIZE)] == [
        id_word,
        npu.config_word,
        0,
        0x55,
    ]
    device.write(RESET, 1)
    assert [device.read(r) for r in (PROT, CMD, QSIZE)] == [1, 0xC, 0]
    assert len(device.window) == size


def test_a_job_gives_the_published_output_and_an_interrupt(qemu, outside, monkeypatch):
    levels = []
    monkeypatch.setattr(qemu, "set_irq", lambda *line: levels.append(line))
    job = Job(qemu, outside / "tiny_cnn_u55_128")
    assert job.run() == ENDED | IRQ
    assert job.output() == job.expected
    assert job.npu.read(QREAD) == len(job.commands)
    job.npu.write(CMD, 2)
    assert job.npu.read(STATUS) == 0xFFFF << 16 | ENDED  # With the stop command's mask.
    assert levels == [(56, False), (56, True), (56, False)]


def test_a_job_takes_the_estimated_time_and_shows_nothing_before(qemu, outside, monkeypatch):
    job = Job(qemu, outside / "tiny_cnn_u55_128")
    memories = Memories.of(memory_timings(BOARD), MemoryMode.SHARED_SRAM)
    start, cycles = (1 << 32) - 100, estimate_stream(job.stream, memories).cycles
    monkeypatch.setattr(qemu, "now", lambda: start)
    before = job.output()
    assert job.run() == RUNNING
    monkeypatch.setattr(qemu, "now", lambda: (start + cycles - 1) % (1 << 32))
    assert (job.npu.read(STATUS), job.output()) == (RUNNING, before)
    monkeypatch.setattr(qemu, "now", lambda: (start + cycles) % (1 << 32))
    assert (job.npu.read(STATUS) & 0xFFFF, job.output()) == (ENDED | IRQ, job.expected)


def test_a_reset_cuts_a_job_off(qemu, outside, monkeypatch):
    job = Job(qemu, outside / "tiny_cnn_u55_128")
    before = job.output()
    with monkeypatch.context() as patch:
        patch.setattr(qemu, "now", lambda: 0)
        assert job.run() == RUNNING
        job.npu.write(RESET, 1)
    assert (job.npu.read(STATUS), job.output()) == (0, before)


def test_a_stream_without_its_waits_stops_the_simulator(qemu, outside):
    job = Job(qemu, outside / "kws_micronet_m_u55_128")
    job.commands = read_payload(patched(job.stream, dma_wait=lambda _: 1).payload).commands
    qemu.write(COMMANDS, job.commands)
    with pytest.raises(DeviceError, match="lacks a DMA wait"):
        job.run()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({BASEP + 8: 0x3000_0000}, "Region 1 is at 0x30000000 in dtcm, which the sram port"),
        ({BASEP + 8: 0x3120_0000}, "Region 1 is at 0x31200000, outside the memories"),
        ({BASEP + 8: 0x311F_FFF0}, "of region 1, which has 16 bytes"),
        ({BASEP + 8: SCRATCH + 8}, "not a multiple of 16"),
        ({BASEP + 8: 0x7020_0000, REGIONCFG: 0x0F}, "of region 1, which is read-only"),
        ({BASEP: 0}, "Region 0 is at 0x00000000, outside"),
        ({REGIONCFG: 0x10}, "Region 0 is at 0x70100000 in ddr, which the sram port"),
        ({REGIONCFG: 0x1B}, "Region 1 is at 0x31000000 in isram, which the external port"),
        ({QCONFIG: 0}, "The command stream is at 0x70000000 in ddr, which the sram port"),
        ({QSIZE: 0x2000_0000}, "The command stream is at 0x70000000, outside"),
    ],
)
def test_an_address_out_of_reach_is_a_bus_error(qemu, outside, changes, reason):
    job = Job(qemu, outside / "tiny_cnn_u55_128")
    assert job.run(changes) == BUS_ERROR | IRQ
    assert reason in job.npu.failure


def test_a_u85_picks_its_ports_by_memory_attribute(qemu, outside):
    job = Job(qemu, outside / "kws_cnn_small_u85_256", load_board("corstone-320"))
    assert job.run({MEM_ATTR + 12: 0}) == BUS_ERROR | IRQ
    assert job.run({BASEP + 4: 1}) == BUS_ERROR | IRQ
    assert job.run({BASEP + 4: 0, MEM_ATTR + 4: 4, REGIONCFG: 0x01}) == ENDED | IRQ
    assert job.output() == job.expected


def test_a_memory_that_the_npu_sees_elsewhere(qemu, outside):
    memory = BOARD.memory | {"isram": replace(BOARD.sram, npu_start=0x5080_0000)}
    job = Job(qemu, outside / "tiny_cnn_u55_128", replace(BOARD, memory=memory))
    assert job.run() == BUS_ERROR | IRQ
    assert "the CPU's address for isram" in job.npu.failure
    assert job.run({BASEP + 8: 0x5080_0000}) == ENDED | IRQ
    assert job.output() == job.expected


def test_an_irq_command_interrupts_a_job_that_goes_on(qemu, outside):
    job = Job(qemu, outside / "tiny_cnn_u55_128")
    job.commands = bytes.fromhex("01000400") + job.commands[:-2] + bytes.fromhex("0800")
    qemu.write(COMMANDS, job.commands)
    assert job.run() == RUNNING | IRQ
    job.npu.write(CMD, 4 << 16 | 2)
    assert job.npu.read(STATUS) == 8 << 16 | ENDED | IRQ
    assert job.output() == job.expected


@pytest.mark.parametrize(
    ("case", "pmu", "counters"),
    [("tiny_cnn_u55_128", 0x180, 4), ("kws_cnn_small_u85_256", 0x1180, 8)],
)
def test_the_counters_act_as_documented(qemu, outside, case, pmu, counters):
    job = Job(qemu, outside / case)
    control, enable, disable, overflow, clear_overflow = range(pmu, pmu + 20, 4)
    cycles, counts, events = pmu + 0x20, pmu + 0x180, pmu + 0x200

    def after_a_job(changes):
        job.run(changes)
        return [job.npu.read(at) for at in (cycles, counts, counts + 4, counts + 8)]

    assert job.npu.read(control) == counters << 11
    selection = {events: 35, events + 4: 386, events + 8: 391}  # Active; external reads, writes.
    assert after_a_job(selection | {enable: 1 << 31 | 7}) == [0, 0, 0, 0]
    once, active, read_beats, write_beats = after_a_job({control: 1})
    assert (active, write_beats) == (once, 0)
    assert once > 0
    assert 0.9 < read_beats * counters * 2 / len(job.stream.constants) < 1.1  # 8 or 16 bytes.
    assert after_a_job({disable: 2})[2] == read_beats
    assert job.npu.read(enable) == job.npu.read(disable) == 1 << 31 | 5

    job.npu.write(control, 3)
    assert [job.npu.read(at) > 0 for at in (cycles, counts)] == [True, False]
    job.npu.write(control, 5)
    assert (job.npu.read(cycles), job.npu.read(control) & 15) == (0, 1)
    total, active, *_ = after_a_job({counts: 0xFFFF_FFFF})
    assert (active, job.npu.read(overflow)) == (total - 1, 1)
    job.npu.write(clear_overflow, 1)
    assert job.npu.read(overflow) == 0
    job.npu.write(RESET, 1)
    assert job.npu.read(enable) == job.npu.read(cycles) == 0


def test_an_unknown_command_is_a_parse_error_at_its_offset(qemu, outside):
    job = Job(qemu, outside / "tiny_cnn_u55_128")
    qemu.write(COMMANDS, bytes.fromhex("0f010000 ff030000"))
    assert job.run() == PARSE_ERROR | IRQ
    assert job.npu.read(QREAD) == 4


def test_what_is_not_modelled_is_not_passed_off_as_a_device_fault(qemu, outside, monkeypatch):
    def refuse(*_):
        raise NotModelledError("a feature")

    monkeypatch.setattr("armsdk.sim.npu_bus.execute", refuse)
    with pytest.raises(NotModelledError):
        Job(qemu, outside / "tiny_cnn_u55_128").run()
