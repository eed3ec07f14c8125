from pathlib import Path

import numpy as np
import pytest

from tests.cmake.helpers import Project, as_sram_only

MODEL = """
from pathlib import Path

import numpy as np
import torch

from layers import make_layer

model = make_layer(np.load(Path(__file__).parent / "the weights.npy")).eval()
inputs = (torch.ones(1, 4),)
"""
LAYERS = """
import torch

def make_layer(weights):
    layer = torch.nn.Linear(4, 4, bias=False)
    layer.weight.data = torch.from_numpy(weights)
    return layer
"""


def project_of(armsdk, source, commands):
    source.mkdir(exist_ok=True)
    head = "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nfind_package(armsdk REQUIRED)\n"
    (source / "CMakeLists.txt").write_text(head + commands)
    return Project(armsdk, source, source.parent / "build")


def test_a_python_model_is_generated_again_when_what_it_reads_changes(armsdk_command, tmp_path):
    source = tmp_path / "my sources"
    command = """armsdk_add_model(
        net MODEL net.py BOARD corstone-320 CALIBRATION data.npy IO quantized MIN_SQNR ${DB})"""
    project = project_of(armsdk_command, source, command)
    (source / "net.py").write_text(MODEL)
    (source / "layers.py").write_text(LAYERS)
    np.save(source / "the weights.npy", np.eye(4, dtype=np.float32))
    np.save(source / "data.npy", np.linspace(-1, 1, 32, dtype=np.float32).reshape(8, 4))

    project.configure("-DDB=20")
    assert "Generating model net" in project.build("net_sources")
    assert "int8_t *net_input_0" in (project.folder / "armsdk/net/net.h").read_text()
    for name in "unrelated.py", "layers.py", "the weights.npy", "data.npy", "unrelated.npy":
        (source / name).touch()
        generated = "Generating model net" in project.build("net_sources")
        assert generated == (not name.startswith("unrelated")), name

    project.configure("-DDB=110")
    assert "Blame: quantization" in project.build("net_sources", status=None)


def test_keywords_and_options_reach_the_command(armsdk_command, tmp_path):
    command = """armsdk_add_model(m MODEL m.onnx BOARD b INPUTS "my data" MIN_CHANNEL_SQNR 9 TUNE
        OPTIONS --min-sqnr 30 NO_FAST_KERNELS MAX_TOP1_DROP 2 ALLOW loss unverified)"""
    project = project_of(armsdk_command, tmp_path / "source", command)
    project.configure()
    flags = '"--inputs=my data" --min-channel-sqnr=9 --max-top1-drop=2 --tune --no-fast-kernels'
    flags += " --allow=loss --allow=unverified --min-sqnr 30"
    assert f"m.onnx --board=b {flags} --build-dir" in (project.folder / "build.ninja").read_text()


@pytest.mark.slow
def test_a_tflite_is_generated_again_when_its_data_folder_grows(armsdk_command, tmp_path, outside):
    (model,) = (outside / "mlperf_tiny_ad").glob("*.tflite")
    command = f"armsdk_add_model(m MODEL [[{model}]] BOARD himax-wiseeye2 INPUTS data)"
    project = project_of(armsdk_command, tmp_path / "source", command)
    (project.source / "data").mkdir()
    project.configure()
    for name in "a.npy", "b.npy":
        np.save(project.source / "data" / name, np.zeros((1, 640), np.float32))
        assert "Generating model m" in project.build("m_sources")
    assert "Generating model m" not in project.build("m")


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("armsdk_add_model(m MODEL m.pte)", "BOARD needs a value"),
        ("armsdk_add_model(m FILE m.pte)", "unknown arguments: FILE m.pte"),
        ("armsdk_add_board(b BOARD corstone300)", "Did you mean 'corstone-300'?"),
        ("armsdk_add_board(b BOARD renesas-ra8p1 RUNNER west)", "no start-up code or UART for ren"),
        ("armsdk_add_loader(m BOARD corstone-300)", "SRAM needs a value"),
        (
            """armsdk_add_model(m MODEL m.pte BOARD corstone-320)
            armsdk_add_board(b BOARD corstone-300)
            file(TOUCH main.c)
            add_library(between INTERFACE)
            add_executable(app main.c)
            target_link_libraries(app between b)
            target_link_libraries(between INTERFACE m)""",
            "The model m is for corstone-320, but the board support is for corstone-300",
        ),
        (
            """add_library(sdk INTERFACE)
            armsdk_add_model(a MODEL m.pte BOARD corstone-300)
            armsdk_add_model(b MODEL m.pte BOARD corstone-300 VENDOR_DRIVER sdk)
            file(TOUCH main.c)
            add_executable(app main.c)
            target_link_libraries(app a b)""",
            "ARMSDK_NPU_DRIVER",
        ),
    ],
)
def test_a_mistake_stops_the_configuration(armsdk_command, tmp_path, commands, message):
    project = project_of(armsdk_command, tmp_path / "source", commands)
    assert message in " ".join(project.configure(status=None).split())


def test_a_model_for_another_npu_stops_every_build(armsdk_command, tmp_path, outside):
    model = outside / "pte_add_u85_256/model.pte"
    command = f"armsdk_add_model(m MODEL [[{model}]] BOARD corstone-300)"
    project = project_of(armsdk_command, tmp_path / "source", command)
    project.configure()
    for _ in range(2):
        assert "ethos-u85-256" in project.build("m_sources", status=None)


def test_a_driver_with_other_fixed_ports_stops_the_build(armsdk_command, tmp_path, outside):
    vendor = Path(__file__).parent / "project/vendor"
    commands = f"""
        add_library(sdk STATIC [[{vendor}/ethosu_driver.c]])
        target_include_directories(sdk PUBLIC [[{vendor}]])
        target_compile_definitions(sdk PUBLIC OLD_DRIVER PRIVATE ${{PORTS}})
        armsdk_add_model(m MODEL m.pte BOARD corstone-300 VENDOR_DRIVER sdk)"""
    project = project_of(armsdk_command, tmp_path / "source", commands)
    pte = (outside / "pte_add_u55_128/model.pte").read_bytes()
    (project.source / "m.pte").write_bytes(as_sram_only(pte))
    project.configure()
    output = project.build("m", status=None)
    assert "memory mode Sram_Only" in output
    assert "definitions NPU_QCONFIG=1" in output
    project.configure("-DPORTS=NPU_QCONFIG=0;NPU_REGIONCFG_0=0")
    project.build("m")
