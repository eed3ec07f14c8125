from dataclasses import replace as changed

import numpy as np
import pytest
from msgspec.structs import replace

from armsdk.errors import InputError
from armsdk.generate import generated_names, write_board_support, write_library
from armsdk.generate.project import write_project
from armsdk.generate.templates import c_float
from armsdk.program.plan import Port, Quantization
from armsdk.spec.npu import MemoryMode, Npu
from tests.generate.programs import board_for, one_delegate

BOARD = board_for(Npu.U55_128)


def tree(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_same_input_gives_the_same_files_anywhere(tmp_path):
    one = write_project(one_delegate(), BOARD, tmp_path / "one", "model")
    two = write_project(one_delegate(), BOARD, tmp_path / "two", "model")
    assert one.build_hash == two.build_hash
    assert tree(tmp_path / "one") == tree(tmp_path / "two")


def test_the_hash_covers_weights_settings_and_the_users_headers(tmp_path):
    source, header = tmp_path / "user/kernel.c", tmp_path / "include/table.h"
    for path, text in (source, '#include "../include/table.h"'), (header, "1"):
        path.parent.mkdir()
        path.write_text(text)

    def build_hash(weights=b"1", board=BOARD):
        program = one_delegate(weights=weights)
        return write_project(program, board, tmp_path / "out", "model", [source]).build_hash

    hashes = [build_hash(), build_hash(b"2"), build_hash(board=BOARD.for_runner("sim"))]
    hashes.append(build_hash(board=replace(BOARD, uart=replace(BOARD.uart, baud=9600))))
    header.write_text("2")
    hashes.append(build_hash())
    assert hashes[0] == hashes[2]
    assert len(set(hashes)) == 4
    assert (tmp_path / "out/model/kernels/include/table.h").read_text() == "2"


def test_generated_names_are_complete(tmp_path):
    write_project(one_delegate(), BOARD, tmp_path / "project", "kws")
    write_library(one_delegate(), BOARD, tmp_path / "shared", "kws")
    write_library(one_delegate(mode=MemoryMode.SRAM_ONLY), BOARD, tmp_path / "sram", "kws")
    write_board_support(BOARD, "sim", tmp_path / "support", [])
    assert {path.name for path in tmp_path.glob("*/*")} <= generated_names("kws")


def test_the_header_describes_a_quantized_port(tmp_path):
    program = one_delegate()
    port = Port(program.inputs[0].tensor, Quantization(0.1, -3, -128, 127))
    write_library(changed(program, inputs=(port,)), BOARD, tmp_path, "kws")
    lines = (tmp_path / "kws.h").read_text().splitlines()
    assert {
        "uint8_t *kws_input_0(void);",
        "const uint8_t *kws_output_0(void);",
        "#define KWS_INPUT_0_COUNT 100",
        "#define KWS_INPUT_0_SCALE 1.0e-01f",
        "#define KWS_INPUT_0_ZERO_POINT (-3)",
    } <= set(lines)


@pytest.mark.parametrize("value", [1, 0.1, 1 / 3, 2**-30, 3e38, 1e-42])
def test_a_scale_keeps_every_bit(value):
    assert np.float32(c_float(value).removesuffix("f")) == np.float32(value)


@pytest.mark.parametrize("name", ["", "9lives", "a b", "../up", "é", "a\n", "math", "quantize"])
def test_a_name_must_work_in_c(tmp_path, name):
    with pytest.raises(InputError, match="name"):
        write_library(one_delegate(), BOARD, tmp_path, name)


@pytest.mark.parametrize(
    ("program", "board", "message"),
    [
        (one_delegate(Npu.U85_256), BOARD, "for ethos-u85-256, and corstone-300 has ethos-u55-128"),
        (one_delegate(Npu.U55_256), BOARD, "Pass --npu ethos-u55-256"),
        (
            one_delegate(),
            BOARD.with_memory_mode(MemoryMode.SRAM_ONLY),
            "for Shared_Sram.* set up for Sram_Only",
        ),
        (one_delegate(scratch=3 << 20), BOARD, "does not fit isram"),
        (one_delegate(), replace(BOARD, uart=replace(BOARD.uart, rx_irq=56)), "uart.rx_irq"),
        (one_delegate(), replace(BOARD, uart=replace(BOARD.uart, baud=10**7)), "uart.baud"),
        (one_delegate(), replace(BOARD, cpu=replace(BOARD.cpu, clock_hz=32)), "cpu.clock_hz"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, program, board, message):
    with pytest.raises(InputError, match=message):
        write_project(program, board, tmp_path, "model")
    assert tree(tmp_path) == {}
