"""Nothing is left running, however the host ends."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from armsdk.errors import ToolError
from armsdk.sim import simulate
from armsdk.sim.image import read_image
from armsdk.sim.process import tethered
from tests.sim.helpers import BOARD, IDLE, compile_program, descendants, survivors

HOST = """
import pathlib, sys, threading
from armsdk.boards import load_board
from armsdk.sim import run_elf

def run():
    announce = lambda _: print(flush=True)
    run_elf(pathlib.Path(sys.argv[1]), load_board("corstone-300"), announce, timeout=600)

if sys.argv[2] == "thread":
    threading.Thread(target=run, daemon=True).start()
    threading.Event().wait()
run()
"""


@pytest.mark.parametrize(
    ("ending", "launcher"),
    [(signal.SIGINT, "main"), (signal.SIGINT, "thread"), (signal.SIGKILL, "thread")],
)
def test_qemu_ends_with_its_host(tmp_path, ending, launcher):
    elf = compile_program(tmp_path, "int main(void) { put(1); for (;;) {} }")
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    command = ["env", f"TMPDIR={temporary}", sys.executable, "-c", HOST, elf, launcher]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as host:
        assert host.stdout.readline()
        children = psutil.Process(host.pid).children()
        assert "qemu-system-arm" in [child.name() for child in children]
        host.send_signal(ending)
    assert survivors(children) == []
    assert list(temporary.iterdir()) == []


def test_qemu_outlives_the_launching_thread_but_not_an_exception(tmp_path):
    before = descendants()
    machine = simulate(read_image(compile_program(tmp_path, IDLE), BOARD), BOARD)
    with ThreadPoolExecutor(1) as pool:
        simulator = pool.submit(machine.__enter__).result()
    assert simulator.read(0.1) == b""
    assert len(descendants() - before) == 2
    machine.__exit__(KeyError, KeyError(), None)
    assert descendants() <= before


def test_a_killed_qemu_is_reported_from_then_on(tmp_path):
    before = descendants()
    with simulate(read_image(compile_program(tmp_path, IDLE), BOARD), BOARD) as simulator:
        next(child for child in descendants() - before if "qemu" in child.name()).kill()
        for _ in range(2):
            with pytest.raises(ToolError, match="QEMU ended with status -9"):
                simulator.read(60)


def test_a_wrapper_that_ignores_the_request_to_stop_is_killed_with_its_child():
    script = "trap '' TERM; sleep 600 & echo; wait"
    with tethered(["sh", "-c", script], grace=0.1, stdout=subprocess.PIPE) as wrapper:
        wrapper.stdout.readline()
        family = [psutil.Process(wrapper.pid), *psutil.Process(wrapper.pid).children()]
    assert len(family) == 2
    assert survivors(family) == []


def test_a_program_that_cannot_start_is_a_tool_error(tmp_path):
    before = descendants()
    with pytest.raises(ToolError, match="Cannot run"), tethered([tmp_path]):
        pass
    assert descendants() <= before
