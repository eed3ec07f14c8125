"""Weights that stay in SRAM while the rest of a stream's constants are in external memory.

A .pte holds the stream as Vela made it, which any runtime can run, and lists the spans to keep
resident. The firmware gets a copy of those as a region of its own, and commands that read it.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from armsdk.program.commands import Command, read_commands
from armsdk.program.flatbuffer import DamagedFileError
from armsdk.program.payload import read_payload
from armsdk.program.stream import CONSTANTS_REGION, Span, Stream
from armsdk.spec.npu import Family

RESIDENT_SPEC = "armsdk_resident_weights"  # Of a delegate: "start+size" for each span.
RESIDENT_REGION = 3  # Arm's own driver, too, reads this one through the SRAM port.

_CONVOLUTIONS = (0x02, 0x03)
_BRANCH = 0x4100
_ALIGNMENT = 16
_WEIGHT_REGION, _SCALE_REGION = 0x128, 0x129
# By the register that selects their region, those with addresses. Each has its length in the next.
_U55_BASES = {_WEIGHT_REGION: (0x4020, 0x4090), _SCALE_REGION: (0x4022, 0x4092)}
_U85_BASES = {_WEIGHT_REGION: (0x4020, 0x4090, 0x4092, 0x4094), _SCALE_REGION: (0x4022,)}


class Relocated(NamedTuple):
    payload: bytes
    weights: bytes  # What RESIDENT_REGION holds.


def weight_reads(stream: Stream) -> Iterator[tuple[int, list[Span]]]:
    """For each convolution, its byte offset and what it reads straight from the constants."""
    for offset, command, reads in _walk(stream):
        if command.code in _CONVOLUTIONS:
            yield offset, [span for spans in reads.values() for span in spans.values()]


def can_relocate(stream: Stream) -> bool:
    """Added commands would move the targets of branches."""
    return all(command.code != _BRANCH for _, command, _ in _walk(stream))


def relocated(stream: Stream) -> Relocated:
    """The stream as the firmware runs it."""
    if not stream.resident:
        return Relocated(stream.payload, b"")
    sizes = (size for _, size in stream.resident)
    addresses = dict(zip(stream.resident, accumulate(sizes, initial=0), strict=False))
    commands = []
    for _, command, reads in _walk(stream):
        before, after = [], []
        for region, spans in reads.items():
            if all(span in addresses for span in spans.values()):
                before.append(Command(region, RESIDENT_REGION))
                before += [Command(base, addresses[span]) for base, span in spans.items()]
                # Vela sets a register only when it changes.
                after.append(Command(region, CONSTANTS_REGION))
                after += [Command(base, start) for base, (start, _) in spans.items()]
        commands += [*before, command, *after]
    words = b"".join(command.to_bytes() for command in commands)
    header = stream.payload[: read_payload(stream.payload).commands_offset]
    high, low = divmod(len(words) // 4, 1 << 16)
    return Relocated(
        header[:-3] + struct.pack("<BH", high, low) + words,
        b"".join(stream.constants[start : start + size] for start, size in stream.resident),
    )


def spans_to_text(spans: Sequence[Span]) -> str:
    return " ".join(f"{start}+{size}" for start, size in spans)


def spans_from_text(text: str, stream: Stream) -> tuple[Span, ...]:
    pairs = re.findall(r"([0-9]{1,10})\+([0-9]{1,10})", text)
    spans = tuple((int(start), int(size)) for start, size in pairs)
    if text:
        read = {span for _, reads in weight_reads(stream) for span in reads}
        inside = all(a + size <= len(stream.constants) for a, size in spans)
        aligned = all(size % _ALIGNMENT == 0 for _, size in spans)
        is_valid = inside and aligned and len(read.intersection(spans)) == len(spans)
        if spans_to_text(spans) != text or not is_valid or not can_relocate(stream):
            raise DamagedFileError("the list of resident weights does not match the commands")
    return spans


def _walk(stream: Stream) -> Iterator[tuple[int, Command, Mapping[int, Mapping[int, Span]]]]:
    """Each command with its offset, and the constants that it reads by their registers."""
    payload = read_payload(stream.payload)
    bases = _U85_BASES if payload.npu.family is Family.U85 else _U55_BASES
    registers: dict[int, int] = defaultdict(int)
    offset = 0
    for command in read_commands(payload.commands):
        reads = {}
        for region in bases if command.code in _CONVOLUTIONS else ():
            used = [base for base in bases[region] if registers[base + 1]]
            if used and registers[region] == CONSTANTS_REGION:
                reads[region] = {base: (registers[base], registers[base + 1]) for base in used}
        yield offset, command, reads
        registers[command.code] = command.value
        offset += len(command.to_bytes())
