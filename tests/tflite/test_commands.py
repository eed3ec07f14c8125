""".tflite files through the command line and the API."""

import json
import subprocess
import sys

import numpy as np
import pytest
from executorch.exir._serialize._program import deserialize_pte_binary

import armsdk
from armsdk.program.interface import nearest_codes
from armsdk.program.plan import Quantization
from armsdk.support import extras
from armsdk.support.tools import find_tool
from testkit.random_tflite import run_litert
from testkit.random_tflite.nets import RELU, Net
from testkit.random_tflite.operators import CASES, SHAPE
from tests.cmake.helpers import Project
from tests.helpers import BOARDS

OUTSIDE = ["kws_micronet_m_tflite", *(f"mlperf_tiny_{name}" for name in ("ad", "ic", "kws", "vww"))]


def small_model(path, dtype="int8", between=None):
    net = Net()
    x = net.conv(net.input(SHAPE, dtype), 4, activation=RELU)
    if between == "sorted":
        x, _ = net.add(
            "TOPK_V2", [x, net.ints(4)], [net.like(x, SHAPE), net.tensor(SHAPE, "int32")]
        )
    elif between:
        x = CASES[between](net, x)
    path.write_bytes(net.file(y := net.dense(net.reshape(x, (1, 192)), 32)))
    inputs = np.stack([net.sample()[0] for _ in range(3)])
    return inputs, np.stack([run_litert(path.read_bytes(), [sample])[0] for sample in inputs]), y


def compiled_by_vela(path, npu, *flags):
    arguments = [path, f"--accelerator-config={npu}", f"--output-dir={path.parent}", *flags]
    subprocess.run(
        [sys.executable, "-m", "ethosu.vela", *arguments], check=True, capture_output=True
    )
    return path.with_stem(f"{path.stem}_vela")


@pytest.mark.slow
@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("name", OUTSIDE)
def test_third_party_models_are_exact(outside, name, board, tmp_path):
    path = outside / name / "model.tflite"
    report = armsdk.deploy_model(path, board=board, max_steps=0, build_dir=tmp_path)
    assert (report.verdict, report.delegates, report.cpu_ops) == ("pass", 1, ())
    assert [check.result for check in report.checks] == ["unchecked", "holds", "holds", "holds"]
    assert any("seeded" in note for note in report.notes)


def test_strips_reach_through_a_global_average(outside, tmp_path):
    path = outside / "mlperf_tiny_kws" / "model.tflite"
    report = armsdk.deploy_model(path, optimize="size", build_dir=tmp_path)
    assert report.verdict == "pass"
    assert report.ram_bytes < 1.1 * 25 * 5 * 64  # The size of each layer's result.


def test_the_pte_of_a_model_takes_and_gives_its_codes(cli, tmp_path):
    inputs, expected, y = small_model(tmp_path / "m.tflite", between="sorted")
    assert "TOPK_V2 in tensor5" in cli("lower", "m.tflite", "-o", "m.pte").out
    plan = deserialize_pte_binary((tmp_path / "m.pte").read_bytes()).program.execution_plan[0]
    assert [operator.name for operator in plan.operators] == ["aten::topk", "aten::_to_copy"]

    np.save("x.npy", inputs)
    with armsdk.open_device("m.pte", inputs="x.npy", expected=expected, max_steps=0) as device:
        assert device.report.verdict == "pass"
        assert np.array_equal(device.run(inputs[0])[0], expected[0])
        reals = (expected[0].astype(np.float32) - y.zero_point) * y.scale
        device.assert_matches(inputs[0], expected=reals)
        with pytest.raises(AssertionError, match="1 steps"):
            device.assert_matches(inputs[0], expected=expected[0] ^ 1)


def test_an_expected_value_beyond_the_range_is_not_its_last_code():
    grid = Quantization(0.5, 0, -128, 127)
    assert nearest_codes(np.float32([1e3]), grid, saturate=True) == 127
    assert nearest_codes(np.float32([1e3]), grid, saturate=False) == 2000


@pytest.mark.parametrize("io", ["float", pytest.param("quantized", marks=pytest.mark.slow)])
def test_float_ends_and_ties(tmp_path, io):
    net = Net()
    x = net.add("QUANTIZE", [net.input(SHAPE, "float32")], net.tensor(SHAPE, "int8", 2**-5, 3))
    y = net.add("DEQUANTIZE", [net.conv(x, 4)], net.tensor(SHAPE, "float32"))
    (path := tmp_path / "m.tflite").write_bytes(net.file(y))
    (sample,) = net.sample()
    ties = np.full(SHAPE, 2**-6, np.float32)
    with armsdk.open_device(
        path, inputs=[ties], io=io, max_steps=0, build_dir=tmp_path / "b"
    ) as device:
        assert (device.report.verdict, device.report.cpu_ops) == ("pass", ())
        assert any("192 input values lie halfway" in note for note in device.report.notes)
        assert np.array_equal(device.run(sample)[0], run_litert(path.read_bytes(), [sample])[0])
        device.assert_matches(sample)
        assert "LiteRT" in device.report.checks[-1].detail
        assert (device.report.ram_bytes < sample.nbytes) == (io == "quantized")


@pytest.mark.parametrize("board", BOARDS)
def test_fully_connected_layers_keep_their_whole_scales_at_16_bits(board, tmp_path):
    net = Net()
    y = net.dense(net.dense(net.dense(net.input((8, 32), "int16", reach=1), 32), 32), 32)
    net.set_scale(y, y.scale / 8)  # So that the last layer would enlarge each step.
    (path := tmp_path / "m.tflite").write_bytes(net.file(y))
    report = armsdk.deploy_model(path, board=board, max_steps=0, build_dir=tmp_path / "b")
    assert (report.verdict, report.repairs) == ("pass", ())


