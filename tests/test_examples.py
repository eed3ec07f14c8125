import re
import subprocess
import sys

import pytest

import armsdk
from examples import digits, imagenet, streaming
from tests.helpers import ROOT


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_digits_on_the_device_are_within_one_point_of_float():
    report = digits.deploy()
    assert (report.verdict, report.accuracy.count, report.cpu_ops) == ("pass", 360, ())
    assert report.accuracy.float_top1 > 0.95
    assert abs(report.accuracy.device_top1 - report.accuracy.float_top1) <= 0.01


def test_the_streaming_detector_follows_the_tone_and_resets(capfd):
    assert streaming.main("corstone-300") == 0
    levels = [float(level) for level in re.findall(r"frame .*: (\d\.\d\d)", capfd.readouterr().out)]
    assert max(levels[:4]) < 0.1 < 0.5 < levels[7]
    assert levels[8] > levels[9] > levels[11]  # It decays, so it was remembered.
    assert levels[12] == levels[0]


@pytest.mark.slow
def test_resnet_18_sees_what_float_sees(capfd):
    assert imagenet.main() == 0
    pairs = re.findall(r"the device sees '(.*)'; float sees '(.*)'", capfd.readouterr().out)
    assert len(pairs) == 2
    assert all(on_device == in_float for on_device, in_float in pairs)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        pytest.param("wake_word", r"ms: up\n.* ms: down", marks=pytest.mark.slow),
        ("detector", r"disc, .* from \(2\d, 3\d\) to \([56]\d, [67]\d\)"),
    ],
)
def test_from_sensor_to_answer(name, said):
    command = [sys.executable, ROOT / "examples" / f"{name}.py"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(said, result.stdout), result.stdout


def test_a_language_model_writes_on_the_npu_what_it_writes_in_float(capfd, monkeypatch):
    from examples import language_model

    opened, open_device = [], armsdk.open_device
    monkeypatch.setattr(
        armsdk, "open_device", lambda *a, **k: opened.append(open_device(*a, **k)) or opened[0]
    )
    assert language_model.main() == 0
    on_device, in_float = re.findall(r"(?m)^(?:device|float): +(.*)", capfd.readouterr().out)
    assert on_device == in_float
    assert "reads a word" in on_device
    report, program = opened[0].report, opened[0]._target.firmware.program
    assert (report.cpu_ops, report.delegates) == ((), 2)
    assert all(output.sqnr_db > 25 for output in report.outputs)
    assert len({call.stream.constants for call in program.delegates}) == 1
    # Keys and values are 16-bit codes, which no step of the CPU touches.
    assert [call.stream.state_size for call in program.delegates] == [2 * 2 * 48 * 16 * 2] * 2
    assert not any(call.operator == "aten::copy" for call in program.kernels)
