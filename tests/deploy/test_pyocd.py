"""The pyocd runner with the real pyOCD, on a stand-in probe. No USB device is looked for."""

import sys
import threading

import pytest
from pyocd.core.exceptions import ProbeError
from pyocd.probe.aggregator import DebugProbeAggregator

from armsdk.deploy import UnavailableError
from armsdk.errors import DeviceError, InputError, MissingToolError
from armsdk.sim.image import read_image
from tests.deploy.bench import (
    boot,
    check_adder,
    in_background,
    open_connection,
    pty,
    relay,
    with_memory,
)
from tests.deploy.stand_in_probe import StandInProbe

pytestmark = pytest.mark.xdist_group("adder")

SP, PC, XPSR = 13, 15, 16
DEMCR = 0xE000_EDFC


@pytest.fixture(autouse=True)
def probes(monkeypatch):
    plugged = []

    def find(unique_id=None):
        return [probe for probe in plugged if (unique_id or "") in probe.unique_id]

    monkeypatch.setattr(DebugProbeAggregator, "get_all_connected_probes", find)
    return plugged


def through_pyocd(firmware, folder, port="loop://", **settings):
    return open_connection(firmware, folder, runner="pyocd", port=port, timeout=120, **settings)


def test_what_pyocd_loads_through_the_chosen_probe_runs(adder_for, tmp_path, probes):
    firmware, started = adder_for("corstone-320"), threading.Event()
    image = read_image(firmware.elf, firmware.board)
    starts = {firmware.board.memory[segment.memory].start for segment in image.segments}
    probe = StandInProbe("B222", on_start=started.set)
    probes += [StandInProbe("A111"), probe]

    def run_board(stopping):
        while not started.wait(0.02):
            if stopping():
                return
        contents = {start: probe.memory(start, 16 << 10) for start in starts}
        with boot(with_memory(firmware, tmp_path, contents)) as simulator:

            def once_pyocd_has_left(data):
                simulator.counter.control.write(0, probe.words[DEMCR])
                return data

            relay(simulator, uart, stopping, inward=once_pyocd_has_left)

    with (
        pty() as (uart, port),
        in_background(run_board),
        through_pyocd(firmware, tmp_path, port, probe="B2") as connection,
    ):
        assert check_adder(connection).cpu_cycles > 0
    assert probe.words[DEMCR] == 0
    assert [probe.registers[r] for r in (SP, PC, XPSR)] == [
        image.stack_pointer,
        image.entry,
        1 << 24,
    ]
    assert not probe.is_open


def test_memory_that_does_not_take_the_image_is_noticed(adder, tmp_path, probes):
    probes.append(StandInProbe("A111", read_only=range(0x7000_0000, 0x8000_0000)))
    with pytest.raises(DeviceError, match="Memory ddr did not read back"):
        through_pyocd(adder, tmp_path)


def test_a_failing_probe_is_a_device_error(adder, tmp_path, probes, monkeypatch):
    def fail(*_):
        raise ProbeError("USB went away")

    probes.append(StandInProbe("A111"))
    monkeypatch.setattr(StandInProbe, "open", fail)
    with pytest.raises(DeviceError, match="pyOCD could not start the image: USB went away"):
        through_pyocd(adder, tmp_path)


def test_no_probe_or_several(adder, tmp_path, probes):
    with pytest.raises(UnavailableError, match="finds no debug probe"):
        through_pyocd(adder, tmp_path)
    probes += [StandInProbe("A111"), StandInProbe("B222")]
    with pytest.raises(UnavailableError, match="with the ID C3"):
        through_pyocd(adder, tmp_path, probe="C3")
    with pytest.raises(InputError, match="--probe: A111, B222"):
        through_pyocd(adder, tmp_path)


def test_an_unknown_target_type(adder, tmp_path, probes):
    probes.append(StandInProbe("A111"))
    with pytest.raises(InputError, match="--pyocd-target: Target type nonesuch not recognized"):
        through_pyocd(adder, tmp_path, pyocd_target="nonesuch")


def test_without_the_extra(adder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyocd", None)
    with pytest.raises(MissingToolError, match=r"armsdk\[pyocd\]"):
        through_pyocd(adder, tmp_path)
