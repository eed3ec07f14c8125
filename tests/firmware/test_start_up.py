"""What start-up writes to registers that QEMU lacks or ignores, as the simulator records it."""

import pytest
from msgspec.structs import replace

from armsdk.boards import load_board
from armsdk.boards.timing import adapter_timings
from armsdk.errors import InputError
from armsdk.generate import build_firmware
from armsdk.sim.devices import PlainRegisters
from armsdk.spec.npu import Npu
from armsdk.support.resources import BOARDS_DIR
from tests.deploy.bench import boot
from tests.generate.programs import one_delegate

CCR, CPDLPSTATE, SYST_RVR = 0xE000_ED14, 0xE001_E300, 0xE000_E014
# As Arm's ML evaluation kit sets them. It writes the U85's 64 pending reads as 0, no limit.
SRAM = (8, 8, 0, 32, 32, 3999, 1, 4000)
EXTERNAL = {
    Npu.U55_128: (2, 0, 0, 64, 0, 320, 80, 50),
    Npu.U65_256: (24, 12, 0, 500, 250, 4000, 1000, 1172),
    Npu.U85_256: (0, 32, 0, 500, 250, 4000, 1000, 3750),
}


def test_the_cpu_and_the_timing_adapters_of_the_mps4(tmp_path):
    board = load_board("mps4-fi101")
    firmware = build_firmware(one_delegate(Npu.U85_1024), board, tmp_path, tmp_path / "log")
    watched = {at: PlainRegisters(at, 4, {0: 0}) for at in (CCR, SYST_RVR)}
    watched[CPDLPSTATE] = PlainRegisters(CPDLPSTATE, 4, {0: 0x333})
    with boot(firmware, devices=lambda _: list(watched.values())) as simulator:
        assert simulator.read(60)
        adapters = {
            adapter.window.start: tuple(map(adapter.read, (*range(0, 32, 4), 0x28)))
            for adapter in simulator.timing_adapters
        }
    assert watched[CCR].read(0) == 0b1101 << 16  # Low-overhead loops, branch prediction, cache.
    assert watched[CPDLPSTATE].read(0) == 0x010
    assert watched[SYST_RVR].read(0) + 1 == 50_000_000 // 100
    assert adapters == {0x5110_2000: (*SRAM, 1), 0x5110_2400: (*EXTERNAL[Npu.U85_256], 1)}


@pytest.mark.parametrize(
    ("name", "npu", "external_adapter", "clock_hz"),
    [
        ("corstone-300", Npu.U55_128, 0x5810_3200, 32_000_000),
        ("corstone-300", Npu.U65_256, 0x5810_3200, 32_000_000),
        ("corstone-320", Npu.U85_256, 0x5000_6800, 25_000_000),
    ],
)
def test_only_the_fvps_image_has_the_fvps_adapters_and_clock(name, npu, external_adapter, clock_hz):
    board = load_board(name).with_npu(npu)
    assert adapter_timings(board.for_runner("gdb")) == {}  # A port to a chip inherits none.
    assert adapter_timings(board.for_runner("fvp"))[external_adapter] == EXTERNAL[npu]
    assert board.for_runner("fvp").cpu.clock_hz == clock_hz


def test_the_adapters_follow_the_boards_own_vela_configuration():
    board = load_board("corstone-300").for_runner("fvp")
    config = str(BOARDS_DIR / "vendors.ini")
    himax = replace(board.npu, vela_config=config, system_config="Himax_WiseEye2")
    sram, flash = adapter_timings(replace(board, npu=himax)).values()
    assert (sram.read_latency, flash.read_latency, flash.bandwidth_cap) == (16, 64, 6)
    with pytest.raises(InputError, match="cannot be read from Nonesuch"):
        adapter_timings(replace(board, npu=replace(himax, system_config="Nonesuch")))
