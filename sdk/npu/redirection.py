"""Makes a stream read its inputs and write its outputs in regions of their own, not in scratch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armsdk.npu.bits import Array
from armsdk.npu.errors import NotModelledError, StreamError
from armsdk.npu.operations import Footprint, Operation, Transfer
from armsdk.npu.relocation import Move, Use, operands, with_moves
from armsdk.npu.sequencer import read_operations
from armsdk.program.payload import read_payload
from armsdk.program.resident import can_relocate, relocated
from armsdk.program.stream import SCRATCH_REGION, Stream, StreamTensor

FIRST_REGION, _REGION_COUNT = 4, 4
_ALIGNMENT = 16
_FIXED = ("weight", "scale", "dma_index")  # These are not redirected.


class Redirected(NamedTuple):
    payload: bytes
    slots: list[int]  # For each region from FIRST_REGION: its place among the inputs and outputs.


def redirected(stream: Stream, wanted: Sequence[int]) -> Redirected | None:
    """`wanted` counts the inputs, then the outputs.

    A tensor stays in scratch if any one access covers both its bytes and others.
    """
    payload = relocated(stream).payload
    header, slots = read_payload(payload), (*stream.inputs, *stream.outputs)
    try:
        if not wanted or not can_relocate(stream):
            return None
        operations = read_operations(header.npu, header.commands)
        found = {place: uses_of(stream, operations, place) for place in wanted}
    except (StreamError, NotModelledError, ValueError):  # The last: an access outside the scratch.
        return None
    chosen = [place for place, uses in found.items() if uses][:_REGION_COUNT]
    moves = {
        use: Move(region, -slots[place].offset)
        for region, place in enumerate(chosen, FIRST_REGION)
        for use in found[place]
    }
    return Redirected(with_moves(payload, operations, moves), chosen) if chosen else None


def uses_of(stream: Stream, operations: Sequence[Operation], place: int) -> list[Use]:
    """The accesses to an input's first value, or to an output's last one. Empty if it must stay."""
    is_input = place < len(stream.inputs)
    slots = (*stream.inputs, *stream.outputs)
    slot = slots[place]
    if slot.region != SCRATCH_REGION or slot.offset % _ALIGNMENT:
        return []
    is_live = np.zeros(stream.scratch_size, bool)
    own = is_live[slot.offset : slot.offset + slot.size]
    own[:] = True

    def is_shared(others: Sequence[StreamTensor]) -> bool:
        return any(is_live[x.offset : x.offset + x.size].any() for x in others)

    if not is_input and is_shared(slots[len(stream.inputs) : place] + slots[place + 1 :]):
        return []
    uses = []
    for op in operations if is_input else reversed(operations):
        for role, prints, writes in list(operands(op))[:: 1 if is_input else -1]:
            marks = [_marks(is_live, each) for each in prints if each.region == SCRATCH_REGION]
            if not any(_is_near(each, slot) for each in prints) or not any(map(np.any, marks)):
                continue
            if not (is_input and writes):
                if role in _FIXED or not all(map(np.all, marks)):
                    return []
                uses.append((op.offset, role))
            if writes and isinstance(op, Transfer) and op.indices:
                if is_input:  # A scatter may leave any of them as it is.
                    return []
            elif writes:
                for view in marks:
                    view[...] = False
    return [] if (is_shared(stream.outputs) if is_input else own.any()) else uses


def _is_near(footprint: Footprint, slot: StreamTensor) -> bool:
    low, high = footprint.pattern.extent()
    return low < slot.offset + slot.size and slot.offset < high


def _marks(is_live: Array, footprint: Footprint) -> Array:
    address, shape, strides, dtype = footprint.pattern
    return np.ndarray((*shape, dtype.itemsize), bool, is_live, address, (*strides, 1))
