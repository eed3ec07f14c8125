"""Reads a .bpte: a .pte with its own test vectors (ExecuTorch's bundled_program_schema.fbs)."""

from dataclasses import dataclass

from armsdk.errors import InputError
from armsdk.program.flatbuffer import DamagedFileError, Flatbuffer, Tables
from armsdk.program.plan import FORWARD, Array, Buffer, Sample, Tensor
from armsdk.program.pte import PteFile
from armsdk.program.reader import entry_points
from armsdk.program.tensor_types import tensor_type

_IDENTIFIER = b"BP08"
_TENSOR = 1  # Its number in the union of values.


@dataclass(frozen=True)
class Bundle:
    """The samples are in the program's own interface: quantized, if its ports are."""

    pte: bytes
    inputs: list[Sample]
    expected: list[Sample]  # One for each sample of inputs, or none at all.


def is_bundle(data: bytes) -> bool:
    return data[4:6] == _IDENTIFIER[:2]


def read_bundle(data: bytes) -> Bundle:
    root = Flatbuffer(data, _IDENTIFIER, ".bpte").root
    pte = root.blob(2)
    names = entry_points(PteFile(pte))
    method = FORWARD if FORWARD in names else names[0]
    cases = [
        (_sample(case.tables(0)), _sample(case.tables(1)))
        for suite in root.tables(1)
        if suite.text(0) == method
        for case in suite.tables(1)
    ]
    # Cases keep their order and none is dropped, because a model may have state.
    expected = [outputs for _, outputs in cases if outputs]
    if expected and len(expected) != len(cases):
        raise InputError(
            f"Only {len(expected)} of the bundle's {len(cases)} test cases have expected outputs. "
            "Bundle it again with outputs for all of them."
        )
    return Bundle(pte, [inputs for inputs, _ in cases], expected)


def _sample(values: Tables) -> Sample:
    arrays: list[Array] = []
    for kind, table in (value.union(0) for value in values):
        if kind != _TENSOR:  # The program has no port for it either.
            continue
        stored = tensor_type(table.integer(0, "b"), table.numbers(1, "i"), table.numbers(3, "B"))
        data = table.blob(2)
        if len(data) != stored.size:
            raise DamagedFileError(f"a test tensor of shape {stored.shape} has {len(data)} bytes")
        arrays.append(Tensor(Buffer(0, len(data)), *stored).from_bytes(data))
    return tuple(arrays)
