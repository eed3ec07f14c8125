"""Counts the instructions of CPU kernels on the simulator: python -m benchmarks.kernels.

To get the figures of another revision, run this file with that revision's armsdk.
"""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from armsdk.boards import load_board
from armsdk.deploy import SimSettings, connect
from armsdk.generate import build_firmware
from armsdk.program.plan import Array, Buffer, KernelCall, Port, Program, Storage, Tensor

_INDICES = itertools.count()
_RANDOM = np.random.default_rng(0)


def given(array: Array) -> Tensor:
    buffer = Buffer(next(_INDICES), array.nbytes, Storage.CONSTANT, array.tobytes())
    return Tensor(buffer, array.dtype, array.shape, tuple(range(array.ndim)))


def reals(*shape: int) -> Tensor:
    return given(_RANDOM.standard_normal(shape, np.float32))


def result(*shape: int, dtype: str = "float32") -> Tensor:
    size = np.empty(shape, dtype).nbytes
    return Tensor(Buffer(next(_INDICES), size), np.dtype(dtype), shape, tuple(range(len(shape))))


def call(name: str, arguments: tuple[Any, ...], *outputs: Tensor) -> KernelCall:
    operator, overload = name.split(".")
    return KernelCall(
        operator if "::" in name else f"aten::{operator}", overload, arguments, outputs
    )


def exact_calls() -> Iterator[tuple[str, KernelCall]]:
    image, codes = (reals(1, 3, 96, 96), 0.05, 3, -128, 127, 1), result(1, 3, 96, 96, dtype="int8")
    yield "quantize 3x96x96", call("quantized_decomposed::quantize_per_tensor.out", image, codes)
    best = result(1, 5), result(1, 5, dtype="int64")
    yield "topk 5 of 1000", call("topk.values", (reals(1, 1000), 5, 1, True, True), *best)
    yield "argmax of 1000", call("argmax.out", (reals(1000), 0, True), result(1, dtype="int64"))
    indices = given(_RANDOM.integers(0, 64, (16, 64)))
    yield "gather 16x64", call("gather.out", (reals(16, 64), 1, indices, False), result(16, 64))
    yield "permute 49x40", call("permute_copy.out", (reals(49, 40), (1, 0)), result(40, 49))
    yield "mul 49x40 by 40", call("mul.out", (reals(49, 40), reals(40)), result(49, 40))
    power = given(_RANDOM.random((49, 40), np.float32))
    yield "log 49x40", call("log.out", (power,), result(49, 40))
    yield "mean 49x40", call("mean.out", (power, (1,), False, None), result(49))


def fast_calls() -> Iterator[tuple[str, KernelCall]]:
    yield "softmax 16x64", call("_softmax.out", (reals(16, 64), 1, False), result(16, 64))
    layer = reals(16, 64), (64,), reals(64), reals(64), 1e-5
    statistics = result(16, 1), result(16, 1)
    yield "layer norm 16x64", call("native_layer_norm.out", layer, result(16, 64), *statistics)
    group = reals(1, 16, 64), reals(16), reals(16), 1, 16, 64, 4, 1e-5
    statistics = result(1, 4), result(1, 4)
    yield "group norm 16x64", call("native_group_norm.out", group, result(1, 16, 64), *statistics)
    yield "mm 16x64 by 64x40", call("mm.out", (reals(16, 64), reals(64, 40)), result(16, 40))


def instructions(kernel: KernelCall, folder: Path) -> int:
    program = Program((), tuple(map(Port, kernel.outputs)), (kernel,), None, None)
    log = folder / "log.txt"
    firmware = build_firmware(program, load_board("corstone-300").for_runner("sim"), folder, log)
    with connect(firmware, SimSettings(), log) as device:
        return device.infer([]).cpu_instructions or 0


def main() -> None:
    print("| Kernel | Instructions | With `--fast-kernels` |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, kernel in exact_calls():
            print(f"| {label} | {instructions(kernel, folder):,} | |")
        for label, kernel in fast_calls():
            both = kernel, dataclasses.replace(kernel, fast=True)
            print(f"| {label} | {' | '.join(f'{instructions(k, folder):,}' for k in both)} |")


if __name__ == "__main__":
    main()
