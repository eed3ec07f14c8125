"""Counts the instructions and code of quantize and dequantize: python -m benchmarks.conversions."""

import tempfile
from pathlib import Path

import numpy as np

from armsdk.boards import load_board
from armsdk.deploy import SimSettings, connect
from armsdk.generate import build_firmware
from armsdk.program.plan import Buffer, KernelCall, Port, Program, Tensor

SHAPE = (1, 3, 96, 96)
ORDERS = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 2, 3, 1)}
TYPE_CODES = {"int8": 1, "int16": 2}


def image(index: int, dtype: str, layout: str) -> Tensor:
    size = np.empty(SHAPE, dtype).nbytes
    return Tensor(Buffer(index, size), np.dtype(dtype), SHAPE, ORDERS[layout])


def measure(verb: str, dtype: str, layout: str, folder: Path) -> str:
    reals, codes = image(0, "float32", "NCHW"), image(1, dtype, layout)
    source, result = (reals, codes) if verb == "quantize" else (codes, reals)
    limits = np.iinfo(codes.dtype)
    arguments = (source, 0.05, 3, limits.min, limits.max, TYPE_CODES[dtype])
    call = KernelCall(f"quantized_decomposed::{verb}_per_tensor", "out", arguments, (result,))
    program = Program((Port(source),), (Port(result),), (call,), None, None)

    log = folder / "log.txt"
    firmware = build_firmware(program, load_board("corstone-320").for_runner("sim"), folder, log)
    with connect(firmware, SimSettings(), log) as device:
        count = device.infer([bytes(source.size)]).cpu_instructions or 0
    return f"{count:,} | {count / source.count:.2f} | {firmware.code_bytes}"


def main() -> None:
    print("| Operator | Codes | Instructions | For each element | Code bytes |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for verb in ("quantize", "dequantize"):
            for layout in ORDERS:
                for dtype in TYPE_CODES:
                    figures = measure(verb, dtype, layout, Path(folder))
                    print(f"| {verb} | {dtype}, {layout} | {figures} |")


if __name__ == "__main__":
    main()
