"""The check can fail, and each kind of failure has its own status and message."""

import os
import signal
import subprocess
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest
from elftools.elf.elffile import ELFFile

from armsdk.spec.npu import Npu
from armsdk.workflow.device import pool
from tests.helpers import ARMSDK, TINY, read_json


@pytest.fixture
def tamper(monkeypatch):
    """Changes the bytes of firmware.elf between the build and the run."""

    def install(change):
        build = pool.build_image

        def build_and_change(*arguments):
            firmware = build(*arguments)
            image = bytearray(firmware.elf.read_bytes())
            change(image, firmware)
            firmware.elf.write_bytes(image)
            return firmware

        monkeypatch.setattr(pool, "build_image", build_and_change)

    return install


def test_a_flipped_byte_among_the_weights_fails(cli, tamper):
    def flip(image, firmware):
        constants = firmware.program.delegates[0].stream.constants
        image[image.index(constants) + 1] ^= 0x40

    tamper(flip)
    result = cli("deploy", TINY, "--json", "report.json")
    report = read_json("report.json")
    assert (result.status, report["verdict"], report["blame"]) == (1, "fail", "device")
    assert "differ from the integer reference" in result.out
    assert "does not hold the weights that were compiled" in result.out
    assert "PASS" not in result.out


def test_no_flipped_byte_of_the_compressed_weights_passes(cli, tamper):
    def flip(image, firmware):
        constants = firmware.program.delegates[0].stream.constants
        image[image.index(constants) + len(constants) * 3 // 4] ^= 0xFF

    tamper(flip)
    result = cli("deploy", TINY)
    assert (result.status, "weight" in result.out + result.err) in ((1, True), (3, True))


def test_a_wrong_expected_tensor_fails_and_is_located(cli):
    assert cli("deploy", TINY, "--save-outputs", "out.npz").status == 0
    assert cli("deploy", TINY, "--expected", "out.npz").status == 0
    wrong = np.load("out.npz")["output_0"]
    wrong[0, 0, 1, 2, 3] += 0.5
    np.save("wrong.npy", wrong)
    result = cli("deploy", TINY, "--expected", "wrong.npy", "--json", "report.json")
    assert (result.status, read_json("report.json")["blame"]) == (1, "quantization")
    assert "1 of 96 values differ from the expected outputs" in result.out
    assert "output_0[0, 1, 2, 3]" in result.out


def test_a_firmware_fault_names_the_function_and_replaces_an_older_pass(cli, tamper):
    def break_function(image, firmware):
        with firmware.elf.open("rb") as file:
            elf = ELFFile(file)
            (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name("model_run")
            (offset,) = elf.address_offsets(symbol["st_value"] & ~1)
        image[offset : offset + 2] = b"\x00\xde"  # UDF

    assert cli("deploy", TINY, "--json", "report.json").status == 0
    tamper(break_function)
    result = cli("deploy", TINY, "--json", "report.json")
    assert (result.status, read_json("report.json")["verdict"]) == (3, "fail")
    assert "model_run" in result.err
    assert "fault" in result.err.lower()


def test_a_pte_for_another_npu_is_refused(cli):
    assert cli("lower", TINY, "-o", "u85.pte").status == 0
    result = cli("deploy", "u85.pte", "--board", "corstone-300")
    assert result.status == 2
    assert "ethos-u85-256" in result.err
    assert "ethos-u55-128" in result.err


def test_the_driver_refuses_a_stream_for_another_npu(cli, monkeypatch):
    start = pool.Target
    monkeypatch.setattr(
        pool,
        "Target",
        lambda firmware, settings, log: start(
            firmware, msgspec.structs.replace(settings, npu=Npu.U85_512), log
        ),
    )
    result = cli("deploy", TINY)
    assert result.status == 3
    assert "ethos-u85-256" in result.err
    assert "ethos-u85-512" in result.err


@pytest.mark.parametrize("missing", ["arm-none-eabi-gcc", "qemu-system-arm"])
def test_a_missing_tool_is_named_with_how_to_get_it(missing, cli, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for folder in map(Path, os.environ["PATH"].split(os.pathsep)):
        for program in folder.glob("*"):
            link = tmp_path / "bin" / program.name
            if program.name != missing and not link.is_symlink():
                link.symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    result = cli("deploy", TINY)
    assert result.status == 3
    assert result.err.startswith(f"Error: {missing} was not found. Install it with `apt install")
    assert len(result.err.splitlines()) == 1
    doctor = cli("doctor", "--json", "doctor.json")
    failed = [
        c["name"] for c in read_json("doctor.json")["checks"] if c["required"] and not c["ok"]
    ]
    assert (doctor.status, failed) == (3, [missing])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TINY, "--board", "corstone320"), "Did you mean 'corstone-320'?"),
        ((TINY, "--npu", "ethos-u55-128"), "corstone-320 has no ethos-u55-128"),
        ((TINY, "--board", "corstone-300", "--memory-mode", "dedicated_sram"), "cannot use"),
        ((TINY, "--sram-budget", "lots"), "256KiB"),
        ((TINY, "--board", "corstone-300", "--sram-budget", "16"), "SRAM"),
        ((TINY, "--max-steps", "-1"), "--max-steps cannot be '-1'"),
        ((TINY, "--min-sqnr", "nan"), "--min-sqnr cannot be 'nan'"),
        ((TINY, "--allow", "all"), "uncalibrated"),
        ((TINY, "--module-precision", "0=int4"), "int4"),
        ((TINY, "--port", "loop://"), "--port"),
        ((TINY, "--runner", "mps"), "no 'mps' runner"),
        ((TINY, "--inputs", "absent.npy"), "no file absent.npy"),
        ((TINY, "--json", TINY), "would be overwritten"),
        (("absent.py",), "no model file"),
        (("weights.pth",), "state dict"),
        (("cut.pte",), "cut.pte"),
        (("cut.pte", "--precision", "a16w8"), "lowered already"),
        (("cut.pte", "--min-sqnr", "3"), "needs the float model"),
        (("branch.py",), "does not export"),
    ],
)
def test_a_bad_request_gets_status_2_and_its_cause(arguments, message, cli):
    Path("weights.pth").touch()
    Path("cut.pte").write_bytes(b"\x20\0\0\0ET12")
    branch = "type(model).forward = lambda _, x: x if x.sum() > 0 else -x\n"
    own_class = "class Net(nn.Module): pass\nmodel = Net()\n"
    Path("branch.py").write_text(TINY.read_text() + own_class + branch)
    result = cli("deploy", *arguments)
    assert result.status == 2
    assert message in result.err
    assert len(result.err.partition("Error: ")[2].splitlines()) <= 2


