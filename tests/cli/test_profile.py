"""--profile and check-board, on the simulator and on stand-ins for an FVP and a board."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import armsdk
from armsdk.boards import load_board
from armsdk.deploy import Connection
from armsdk.workflow.tools import board_check
from tests.deploy.bench import board_on_pty
from tests.deploy.test_fvp import STAND_IN, install
from tests.helpers import read_json

MODEL = """
import torch
from torch import nn

torch.manual_seed(0)
layers = {
    "<stem>": nn.Conv2d(3, 16, 3, padding=1),
    "heavy": nn.Conv2d(16, 48, 5, padding=2),
    "pool": nn.MaxPool2d(2),
    "head": nn.Conv2d(48, 2, 1),
}
model = nn.Sequential()
for name, layer in layers.items():
    model.add_module(name, layer)
model.eval()
inputs = (torch.randn(1, 3, 8, 8),)
"""
HEAVY_MACS = 8 * 8 * 16 * 48 * 25


def on_fvp(tmp_path):
    return "--board", "corstone-300", "--runner", "fvp", "--fvp", install(tmp_path, STAND_IN)


@pytest.fixture
def _private_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def profile(cli, *arguments):
    files = ("--json", "r.json", "--save-outputs", "out.npz")
    result = cli("deploy", "net.py", "--profile", "--max-steps", 0, *files, *arguments)
    assert result.status == 0, result
    with np.load("out.npz") as outputs:
        return result.out, read_json("r.json"), outputs["output_0"]


@pytest.mark.parametrize(
    ("board", "macs"),
    [("corstone-300", 128), pytest.param("corstone-320", 256, marks=pytest.mark.slow)],
)
@pytest.mark.usefixtures("_private_locks")
def test_layers_are_estimated_on_the_simulator_and_counted_elsewhere(cli, board, macs):
    Path("net.py").write_text(MODEL)
    text, report, outputs = profile(cli, "--board", board, "--html", "r.html")
    layers = {layer["name"]: layer for layer in report["layers"]}
    assert [name for name in layers if name[0] != "("] == ["<stem>", "heavy", "pool", "head"]
    assert (report["layers_source"], report["npu_cycles_measured"]) == ("estimate", None)
    assert "Cycles (estimate)" in text
    assert "measured" not in text.lower()
    assert sum(layer["cycles"] for layer in layers.values()) == report["npu_cycles_estimate"]
    heavy = layers["heavy"]
    assert heavy["share"] == heavy["cycles"] / report["npu_cycles_estimate"] > 0.5
    assert heavy["mac_use"] == pytest.approx(HEAVY_MACS / macs / heavy["cycles"])
    assert heavy["sram_bytes"] + heavy["external_bytes"] > 16 * 48 * 25
    assert heavy["bound"] == "macs"
    picture = Path("r.html").read_text().partition('aria-label="Profile by layer')[2]
    assert "&lt;stem&gt;" in picture.partition("</svg>")[0]

    elf = armsdk.build_model(
        "net.py", board=board, runner="attach", profile=True, allow="uncalibrated"
    )
    with board_on_pty(SimpleNamespace(elf=elf, board=load_board(board))) as port:
        attached = ("--board", board, "--runner", "attach", "--port", port, "--timeout", 300)
        text, report, counted_outputs = profile(cli, *attached)
    counted = {layer["name"]: layer for layer in report["layers"]}
    np.testing.assert_array_equal(counted_outputs, outputs)
    assert (report["layers_source"], list(counted)) == ("measured", list(layers))
    assert "Cycles (measured)" in text
    assert "timing adapters were not set" in text
    total = sum(layer["cycles"] for layer in counted.values())
    assert total == pytest.approx(report["npu_cycles_measured"], abs=2 * len(counted))
    assert max(counted, key=lambda name: counted[name]["cycles"]) == "heavy"
    assert 1 <= counted["pool"]["sram_bytes"] / ((8 * 8 + 4 * 4) * 48) < 1.5


def test_a_compiled_file_on_an_fvp_without_timing_adapters(cli, tmp_path, outside, monkeypatch):
    arguments = ("deploy", outside / "pte_add_u55_128/model.pte", "--profile", "--json", "r.json")
    assert "profile is by delegate" in cli(*arguments, "--board", "corstone-300").out
    (layer,) = read_json("r.json")["layers"]
    assert layer["cycles"] == read_json("r.json")["npu_cycles_estimate"] > 0

    monkeypatch.setenv("WITHOUT_TIMING_ADAPTERS", "1")
    assert "timing adapters did not take" in cli(*arguments, *on_fvp(tmp_path)).out
    report = read_json("r.json")
    (layer,) = report["layers"]
    assert (layer["name"], layer["cycles"]) == ("(delegate 0)", report["npu_cycles_measured"])


def test_check_board_names_what_holds_and_what_fails(cli, tmp_path, monkeypatch):
    infer = Connection.infer

    def with_a_wrong_average(connection, *arguments):
        inference = infer(connection, *arguments)
        outputs = list(inference.outputs)
        outputs[4] = bytes([outputs[4][0] ^ 1]) + outputs[4][1:]
        return type(inference)(**vars(inference) | {"outputs": tuple(outputs)})

    monkeypatch.setattr(Connection, "infer", with_a_wrong_average)
    monkeypatch.setattr(board_check, "_SAMPLES", 1)
    result = cli("check-board", *on_fvp(tmp_path))
    report = read_json("armsdk-board-check.json")
    results = {assumption["name"]: assumption["result"] for assumption in report["assumptions"]}
    assert result.status == 1
    assert "1 of 576 bytes differ" in result.out
    assert {name: found for name, found in results.items() if found != "holds"} == {
        "padded average": "fails",
    }
    assert {"timing adapters", "width of the ports", "double-rounded-product"} < results.keys()
    assert "REPLY" in report["serial_log"]

    broken = install(tmp_path / "broken", "echo no licence; exit 1")
    assert cli("check-board", *on_fvp(tmp_path / "x")[:-1], broken).status == 3
    (start,) = read_json("armsdk-board-check.json")["assumptions"]
    assert (start["result"], "no licence" in start["detail"]) == ("fails", True)
