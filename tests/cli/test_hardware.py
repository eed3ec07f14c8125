"""The whole flow on the runners for hardware, with the simulator standing in for it."""

import subprocess
import sys

import numpy as np
import pytest

from armsdk.workflow.device.build import build_image
from armsdk.workflow.device.target import Target
from armsdk.workflow.folder.workspace import open_workspace
from armsdk.workflow.request import make_request
from armsdk.workflow.sources import accept, open_model
from tests.deploy.bench import board_on_pty
from tests.deploy.test_fvp import STAND_IN, install
from tests.helpers import TINY, read_json


@pytest.fixture
def on_fvp(tmp_path):
    executable = install(tmp_path, STAND_IN)
    return "--board", "corstone-300", "--runner", "fvp", "--fvp", executable, "--json", "r.json"


@pytest.mark.parametrize(("wrong_on", "blame"), [({"fvp"}, "device"), ({"fvp", "sim"}, "compiler")])
def test_the_simulator_decides_who_is_to_blame(wrong_on, blame, on_fvp, cli, monkeypatch):
    run = Target.run

    def run_wrongly(target, sample):
        (output,) = run(target, sample)
        return (output + np.float32(target.settings.runner in wrong_on),)

    monkeypatch.setattr(Target, "run", run_wrongly)
    result = cli("deploy", TINY, *on_fvp)
    report = read_json("r.json")
    assert (result.status, report["runner"], report["blame"]) == (1, "fvp", blame)
    assert report["cpu_instructions"] is None
    assert "(measured)" in result.out


@pytest.mark.parametrize("script", ["exit 0", "echo PASS", "echo PASS; sleep 600"])
def test_an_fvp_that_runs_nothing_gives_status_3(script, cli, tmp_path):
    fvp = ("--runner", "fvp", "--fvp", install(tmp_path, script), "--timeout", "0.5")
    assert cli("deploy", TINY, "--board", "corstone-300", *fvp).status == 3


@pytest.mark.slow
def test_pytest_workers_take_turns_on_one_attached_board(tmp_path):
    request = make_request(TINY, {"board": "mps3-an547", "build_dir": tmp_path / "flashed"})
    with open_workspace(request) as workspace:
        with open_model(accept(request), request, workspace) as model:
            lowered = model.lower()
        firmware = build_image(request, workspace, lowered)
    (tmp_path / "test_board.py").write_text(
        "import numpy, pytest\n"
        "@pytest.mark.parametrize('value', range(3))\n"
        "def test(armsdk_deploy, value):\n"
        f"    armsdk_deploy({str(TINY)!r}).assert_matches(numpy.full((3, 8, 10), value / 2))\n"
    )
    with board_on_pty(firmware) as port:
        target = ["--armsdk-board=mps3-an547", "--armsdk-runner=attach", f"--armsdk-port={port}"]
        command = [sys.executable, "-m", "pytest", "-n2", "--basetemp=base", *target]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "3 passed" in result.stdout, result.stdout
