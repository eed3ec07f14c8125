"""Builds project/ with both compilers and both generators, and runs its programs."""

import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from armsdk.boards import load_board
from armsdk.errors import DeviceError
from armsdk.sim import simulate
from armsdk.sim.npu_device import NpuDevice
from tests.cmake.helpers import Project, as_sram_only, run
from tests.sim.helpers import run_program

BOARD = 'extends = "corstone-300"\n'


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("Ninja", "gcc"), id="ninja-gcc", marks=pytest.mark.xdist_group("gcc")),
        pytest.param(
            ("Unix Makefiles", "clang"),
            id="make-clang",
            marks=[pytest.mark.xdist_group("clang"), pytest.mark.slow],
        ),
    ],
)
def project(request, armsdk_command, outside, tmp_path_factory):
    root = tmp_path_factory.mktemp("cmake")
    source = shutil.copytree(Path(__file__).parent / "project", root / "my söurces")
    shutil.copyfile(outside / "pte_add_u55_128/model.pte", source / "add.pte")
    (source / "in_sram.pte").write_bytes(as_sram_only((source / "add.pte").read_bytes()))
    (source / "base.toml").write_text(BOARD)
    (source / "my board.toml").write_text('extends = "base.toml"')
    project = Project(armsdk_command, source, root / "my build", *request.param)
    # All other tests use GCC with optimization.
    project.configure("-DCMAKE_BUILD_TYPE=" + ("Debug" if "gcc" in request.param else "Release"))
    assert "warning" not in project.build()
    return project


def test_two_models_share_an_arena_in_cpp(project):
    assert project.simulate("two_models") == "constructed\nsecond_add is ok\n"


def test_without_board_support_the_mask_is_kept_and_waiting_has_a_limit(project):
    assert project.simulate("bare") == ""


@pytest.mark.parametrize("name", ["npus_in_turn", "npus_at_once"])
def test_two_npus_that_see_memory_at_other_addresses(project, monkeypatch, name):
    first, second = (
        replace(b, memory=b.memory | {"ddr": replace(b.external, npu_start=0x9000_0000)})
        for b in map(load_board, ["corstone-300", project.source / "second npu.toml"])
    )
    with_second = partial(simulate, devices=lambda qemu: [NpuDevice(qemu, second, second.npu.name)])
    monkeypatch.setattr("armsdk.sim.user_program.simulate", with_second)
    assert run_program(project.folder / f"{name}.elf", first) == (0, b"")


def test_hooks_can_be_replaced(project):
    assert project.simulate("rtos") == "()C C(SW)I"


@pytest.mark.parametrize("name", ["NONE", "UNCACHED"])
def test_a_cache_that_is_maintained_or_bypassed_raises_no_alarm(project, name):
    assert run_program(project.folder / f"cache_{name}.elf") == (0, b"")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("NO_CLEAN", "The NPU reads byte .* of armsdk_arena_both_sram .* Clean it"),
        ("SHORT_CLEAN", "The NPU reads byte .* of armsdk_arena_both_sram .* Clean it"),
        ("NO_INVALIDATE", "reads the .* of armsdk_arena_both_sram .* Invalidate it"),
        ("NO_WAIT", "main .* of armsdk_arena_both_sram .* still writing"),
    ],
)
def test_what_would_fail_on_hardware_is_a_fault_that_names_the_buffer(project, name, message):
    with pytest.raises(DeviceError, match=message):
        run_program(project.folder / f"cache_{name}.elf")


def test_the_default_hooks_keep_a_cache_of_real_size_coherent(project, monkeypatch):
    """It is larger than the arena, so that they go line by line."""
    monkeypatch.setattr("armsdk.sim.data_cache.SETS", 32)
    assert run_program(project.folder / "two_models.elf")[0] == 0


def test_waiting_times_out_on_the_boards_clock(project):
    assert project.simulate("timeouts") == ""


def test_the_vendors_driver_takes_the_place_of_ours(project):
    assert project.simulate("vendor_driver") == ""
    assert "armsdk_npu_wait" not in run("arm-none-eabi-nm", project.folder / "vendor_driver.elf")


def test_the_vendors_own_choice_of_ports_wins_and_a_wrong_one_is_explained(project):
    output = project.simulate("vendor_ports", status=1)
    assert "in isram, which the external port does not reach" in output


def test_a_fault_is_reported_with_its_place(project):
    output = project.simulate("bus_fault", status=1)
    assert "cfsr 0x00008200 address 0x12000000" in output
    assert "status 255" in output
    pc = re.search(r"pc (\w+)", output)[1]
    elf = project.folder / "bus_fault.elf"
    assert run("arm-none-eabi-addr2line", "-f", "-e", elf, pc).startswith("main\n")


def test_a_stack_overflow_is_reported(project):
    assert "cfsr 0x00100000" in project.simulate("stack_overflow", status=1)


def test_a_model_needs_no_start_up_heap_or_printf(project):
    libraries = [
        project.folder / f"lib{name}.a" for name in ("add", "armsdk_driver", "armsdk_runtime")
    ]
    symbols = run("arm-none-eabi-nm", *libraries)
    assert "add_run" in symbols
    assert not re.search(r"alloc|printf|\bputs|\bmain\b|Reset_Handler|uart|__assert", symbols)


def test_a_change_rebuilds_what_it_affects_and_no_more(project):
    def steps():
        output = project.build("rtos")
        return sorted(re.findall(r"Generating model [\w-]+|\w+\.c(?=\.o)|rtos\.elf", output))

    assert steps() == []
    (project.source / "add.pte").touch()
    assert [step for step in steps() if "Generating" not in step] == []

    (project.source / "base.toml").write_text(BOARD + "npu.base = 0x4810_2000")
    assert "vendor_add is for corstone-300" in " ".join(project.build("rtos", status=None).split())
    (project.source / "base.toml").write_text(BOARD + "npu.burst_bytes = 128\nuart.baud = 9600")
    assert "add.c" in steps()
    assert "0x0F1F0001" in (project.folder / "armsdk/add/add.c").read_text()
    assert "9600" in (project.folder / "armsdk/board/board/board_config.h").read_text()

    (project.source / "base.toml").write_text(BOARD)
    changed = steps()
    assert {"Generating model add", "add.c", "rtos.elf"} <= set(changed)
    assert not {"Generating model second-add", "ethos_u.c", "add_weights.c"} & set(changed)
    assert project.simulate("rtos") == "()C C(SW)I"
    assert steps() == []
