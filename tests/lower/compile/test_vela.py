import subprocess
import sys
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from ethosu.vela import vela

from armsdk.errors import InputError
from armsdk.lower.compile import VelaError, VelaSettings, run_vela
from armsdk.program.vela_npz import read_vela_npz
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tosa import DType, write_graph
from tests.lower.compile.helpers import I8, MAP, U55, U85, Network


@pytest.fixture(scope="module")
def tosa():
    network = Network()
    return write_graph(network.finish(network.conv(network.conv(network.input(I8, MAP), 40), 8)))


@pytest.mark.parametrize(
    "settings",
    [
        replace(U55, optimise="Size").without("buffering", "cascading"),
        replace(U85, memory_mode=MemoryMode.SRAM_ONLY).without("chaining", "fwd", "ifm-reuse"),
        VelaSettings(
            Npu.U65_512, MemoryMode.DEDICATED_SRAM, "Ethos_U65_High_End", arena_cache_size=4096
        ),
    ],
)
def test_the_flags_give_the_same_stream_on_velas_command_line(tosa, settings, tmp_path, capfd):
    compiled = run_vela(tosa, settings)
    assert capfd.readouterr() == ("", "")
    assert compiled.vela_cycles > 0 < compiled.cycles_estimate

    (tmp_path / "graph.tosa").write_bytes(tosa)
    limit = sys.getrecursionlimit()
    flags = [*compiled.flags, f"--output-dir={tmp_path}", f"--recursion-limit={limit}"]
    vela.main([*flags, str(tmp_path / "graph.tosa")])
    assert read_vela_npz(tmp_path / "graph_vela.npz") == compiled.stream


def test_a_tflite_model_compiles(outside):
    stream = run_vela((outside / "mlperf_tiny_ic" / "model.tflite").read_bytes(), U55).stream
    assert [tensor.size for tensor in (*stream.inputs, *stream.outputs)] == [32 * 32 * 3, 10]


def test_a_configuration_with_spaces_in_its_path_is_used(tosa, tmp_path):
    text = (files("ethosu") / "config_files/Arm/vela.ini").read_text()
    path = tmp_path / "mémoire lente.ini"
    path.write_text(text.replace("Flash_clock_scale=0.125", "Flash_clock_scale=0.01"))
    slow = run_vela(tosa, replace(U55, config_file=path))
    assert slow.cycles_estimate > 2 * run_vela(tosa, U55).cycles_estimate
    assert str(tmp_path) not in " ".join(slow.flags)


def test_a_bad_configuration_is_named(tosa, tmp_path):
    with pytest.raises(InputError, match=r"no section \[System_Config.Missing\]"):
        run_vela(tosa, replace(U55, system_config="Missing"))
    with pytest.raises(InputError, match=r"Cannot read .*absent\.ini"):
        run_vela(tosa, replace(U55, config_file=tmp_path / "absent.ini"))


def test_a_refusal_gives_velas_reason():
    network = Network()
    graph = network.finish(network.add("BITWISE_NOT", [network.input(DType.INT32, MAP)]))
    with pytest.raises(VelaError, match="could not run on NPU"):
        run_vela(write_graph(graph), U55)
    with pytest.raises(VelaError, match="neither a TOSA nor a TFLite"):
        run_vela(np.arange(8).tobytes(), U55)


def test_a_hang_is_an_error(tosa):
    with pytest.raises(VelaError, match="did not finish"):
        run_vela(tosa, U55, timeout=1e-4)


def test_a_native_crash_is_an_error(tosa, tmp_path, monkeypatch):
    package = tmp_path / "ethosu"
    package.mkdir()
    (package / "__init__.py").write_text("import os\nos.kill(os.getpid(), 9)\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(VelaError, match="crashed with signal 9"):
        run_vela(tosa, U55)


def test_compiling_needs_no_torch():
    code = "import sys, armsdk.lower.compile; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
