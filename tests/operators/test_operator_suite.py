import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from testkit.operator_suite.cases import (
    CASES_VARIABLE,
    EXPORT,
    Case,
    Closeness,
    Result,
    read_cases,
    write_result,
)
from testkit.operator_suite.deploy import deploy_case, far_values
from testkit.operator_suite.table import update_page
from tests.helpers import ROOT

FOLDER = Path(os.environ[CASES_VARIABLE]) if CASES_VARIABLE in os.environ else None

# One of each family. The seed draws each test's case, and one case of each file is deployed.
SAMPLE = ["avg_pool2d", "bmm", "clamp", "conv2d", "depthwise_conv", "eq", "gelu", "glu"]
SAMPLE += ["index_select", "layer_norm", "mean_dim", "rshift", "split", "transpose_conv2d"]


def check(result):
    assert result.problem is None
    assert not result.passed_wrongly, result


@pytest.fixture(scope="module")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    subprocess.run([*EXPORT, folder, *SAMPLE], cwd=ROOT, check=True)
    return folder


@pytest.mark.xdist_group("operator-sample")
@pytest.mark.parametrize("operator", SAMPLE)
def test_sampled_case(operator, sample_folder, tmp_path):
    cases = [case for case in read_cases(sample_folder) if case.operator == operator]
    check(deploy_case(cases[SAMPLE.index(operator) % len(cases)], sample_folder, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [case for case in read_cases(FOLDER) if not case.result_file(FOLDER).exists()]
    if FOLDER
    else [],
    ids=lambda case: case.name,
)
def test_exported_case(case):
    """Run by `python -m benchmarks.operators`."""
    result = deploy_case(case, FOLDER, FOLDER / "build" / Path(case.file).stem)
    write_result(FOLDER, result)
    check(result)


def result(name, board="corstone-300", closeness=None, **fields):
    case = Case(name=f"test_{name}::test", file="", board=board, precision="int8")
    closeness = closeness or Closeness()
    return Result(case=case, to_float=closeness, to_float_of_rounded_inputs=closeness, **fields)


def test_page_gets_the_place_of_each_operator(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- results -->\nstale\n<!-- end of results -->\nAfter\n")
    results = [
        result("abs", delegates=1),
        result("abs", "corstone-320", delegates=1, cpu_ops=("aten::abs",)),
        result("while", "corstone-320", problem="refused"),
    ]
    update_page(page, results)

    lines = page.read_text().splitlines()
    assert lines[2].startswith("2 of 3 cases deploy and pass, 1 of them wholly")
    assert lines[-4:-2] == ["| `abs` | NPU | CPU |", "| `while` | no case | unsupported |"]
    assert (lines[0], lines[-1], "stale" in lines) == ("Before", "After", False)


def test_pass_with_noise_for_output_is_wrong():
    assert result("abs", closeness=Closeness(missed=0.9, sqnr_db=-2)).passed_wrongly
    assert not result("abs", closeness=Closeness(missed=0.9, sqnr_db=35)).passed_wrongly


def test_one_wrong_value_is_wrong_unless_it_lies_at_a_jump():
    exact = np.arange(100.0)
    actual = np.where(exact == 7, 90, exact)
    assert far_values(actual, [exact, exact + 1]) == 1
    assert far_values(actual, [exact, actual]) == 0
    assert result("abs", far_values=1).passed_wrongly
