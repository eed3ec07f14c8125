"""Lets the NPU write new rows straight into a cache, where Vela would work on a copy of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from armsdk.memory.lifetimes import CACHE_LINE
from armsdk.memory.packing import round_up
from armsdk.npu.operations import Operation, Transfer
from armsdk.npu.redirection import uses_of
from armsdk.npu.relocation import Move, Use, movable_operations, with_moves
from armsdk.program.plan import Buffer, DelegateCall, KernelCall, Program, Step, Storage, Tensor
from armsdk.program.stream import STATE_REGION, StreamTensor


class _Update(NamedTuple):
    """A job copies the state, and works on the copy. The CPU then copies that back."""

    call: DelegateCall
    store: KernelCall
    state: Tensor
    places: tuple[int, int]  # Among the call's inputs and outputs.
    copy: int  # The offset of the transfer.
    uses: list[Use]  # Of the copy.


def with_state_in_place(program: Program) -> Program:
    """For state that nothing but such updates touch, so that it is never in the CPU's cache."""
    stores = [x for x in program.kernels if x.operator == "aten::copy" and _is_state(x.outputs[0])]
    calls = [x for x in program.delegates if x.guard and any(map(_is_state, x.inputs))]
    operations = {call.index: movable_operations(call.stream) for call in calls if stores}
    updates = [
        x for call in calls if stores for x in _updates(call, stores, operations[call.index])
    ]
    uses = Counter(x.buffer for step in program.steps for x in step.inputs + step.outputs)
    uses.update(port.tensor.buffer for port in program.outputs)
    for update in updates:
        if uses[update.store.inputs[1].buffer] == 2:
            uses[update.state.buffer] -= 3  # The job reads it, and the store has it twice.
    updates = [update for update in updates if not uses[update.state.buffer]]
    if not updates:
        return program
    buffers = dict.fromkeys(update.state.buffer for update in updates)
    starts = accumulate((round_up(x.size, CACHE_LINE) for x in buffers), initial=0)
    offsets = dict(zip(buffers, starts, strict=False))

    def steps() -> Iterator[Step]:
        for step in program.steps:
            if isinstance(step, DelegateCall) and (own := [x for x in updates if x.call is step]):
                yield _in_place(step, own, operations[step.index], offsets)
            elif not any(update.store is step for update in updates):
                yield step

    return replace(program, steps=tuple(steps()))


def _is_state(tensor: Tensor) -> bool:
    return tensor.buffer.storage is Storage.STATE


def _updates(
    call: DelegateCall, stores: list[KernelCall], operations: list[Operation]
) -> Iterator[_Update]:
    read, written = ([x.buffer for x in side] for side in (call.inputs, call.outputs))
    transfers = {op.offset: op for op in operations if isinstance(op, Transfer)}
    for store in stores if any(op.indices for op in transfers.values()) else ():
        state, value = store.inputs
        if state.buffer not in read or value.buffer not in written:
            continue
        places = read.index(state.buffer), len(read) + written.index(value.buffer)
        old, new = (uses_of(call.stream, operations, place) for place in places)
        if len(old) != 1 or (old[0][0], "dma_dst") not in new[-1:]:
            continue
        copy = transfers[old[0][0]]
        is_alike = (state.dtype, state.dim_order) == (value.dtype, value.dim_order)
        if is_alike and not copy.indices and copy.shape == (1, 1, state.size):
            yield _Update(call, store, state, places, copy.offset, old + new[:-1])


def _in_place(
    call: DelegateCall,
    updates: list[_Update],
    operations: list[Operation],
    offsets: dict[Buffer, int],
) -> DelegateCall:
    """The copies shrink to a few bytes, which go to scratch that nothing reads any more."""
    stream, count = call.stream, len(call.inputs)
    slots: list[StreamTensor] = [*stream.inputs, *stream.outputs]
    outputs, moves = list(call.outputs), {}
    for update in updates:
        start, (old, new) = offsets[update.state.buffer], update.places
        for use in update.uses:
            place = old if use == (update.copy, "dma_src") else new
            moves[use] = Move(STATE_REGION, start - slots[place].offset)
        for place in update.places:
            slots[place] = replace(slots[place], region=STATE_REGION, offset=start)
        outputs[new - count] = replace(outputs[new - count], buffer=update.state.buffer)
    payload = with_moves(stream.payload, operations, moves, {x.copy for x in updates})
    stream = replace(
        stream, payload=payload, inputs=tuple(slots[:count]), outputs=tuple(slots[count:])
    )
    return replace(call, stream=stream, outputs=tuple(outputs))
