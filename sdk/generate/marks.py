"""Copies of a program's command streams that raise the NPU's interrupt where the layer changes."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

from armsdk.generate.templates import render
from armsdk.memory.lifetimes import CACHE_LINE, TENSOR_ALIGNMENT
from armsdk.memory.plan import MemoryPlan
from armsdk.program.commands import KERNEL_OPERATIONS, Command, Register, read_commands
from armsdk.program.payload import read_payload
from armsdk.program.resident import relocated
from armsdk.spec.npu import Family

_STOP, _IRQ, _BRANCH = 0, 1, 0x4100
_ACCUMULATORS, _KEPT = 0x124, 1 << 6  # An Ethos-U85's ACC_FORMAT, and its bit for no output.
_HISTORY_BITS = 16


class LayerSpan(NamedTuple):
    """Operations in a row that belong to one layer."""

    layer: int
    operations: int  # How many. A stream's last span runs to the stop, whatever this says.


@dataclass(frozen=True)
class Marks:
    spans: Sequence[Sequence[LayerSpan]]  # For each delegate, at least one. A mark ends each.
    layer_count: int

    @property
    def layers(self) -> list[int]:
        return [span.layer for spans in self.spans for span in spans]


class _MarkedStream(NamedTuple):
    words: tuple[int, ...]
    padding: int  # Bytes before the payload.
    commands_size: int


def find_spans(payload: bytes, operation_layers: Sequence[int]) -> list[LayerSpan] | None:
    """Join the stream's kernel operations by layer. None if marks cannot tell them apart.

    An operation that hands its result on inside an Ethos-U85 stays with the next, and both count
    for the first one's layer, as in the timing model.
    """
    parsed = read_payload(payload)
    registers: dict[int, int] = defaultdict(int)
    hands_on = []
    for code, value in read_commands(parsed.commands):
        registers[code] = value
        if code in KERNEL_OPERATIONS:
            on_chip = registers[Register.OFM_PRECISION] >> 15 or registers[_ACCUMULATORS] & _KEPT
            hands_on.append(parsed.npu.family is Family.U85 and bool(on_chip))
    # With a branch, operations do not run in the order in which they are written.
    if _BRANCH in registers or not hands_on or len(hands_on) != len(operation_layers):
        return None
    layers = list(operation_layers)
    for index in range(1, len(layers)):
        if hands_on[index - 1]:
            layers[index] = layers[index - 1]
    return [LayerSpan(layer, len(list(run))) for layer, run in groupby(layers)]


def render_marked(marks: Marks, plan: MemoryPlan) -> bytes:
    streams, count = [], 0
    for call, spans in zip(plan.program.delegates, marks.spans, strict=True):
        streams.append(_mark(relocated(call.stream).payload, spans, count))
        count += len(spans)
    return render(
        "marked.c",
        role=plan.jobs[0].payload.area.role,
        streams=streams,
        mark_layers=marks.layers,
        layer_count=marks.layer_count,
    )


def _mark(payload: bytes, spans: Sequence[LayerSpan], first_number: int) -> _MarkedStream:
    """The NPU raises the interrupt once all earlier operations are complete, and runs on."""
    parsed = read_payload(payload)
    masks = [1 << (first_number + index) % _HISTORY_BITS for index in range(len(spans))]
    masks_after = dict(zip(accumulate(span.operations for span in spans[:-1]), masks, strict=False))
    commands, operations = [], 0
    for command in read_commands(parsed.commands):
        own_mask = {_STOP: masks[-1], _IRQ: 0}.get(command.code, command.value)
        commands.append(Command(command.code, own_mask))
        operations += command.code in KERNEL_OPERATIONS
        if operations in masks_after:
            commands.append(Command(_IRQ, masks_after.pop(operations)))

    words = b"".join(command.to_bytes() for command in commands)
    padding = -parsed.commands_offset % TENSOR_ALIGNMENT
    data = bytes(padding) + payload[: parsed.commands_offset - 3]
    data += struct.pack("<BH", *divmod(len(words) // 4, 1 << 16)) + words
    data += bytes(-len(data) % CACHE_LINE)
    return _MarkedStream(struct.unpack(f"<{len(data) // 4}I", data), padding, len(words))
