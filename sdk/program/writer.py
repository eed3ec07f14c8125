"""Writes a Program as a standard .pte. ExecuTorch's own writer would take seconds to import."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from armsdk.program.delegate_blob import pack_stream
from armsdk.program.fast_kernels import FAST_KERNELS_METHOD
from armsdk.program.fused import FUSED_METHOD, FusedRun, runs_to_text
from armsdk.program.guards import GUARD_SPEC, guard_to_text
from armsdk.program.lowered import CYCLES_SPEC, FAST_SCRATCH_SPEC
from armsdk.program.plan import Argument, Buffer, DelegateCall, KernelCall, Program, Storage, Tensor
from armsdk.program.pte import InstructionKind, MethodField, ProgramField, TensorField, ValueKind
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
    forward = _Method("forward")
    inputs = [forward.value(port.tensor) for port in program.inputs]
    for step in program.steps:
        if isinstance(step, DelegateCall):
            forward.add_delegate(step, program)
        else:
            forward.add_kernel(step)
    methods = [forward.table(inputs, [forward.value(port.tensor) for port in program.outputs])]
    settings = _port_settings(program)
    if forward.fused:
        settings[FUSED_METHOD] = runs_to_text(forward.fused)
    if any(call.fast for call in program.kernels):
        settings[FAST_KERNELS_METHOD] = True
    for name, setting in settings.items():
        method = _Method(name)
        methods.append(method.table([], [method.value(setting)]))

    root: dict[int, Any] = {
        ProgramField.METHODS: methods,
        ProgramField.INLINE_DELEGATES: [{0: blob} for blob in forward.blobs],
        ProgramField.SEGMENTS: [{1: _Number("Uint64", len(forward.constants))}],
        ProgramField.CONSTANT_SEGMENT: {1: np.array(forward.constant_offsets, "<u8")},
    }
    if program.has_state:  # Its first values lie among the constants.
        root[ProgramField.MUTABLE_SEGMENTS] = [root[ProgramField.CONSTANT_SEGMENT]]
    builder = flatbuffers.Builder()
    builder.Finish(_build(builder, root), file_identifier=b"ET12")
    return _with_segment(bytes(builder.Output()), bytes(forward.constants))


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

    def __init__(self, name: str) -> None:
        self.blobs: dict[bytes, int] = {}
        self.constants = bytearray()
        self.constant_offsets = [0]  # Index 0 means that a tensor is no constant.
        self.fused: list[FusedRun] = []
        self._name = name
        self._stored: dict[bytes, int] = {}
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
        index = self.blobs.setdefault(pack_stream(call.stream), len(self.blobs))
        listed = [{0: key, 1: text.encode()} for key, text in specs.items()]
        self._delegates.append({0: "EthosUBackend", 1: {1: _Number("Uint32", index)}, 2: listed})
        self._add(InstructionKind.DELEGATE, len(self._delegates) - 1, [*call.inputs, *call.outputs])

    def table(self, inputs: Sequence[int], outputs: Sequence[int]) -> _Table:
        ends = np.array(inputs, "<i4"), np.array(outputs, "<i4")
        return {
            MethodField.NAME: self._name,
            MethodField.CONTAINERS: {0: "", 1: ""},
            MethodField.VALUES: self._values,
            MethodField.INPUTS: ends[0],
            MethodField.OUTPUTS: ends[1],
            MethodField.CHAINS: [dict(enumerate([*ends, self._instructions]))],
            MethodField.OPERATORS: [dict(enumerate(names)) for names in self._operators],
            MethodField.DELEGATES: self._delegates,
            MethodField.POOL_SIZES: np.array([0, self._arena_size][: 1 + bool(inputs)], "<i8"),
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
            data = buffer.data or bytes(buffer.size)
            if data not in self._stored:
                self._stored[data] = len(self.constant_offsets)
                self.constant_offsets.append(len(self.constants))
                self.constants += _padded(data)
            place[TensorField.DATA_INDEX] = _Number("Uint32", self._stored[data])
        if buffer.storage is not Storage.CONSTANT:
            address = _ARENA, self._arena_size % (1 << 32), self._arena_size >> 32
            self._arena_size += buffer.size + -buffer.size % _ALIGNMENT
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