def test_a_file_that_vela_has_compiled(cli, tmp_path):
    inputs, expected, _ = small_model(tmp_path / "m.tflite", between="depth_to_space")
    path = compiled_by_vela(tmp_path / "m.tflite", "ethos-u55-128")
    np.save("x.npy", inputs), np.save("y.npy", expected), np.save("other.npy", expected[::-1])
    command = ["deploy", path, "--board", "corstone-300", "--inputs", "x.npy"]
    assert cli(*command, "--expected", "y.npy").status == 0
    assert cli(*command, "--expected", "other.npy").status == 1
    assert cli(*command).status == 4
    refused = cli("deploy", path, "--board", "corstone-320")
    assert refused.status == 2
    assert "ethos-u55-128" in refused.err
    assert "ethos-u85-256" in refused.err
    assert cli("lower", path, "--board", "corstone-300", "-o", "m.pte").status == 0
    facts = [json.loads(cli("inspect", file, "--json", "-").out) for file in (path, "m.pte")]
    assert facts[0] == facts[1]
    assert (facts[0]["npu"], facts[0]["delegates"]) == ("ethos-u55-128", 2)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["Shared_Sram", "Sram_Only", "Dedicated_Sram"])
def test_a_compiled_file_in_each_memory_mode(outside, mode, tmp_path):
    model = (outside / "mlperf_tiny_vww" / "model.tflite").read_bytes()
    (path := tmp_path / "m.tflite").write_bytes(model)
    settings = "--config=Arm/vela.ini", "--system-config=Ethos_U85_SYS_DRAM_Mid"
    path = compiled_by_vela(path, "ethos-u85-256", *settings, f"--memory-mode={mode}")
    x = np.random.default_rng(0).integers(-20, 20, (1, 96, 96, 3), np.int8)
    report = armsdk.deploy_model(
        path, inputs=x, expected=run_litert(model, [x])[0], build_dir=tmp_path / "b"
    )
    assert report.verdict == "pass"
    assert (report.memory_mode == "Dedicated_Sram") == (mode == "Dedicated_Sram")


def test_inspect_and_analyze(cli, tmp_path):
    _, _, y = small_model(tmp_path / "m.tflite")
    facts = json.loads(cli("inspect", "m.tflite", "--json", "-").out)
    assert facts["operators"] == {"CONV_2D": 1, "RESHAPE": 1, "FULLY_CONNECTED": 1}
    assert (facts["outputs"][0]["scale"], facts["inputs"][0]["layout"]) == (y.scale, "nhwc")
    assert "1 CONV_2D" in cli("inspect", "m.tflite").out
    assert cli("analyze", "m.tflite", "--json", "a.json", "--html", "a.html").status == 0
    layers = json.loads((tmp_path / "a.json").read_text())["layers"]
    assert [layer["kind"] for layer in layers if layer["cycles_estimate"]] == [
        "CONV_2D",
        "FULLY_CONNECTED",
    ]


def _custom(path):
    net = Net()
    x = net.input(SHAPE, "int8")
    path.write_bytes(net.file(net.add("SignalWindow", [x], net.like(x, SHAPE))))


@pytest.mark.parametrize(
    ("write", "flags", "message"),
    [
        (_custom, [], "SignalWindow"),
        (
            lambda path: small_model(path, between="sorted"),
            ["--require-npu"],
            "TOPK_V2",
        ),
        (small_model, ["--precision", "a16w8"], "--precision cannot apply"),
        (small_model, ["--min-sqnr", "20"], "needs the float model"),
        (lambda path: path.write_bytes(b""), [], "not a .tflite"),
        (lambda path: path.write_text("version https://git-lfs"), [], "not a .tflite"),
    ],
)
def test_refusals(cli, tmp_path, write, flags, message):
    write(tmp_path / "m.tflite")
    result = cli("deploy", "m.tflite", *flags)
    assert result.status == 2
    assert message in result.err


def test_a_file_that_is_cut_short_gets_one_line(cli, tmp_path):
    small_model(path := tmp_path / "m.tflite")
    data = path.read_bytes()
    for size in (6, 20, 100, len(data) // 2, len(data) - 20):
        path.write_bytes(data[:size])
        for command in ("deploy", "inspect"):
            result = cli(command, "m.tflite")
            assert result.status == 2
            assert result.err.splitlines()[-1].startswith("Error: m.tflite: ")


def test_a_missing_extra_gives_its_install_command():
    with pytest.raises(armsdk.ArmsdkError, match=r"pip install 'armsdk\[tflite\]'"):
        extras.require_extra("tflite", "numpy", "no_such_package")


@pytest.mark.slow
def test_the_cmake_package_and_the_pytest_plugin(tmp_path, pytester):
    inputs, expected, _ = small_model(path := tmp_path / "m.tflite")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(app C)\nfind_package(armsdk REQUIRED)\n"
        "armsdk_add_model(m MODEL m.tflite BOARD corstone-300)\n"
    )
    project = Project(find_tool("armsdk"), tmp_path, tmp_path / "build")
    project.configure()
    project.build()
    assert "M_INPUT_0_ZERO_POINT" in (tmp_path / "build/armsdk/m/m.h").read_text()

    np.savez(pytester.path / "data.npz", x=inputs[0], y=expected[0])
    pytester.makepyfile(f"""
import numpy as np

def test_model(armsdk_deploy):
    data = np.load("data.npz")
    armsdk_deploy({str(path)!r}).assert_matches(data["x"], expected=data["y"])
""")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
