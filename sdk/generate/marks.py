"""Copies of a program's command streams that raise the NPU's interrupt where the layer changes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from armsdk.errors import InputError
from armsdk.generate.templates import render
from armsdk.memory.lifetimes import CACHE_LINE, TENSOR_ALIGNMENT
from armsdk.memory.plan import MemoryPlan
from armsdk.program.payload import read_payload

_STOP, _IRQ, _TWO_WORDS, _BRANCH = 0, 1, 1 << 14, 0x4100
_COMMANDS_ACTION = 2
_HISTORY_BITS = 16


class Span(NamedTuple):
    """Operations in a row that belong to one layer."""

    layer: int
    last_command: int  # Its byte offset in the stream. A stream's last span runs to the stop.


@dataclass(frozen=True)
class Marks:
    spans: Sequence[Sequence[Span]]  # For each delegate, at least one. A mark ends each.
    layer_count: int

    @property
    def layers(self) -> list[int]:
        return [span.layer for spans in self.spans for span in spans]


class _MarkedStream(NamedTuple):
    words: tuple[int, ...]
    padding: int  # Bytes before the payload.
    commands_size: int


def has_branches(payload: bytes) -> bool:
    """Such a stream does not run in the order in which it is written, and takes only one span."""
    return any(words[0] & 0xFFFF == _BRANCH for words in _commands(payload).values())


def render_marked(marks: Marks, plan: MemoryPlan) -> bytes:
    streams, count = [], 0
    for call, spans in zip(plan.program.delegates, marks.spans, strict=True):
        streams.append(_mark(call.stream.payload, spans, count))
        count += len(spans)
    return render(
        "marked.c",
        role=plan.jobs[0].payload.area.role,
        streams=streams,
        mark_layers=marks.layers,
        layer_count=marks.layer_count,
    )


def _commands(payload: bytes) -> dict[int, tuple[int, ...]]:
    """The one or two words of each, by its byte offset."""
    data = read_payload(payload).commands
    words = struct.unpack(f"<{len(data) // 4}I", data)
    commands, position = {}, 0
    while position < len(words):
        length = 2 if words[position] & _TWO_WORDS else 1
        commands[4 * position] = words[position : position + length]
        position += length
    return commands


def _mark(payload: bytes, spans: Sequence[Span], first_number: int) -> _MarkedStream:
    """The NPU raises the interrupt once all earlier operations are complete, and runs on."""

    def mark(command: int, index: int) -> int:
        return 1 << 16 + (first_number + index) % _HISTORY_BITS | command

    commands = _commands(payload)
    marked_after = {span.last_command: index for index, span in enumerate(spans[:-1])}
    if not marked_after.keys() <= commands.keys():
        raise InputError("The layers do not match the command stream. Lower the model again.")
    words: list[int] = []
    for offset, command in commands.items():
        if command[0] & 0xFFFF == _STOP:
            command = (mark(_STOP, len(spans) - 1),)
        elif command[0] & 0xFFFF == _IRQ:
            command = (_IRQ,)  # Its own mask would pass for a mark.
        words += command
        if offset in marked_after:
            words.append(mark(_IRQ, marked_after[offset]))

    start = read_payload(payload).commands_offset
    high, low = divmod(len(words), 1 << 16)
    padding = -start % TENSOR_ALIGNMENT
    data = bytes(padding) + payload[: start - 4]
    data += struct.pack(f"<BBH{len(words)}I", _COMMANDS_ACTION, high, low, *words)
    data += bytes(-len(data) % CACHE_LINE)
    return _MarkedStream(struct.unpack(f"<{len(data) // 4}I", data), padding, 4 * len(words))
