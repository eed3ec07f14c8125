"""Writes a Program as a standard .pte. ExecuTorch's own writer would take seconds to import."""

import hashlib
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from armsdk.program.delegate_blob import pack_stream
from armsdk.program.fast_kernels import FAST_KERNELS_METHOD
from armsdk.program.fused import FUSED_METHOD, FusedRun, runs_to_text
from armsdk.program.guards import GUARD_SPEC, guard_to_text
from armsdk.program.lowered import CYCLES_SPEC, FAST_SCRATCH_SPEC
from armsdk.program.plan import Argument, Buffer, DelegateCall, KernelCall, Program, Storage, Tensor
from armsdk.program.pte import (
    SHARED_POOL,
    InstructionKind,
    MethodField,
    ProgramField,
    TensorField,
    ValueKind,
)
from armsdk.program.resident import RESIDENT_SPEC, spans_to_text
from armsdk.program.tensor_types import SCALAR_TYPE_CODES

_ALIGNMENT = 16
_HEADER = struct.Struct("<4sIQQQ")  # Its length, the flatbuffer's, and the segments' span.
_ARENA = 1  # The first memory pool that a plan may use.


class _Number(NamedTuple):
    type: str  # As the builder's methods name it.
    value: float


# A table is a mapping from field numbers. A list holds tables, and an array numbers.
_Table = Mapping[int, Any]


def write_program(program: Program) -> bytes:
    """Serialize a program, so that `read_program` gives it back."""
    stored, methods = _Stored(program), []
    settings: dict[str, Argument] = {}
    for name, part in program.each_method.items():
        method = _Method(name, stored)
        inputs = [method.value(port.tensor) for port in part.inputs]
        for step in part.steps:
            if isinstance(step, DelegateCall):
                method.add_delegate(step, program)
            else:
                method.add_kernel(step)
        methods.append(method.table(inputs, [method.value(port.tensor) for port in part.outputs]))
        own = _port_settings(part)
        if method.fused:
            own[FUSED_METHOD] = runs_to_text(method.fused)
        prefix = f"{name}_" if program.methods else ""
        settings |= {prefix + key: value for key, value in own.items()}
    if any(call.fast for call in program.kernels):
        settings[FAST_KERNELS_METHOD] = True
    for name, setting in settings.items():
        method = _Method(name, stored)
        methods.append(method.table([], [method.value(setting)]))

    segments = [bytes(stored.constants), *map(_padded, stored.weight_keys)]
    starts = accumulate(map(len, segments), initial=0)
    root: dict[int, Any] = {
        ProgramField.METHODS: methods,
        ProgramField.INLINE_DELEGATES: [{0: blob} for blob in stored.blobs],
        ProgramField.SEGMENTS: [
            ({0: _Number("Uint64", start)} if start else {}) | {1: _Number("Uint64", len(data))}
            for start, data in zip(starts, [segments[0], *stored.weight_keys], strict=False)
        ],
        ProgramField.CONSTANT_SEGMENT: {1: np.array(stored.constant_offsets, "<u8")},
    }
    if stored.has_state:  # Its first values lie among the constants.
        root[ProgramField.MUTABLE_SEGMENTS] = [root[ProgramField.CONSTANT_SEGMENT]]
    if keys := list(enumerate(stored.weight_keys.values(), 1)):
        root[ProgramField.NAMED_DATA] = [{0: key, 1: _Number("Uint32", at)} for at, key in keys]
    builder = flatbuffers.Builder()
    builder.Finish(_build(builder, root), file_identifier=b"ET12")
    return _with_segment(bytes(builder.Output()), b"".join(segments))


class _Stored:
    """What the methods of a file have in common."""

    def __init__(self, program: Program) -> None:
        self.blobs: dict[bytes, int] = {}
        self.constants = bytearray()
        self.constant_offsets = [0]  # Index 0 means that a tensor is no constant.
        self._indices: dict[bytes, int] = {}
        streams = {call.stream for call in program.delegates} if program.methods else set()
        uses = Counter(stream.constants for stream in streams if stream.constants)
        shared = sorted(data for data, count in uses.items() if count > 1)
        self.weight_keys = {data: hashlib.sha256(data).hexdigest() for data in shared}
        used = (x.buffer for step in program.steps for x in step.inputs + step.outputs)
        state = dict.fromkeys(buffer for buffer in used if buffer.storage is Storage.STATE)
        self.has_state = bool(state)
        sizes = (x.size + -x.size % _ALIGNMENT for x in state if program.methods)
        *starts, self.shared_size = accumulate(sizes, initial=0)
        self.shared_state = dict(zip(state, starts, strict=False))

    def index_of(self, data: bytes) -> int:
        if data not in self._indices:
            self._indices[data] = len(self.constant_offsets)
            self.constant_offsets.append(len(self.constants))
            self.constants += _padded(data)
        return self._indices[data]


