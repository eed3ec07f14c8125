"""Firmware that is already running, on a pty, over TCP and over RFC 2217."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import serial
import serial.rfc2217

from armsdk.deploy import UnavailableError
from armsdk.errors import DeviceError, InputError
from tests.deploy.bench import (
    INPUTS,
    board_on_pty,
    board_on_tcp,
    check_adder,
    open_connection,
    pty,
)
from tests.sim.helpers import free_port

pytestmark = pytest.mark.xdist_group("adder")

HOLDER = """
import sys
from armsdk.deploy.runners.attach import _hold_board
with _hold_board(sys.argv[1], 60):
    print(flush=True)
    sys.stdin.read()
"""


def attach(firmware, folder, port, timeout=120, **settings):
    return open_connection(
        firmware, folder, runner="attach", port=port, timeout=timeout, **settings
    )


def test_each_connection_on_a_pty_starts_with_fresh_state(adder, tmp_path):
    with board_on_pty(adder) as port:
        for _ in range(2):
            with attach(adder, tmp_path, port) as connection:
                inference = check_adder(connection)
    assert inference.cpu_instructions is None
    assert inference.cpu_cycles > 100


def test_a_remote_port_over_rfc2217(adder, tmp_path):
    line = serial.serial_for_url("loop://", 9600)

    def filters(client):
        manager = serial.rfc2217.PortManager(line, SimpleNamespace(write=client.sendall))
        return {
            "inward": lambda data: b"".join(manager.filter(data)),
            "outward": lambda data: b"".join(manager.escape(data)),
        }

    with (
        board_on_tcp(adder, filters) as port,
        attach(adder, tmp_path, f"rfc2217://127.0.0.1:{port}?timeout=60") as connection,
    ):
        check_adder(connection)
        assert line.baudrate == 115200


def test_a_remote_port_over_tcp_that_then_goes_away(adder, tmp_path):
    with board_on_tcp(adder) as port:
        connection = attach(adder, tmp_path, f"socket://127.0.0.1:{port}")
        check_adder(connection)
    with connection, pytest.raises(DeviceError, match=r"Lost the port socket://.*device\.log"):
        connection.infer(INPUTS)


def test_an_unplugged_cable(adder, tmp_path):
    with board_on_pty(adder) as port:
        connection = attach(adder, tmp_path, port)
    with connection, pytest.raises(DeviceError, match=f"Lost the port {port}.*Check the cable"):
        connection.infer(INPUTS)


def test_a_port_that_only_echoes_is_not_a_device(adder, tmp_path):
    with pytest.raises(DeviceError, match="never answered"):
        attach(adder, tmp_path, "loop://", timeout=0.3)


def test_an_absent_port_can_be_skipped_on(adder, tmp_path):
    for port in str(tmp_path / "ttyUSB9"), f"socket://127.0.0.1:{free_port()}":
        with pytest.raises(UnavailableError, match="Cannot open the port"):
            attach(adder, tmp_path, port)


@pytest.mark.parametrize("port", ["telegraph://x", "socket://127.0.0.1", "loop://?x=1", os.devnull])
def test_what_is_no_port_is_the_requests_fault(adder, tmp_path, port):
    with pytest.raises(InputError, match="Cannot use"):
        attach(adder, tmp_path, port)


def test_a_busy_port_is_a_failure_and_no_skip(adder, tmp_path):
    with (
        pty() as (_, port),
        serial.Serial(port, exclusive=True),
        pytest.raises(DeviceError, match=r"is busy\. Close the program") as failure,
    ):
        attach(adder, tmp_path, port)
    assert not isinstance(failure.value, UnavailableError)


def test_one_process_holds_a_board_under_any_name_until_it_dies(adder, tmp_path):
    with board_on_pty(adder) as port:
        (tmp_path / "by-id").symlink_to(port)
        command = [sys.executable, "-c", HOLDER, tmp_path / "by-id"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline()
            with pytest.raises(DeviceError, match=r"is busy: .* after 0\.1 s"):
                attach(adder, tmp_path, port, board_wait=0.1)
            holder.kill()
            with attach(adder, tmp_path, port) as connection:
                check_adder(connection)
