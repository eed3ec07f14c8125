"""What the commands say of the chain of checks, and of accuracy that quantization has cost."""

from pathlib import Path

import pytest

import armsdk
from armsdk.lower import source
from tests.helpers import TINY, read_json

DETECTOR = """
import torch

class Head(torch.nn.Module):
    def forward(self, x):
        return torch.cat([x[:, :4] * 640, x[:, 4:] * 0.75 + 0.25], 1).abs()

model = Head().eval()
inputs = (torch.rand(1, 7, 32),)
calibration = [(torch.rand(1, 7, 32),) for _ in range(8)]
"""
LINKS = ["export", "rewrite", "quantizer", "tosa", "compiler", "device"]
SHIPPING = [["lower", "-o", "out.pte"], ["build"], ["cmake-model", "net"]]


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "detector.py"
    path.write_text(DETECTOR)
    return path


def results(report):
    return {check["name"]: check["result"] for check in report["checks"]}


def shipped():
    return [*Path().glob("*.pte"), *Path().rglob("*.elf"), *Path().rglob("*.c")]


def test_a_ruined_slice_fails_and_if_allowed_is_on_the_verdicts_line(cli, detector):
    deploy = "deploy", detector, "--precision", "int8", "--json", "report.json"
    result, report = cli(*deploy), read_json("report.json")
    assert (result.status, report["blame"]) == (1, "quantization")
    assert "ruined output_0[:, 4:7]" in report["reasons"][0]
    assert results(report) == dict.fromkeys(LINKS, "holds")

    result, report = cli(*deploy, "--allow", "loss"), read_json("report.json")
    (line,) = (line for line in result.out.splitlines() if line.startswith("PASS"))
    assert result.status == 0
    assert line.endswith(report["lost_signal"][0])

    result = cli(*deploy, "--allow", "loss", "--min-channel-sqnr", 20)
    assert result.status == 1
    assert read_json("report.json")["reasons"][0].startswith("output_0[:, 4:7]")


@pytest.mark.parametrize("command", SHIPPING)
@pytest.mark.parametrize("limit", [("--min-sqnr", 90), ("--min-channel-sqnr", 20), ()])
def test_nothing_ships_that_misses_a_limit(command, limit, cli, detector):
    result = cli(*command, detector, "--precision", "int8", *limit)
    assert (result.status, shipped()) == (1, [])
    assert "Blame: quantization" in result.err


def test_the_api_raises_for_a_missed_limit(detector, tmp_path):
    with pytest.raises(armsdk.AccuracyError, match="below the 90 dB"):
        armsdk.lower_model(detector, precision="int8", min_sqnr=90, build_dir=tmp_path)


def test_lower_prints_the_summary_and_a_pte_leaves_links_unchecked(cli):
    out = cli("lower", TINY, "-o", "tiny.pte", "--min-sqnr", 20, "--min-channel-sqnr", 10).out
    assert "device unchecked; export, rewrite, quantizer, tosa, compiler hold" in out
    assert "dB against float" in out
    assert "Weights" in out
    assert "PASS" not in out
    result = cli("deploy", "tiny.pte", "--json", "report.json")
    assert results(read_json("report.json")) == dict.fromkeys(LINKS, "unchecked")
    assert "Warning" not in result.out


@pytest.fixture
def _negating_rewrite(monkeypatch, tmp_path):
    def rewrite(module, *rest, original=source.rewrite_model):
        notes = original(module, *rest)
        next(module.parameters()).data.neg_()
        return notes

    monkeypatch.setattr(source, "rewrite_model", rewrite)
    monkeypatch.setenv("ARMSDK_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.usefixtures("_negating_rewrite")
def test_a_broken_link_fails_every_command_also_from_the_cache(cli):
    for command in [*SHIPPING, ["lower", "-o", "out.tosa", "--tosa", "int"]]:
        result = cli(*command, TINY)
        assert (result.status, shipped()) == (1, [])
        assert "Blame: rewrite" in result.err
    result = cli("deploy", TINY, "--json", "report.json")
    report = read_json("report.json")
    assert "Reusing" in result.out
    assert (result.status, report["verdict"], report["blame"]) == (1, "fail", "rewrite")
    assert results(report) == dict.fromkeys(LINKS, "holds") | {"rewrite": "broken"}
    assert report["lost_signal"] == []


def test_the_chain_restarts_after_a_users_pass(tmp_path):
    def negate(graph):
        next(graph.parameters()).data.neg_()

    report = armsdk.deploy_model(TINY, passes=[negate], build_dir=tmp_path)
    assert report.verdict == "pass"
    assert any("restarts after your own passes" in note for note in report.notes)
    assert any("Your passes leave output_0 at" in warning for warning in report.warnings)
