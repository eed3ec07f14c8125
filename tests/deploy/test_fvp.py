"""The fvp runner, on a stand-in, and on a real FVP where one is installed."""

import os
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest

from armsdk.errors import DeviceError, InputError, MissingToolError
from tests.deploy.bench import check_adder, in_background, open_connection

pytestmark = pytest.mark.xdist_group("adder")

FVPS = {"corstone-300": "FVP_Corstone_SSE-300_Ethos-U55", "corstone-320": "FVP_Corstone_SSE-320"}
STAND_IN = (
    f"cd {shlex.quote(str(Path(__file__).parents[2]))}\n"
    f'exec {shlex.quote(sys.executable)} -m tests.deploy.stand_in_fvp "$0" "$@"'
)
LISTENING = "echo 'telnetterminal0: Listening for serial connection on port {}'"


def install(folder, script, board="corstone-300"):
    executable = folder / "an FVP" / "models" / "Linux64_GCC-9.3" / FVPS[board]
    executable.parent.mkdir(parents=True)
    executable.write_text(f"#!/bin/sh\n{script}\n")
    executable.chmod(0o755)
    return executable


def test_corstone_300_found_on_path(adder, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(install(tmp_path, STAND_IN).parent), prepend=os.pathsep)
    with open_connection(adder, tmp_path, runner="fvp") as connection:
        inference = check_adder(connection)
        assert connection.repeats == 0
    assert inference.npu_cycles > 0  # The stand-in's counter.
    assert inference.cpu_cycles is None
    assert "fast mode" not in (tmp_path / "device.log").read_text()


def test_corstone_320_by_option_in_fast_mode(adder_for, tmp_path):
    firmware = adder_for("corstone-320", "fvp")
    executable = str(install(tmp_path, STAND_IN, "corstone-320"))
    with open_connection(firmware, tmp_path, runner="fvp", fvp=executable, fvp_fast=True) as device:
        assert check_adder(device, 1).npu_cycles is None
        assert device.facts().timing_adapters_are_set
    assert "fast mode" in (tmp_path / "device.log").read_text()


def test_the_boards_own_image_is_refused_for_the_320_fvp(adder_for, tmp_path):
    with pytest.raises(InputError, match="Build the image with --runner fvp"):
        open_connection(adder_for("corstone-320"), tmp_path, runner="fvp")


@pytest.mark.parametrize(
    ("script", "timeout", "cause"),
    [
        ("exit 0", 60, "did not open its UART. It ended with status 0. It printed nothing"),
        ("echo 'TEST: PASS'", 60, 'It ended with status 0. It last printed "TEST: PASS"'),
        ("echo 'no licence' >&2; exit 2", 60, 'status 2. It last printed "no licence"'),
        ("echo PASS; sleep 600", 0.3, "did not open its UART within 0.3 s"),
    ],
)
def test_an_fvp_that_does_not_start_never_passes(adder, tmp_path, script, timeout, cause):
    executable = str(install(tmp_path, script))
    with pytest.raises(DeviceError, match=cause) as failure:
        open_connection(adder, tmp_path, runner="fvp", fvp=executable, timeout=timeout)
    assert str(failure.value).endswith(str(tmp_path / "device.log"))


@pytest.mark.parametrize(
    ("hangs", "cause"), [(True, "never answered.*PASS"), (False, "Lost the FVP's UART")]
)
def test_an_fvp_whose_uart_says_pass_never_passes(adder, tmp_path, hangs, cause):
    def say_pass(_):
        with server.accept()[0] as client:
            client.sendall(b"PASS\n\x04")
            while hangs and client.recv(4096):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server, in_background(say_pass):
        script = f"{LISTENING.format(server.getsockname()[1])}; sleep 600"
        executable = str(install(tmp_path, script))
        with pytest.raises(DeviceError, match=cause):
            open_connection(adder, tmp_path, runner="fvp", fvp=executable, timeout=3)


def test_a_missing_fvp_is_named(adder, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolError, match=f"{FVPS['corstone-300']} was not found.*--fvp"):
        open_connection(adder, tmp_path, runner="fvp")


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("board", FVPS)
def test_a_real_fvp(adder_for, tmp_path, board, fast):
    if shutil.which(FVPS[board]) is None:
        pytest.skip(f"{FVPS[board]} is not on PATH")
    with open_connection(adder_for(board, "fvp"), tmp_path, runner="fvp", fvp_fast=fast) as device:
        cycles = check_adder(device).npu_cycles
    assert cycles is None if fast else cycles > 0
