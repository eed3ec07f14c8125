"""Gives the streams of several methods one block of constants, which holds each piece once."""

import bisect
from dataclasses import replace
from functools import lru_cache

from armsdk.errors import ToolError
from armsdk.npu.operations import Operation, reads_of
from armsdk.npu.relocation import Move, Use, movable_operations, operands, with_moves
from armsdk.program.plan import DelegateCall, Program
from armsdk.program.stream import CONSTANTS_REGION, Stream

_ALIGNMENT = 16
_LEAST_SAVING = 1024  # Bytes. The commands may grow a little.


def with_shared_weights(program: Program) -> Program:
    streams = tuple(dict.fromkeys(call.stream for call in program.delegates))
    if not program.methods or not (shared := _sharing(streams)):
        return program
    steps = (
        replace(x, stream=shared.get(x.stream, x.stream)) if isinstance(x, DelegateCall) else x
        for x in program.steps
    )
    return replace(program, steps=tuple(steps))


@lru_cache(2)
def _sharing(streams: tuple[Stream, ...]) -> dict[Stream, Stream]:
    readable = {stream: found for stream in streams if (found := _operations(stream))}
    pool, places, payloads = bytearray(), dict[bytes, int](), {}
    for stream, operations in readable.items():
        extents = _extents(operations)
        pieces = _merged(sorted(extents.values()))
        shifts = []
        for start, end in pieces:
            data = stream.constants[start:end]
            if data not in places:
                places[data] = len(pool)
                pool += data + bytes(-len(data) % _ALIGNMENT)
            shifts.append(places[data] - start)
        starts = [start for start, _ in pieces]
        moves = {
            use: Move(CONSTANTS_REGION, shifts[bisect.bisect(starts, start) - 1])
            for use, (start, _) in extents.items()
        }
        payloads[stream] = with_moves(stream.payload, operations, moves)
    if sum(map(len, {stream.constants for stream in readable})) - len(pool) < _LEAST_SAVING:
        return {}
    constants = bytes(pool)
    shared = {
        x: replace(x, payload=payload, constants=constants) for x, payload in payloads.items()
    }
    if any(_all_reads(old) != _all_reads(new) for old, new in shared.items()):
        raise ToolError("Sharing the weights of the methods changed what a stream reads.")
    return shared


def _operations(stream: Stream) -> list[Operation]:
    """Empty if its constants must stay where they are."""
    is_port = any(slot.region == CONSTANTS_REGION for slot in stream.outputs)
    return [] if is_port else movable_operations(stream)


def _extents(operations: list[Operation]) -> dict[Use, tuple[int, int]]:
    extents = {}
    for op in operations:
        for role, footprints, _ in operands(op):
            if spans := [x.pattern.extent() for x in footprints if x.region == CONSTANTS_REGION]:
                lows, highs = zip(*spans, strict=True)
                extents[op.offset, role] = min(lows) // _ALIGNMENT * _ALIGNMENT, max(highs)
    return extents


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in spans:
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _all_reads(stream: Stream) -> list[object]:
    """Constants go by their bytes, and all else by its place."""
    return [
        (x.pattern[1:], hash(stream.constants[slice(*x.pattern.extent())]))
        if x.region == CONSTANTS_REGION
        else x
        for op in _operations(stream)
        for x in reads_of(op)
    ]
