"""The DMA unit: copies of rows of bytes, in up to three dimensions.

A copy may carry bytes that nothing wrote, such as the padding of a tensor. They stay unwritten
at the destination, so only a use of them is an error.
"""

import numpy as np

from armsdk.npu.bits import Array, Shape, decode, field
from armsdk.npu.errors import not_modelled
from armsdk.npu.machine import Machine
from armsdk.npu.memory import Pattern, RegionAccess
from armsdk.spec.npu import Family

_DIMENSIONS = {0: 1, 1: 2, 2: 3}
_INDEX = np.dtype("<u4")
_EVERY_ROW = slice(None)


def transfer(machine: Machine, _parameter: int) -> None:
    """Copy [plane, row, byte] from the source to the destination."""
    shape = transfer_shape(machine)
    source, target = _pattern(machine, "src", shape), _pattern(machine, "dst", shape)
    if (places := index_pattern(machine)) is None:
        _copy(machine, source, _EVERY_ROW, target, _EVERY_ROW)
        return

    machine.reserve(shape)
    for plane, indices in enumerate(_read_indices(machine, places)):
        _copy(
            machine,
            *_select(source, plane, indices if _is_indexed(machine, "src") else None),
            *_select(target, plane, indices if _is_indexed(machine, "dst") else None),
        )


def transfer_shape(machine: Machine) -> Shape:
    dimensions = max(_dimensions(machine, "src"), _dimensions(machine, "dst"))
    planes = machine.registers["dma_size1"] if dimensions > 2 else 1
    rows = machine.registers["dma_size0"] if dimensions > 1 else 1
    return planes, rows, machine.address("dma_length")


def reach(machine: Machine, side: str) -> Pattern:
    """All that one side of the transfer may touch, whatever its indices are."""
    planes, rows, length = shape = transfer_shape(machine)
    if _is_indexed(machine, side):
        rows = field(machine.registers["dma_index_max"], 0, 31) + 1
    return _pattern(machine, side, shape)._replace(shape=(planes, rows, length))


def index_pattern(machine: Machine) -> Pattern | None:
    if not _is_indexed(machine, "src") and not _is_indexed(machine, "dst"):
        return None
    planes, rows, _ = transfer_shape(machine)
    skip = machine.stride("dma_index_skip1") if planes > 1 else 0
    strides = rows * _INDEX.itemsize + skip, _INDEX.itemsize
    return Pattern(machine.address("dma_index"), (planes, rows), strides, _INDEX)


def _copy(
    machine: Machine,
    source: Pattern,
    source_rows: Array | slice,
    target: Pattern,
    target_rows: Array | slice,
) -> None:
    values, values_written = _port(machine, "src").views(source)
    destination, written = _port(machine, "dst").views(target, writing=True)
    values = values[:, source_rows]
    machine.reserve(values.shape)
    destination[:, target_rows] = values
    if written is not None:
        written[:, target_rows] = 0xFF if values_written is None else values_written[:, source_rows]


def _select(pattern: Pattern, plane: int, indices: Array | None) -> tuple[Pattern, Array | slice]:
    """One plane of a side, and its rows to copy. Indices take the place of the row counter."""
    _, rows, length = pattern.shape
    address = pattern.address + plane * pattern.strides[0]
    if indices is None:
        return Pattern(address, (1, rows, length), pattern.strides), _EVERY_ROW
    rows = int(indices.max(initial=0)) + 1
    return Pattern(address, (1, rows, length), pattern.strides), indices


def _read_indices(machine: Machine, pattern: Pattern) -> Array:
    machine.reserve(pattern.shape)
    indices = machine.port("dma_index_region").read(pattern).copy()
    if indices.max(initial=0) > field(machine.registers["dma_index_max"], 0, 31):
        raise not_modelled("a gather or scatter index that is out of range")
    return indices


def _pattern(machine: Machine, side: str, shape: tuple[int, int, int]) -> Pattern:
    planes, rows, length = shape
    row_stride, plane_stride = length, rows * length
    if machine.family is Family.U85:
        if rows > 1 or _is_indexed(machine, side):
            row_stride = machine.stride(f"dma_{side}_stride0")
        if planes > 1:
            plane_stride = machine.stride(f"dma_{side}_stride1")
    else:
        dimensions = _dimensions(machine, side)
        if dimensions > 1:
            row_stride += machine.stride("dma_skip0")
        if dimensions > 2:
            plane_stride += machine.stride("dma_skip1")
        else:
            plane_stride = rows * row_stride
    return Pattern(machine.address(f"dma_{side}"), shape, (plane_stride, row_stride, 1))


def _dimensions(machine: Machine, side: str) -> int:
    mode = field(machine.registers[f"dma_{side}_region"], 9, 2)
    if mode and machine.family is Family.U55:
        raise not_modelled("2D and 3D DMA on the Ethos-U55")
    return decode(_DIMENSIONS, mode, "DMA stride mode")


def _is_indexed(machine: Machine, side: str) -> bool:
    return machine.family is Family.U85 and bool(field(machine.registers[f"dma_{side}_region"], 11))


def _port(machine: Machine, side: str) -> RegionAccess:
    register = f"dma_{side}_region"
    return machine.table_port if field(machine.registers[register], 8) else machine.port(register)
