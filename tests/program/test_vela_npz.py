import contextlib
import subprocess
import sys

import numpy as np
import pytest

from armsdk.errors import InputError
from armsdk.lower.compile.vela import run_vela
from armsdk.program.stream import StreamTensor
from armsdk.program.vela_npz import read_vela_npz
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tosa import write_graph
from testkit.npu_trials import settings_for
from testkit.random_graphs import random_graph
from tests.npu.helpers import payload_of

FIELDS = {
    "cmd_data": np.frombuffer(payload_of(Npu.U55_128, bytes(4)), np.uint8),
    "weight_data": np.arange(16, dtype=np.uint8),
    "scratch_size": 64,
    "scratch_fast_size": 0,
    **{f"{kind}_shape": [[1, 2, 4]] for kind in ("input", "output")},
    **{f"{kind}_region": [1] for kind in ("input", "output")},
    **{f"{kind}_offset": [48] for kind in ("input", "output")},
    **{f"{kind}_elem_size": [2] for kind in ("input", "output")},
}


@pytest.fixture
def save(tmp_path):
    def save(**changes):
        fields = {name: value for name, value in (FIELDS | changes).items() if value is not None}
        np.savez_compressed(tmp_path / "net.npz", **fields)
        return tmp_path / "net.npz"

    return save


@pytest.mark.parametrize("mode", [MemoryMode.SHARED_SRAM, MemoryMode.DEDICATED_SRAM])
def test_reads_what_the_vela_command_writes(tmp_path, mode):
    settings = settings_for(Npu.U65_256, mode)
    graph = write_graph(random_graph("cascade", 0, settings.npu.family).graph)
    (tmp_path / "net.tosa").write_bytes(graph)
    command = [sys.executable, "-m", "ethosu.vela", "net.tosa", "--output-dir=.", *settings.flags]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    stream = read_vela_npz(tmp_path / "net_vela.npz")
    assert stream == run_vela(graph, settings).stream
    assert bool(stream.fast_scratch_size) == (mode is MemoryMode.DEDICATED_SRAM)


def test_tensors(save):
    stream = read_vela_npz(save())
    assert stream.inputs == stream.outputs == (StreamTensor(1, 48, (1, 2, 4), 2),)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cmd_data": None}, "no field cmd_data"),
        ({"cmd_data": np.zeros(8, np.uint8)}, "does not start with COP1"),
        ({"weight_data": np.array([{}])}, "allow_pickle"),
        ({"scratch_size": 1 << 40}, "above the limit of 1024.00 MiB"),
        ({"scratch_size": -1}, "non-negative integers"),
        ({"scratch_size": "many"}, "non-negative integers"),
        ({"input_offset": [49]}, "input 0 lies outside region 1"),
        ({"output_region": [3]}, "output 0 lies outside region 3"),
        ({"input_offset": [0, 0]}, "differ in length"),
        ({"variable_offset": [0]}, "keeps state"),
    ],
)
def test_bad_fields_are_refused_with_the_reason(save, changes, message):
    with pytest.raises(InputError, match=message):
        read_vela_npz(save(**changes))


def test_a_damaged_file_is_refused_or_unharmed(save):
    path = save()
    good, expected = path.read_bytes(), read_vela_npz(path)
    for position in range(0, len(good), 11):
        flipped = good[:position] + bytes([good[position] ^ 0x55]) + good[position + 1 :]
        for data in good[:position], flipped:
            path.write_bytes(data)
            with contextlib.suppress(InputError):
                assert read_vela_npz(path) == expected


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_vela_npz(tmp_path / "absent.npz")
