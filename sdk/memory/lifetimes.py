"""Finds when each temporary buffer is in use, and which can live inside the NPU's scratch."""

from collections.abc import Iterator
from dataclasses import replace

from armsdk.memory.packing import Block, Cluster, collides, round_up
from armsdk.program.plan import Buffer, DelegateCall, Program, Storage
from armsdk.program.stream import SCRATCH_REGION, StreamTensor

TENSOR_ALIGNMENT = 16  # What the NPU asks of a base pointer, and the width of a Helium vector.
CACHE_LINE = 32


def buffer_uses(program: Program) -> Iterator[tuple[int, Buffer]]:
    """Each use of a buffer with its step. Inputs come before the first, outputs after the last."""
    yield from ((-1, port.tensor.buffer) for port in program.inputs)
    for time, step in enumerate(program.steps):
        yield from ((time, tensor.buffer) for tensor in step.inputs + step.outputs)
    yield from ((len(program.steps), port.tensor.buffer) for port in program.outputs)


class Lifetimes:
    """A block for each temporary buffer and each delegate's scratch, in groups to be packed.

    A buffer is pinned to a delegate's scratch by joining its group, at the offset that the stream
    expects. Whatever is not pinned is copied in or out, and so stays clear of that scratch.

    Pinning a buffer that outlasts one delegate and meets another pushes their scratches apart,
    which saves a copy and may cost memory. `across_delegates` says whether to do it.
    """

    def __init__(self, program: Program, *, across_delegates: bool) -> None:
        self.buffers: dict[Buffer, Block] = {}
        for time, buffer in buffer_uses(program):
            if buffer.storage is Storage.TEMPORARY:
                size = round_up(max(buffer.size, 1), TENSOR_ALIGNMENT)
                block = self.buffers.setdefault(buffer, Block(size, time, time, TENSOR_ALIGNMENT))
                block.last = time

        calls = {t: step for t, step in enumerate(program.steps) if isinstance(step, DelegateCall)}
        self.scratches = {  # By the index of the delegate.
            call.index: Block(round_up(call.stream.scratch_size or 1, CACHE_LINE), t, t, CACHE_LINE)
            for t, call in calls.items()
        }
        blocks = [*self.buffers.values(), *self.scratches.values()]
        self._group_of: dict[Block, Cluster] = {block: {block: 0} for block in blocks}
        self._may_pin = {
            buffer
            for buffer, block in self.buffers.items()
            if across_delegates or sum(time in calls for time in block.steps) == 1
        }
        for time, call in calls.items():
            self._pin_tensors(call, time)

    @property
    def groups(self) -> list[Cluster]:
        return list({id(group): group for group in self._group_of.values()}.values())

    def _pin_tensors(self, call: DelegateCall, time: int) -> None:
        """The NPU may overwrite its inputs, and its scratch is the outputs' first home."""
        scratch = self.scratches[call.index]
        written = {tensor.buffer for tensor in call.outputs}
        for tensor, slot in zip(call.inputs, call.stream.inputs, strict=True):
            block = self._candidate(tensor.buffer, slot)
            if block and block.last == time and tensor.buffer not in written:
                self._pin(block, scratch, slot.offset, replace(block, last=time - 1))
        read = {tensor.buffer for tensor in call.inputs}
        for tensor, slot in zip(call.outputs, call.stream.outputs, strict=True):
            block = self._candidate(tensor.buffer, slot)
            if block and block.first == time and tensor.buffer not in read:
                self._pin(block, scratch, slot.offset, replace(block, first=time + 1))

    def _candidate(self, buffer: Buffer, slot: StreamTensor) -> Block | None:
        fills_slot = slot.region == SCRATCH_REGION and 0 < buffer.size == slot.size
        if buffer in self._may_pin and fills_slot and slot.offset % TENSOR_ALIGNMENT == 0:
            return self.buffers[buffer]
        return None

    def _pin(self, block: Block, scratch: Block, offset: int, shortened: Block) -> None:
        """While the NPU runs, the scratch stands for the block, whose own life is `shortened`."""
        own, target = self._group_of[block], self._group_of[scratch]
        shift = target[scratch] + offset - own[block]
        if own is target or any(shift % member.alignment for member in own):
            return
        moved = {member: start + shift for member, start in own.items()}
        trial = {(shortened if member is block else member): at for member, at in moved.items()}
        if not collides(trial, target):
            block.first, block.last = shortened.first, shortened.last
            target.update(moved)
            self._group_of.update(dict.fromkeys(moved, target))
