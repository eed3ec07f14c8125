import subprocess
import sys
from xml.etree import ElementTree

import pytest

# Imported here so that pytester, which forgets modules that a run imports, keeps native ones.
import armsdk.lower.pipeline
import armsdk.workflow.sources.pytorch
from armsdk.workflow.device import pool
from tests.helpers import BOARDS, ROOT, TINY

HEAD = f"import numpy as np\nfrom tests.tiny_model import *\nTINY = {str(TINY)!r}\n"
BOTH_BOARDS = [f"--armsdk-board={board}" for board in BOARDS]


@pytest.fixture(autouse=True, scope="module")
def _warm(tmp_path_factory):
    """One lowering outside pytester, so that no lazy import first happens inside it."""
    armsdk.deploy_model(
        TINY, passes=[lambda graph: None], build_dir=tmp_path_factory.mktemp("warm")
    )


def test_a_model_is_flashed_once_for_each_board(pytester, monkeypatch):
    started, start = [], pool.Target
    monkeypatch.setattr(
        pool, "Target", lambda f, *rest: started.append(f.board.name) or start(f, *rest)
    )
    pytester.makepyfile(
        HEAD
        + """
def test_module(armsdk_deploy):
    device = armsdk_deploy(model, inputs, calibration=calibration)
    device.assert_matches(*calibration[1])
    (output,) = device.run(*inputs)
    assert isinstance(output, np.ndarray)
    device.assert_matches(*inputs, expected=(output,))

def test_file(armsdk_deploy):
    assert armsdk_deploy(TINY, inputs).report.ram_bytes < 10_000
"""
    )
    pytester.runpytest(*BOTH_BOARDS, "--junitxml=junit.xml").assert_outcomes(passed=4)
    assert started == BOARDS
    cases = ElementTree.parse(pytester.path / "junit.xml").iter("testcase")
    found = [{p.get("name"): p.get("value") for p in case.iter("property")} for case in cases]
    assert sorted(case["armsdk.board"] for case in found) == sorted(2 * BOARDS)
    assert float(found[0]["armsdk.output_0.sqnr_db"]) > 30
    assert int(found[0]["armsdk.npu_cycles_estimate"]) > 0 < int(found[0]["armsdk.ram_bytes"])


def test_a_failure_shows_the_worst_elements_the_blame_and_the_serial_log(pytester):
    pytester.makepyfile(
        HEAD
        + """
def test_wrong(armsdk_deploy):
    device = armsdk_deploy(TINY)
    (output,) = device.run(*inputs)
    output[0, 3, 2, 1] += 1
    device.assert_matches(*inputs, expected=(output,))

def test_budget(armsdk_deploy):
    armsdk_deploy(TINY, min_sqnr=99)
"""
    )
    result = pytester.runpytest()
    result.assert_outcomes(failed=2)
    result.stdout.re_match_lines(
        [
            r".*Blame: quantization",
            r".*output_0\[0, 3, 2, 1\] of sample 0: got .* \(\d+ steps off\)",
            r".*armsdk serial log.*",
            r".*below the 99 dB.*",
        ]
    )


def test_a_ruined_output_fails_and_if_allowed_is_in_the_summary(pytester):
    pytester.makepyfile(
        HEAD + "def test(armsdk_deploy):\n    armsdk_deploy(TINY, [(inputs[0] * 1000,)])"
    )
    pytester.runpytest().assert_outcomes(failed=1)
    result = pytester.runpytest("--armsdk-option=allow=loss", "--armsdk-option=allow=unverified")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*armsdk: lost signal*", "*has ruined output_0*"])


def test_a_pte_with_nothing_to_compare_never_matches(pytester):
    (pytester.path / "tiny.pte").write_bytes(armsdk.lower_model(TINY))
    pytester.makepyfile(
        HEAD + "def test(armsdk_deploy):\n    armsdk_deploy('tiny.pte').assert_matches(*inputs)"
    )
    result = pytester.runpytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*nothing to compare*"])


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        (["--armsdk-board=mps3-an547"], "*needs --port*"),
        (["--armsdk-runner=fvp", "--armsdk-option=fvp=./absent-fvp"], "*absent-fvp*"),
    ],
)
def test_a_missing_board_skips_unless_it_is_required(target, reason, pytester):
    pytester.makepyfile(HEAD + "def test(armsdk_deploy):\n    armsdk_deploy(TINY)")
    result = pytester.runpytest(*target, "-rs")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines([reason])
    pytester.runpytest(*target, "--armsdk-require-board").assert_outcomes(failed=1)


def test_the_plugin_does_nothing_until_it_is_used(pytester):
    pytester.makepyfile(
        """
import sys

def test():
    loaded = {name for name in sys.modules if name.startswith(("armsdk", "torch", "numpy"))}
    assert loaded == {"armsdk", "armsdk.errors", "armsdk.pytest_plugin"}
"""
    )
    pytester.runpytest_subprocess("-p", "no:hypothesispytest").assert_outcomes(passed=1)


@pytest.mark.slow
def test_the_example_suite_passes_on_both_boards_with_two_workers(tmp_path):
    command = [sys.executable, "-m", "pytest", ROOT / "examples" / "testing", *BOTH_BOARDS, "-n2"]
    command += ["--armsdk-require-board", f"--basetemp={tmp_path}/base", "-p", "no:cacheprovider"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "10 passed" in result.stdout) == (0, True), result.stdout
