"""`armsdk compare`."""

import json
from pathlib import Path

import pytest

from tests.helpers import ROOT, read_json

RELEASED = ROOT / "tests/released/v1/report.json"
OLD = {
    "schema": 1,
    "verdict": "pass",
    "board": "a",
    "accuracy": {"device_top1": 0.9},
    "outputs": [{"name": "output_0", "sqnr_db": 30}],
    "npu_cycles_estimate": 1000,
    "vela_cycles_estimate": 700,
    "cpu_instructions": 100,
    "ram_bytes": 200,
    "sram_bytes": 200,
    "code_bytes": 100,
    "weight_bytes": {"ddr": 900},
}


def compare(cli, changes, *limits, encoding="utf-8"):
    Path("old.json").write_text(json.dumps(OLD), encoding=encoding)
    Path("new.json").write_text(json.dumps(OLD | changes))
    return cli("compare", "old.json", "new.json", *limits)


@pytest.mark.parametrize(
    ("changes", "flag", "shown"),
    [
        ({"outputs": [{"name": "output_0", "sqnr_db": 25}]}, "--max-sqnr-drop", "-5.0 dB"),
        ({"accuracy": {"device_top1": 0.85}}, "--max-top1-drop", "-5.0 points"),
        ({"npu_cycles_estimate": 1050}, "--max-cycles-growth", "+5.0%"),
        ({"cpu_instructions": 105}, "--max-cycles-growth", "+5.0%"),
        ({"ram_bytes": 210}, "--max-ram-growth", "+5.0%"),
        ({"weight_bytes": {"isram": 950}}, "--max-flash-growth", "+5.0%"),
    ],
)
def test_a_change_fails_only_past_its_limit(cli, changes, flag, shown):
    assert compare(cli, changes).status == compare(cli, changes, flag, "5").status == 0
    result = compare(cli, changes, flag, "4.9")
    (line,) = (line for line in result.out.splitlines() if "PAST the limit of 4.9" in line)
    assert (result.status, shown in line) == (1, True)
    assert cli("compare", "new.json", "old.json", flag, "0").status == 0


def test_a_lost_figure_or_a_run_that_did_not_pass_fails(cli):
    assert compare(cli, {"accuracy": None}, "--max-top1-drop", "50").status == 1
    assert cli("compare", "new.json", "old.json", "--max-top1-drop", "50").status == 2
    assert compare(cli, {"verdict": "unverified"}).status == 1


def test_like_is_compared_with_like(cli):
    assert "differ in `board`: a and b" in compare(cli, {"board": "b"}).out
    old = read_json(RELEASED)
    new = old | {"npu_cycles_estimate": 10**9, "vela_cycles_estimate": old["npu_cycles_estimate"]}
    Path("new.json").write_text(json.dumps(new))
    assert cli("compare", RELEASED, "new.json", "--max-cycles-growth", "0%").status == 0


def test_files_as_windows_saves_them_are_read_and_others_refused(cli):
    assert {compare(cli, {}, encoding=name).status for name in ("utf-8-sig", "utf-16")} == {0}
    assert compare(cli, {}, "--max-ram-growth", "nan").status == 2
    Path("new.json").write_text("[]")
    assert "no report of `armsdk deploy --json`" in cli("compare", "old.json", "new.json").err
