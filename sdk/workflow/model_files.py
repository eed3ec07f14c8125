"""Reads the files that hold a compiled model, and draws inputs for those that come without."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from armsdk.errors import InputError
from armsdk.program.bundled import Bundle, is_bundle, read_bundle
from armsdk.program.flatbuffer import Flatbuffer
from armsdk.program.interface import TensorSpec, random_tensor
from armsdk.program.plan import Program, Sample
from armsdk.program.reader import read_program
from armsdk.program.writer import write_program
from armsdk.spec.npu import MemoryMode

SEEDED_NOTE = "No --inputs were given, so the model ran on seeded random data."

# Shares of the range of codes. Noise at full strength saturates most classifiers.
_STRENGTHS = (1, 1 / 4, 1 / 32)
_OPERATOR_CODES, _CUSTOM_CODE = 1, 1  # Field numbers in a .tflite's Model and OperatorCode.


@contextmanager
def reading(path: Path) -> Iterator[bytes]:
    """Gives a file's bytes, and puts its name before any complaint about them."""
    try:
        yield path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def is_tflite(model: object) -> bool:
    return isinstance(model, Path) and model.suffix.lower() == ".tflite"


def is_compiled(model: object) -> bool:
    """Whether a model holds command streams: a .pte, or a .tflite that has been through Vela."""
    if not isinstance(model, Path) or not is_tflite(model):
        return isinstance(model, Path) and model.suffix.lower() in (".pte", ".bpte")
    with reading(model) as data:
        codes = Flatbuffer(data, b"TFL3", ".tflite").root.tables(_OPERATOR_CODES)
        return any(code.text(_CUSTOM_CODE) == "ethos-u" for code in codes)


def read_compiled(
    path: Path, modes: Sequence[MemoryMode] = ()
) -> tuple[bytes, Program, Bundle | None]:
    """Give the model as a .pte. One that leaves its memory mode open gets one of `modes`."""
    sram_only = MemoryMode.SRAM_ONLY in modes and MemoryMode.SHARED_SRAM not in modes
    open_mode = MemoryMode.SRAM_ONLY if sram_only else MemoryMode.SHARED_SRAM
    with reading(path) as data:
        if is_tflite(path):
            from armsdk.tflite.compiled import compiled_program
            from armsdk.tflite.flatbuffer import read_tflite

            data = write_program(compiled_program(read_tflite(data), open_mode))
        bundle = read_bundle(data) if is_bundle(data) else None
        pte = bundle.pte if bundle else data
        return pte, read_program(pte, open_mode), bundle


def seeded_samples(specs: Sequence[TensorSpec]) -> list[Sample]:
    """One sample, or with quantized inputs one of each strength."""
    random = np.random.default_rng(0)
    strengths = _STRENGTHS if any(spec.quantization for spec in specs) else _STRENGTHS[:1]
    return [
        tuple(random_tensor(spec, random, strength) for spec in specs) for strength in strengths
    ]
