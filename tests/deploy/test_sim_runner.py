"""Generated firmware on the simulator, through the real driver and protocol."""

import dataclasses
import time

import numpy as np
import pytest

from armsdk.boards import load_board
from armsdk.deploy import SimSettings, connect
from armsdk.errors import DeviceError
from armsdk.generate import build_firmware
from armsdk.npu import NotModelledError
from armsdk.npu.operations import Interrupt
from armsdk.program.plan import Buffer, DelegateCall, Port, Program, Tensor
from armsdk.program.vela_npz import read_vela_npz
from armsdk.sim import npu_bus
from armsdk.sim.qemu import Qemu
from armsdk.spec.npu import MemoryMode, Npu
from tests.deploy.bench import INPUTS, check_adder, open_connection, patched
from tests.sim.helpers import let_each_call_take_an_hour

pytestmark = pytest.mark.xdist_group("adder")

UDF, SPIN = bytes.fromhex("00de"), bytes.fromhex("fee7")


@pytest.mark.parametrize("board", ["corstone-300", "corstone-320"])
def test_one_image_serves_many_inputs_and_resets_its_state(adder_for, tmp_path, board):
    with open_connection(adder_for(board), tmp_path) as connection:
        first = check_adder(connection, 1)
        connection.reset()
        last = check_adder(connection, 3)
    connection.close()
    assert (last.npu_cycles, last.cpu_cycles) == (None, None)
    assert 100 < last.cpu_instructions == first.cpu_instructions < 5000
    assert (tmp_path / "device.log").read_text().count("> WRITE") == 4 * 2  # The small inputs.


def test_a_stream_from_elsewhere_gives_its_published_output(outside, tmp_path):
    case = outside / "kws_micronet_m_u65_256" / "case.npz"
    stream = read_vela_npz(case)
    x, y = (
        Tensor(Buffer(index, tensor.size), np.dtype(np.int8), (tensor.size,), (0,))
        for index, tensor in enumerate(stream.inputs + stream.outputs)
    )
    mode = MemoryMode.DEDICATED_SRAM if stream.fast_scratch_size else MemoryMode.SHARED_SRAM
    steps = (DelegateCall(0, stream, (x,), (y,)),)
    program = Program((Port(x),), (Port(y),), steps, Npu.U65_256, mode)
    board = load_board("corstone-300").with_npu(Npu.U65_256)
    firmware = build_firmware(program, board, tmp_path / "build", tmp_path / "build.log")
    with open_connection(firmware, tmp_path) as connection, np.load(case) as arrays:
        outputs = connection.infer([arrays["input_0"].tobytes()]).outputs
        assert outputs == (arrays["expected_0"].tobytes(),)


@pytest.mark.parametrize("npu", [Npu.U55_256, Npu.U65_256, Npu.U85_128])
def test_the_driver_notices_another_npu(adder, tmp_path, npu):
    with pytest.raises(DeviceError, match=f"compiled for ethos-u55-128, but the device has {npu}"):
        connect(adder, SimSettings(npu=npu), tmp_path / "device.log")


def test_a_fault_is_shown_with_its_function(adder, tmp_path):
    with open_connection(patched(adder, tmp_path, "model_run", UDF), tmp_path) as connection:
        expected = r"(Hard|Usage)Fault in model_run \(0x1000\w+\), from an undefined instruction"
        with pytest.raises(DeviceError, match=expected):
            connection.infer(INPUTS)
        with pytest.raises(DeviceError, match=expected):
            connection.reset()


def test_a_fault_before_the_handshake_is_shown_too(adder, tmp_path):
    with pytest.raises(DeviceError, match=r"Fault in main .*device\.log"):
        open_connection(patched(adder, tmp_path, "main", UDF), tmp_path)


def test_a_hung_cpu_is_shown_with_its_function(adder, tmp_path):
    with open_connection(patched(adder, tmp_path, "model_run", SPIN), tmp_path) as connection:
        connection._channel._timeout = 3
        with pytest.raises(DeviceError, match=r"No reply to .* The CPU is in model_run"):
            connection.infer(INPUTS)


def test_a_hung_npu_is_reported_by_the_driver(adder, tmp_path, monkeypatch):
    monkeypatch.setattr("armsdk.deploy.connection._NPU_SHARE", 0.001)
    monkeypatch.setattr(Qemu, "set_irq", lambda *_: None)
    with open_connection(adder, tmp_path) as connection:
        with pytest.raises(DeviceError, match="The NPU hung, or its interrupt never came"):
            connection.infer(INPUTS)
        monkeypatch.undo()
        connection.reset()
        check_adder(connection)


def test_an_npu_error_comes_with_the_models_reason(adder, tmp_path, monkeypatch):
    execute = npu_bus.execute
    monkeypatch.setattr(npu_bus, "execute", lambda npu, code, _: execute(npu, code, {}))
    with (
        open_connection(adder, tmp_path) as connection,
        pytest.raises(DeviceError, match=r"stopped with a bus error .* model says: .*region"),
    ):
        connection.infer(INPUTS)


def test_an_npu_that_does_nothing_cannot_repeat_the_last_answer(adder, tmp_path, monkeypatch):
    with open_connection(adder, tmp_path) as connection:
        first = connection.infer(INPUTS)
        monkeypatch.setattr(npu_bus, "execute", lambda *_: [Interrupt(0, 0, is_stop=True)])
        assert connection.infer(INPUTS).outputs[0] != first.outputs[0]


def test_what_the_npu_model_refuses_keeps_its_type(adder, tmp_path, monkeypatch):
    def refuse(*_):
        raise NotModelledError("a feature")

    monkeypatch.setattr(npu_bus, "execute", refuse)
    with open_connection(adder, tmp_path) as connection, pytest.raises(NotModelledError):
        connection.infer(INPUTS)


def test_a_slow_npu_model_trips_no_timeout(adder, tmp_path, monkeypatch):
    """The guest allows 30 ms and really waits ten times that. The host thinks it is an hour."""
    execute = npu_bus.execute
    monkeypatch.setattr("armsdk.deploy.connection._NPU_SHARE", 0.0001)
    monkeypatch.setattr(npu_bus, "execute", lambda *job: time.sleep(0.3) or execute(*job))
    let_each_call_take_an_hour(monkeypatch, npu_bus, "execute")
    with open_connection(adder, tmp_path) as connection:
        check_adder(connection)


def test_the_firmware_checks_inputs_that_went_straight_into_memory(adder, tmp_path):
    shifted = tuple(address + 4 for address in adder.input_addresses)
    with (
        open_connection(
            dataclasses.replace(adder, input_addresses=shifted), tmp_path
        ) as connection,
        pytest.raises(DeviceError, match="fail their CRC, so the model was not run"),
    ):
        connection.infer(INPUTS)


def test_an_image_of_another_build_is_refused(adder, tmp_path):
    with pytest.raises(DeviceError, match="stale firmware"):
        open_connection(patched(adder, tmp_path, "armsdk_image_hash", b"other"), tmp_path)
