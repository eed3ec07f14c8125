"""The worked port of docs/boards.md."""

from pathlib import Path

import pytest

import armsdk
from armsdk.boards import load_board
from armsdk.sim.image import read_image
from tests.deploy.bench import build_adder, check_adder, open_connection

PORT = Path(__file__).parents[2] / "examples" / "board" / "sensor-hub.toml"


def test_the_image_runs_from_flash_with_the_ports_own_uart(outside, tmp_path):
    firmware = build_adder(outside, load_board(PORT), tmp_path)
    image = read_image(firmware.elf, firmware.board)
    assert {segment.memory for segment in image.segments} == {"itcm", "flash"}
    assert "sleep_until_byte_or_tick" not in firmware.elf.read_text("latin-1")  # Of our own UART.
    with open_connection(firmware, tmp_path) as connection:
        check_adder(connection)


@pytest.mark.slow
def test_a_model_deploys_with_the_ports_vela_configuration(tmp_path):
    import torch

    torch.manual_seed(0)
    model = torch.nn.Conv2d(4, 8, 3).eval()
    report = armsdk.deploy_model(
        model, inputs=(torch.randn(1, 4, 8, 8),), board=PORT, build_dir=tmp_path
    )
    assert (report.verdict, report.delegates) == ("pass", 1)
