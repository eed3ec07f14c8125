import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import tiny_model
from tests.helpers import BOARDS, TINY, read_json

DESIGNED_FIELDS = {
    "schema",
    "verdict",
    "board",
    "npu",
    "runner",
    "delegates",
    "cpu_ops",
    "npu_cycles_estimate",
    "ram_bytes",
    "sram_bytes",
    "code_bytes",
    "cpu_instructions",
    "outputs",
}
SAMPLES = torch.cat([x for (x,) in tiny_model.calibration[:3]])


@pytest.mark.parametrize("board", BOARDS)
def test_the_built_in_example_passes(board, cli):
    result = cli("deploy", "--board", board, "--json", "report.json")
    assert result.status == 0
    assert "built-in example" in result.out
    assert "\nPASS" in result.out
    assert (result.err, len(result.out.splitlines()) < 25) == ("", True)
    report = read_json("report.json")
    assert set(report) >= DESIGNED_FIELDS
    assert "blame" not in report
    assert (report["verdict"], report["board"], report["runner"]) == ("pass", board, "sim")
    assert (report["delegates"], report["cpu_ops"]) == (1, [])
    assert report["npu_cycles_measured"] is None
    assert report["outputs"][0]["max_steps"] == 0
    assert report["outputs"][0]["sqnr_db"] > 30


def test_saved_outputs_do_not_depend_on_the_firmware_interface(cli):
    np.save("in.npy", SAMPLES)
    common = ("deploy", TINY, "--inputs", "in.npy", "--save-outputs")
    assert cli(*common, "float.npz").status == 0
    assert cli(*common, "codes.npz", "--io", "quantized", "--layout", "nhwc").status == 0
    outputs = np.load("float.npz")["output_0"]
    assert (outputs.shape, outputs.dtype) == ((3, 1, 4, 4, 6), np.float32)
    assert np.array_equal(outputs, np.load("codes.npz")["output_0"])
    assert np.abs(outputs[:, 0] - tiny_model.model(SAMPLES).detach().numpy()).max() < 0.03


def test_a_lowered_file_passes_only_against_expected_outputs(cli):
    np.save("in.npy", SAMPLES)
    assert cli("lower", TINY, "-o", "tiny.pte").status == 0
    unverified = cli("deploy", "tiny.pte", "--json", "report.json")
    assert (unverified.status, read_json("report.json")["verdict"]) == (4, "unverified")
    assert "PASS" not in unverified.out
    assert cli("deploy", TINY, "--inputs", "in.npy", "--save-outputs", "out.npz").status == 0
    assert cli("deploy", "tiny.pte", "--inputs", "in.npy", "--expected", "out.npz").status == 0


@pytest.mark.parametrize(
    ("name", "board"),
    [
        ("pte_add_u55_128", "corstone-300"),
        ("pte_add_u85_256", "corstone-320"),
        ("pte_add_u85_256_sram_only", "corstone-320"),
    ],
)
def test_a_pte_from_elsewhere_runs(name, board, outside, cli):
    one = np.ones((1, 1, 1, 1), np.float32)
    np.savez("in.npz", input_0=one, input_1=one)
    command = ("deploy", outside / name / "model.pte", "--board", board, "--inputs", "in.npz")
    assert cli(*command).status == 4
    np.save("sum.npy", 2 * one)
    assert cli(*command, "--expected", "sum.npy").status == 0
    np.save("sum.npy", one)
    assert cli(*command, "--expected", "sum.npy").status == 1


def test_paths_with_spaces_and_accents_work(cli, tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    shutil.copy(TINY, folder / "tiny (é) model.PY")
    result = cli("deploy", folder / "tiny (é) model.PY", "--build-dir", folder / "build dir")
    assert result.status == 0
    assert (folder / "build dir" / "firmware.elf").is_file()


def test_the_project_file_names_the_model_and_flags_override_it(cli, tmp_path):
    shutil.copy(TINY, "net.py")
    table = '[tool.armsdk]\r\nmodel = "net.py"\r\nboard = "corstone-300"\r\nmin-sqnr = 90\r\n'
    (tmp_path / "pyproject.toml").write_text(table, encoding="utf-8-sig")
    assert cli("deploy").status == 1
    result = cli("deploy", "--min-sqnr", "20")
    assert result.status == 0
    assert "from [tool.armsdk]" in result.out
    assert "net.py on corstone-300" in result.out


def test_one_calibration_example_gets_a_warning(cli, tmp_path):
    (tmp_path / "one.py").write_text(TINY.read_text() + "del calibration\n")
    assert "one example alone" in cli("lower", "one.py", "-o", "one.pte").out
    assert "one example alone" not in cli("lower", TINY, "-o", "many.pte").out


def test_an_edit_to_an_imported_file_is_never_served_from_the_cache(cli, tmp_path):
    script = TINY.read_text() + "import gain\nmodel[2].bias.data += gain.OFFSET\n"
    (tmp_path / "net.py").write_text(script)
    means = []
    for offset in (0, 5):
        (tmp_path / "gain.py").write_text(f"OFFSET = {offset}\n")
        assert cli("deploy", "net.py", "--save-outputs", "out.npz").status == 0
        means.append(np.load("out.npz")["output_0"].mean())
    assert means[1] - means[0] == pytest.approx(5, abs=0.05)


def test_commands_that_need_no_model_file_import_no_torch(cli):
    assert cli("lower", TINY, "-o", "tiny.pte").status == 0
    commands = [["--help"], ["boards"], ["inspect", "tiny.pte"], ["build", "tiny.pte"]]
    script = (
        "import sys\nfrom armsdk.cli import run_command\n"
        f"print([run_command(command) for command in {commands}], 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines()[-1] == "[0, 0, 0, 0] False"


def test_labels_give_top_1_for_float_and_device(cli):
    np.save("in.npy", SAMPLES[:1])
    labels = tiny_model.model(SAMPLES[:1]).argmax(-1).flatten()
    labels[:4] = (labels[:4] + 3) % 6
    np.save("labels.npy", labels)
    command = ("deploy", TINY, "--inputs", "in.npy", "--labels", "labels.npy")
    assert "Top-1" in cli(*command, "--json", "report.json", "--save-outputs", "out.npz").out
    on_device = np.load("out.npz")["output_0"].argmax(-1).flatten()
    accuracy = read_json("report.json")["accuracy"]
    assert (accuracy["count"], accuracy["float_top1"]) == (16, 0.75)
    assert accuracy["device_top1"] == np.mean(on_device == labels.numpy())
    np.save("labels.npy", labels[:3])
    assert "need 16 labels" in cli(*command).err


def test_the_model_file_runs_every_time_and_only_equal_content_is_reused(cli, monkeypatch):
    offset = "import os\nmodel[2].bias.data += float(os.environ.copy().get('OFFSET', 0))\n"
    Path("net.py").write_text(TINY.read_text() + offset)
    cli("lower", "net.py", "-o", "first.pte")
    assert "Reusing" in cli("lower", "net.py", "-o", "same.pte").out
    monkeypatch.setenv("OFFSET", "3")
    assert "Reusing" not in cli("lower", "net.py", "-o", "other.pte").out
    first, same, other = (Path(f"{name}.pte").read_bytes() for name in ("first", "same", "other"))
    assert first == same != other
