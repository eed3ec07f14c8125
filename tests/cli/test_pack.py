"""`armsdk pack`, and deploying what it wrote."""

from pathlib import Path

import numpy as np
import pytest

from armsdk.program.packed import HEADER_SIZE, Header
from armsdk.program.unpacking import steps_of
from tests.helpers import TINY, read_json

WITH_STATE_AND_IDS = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(20, 16), nn.Linear(16, 16)
        self.kept = nn.Buffer(torch.ones(1, 4, 16))

    def forward(self, ids):
        self.kept.copy_(0.5 * self.kept + self.table(ids))
        return self.head(self.kept)

torch.manual_seed(0)
model, calibration = Net().eval(), [(torch.randint(20, (1, 4)),) for _ in range(12)]
inputs = calibration[0]
"""


def test_a_packed_file_is_verified_through_the_loader_and_other_weights_fail(cli):
    assert "Its loader needs SRAM" in cli("pack", TINY, "-o", "tiny.pack").out
    assert cli("deploy", "tiny.pack", "--json", "report.json").status == 0
    assert read_json("report.json")["memory_mode"] != "Sram_Only"
    assert b"armsdk_load_file" in Path("armsdk-build/tiny-corstone-320/firmware.elf").read_bytes()
    assert "Test cases  3" in cli("inspect", "tiny.pack").out

    data = bytearray(Path("tiny.pack").read_bytes())
    header, scale = Header.of(bytes(data)), steps_of(bytes(data))[0].numbers[0]
    data[data.index(scale.to_bytes(4, "little")) + 2] ^= 0x40
    for content, message in [
        (data, "its checksum is wrong"),
        (data[:-40], "It is cut"),
        (b"PK", "not a packed"),
    ]:
        Path("tiny.pack").write_bytes(content)
        result = cli("deploy", "tiny.pack")
        assert (result.status, message in result.err) == (2, True)
    Path("tiny.pack").write_bytes(header.before(bytes(data[HEADER_SIZE:])))
    assert cli("deploy", "tiny.pack").status == 1


def test_state_and_checked_indices_work(cli):
    Path("net.py").write_text(WITH_STATE_AND_IDS)
    assert cli("pack", "net.py", "-o", "net.pack").status == 0
    assert cli("deploy", "net.pack").status == 0
    np.save("ids.npy", [[[1, 2, 20, 3]]])
    result = cli("deploy", "net.pack", "--inputs", "ids.npy")
    assert result.status != 0
    assert "index" in result.err + result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "notes.pack"), "it is no packed model that armsdk wrote"),
        (("-o", "tiny.bin"), "must end in .pack"),
    ],
)
def test_a_wrong_name_is_refused(cli, arguments, message):
    Path("notes.pack").write_text("mine")
    assert message in cli("pack", TINY, *arguments).err
    assert Path("notes.pack").read_text() == "mine"


def test_an_operator_that_no_loader_has_is_named(cli, outside):
    model = outside / "mlperf_tiny_vww/model.tflite"
    result = cli("pack", model, "--camera", "160x120", "--board", "corstone-300", "-o", "a.pack")
    assert (result.status, Path("a.pack").exists()) == (2, False)
    assert "armsdk::camera runs on the CPU, and a loader has no kernel" in result.err
