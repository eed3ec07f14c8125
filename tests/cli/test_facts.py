import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from armsdk.reference.tosa import run_tosa
from tests.helpers import TINY, read_json


def test_boards_lists_each_board_as_text_and_as_json(cli):
    boards = json.loads(cli("boards", "--json").out)["boards"]
    assert all("Never run on" in board["status"] for board in boards)
    assert {(board["name"], board["npu"]) for board in boards} > {
        ("alif-ensemble-e7", "ethos-u55-256"),
        ("alif-ensemble-e8", "ethos-u85-256"),
        ("himax-wiseeye2", "ethos-u55-64"),
        ("renesas-ra8p1", "ethos-u55-256"),
        ("corstone-300", "ethos-u55-128"),
        ("corstone-320", "ethos-u85-256"),
        ("mps3-an547", "ethos-u55-128"),
        ("mps3-an552", "ethos-u55-128"),
        ("mps4-fi101", "ethos-u85-1024"),
    }
    text = cli("boards").out
    assert all(board["name"] in text and board["status"] in text for board in boards)


def test_doctor_finds_all_that_the_simulator_needs(cli):
    result = cli("doctor")
    assert result.status == 0
    assert "QEMU emulator version" in result.out


def test_cmake_dir_holds_the_package_and_the_toolchain(cli):
    names = {path.name for path in Path(cli("cmake-dir").out.strip()).iterdir()}
    assert names >= {"armsdk-config.cmake", "arm-none-eabi-gcc.cmake"}


def test_inspect_shows_the_firmware_interface(cli):
    interface = ("--io", "quantized", "--layout", "nhwc")
    assert cli("lower", TINY, *interface, "-o", "tiny.pte").status == 0
    assert "int8[1, 8, 10, 3] nhwc, scale" in cli("inspect", "tiny.pte", "--json", "f.json").out
    facts = read_json("f.json")
    assert (facts["npu"], facts["delegates"], facts["cpu_ops"]) == ("ethos-u85-256", 1, [])
    assert facts["outputs"][0]["shape"] == [1, 4, 6, 4]
    assert facts["ram_bytes"] >= facts["streams"][0]["scratch_bytes"] > 0


def test_simulate_is_exact_on_every_outside_stream(cli, outside):
    cases = sorted(outside.glob("*/case.npz"))
    assert len(cases) == 8
    for case in cases:
        assert cli("simulate", case, "--save-outputs", "out.npz").status == 0
        output = np.load("out.npz")["output_0"]
        assert (len(output), output.tobytes()) == (1, np.load(case)["expected_0"].tobytes())


def test_simulate_takes_other_inputs_and_reports_a_difference(cli, outside):
    case = dict(np.load(outside / "tiny_cnn_u55_128" / "case.npz"))
    codes = case["input_0"].view(np.int8).reshape(case["input_shape"][0][2:])
    np.save("in.npy", np.stack([-codes, codes]).astype(">i8"))
    np.savez("case.npz", **case | {"expected_0": case["expected_0"] ^ 1})
    assert cli("simulate", "case.npz").status == 1
    assert cli("simulate", "case.npz", "--inputs", "in.npy", "--save-outputs", "o.npz").status == 0
    assert np.load("o.npz")["output_0"][1].tobytes() == case["expected_0"].tobytes()


def test_simulate_runs_what_the_vela_command_writes(cli):
    assert cli("lower", TINY, "--tosa", "int", "-o", "tiny.tosa").status == 0
    vela = [sys.executable, "-m", "ethosu.vela", "tiny.tosa", "--output-format=raw"]
    subprocess.run([*vela, "--accelerator-config=ethos-u65-512"], check=True)
    codes = np.random.default_rng(0).integers(-128, 128, (1, 3, 8, 10), np.int8)
    np.save("in.npy", codes)
    assert "Give --inputs" in cli("simulate", "output/tiny_vela.npz").err
    result = cli("simulate", "output/tiny_vela.npz", "--inputs=in.npy", "--save-outputs=out.npz")
    assert (result.status, "ethos-u65-512" in result.out) == (0, True)
    (wanted,) = run_tosa(Path("tiny.tosa").read_bytes(), [codes])
    assert np.array_equal(np.load("out.npz")["output_0"].squeeze(), wanted.squeeze())


@pytest.mark.parametrize(
    ("data", "message"), [(np.zeros(5, np.int8), "has shape"), (np.zeros(5), "raw integers")]
)
def test_simulate_refuses_inputs_that_do_not_fit(data, message, cli, outside):
    np.save("in.npy", data)
    result = cli("simulate", outside / "tiny_cnn_u55_128" / "case.npz", "--inputs", "in.npy")
    assert (result.status, message in result.err) == (2, True)
