"""The gdb runner with a real GDB, against a simulator that starts with another program in it."""

import contextlib
import dataclasses
import re
import select
import socket
import time

import psutil
import pytest

from armsdk.deploy import UnavailableError
from armsdk.errors import DeviceError, InputError, MissingToolError
from tests.deploy.bench import board_on_pty, check_adder, in_background, open_connection, pty
from tests.sim.helpers import IDLE, compile_program, free_port

pytestmark = pytest.mark.xdist_group("adder")


def through_gdb(firmware, folder, port, server_port, **settings):
    server = f"127.0.0.1:{server_port}"
    return open_connection(firmware, folder, runner="gdb", port=port, gdb_server=server, **settings)


@contextlib.contextmanager
def blank_board(firmware, folder):
    blank = dataclasses.replace(firmware, elf=compile_program(folder, IDLE, firmware.board))
    server_port = free_port()
    with board_on_pty(blank, debug_port=server_port) as port:
        while not any(c.laddr.port == server_port for c in psutil.Process().net_connections("tcp")):
            time.sleep(0.02)
        yield port, server_port


@pytest.mark.parametrize("board", ["corstone-300", "corstone-320"])
def test_loads_and_starts_the_image(adder_for, tmp_path, board):
    firmware = adder_for(board)
    with blank_board(firmware, tmp_path) as ports:
        with through_gdb(firmware, tmp_path, *ports) as connection:
            check_adder(connection)
        with open_connection(firmware, tmp_path, runner="attach", port=ports[0]) as connection:
            check_adder(connection)


@contextlib.contextmanager
def spelling_like_openocd(server_port):
    """A relay that renames the register xpsr to xPSR, and mends each packet's checksum."""

    def renamed(packet):
        body = packet[1].replace(b'"xpsr"', b'"xPSR"')
        return b"$%s#%02x" % (body, sum(body) % 256)

    def run(stopping):
        with (
            relay.accept()[0] as gdb,
            socket.create_connection(("127.0.0.1", server_port)) as server,
            contextlib.suppress(ConnectionError),
        ):
            for end in gdb, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not stopping():
                for source in select.select([gdb, server], [], [], 0.02)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    data = re.sub(rb'\$([^#$]*"xpsr"[^#]*)#..', renamed, data)
                    (server if source is gdb else gdb).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as relay, in_background(run):
        yield relay.getsockname()[1]


def test_a_server_that_spells_the_status_register_otherwise(adder, tmp_path):
    leave_thumb_state = ("set $xPSR = 0", "info registers xPSR")
    with (
        blank_board(adder, tmp_path) as (port, server_port),
        spelling_like_openocd(server_port) as relay_port,
        through_gdb(adder, tmp_path, port, relay_port, gdb_commands=leave_thumb_state) as device,
    ):
        check_adder(device, 1)


def test_a_failing_command_stops_the_load(adder, tmp_path):
    with (
        blank_board(adder, tmp_path) as ports,
        pytest.raises(DeviceError, match=r"GDB did not load the image.*Undefined command"),
    ):
        through_gdb(adder, tmp_path, *ports, gdb_commands=("nonsense",))


def test_memory_that_does_not_keep_the_image_is_noticed(adder, tmp_path):
    spoil = ("define hookpost-load", "set *(int *)0x70000000 += 1", "end")
    with blank_board(adder, tmp_path) as ports, pytest.raises(DeviceError, match="not read back"):
        through_gdb(adder, tmp_path, *ports, gdb_commands=spoil)


def test_an_absent_server_can_be_skipped_on(adder, tmp_path):
    with pty() as (_, port), socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match=r"did not reach a GDB server at 127\.0\.0\.1"):
            through_gdb(adder, tmp_path, port, unused.getsockname()[1])


@pytest.mark.parametrize("server", ["3333", "| cat", "localhost:1\nquit", "localhost:"])
def test_the_server_is_a_host_and_a_port(adder, tmp_path, server):
    with pytest.raises(InputError, match="--gdb-server takes HOST:PORT"):
        open_connection(adder, tmp_path, runner="gdb", port="loop://", gdb_server=server)


def test_a_missing_gdb_is_named(adder, tmp_path):
    with pytest.raises(MissingToolError, match="my-gdb was not found"):
        through_gdb(adder, tmp_path, "loop://", 1, gdb=str(tmp_path / "my-gdb"))
