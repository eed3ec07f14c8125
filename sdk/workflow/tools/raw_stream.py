"""Runs Vela's raw output on the NPU model, without firmware."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from armsdk.data.files import read_tensor_file
from armsdk.data.tensors import arrays_by_name, as_array
from armsdk.errors import InputError
from armsdk.npu import run_stream
from armsdk.program.payload import read_payload
from armsdk.program.plan import Array, Sample
from armsdk.program.stream import StreamTensor
from armsdk.program.vela_npz import read_vela_npz
from armsdk.spec.npu import Npu

_INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@dataclass(frozen=True)
class RawRun:
    npu: Npu
    outputs: list[Sample]
    matches: bool | None  # None unless the file holds the expected outputs for these inputs.


def simulate_file(path: Path, inputs_path: Path | None) -> RawRun:
    stream = read_vela_npz(path)
    fields = read_tensor_file(path)
    if inputs_path is None and "input_0" not in fields:
        raise InputError(f"{path} holds no input_0. Give --inputs.")
    data = fields if inputs_path is None else read_tensor_file(inputs_path)
    samples = _raw_samples(data, "input", stream.inputs, inputs_path or path)
    results = [run_stream(stream, sample) for sample in samples]

    matches = None
    if inputs_path is None and "expected_0" in fields:
        matches = results == _raw_samples(fields, "expected", stream.outputs, path)
    types = [_output_type(fields, index, tensor) for index, tensor in enumerate(stream.outputs)]
    outputs = [
        tuple(
            np.frombuffer(data, dtype).reshape(tensor.shape)
            for data, dtype, tensor in zip(result, types, stream.outputs, strict=True)
        )
        for result in results
    ]
    return RawRun(read_payload(stream.payload).npu, outputs, matches)


def _raw_samples(
    data: Any, prefix: str, tensors: Sequence[StreamTensor], origin: Path
) -> list[list[bytes]]:
    names = [f"{prefix}_{index}" for index in range(len(tensors))]
    try:
        if isinstance(data, Mapping):
            data = arrays_by_name(data, names)
        arrays = data if isinstance(data, list | tuple) else [data]
        if len(arrays) != len(tensors):
            raise InputError(f"the stream needs {', '.join(names)}.")
        columns = list(map(_raw_column, map(as_array, arrays), tensors, names))
        if len(set(map(len, columns))) != 1:
            raise InputError("the arrays hold different numbers of samples.")
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return [list(sample) for sample in zip(*columns, strict=True)]


def _raw_column(array: Array, tensor: StreamTensor, name: str) -> list[bytes]:
    """The bytes of each sample, from integers in the tensor's shape or from flat bytes."""
    if array.dtype.kind not in "iub" or not array.size:
        raise InputError(
            f"{name} must hold raw integers, but it is {array.dtype}{list(array.shape)}."
        )
    if array.dtype == np.uint8 and array.shape[-1:] == (tensor.size,):
        return [row.tobytes() for row in array.reshape(-1, tensor.size)]
    extents, wanted = (tuple(n for n in shape if n != 1) for shape in (array.shape, tensor.shape))
    count = math.prod(wanted)
    if not {wanted, (count,)} & {extents, extents[1:]}:
        raise InputError(f"{name} has shape {array.shape}, but the stream has {wanted}.")
    bits = 8 * tensor.item_size
    if int(array.min()) < -(1 << bits - 1) or int(array.max()) >= 1 << bits:
        raise InputError(f"{name} holds values that do not fit the stream's {bits} bits.")
    return [row.tobytes() for row in array.astype(f"<u{tensor.item_size}").reshape(-1, count)]


def _output_type(fields: Mapping[str, Array], index: int, tensor: StreamTensor) -> np.dtype[Any]:
    """Vela records only the width, so the type is signed unless the file names it."""
    if tensor.item_size not in (1, 2, 4, 8):
        raise InputError(f"output_{index} has elements of {tensor.item_size} bytes.")
    for name in map(str, np.ravel(fields.get("output_dtype", []))[index : index + 1]):
        if name in _INTEGER_TYPES and np.dtype(name).itemsize == tensor.item_size:
            return np.dtype(name)
    return np.dtype(f"<i{tensor.item_size}")