def _port_settings(program: Program) -> dict[str, Argument]:
    """The constant methods that `read_port` looks for."""
    settings: dict[str, Argument] = {}
    for side, ports in ("input", program.inputs), ("output", program.outputs):
        for index, port in enumerate(ports):
            values: dict[str, Argument] = {"layout": port.layout} if port.layout == "nhwc" else {}
            if grid := port.quantization:
                values = {
                    "scale": grid.scale,
                    "zp": grid.zero_point,
                    "quant_min": grid.minimum,
                    "quant_max": grid.maximum,
                    "layout": port.layout,
                    "in_codes": port.in_codes,
                }
            settings |= {f"{side}{index}_{key}": value for key, value in values.items()}
    return settings


class _Method:
    """One execution plan. No two buffers share an address: armsdk plans memory anew anyway."""

    def __init__(self, name: str, stored: _Stored) -> None:
        self.fused: list[FusedRun] = []
        self._name, self._stored = name, stored
        self._values: list[_Table] = []
        self._tensors: dict[Tensor, int] = {}
        self._places: dict[Buffer, _Table] = {}
        self._arena_size = 0
        self._operators: dict[tuple[str, str], int] = {}
        self._delegates: list[_Table] = []
        self._instructions: list[_Table] = []

    def value(self, argument: Argument) -> int:
        """Add a value, and give its index."""
        if isinstance(argument, Tensor) and argument in self._tensors:
            return self._tensors[argument]
        self._values.append(_union(*self._member(argument)))
        if isinstance(argument, Tensor):
            self._tensors[argument] = len(self._values) - 1
        return len(self._values) - 1

    def add_kernel(self, call: KernelCall) -> None:
        if call.plain:
            ends = (tuple(map(self.value, values)) for values in (call.arguments, call.outputs))
            self.fused.append(
                FusedRun(len(self._instructions), len(call.plain), call.operator, *ends)
            )
            for part in call.plain:
                self.add_kernel(part)
            return
        index = self._operators.setdefault((call.operator, call.overload), len(self._operators))
        returned = call.outputs if len(call.outputs) > 1 else call.outputs[0]
        self._add(InstructionKind.KERNEL, index, [*call.arguments, *call.outputs, returned])

    def add_delegate(self, call: DelegateCall, program: Program) -> None:
        flags = f"--accelerator-config={program.npu} --memory-mode={program.memory_mode}"
        specs = {"compile_flags": flags, FAST_SCRATCH_SPEC: str(call.stream.fast_scratch_size)}
        if call.vela_cycles is not None:
            specs[CYCLES_SPEC] = str(call.vela_cycles)
        if call.stream.resident:
            specs[RESIDENT_SPEC] = spans_to_text(call.stream.resident)
        if call.guard:
            specs[GUARD_SPEC] = guard_to_text(call.guard)
        blobs, key = self._stored.blobs, self._stored.weight_keys.get(call.stream.constants, "")
        index = blobs.setdefault(pack_stream(call.stream, key), len(blobs))
        listed = [{0: key, 1: text.encode()} for key, text in specs.items()]
        self._delegates.append({0: "EthosUBackend", 1: {1: _Number("Uint32", index)}, 2: listed})
        self._add(InstructionKind.DELEGATE, len(self._delegates) - 1, [*call.inputs, *call.outputs])

    def table(self, inputs: Sequence[int], outputs: Sequence[int]) -> _Table:
        ends = np.array(inputs, "<i4"), np.array(outputs, "<i4")
        pools = [0, self._arena_size, *filter(None, [self._stored.shared_size])]
        return {
            MethodField.NAME: self._name,
            MethodField.CONTAINERS: {0: "", 1: ""},
            MethodField.VALUES: self._values,
            MethodField.INPUTS: ends[0],
            MethodField.OUTPUTS: ends[1],
            MethodField.CHAINS: [dict(enumerate([*ends, self._instructions]))],
            MethodField.OPERATORS: [dict(enumerate(names)) for names in self._operators],
            MethodField.DELEGATES: self._delegates,
            MethodField.POOL_SIZES: np.array(pools if inputs else [0], "<i8"),
        }

    def _add(self, kind: InstructionKind, index: int, arguments: Sequence[Argument]) -> None:
        call = {0: _Number("Int32", index), 1: self._indices(arguments, "<i4")}
        self._instructions.append(_union(kind, call))

    def _indices(self, arguments: Sequence[Argument], dtype: str) -> Any:
        return np.array([self.value(argument) for argument in arguments], dtype)

    def _member(self, argument: Argument) -> tuple[ValueKind, _Table]:
        match argument:
            case None:
                return ValueKind.NULL, {}
            case bool():
                return ValueKind.BOOL, {0: _Number("Bool", argument)}
            case int():
                return ValueKind.INT, {0: _Number("Int64", argument)}
            case float():
                return ValueKind.DOUBLE, {0: _Number("Float64", argument)}
            case str():
                return ValueKind.STRING, {0: argument}
            case Tensor():
                return ValueKind.TENSOR, self._tensor(argument)
        kinds = set(map(type, argument))
        if kinds <= {int}:
            return ValueKind.INT_LIST, {0: self._indices(argument, "<i8")}
        if kinds == {bool}:
            return ValueKind.BOOL_LIST, {0: np.array(argument, "u1")}
        if float in kinds:
            return ValueKind.DOUBLE_LIST, {0: np.array(argument, "<f8")}
        kind = ValueKind.TENSOR_LIST if kinds == {Tensor} else ValueKind.OPTIONAL_TENSOR_LIST
        return kind, {0: np.array([-1 if x is None else self.value(x) for x in argument], "<i4")}

    def _tensor(self, tensor: Tensor) -> _Table:
        if tensor.buffer not in self._places:
            self._places[tensor.buffer] = self._place(tensor.buffer)
        return {
            TensorField.SCALAR_TYPE: _Number("Int8", SCALAR_TYPE_CODES[tensor.dtype]),
            TensorField.SIZES: np.array(tensor.shape, "<i4"),
            TensorField.DIM_ORDER: np.array(tensor.dim_order, "u1"),
            **self._places[tensor.buffer],
        }

    def _place(self, buffer: Buffer) -> _Table:
        place: dict[int, Any] = {}
        if buffer.storage is not Storage.TEMPORARY:
            index = self._stored.index_of(buffer.data or bytes(buffer.size))
            place[TensorField.DATA_INDEX] = _Number("Uint32", index)
        if buffer.storage is not Storage.CONSTANT:
            pool, start = SHARED_POOL, self._stored.shared_state.get(buffer)
            if start is None:
                pool, start = _ARENA, self._arena_size
                self._arena_size += buffer.size + -buffer.size % _ALIGNMENT
            address = pool, start % (1 << 32), start >> 32
            place[TensorField.ALLOCATION] = {i: _Number("Uint32", x) for i, x in enumerate(address)}
        return place


