"""An Ethos-U delegate of a .pte: its stream, and the target that it was compiled for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from armsdk.errors import InputError
from armsdk.program.commands import written_bytes
from armsdk.program.delegate_blob import unpack_stream
from armsdk.program.flatbuffer import DamagedFileError, Table
from armsdk.program.guards import GUARD_SPEC, Guard, guard_from_text
from armsdk.program.lowered import CYCLES_SPEC, FAST_SCRATCH_SPEC
from armsdk.program.payload import Payload, read_payload
from armsdk.program.plan import Tensor
from armsdk.program.pte import PteFile
from armsdk.program.resident import RESIDENT_SPEC, spans_from_text
from armsdk.program.stream import CONSTANTS_REGION, FAST_SCRATCH_REGION, SCRATCH_REGION, Stream
from armsdk.spec.npu import Family, MemoryMode, Npu

_BACKENDS = ("EthosUBackend", "ArmBackend")  # The second is its name in early versions.
_DEFAULT_FAST_SCRATCH = 384 << 10  # What ExecuTorch's own runner provides.
_MODE = re.compile(r"(shared_sram|sram_only|dedicated_sram)(?:_([0-9]{1,6})kb)?", re.I | re.A)


@dataclass(frozen=True)
class StoredDelegate:
    stream: Stream
    npu: Npu
    memory_mode: MemoryMode | None  # None if the file leaves it open.
    vela_cycles: int | None
    guard: Guard | None


class DelegateReader:
    def __init__(self, file: PteFile) -> None:
        self._file = file
        # Equal ones are stored once.
        self._streams: dict[tuple[int, int], tuple[Stream, Payload]] = {}

    def read(self, table: Table) -> StoredDelegate:
        if (backend := table.text(0)) not in _BACKENDS:
            raise InputError(
                f"The model is delegated to {backend[:100]!r}, and armsdk runs only "
                "EthosUBackend. Lower it with armsdk, or with ExecuTorch's EthosUPartitioner."
            )
        span = self._file.delegate_span(table)
        if span not in self._streams:
            stream = unpack_stream(self._file.bytes.copy(*span), named_data=self._file.named_data)
            self._streams[span] = stream, read_payload(stream.payload)
        stream, payload = self._streams[span]

        specs = {spec.text(0): spec.text(1) for spec in table.tables(2)}
        mode, fast_scratch_size = memory_settings(specs, payload.npu, payload.commands)
        cycles = _decimal(specs[CYCLES_SPEC]) if CYCLES_SPEC in specs else None
        resident = spans_from_text(specs.get(RESIDENT_SPEC, ""), stream)
        stream = replace(stream, fast_scratch_size=fast_scratch_size, resident=resident)
        sizes = [place.size for place in stream.inputs]
        guard = guard_from_text(specs[GUARD_SPEC], sizes) if GUARD_SPEC in specs else None
        return StoredDelegate(stream, payload.npu, mode, cycles, guard)


def memory_settings(
    specs: dict[str, str], npu: Npu, commands: bytes
) -> tuple[MemoryMode | None, int]:
    """Find a delegate's memory mode and its bytes of fast scratch.

    A mode's name is free text in a Vela configuration, so what the commands use comes first.
    Gives no mode if they run in any, and the name is not one of Vela's own.
    """
    flags = specs.get("compile_flags", "")
    vela_default = MemoryMode.SHARED_SRAM if npu.family is Family.U55 else MemoryMode.DEDICATED_SRAM
    match = _MODE.fullmatch(_flag(flags, "memory-mode") or vela_default)
    named = MemoryMode.parse(match[1]) if match else None
    if FAST_SCRATCH_SPEC in specs:
        needed = _decimal(specs[FAST_SCRATCH_SPEC])
    else:
        needed = written_bytes(commands, npu.family, FAST_SCRATCH_REGION)
    mode = MemoryMode.DEDICATED_SRAM if needed else named
    if mode and not mode.works_on(npu):
        raise InputError(f"The model was compiled for {mode}, which {npu} cannot run.")
    if FAST_SCRATCH_SPEC in specs or not match or named is not MemoryMode.DEDICATED_SRAM:
        return mode, needed
    if stated := _flag(flags, "arena-cache-size"):
        return mode, max(needed, _decimal(stated))
    return mode, max(needed, int(match[2]) << 10 if match[2] else _DEFAULT_FAST_SCRATCH)


def common_target(
    targets: Sequence[tuple[Npu, MemoryMode | None]], open_mode: MemoryMode
) -> tuple[Npu | None, MemoryMode | None]:
    """The one NPU and memory mode of all delegates: `open_mode`, if none of them asks for one."""
    if not targets:
        return None, None
    mode = next((mode for _, mode in targets if mode), open_mode)
    distinct = sorted({f"{npu} {own or mode}" for npu, own in targets})
    if len(distinct) > 1:
        raise InputError(f"The model's delegates are for different targets: {', '.join(distinct)}.")
    return targets[0][0], mode


def check_tensors(index: int, stream: Stream, tensors: Sequence[Tensor]) -> None:
    """Check a delegate's arguments, inputs then outputs, against its stream's memory map."""
    regions = {SCRATCH_REGION: stream.scratch_size, FAST_SCRATCH_REGION: stream.fast_scratch_size}
    for position, (tensor, place) in enumerate(
        zip(tensors, stream.inputs + stream.outputs, strict=True)
    ):
        name = f"input {position}"
        if position >= len(stream.inputs):
            name = f"output {position - len(stream.inputs)}"
            regions[CONSTANTS_REGION] = len(stream.constants)
        if min(place.item_size, *place.shape) < 0 or tensor.size != place.size:
            raise InputError(
                f"The model is inconsistent: {name} of delegate {index} is {tensor.dtype} "
                f"{list(tensor.shape)} ({tensor.size} bytes), and its command stream expects "
                f"{list(place.shape)} of {place.item_size} bytes each. Lower the model again."
            )
        if place.region not in regions or not (
            0 <= place.offset <= regions[place.region] - place.size
        ):
            raise DamagedFileError(f"{name} of delegate {index} is outside region {place.region}")


def _flag(flags: str, name: str) -> str | None:
    values = re.findall(rf"--{name}[= ](\S+)", flags)
    return values[-1] if values else None


def _decimal(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise DamagedFileError(f"the compile setting {text[:100]!r} is not a number")
    return int(text)