def test_a_misspelt_project_key_is_named(cli):
    Path("pyproject.toml").write_text('[tool.armsdk]\nmodle = "net.py"\n')
    result = cli("deploy")
    assert (result.status, "Did you mean 'model'?" in result.err) == (2, True)


def test_a_folder_of_the_users_is_not_written_over(cli):
    Path("CMakeLists.txt").write_text("mine")
    result = cli("build", TINY, "--build-dir", ".")
    assert (result.status, Path("CMakeLists.txt").read_text()) == (2, "mine")
    assert "--build-dir" in result.err


def test_a_build_directory_from_a_newer_release_is_refused(cli):
    Path("armsdk-build.json").write_text('{"format": 2}')
    assert "newer armsdk" in cli("build", TINY, "--build-dir", ".").err


def test_ctrl_c_leaves_no_qemu_and_no_pass(cli):
    np.save("in.npy", np.zeros((400, 3, 8, 10), np.float32))
    command = [*ARMSDK, "deploy", "tiny.pte", "--inputs", "in.npy", "--json", "report.json"]
    assert cli("lower", TINY, "-o", "tiny.pte").status == 0
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stdout if "Running" in line)
        (qemu,) = (p for p in psutil.Process(run.pid).children() if p.name().startswith("qemu"))
        run.send_signal(signal.SIGINT)
        assert (run.stderr.read().strip(), run.wait()) == ("Interrupted.", 130)
    assert not qemu.is_running()
    assert read_json("report.json")["verdict"] == "unverified"