def _union(kind: int, member: _Table) -> _Table:
    return {0: _Number("Uint8", kind), 1: member}


def _build(builder: flatbuffers.Builder, node: Any) -> Any:
    """Write all but a number, which goes into its table, and give its offset."""
    match node:
        case _Number():
            return node
        case str():
            return builder.CreateString(node)
        case bytes():
            builder.Prep(_ALIGNMENT, len(node))
            return builder.CreateByteVector(node)
        case np.ndarray():
            return builder.CreateNumpyVector(node)
        case list():
            offsets = [_build(builder, item) for item in node]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
    fields = {field: _build(builder, value) for field, value in node.items()}
    builder.StartObject(max(fields, default=-1) + 1)
    for field, value in fields.items():
        if isinstance(value, _Number):
            getattr(builder, f"Prepend{value.type}Slot")(field, value.value, None)
        else:
            builder.PrependUOffsetTRelativeSlot(field, value, 0)
    return builder.EndObject()


def _with_segment(flatbuffer: bytes, segment: bytes) -> bytes:
    """Put the header that locates the segment after the identifier, and the segment at the end."""
    size = len(flatbuffer) + _HEADER.size
    header = _HEADER.pack(b"eh00", _HEADER.size, size, size + -size % _ALIGNMENT, len(segment))
    root = struct.pack("<I", int.from_bytes(flatbuffer[:4], "little") + _HEADER.size)
    return _padded(root + flatbuffer[4:8] + header + flatbuffer[8:]) + segment


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % _ALIGNMENT)
