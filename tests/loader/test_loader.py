"""The loader and its kernels on the host, under the sanitizers."""

import io
import os
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from armsdk.boards import load_board
from armsdk.errors import InputError
from armsdk.generate import pack_program
from armsdk.generate.loader import KERNEL_FILES
from armsdk.program.builder import StepBuilder
from armsdk.program.guards import input_guard
from armsdk.program.packed import StepKernel
from armsdk.program.plan import Port, Program
from armsdk.program.unpacking import steps_of
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.support.resources import FIRMWARE_DIR
from tests.generate.programs import one_delegate
from tests.kernels.generators import GENERATOR_OF, draw_case
from tests.kernels.host import COMPILER, KERNELS_DIR, SANITIZERS

pytestmark = [pytest.mark.xdist_group("kernels"), pytest.mark.filterwarnings("ignore::UserWarning")]

BOARD = load_board("corstone-300")
OK, MISMATCH, DAMAGED, VERSION, MISSING_KERNEL, NO_ROOM = 0, 2, 10, 11, 12, 13


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    program = tmp_path_factory.mktemp("loader") / "harness"
    sources = [Path(__file__).with_name("harness.c"), *FIRMWARE_DIR.glob("loader/*.c")]
    sources += [KERNELS_DIR / name for name in KERNEL_FILES if name.endswith(".c")]
    options = ["-O1", "-g", "-D_DEFAULT_SOURCE", f"-I{FIRMWARE_DIR / 'loader'}", "-o", program]
    sources.append(FIRMWARE_DIR / "runtime/memories.c")
    subprocess.run([*COMPILER, *SANITIZERS, *options, *sources, "-lm"], check=True)

    def run(*arguments):
        environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, env=environment)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    return run


def test_each_call_that_packs_gives_the_bits_of_the_linked_kernel(harness, host, tmp_path):
    cases, files = [], []
    for case in (draw_case(name, seed) for name in GENERATOR_OF for seed in range(2)):
        program = Program((), tuple(map(Port, case.call.outputs)), (case.call,), None, None)
        with suppress(InputError):
            (path := tmp_path / f"{len(files)}.pack").write_bytes(pack_program(program, BOARD))
            cases.append(case)
            files.append(path)
    names = {case.call.operator.partition("::")[2] for case in cases}
    assert names > {"cat", "permute_copy", "add", "clamp", "sigmoid", "_softmax", "mean", "argmax"}
    printed = io.BytesIO(harness("run", *files))
    for case, (status, outputs) in zip(cases, host.run(cases), strict=True):
        assert printed.read(1)[0] == status, str(case)
        for tensor, wanted in zip(case.call.outputs, outputs, strict=True):
            got = tensor.from_bytes(printed.read(tensor.size))
            np.testing.assert_array_equal(got, tensor.from_bytes(wanted), str(case))


def with_every_kernel():
    job = one_delegate(Npu.U55_128, MemoryMode.SRAM_ONLY)
    steps = StepBuilder(job)
    x, ids = steps.new((2, 3, 4), np.float32), steps.new([3], np.int64)
    grid = 0.1, 0, -128, 127, 1
    codes = steps.call("quantized_decomposed::quantize_per_tensor.out", x, *grid, dtype=np.int8)
    y = steps.call(
        "quantized_decomposed::dequantize_per_tensor.out", codes, *grid, None, dtype=x.dtype
    )
    kept = steps.state(y.shape, y.dtype, np.ones(y.shape, y.dtype).tobytes())
    y = steps.permute(steps.call("tanh.out", steps.call("add.out", y, kept, 1)), (2, 0, 1))
    y = steps.call("_softmax.out", steps.call("_softmax.out", y, 0, False), 2, False)
    steps.steps[-1] = replace(steps.steps[-1], fast=True)
    y = steps.call("mean.out", y, (1,), False, None, shape=(4, 3))
    best = steps.call("argmax.out", y, 1, False, shape=[4], dtype=np.int64)
    narrow = steps.cast(ids, np.int32)
    steps.steps[-1] = replace(steps.steps[-1], guard=input_guard(0, 3, 8, 0, 9, "an id"))
    program = replace(
        job,
        inputs=(*job.inputs, Port(x), Port(ids)),
        outputs=(*job.outputs, *map(Port, (y, best, narrow))),
        steps=(*job.steps, *steps.steps),
        classes=("one", "two"),
    )
    return pack_program(program, BOARD)


@pytest.mark.parametrize("count", [10_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_no_damage_reaches_outside_a_memory_or_harms_the_running_model(harness, tmp_path, count):
    (path := tmp_path / "all.pack").write_bytes(with_every_kernel())
    assert {step.kernel for step in steps_of(path.read_bytes())} == set(StepKernel)
    by_status = list(map(int, harness("fuzz", count, count, path).split()))
    assert all(by_status[x] for x in (OK, MISMATCH, DAMAGED, VERSION, MISSING_KERNEL, NO_ROOM))
