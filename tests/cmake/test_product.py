"""Builds product/, and runs its programs on the simulator."""

import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import armsdk
from armsdk.boards import load_board
from armsdk.generate import pack_program
from armsdk.program.builder import StepBuilder
from armsdk.program.plan import Port, Program
from armsdk.program.reader import read_program
from tests.cmake.helpers import Project, run
from tests.helpers import ROOT

HERE = Path(__file__).parent
U55 = load_board("corstone-300")


def filled(count, seed=1):
    """As fill.h does it."""
    values = []
    for _ in range(count):
        seed = (seed * 1664525 + 1013904223) % 2**32
        values.append(80 + int(np.uint8(seed >> 24).view(np.int8) / 16))
    return np.array(values, np.int8)


def litert_result(path):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    model = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    model.allocate_tensors()
    (given,), (result,) = model.get_input_details(), model.get_output_details()
    model.set_tensor(given["index"], filled(given["shape"].prod()).reshape(given["shape"]))
    model.invoke()
    return model.get_tensor(result["index"]).tobytes()


def on_the_cpu(operator, count):
    steps = StepBuilder()
    x = steps.new([count], np.float32)
    ports = (Port(x),), (Port(steps.call(operator, x)),)
    return pack_program(Program(*ports, tuple(steps.steps), None, None), U55)


def packed_files(outside, folder):
    keywords, anomalies = (outside / f"mlperf_tiny_{x}/model.tflite" for x in ("kws", "ad"))
    options = {"board": "corstone-300", "build_dir": folder}
    adder, for_u85 = (
        pack_program(read_program((outside / f"{name}/model.pte").read_bytes()), load_board(board))
        for name, board in (
            ("pte_add_u55_128", "corstone-300"),
            ("pte_add_u85_256", "corstone-320"),
        )
    )
    return {
        "keywords": armsdk.pack_model(keywords, classes=list("abcdefghijkl"), **options),
        "keywords_result": litert_result(keywords),
        "anomalies": armsdk.pack_model(anomalies, sram_budget="96KiB", **options),
        "anomalies_result": litert_result(anomalies),
        "adder": adder,
        "for_u85": for_u85,
        "from_the_future": adder[:4] + struct.pack("<I", 2) + adder[8:],
        "with_tanh": on_the_cpu("tanh.out", 4),
        "too_large": on_the_cpu("abs.out", 20_000),
    }


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("gcc", marks=pytest.mark.xdist_group("product")),
        pytest.param("clang", marks=[pytest.mark.xdist_group("clang"), pytest.mark.slow]),
    ],
)
def product(request, armsdk_command, outside, tmp_path_factory):
    root = tmp_path_factory.mktemp("product")
    source = shutil.copytree(HERE / "product", root / "source")
    shutil.copyfile(outside / "pte_add_u55_128/model.pte", source / "add.pte")
    shutil.copy(ROOT / "tests/released/v1/methods.pte", source)
    options = {"board": "corstone-300", "memory_mode": "Shared_Sram", "build_dir": root / "work"}
    kws = armsdk.lower_model(outside / "mlperf_tiny_kws/model.tflite", **options)
    (source / "kws.pte").write_bytes(kws)
    (source / "files.h").write_text(
        '#include "live.h"\n'
        + "".join(
            f'ARMSDK_IN_ROM("external.{name}") const uint8_t {name}[] = '
            f"{{{str(list(data))[1:-1]}}};\n"
            for name, data in packed_files(outside, root / "work").items()
        )
    )
    project = Project(armsdk_command, source, root / "build", compiler=request.param)
    project.configure(f"-DCHECKS={HERE / 'project'}")
    assert "warning" not in project.build()
    return project


@pytest.mark.parametrize("name", ["polling", "buffers", "updates", "vendor", "methods"])
def test_a_program_passes_its_own_checks(product, name):
    assert product.simulate(name) == ""


def test_a_vendors_board_runs_the_library_that_ships_and_prints_floats(product):
    assert product.simulate("profile", "alif-ensemble-e7-he") == "0.75\n"
    base = load_board("alif-ensemble-e7-he").npu.base
    assert f"0x{base:08X}" in (product.folder / "armsdk/on_alif/on_alif.c").read_text()


def test_firmware_that_only_runs_links_none_of_this(product):
    assert product.simulate("only_run") == ""
    symbols = run("arm-none-eabi-nm", product.folder / "only_run.elf")
    assert "my_arena" in symbols
    assert not re.search("start_with|poll$|_lend|lent_stream|advance|collect|loader", symbols, re.M)


def test_the_loaders_code_is_under_3_kib(product):
    (loader,) = product.folder.glob("CMakeFiles/armsdk_driver.dir/**/loader.c.o*")
    assert 1000 < int(run("arm-none-eabi-size", loader).split()[6]) < 3 << 10


def test_the_driver_for_several_kinds_of_npu_is_told_which(product):
    product.configure("-DSEVERAL_KINDS=ON")
    product.build("vendor")
    assert product.simulate("vendor") == ""
