"""Tells the CPU operators that only convert inputs and outputs from those that compute."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armsdk.program.plan import Array, Buffer, KernelCall, Program, Storage, Tensor

QUANTIZE = "quantized_decomposed::quantize_per_tensor"
DEQUANTIZE = "quantized_decomposed::dequantize_per_tensor"
# These keep every value, and change at most where it is in memory.
_MOVES = frozenset(
    {
        "aten::clone",
        "aten::permute_copy",
        "aten::view_copy",
        "dim_order_ops::_clone_dim_order",
        "dim_order_ops::_to_dim_order_copy",
    }
)

# Between a port and its codes these are conversion too: they pick, join, scale and shift floats.
_SELECTIONS = _MOVES | {
    "aten::cat",
    "aten::constant_pad_nd",
    "aten::expand_copy",
    "aten::select_copy",
    "aten::slice_copy",
    "aten::squeeze_copy",
    "aten::unsqueeze_copy",
}
_TERMS = frozenset({"aten::add", "aten::sub", "aten::rsub", "aten::neg", "aten::mul", "aten::div"})
_CLAMPS = frozenset({"aten::relu", "aten::hardtanh", "aten::clamp"})  # These keep a step.


def computing_kernels(program: Program) -> list[KernelCall]:
    """The CPU operators other than input and output conversion."""
    flow = _Flow(program)
    converting = {id(call) for call in flow.input_conversions()}
    for port in program.outputs:
        converting.update(map(id, _output_chain(port.tensor, program)))
        converting.update(map(id, flow.restoring(port.tensor)))
    converting |= {id(call) for call in program.kernels if _stores_state(call)}
    converted: set[Buffer] = {port.tensor.buffer for port in program.inputs}
    for call in program.kernels:
        converts = call.operator == QUANTIZE or _is_move(call) or _narrows_indices(call)
        if converts and call.inputs[0].buffer in converted:
            converting.add(id(call))
            converted.add(call.outputs[0].buffer)
    return [call for call in program.kernels if id(call) not in converting]


def cpu_operator_names(program: Program) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call.operator for call in computing_kernels(program)))


def _output_chain(tensor: Tensor, program: Program) -> Iterator[KernelCall]:
    """The moves and dequantization that end in this output, last first."""
    for step in reversed(program.steps):
        if all(output.buffer is not tensor.buffer for output in step.outputs):
            continue
        if not isinstance(step, KernelCall) or not (step.operator == DEQUANTIZE or _is_move(step)):
            return
        yield step
        tensor = step.inputs[0]


def finest_step(tensor: Tensor, program: Program) -> float | None:
    """The least that one code changes an output by. None if the CPU computes more of it."""
    flow = _Flow(program)

    def step_of(value: Tensor) -> float:
        if flow.is_constant(value):
            return math.inf
        call = flow.writer(value)
        if call and call.operator == DEQUANTIZE:
            return scale if isinstance(scale := call.arguments[1], int | float) else 0
        if not call or not (_is_move(call) or flow.is_plain(call) or call.operator in _CLAMPS):
            return 0
        return min(map(step_of, call.inputs)) * flow.least_gain(call)

    step = step_of(tensor)
    return float(step) if 0 < step < math.inf else None


class _Flow:
    """Which kernel makes each tensor."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._writers = {
            tensor.buffer: call
            for call in program.kernels
            for tensor in call.outputs
            if tensor.buffer.storage is Storage.TEMPORARY
        }
        self._inputs = {port.tensor.buffer for port in program.inputs}

    def writer(self, tensor: Tensor) -> KernelCall | None:
        return self._writers.get(tensor.buffer)

    def is_constant(self, tensor: Tensor) -> bool:
        return self._constant(tensor) is not None

    def is_plain(self, call: KernelCall) -> bool:
        """Whether it only selects floats, or scales or shifts them by constants."""
        if any(tensor.dtype != np.float32 for tensor in call.outputs):
            return False
        varying = [tensor for tensor in call.inputs if not self.is_constant(tensor)]
        if call.operator not in _TERMS:
            return call.operator in _SELECTIONS and all(x.dtype == np.float32 for x in varying)
        if call.operator == "aten::div" and (
            "mode" in call.overload or varying != [*call.inputs[:1]]
        ):
            return False
        return [(x.count, x.dtype) for x in varying] == [(x.count, x.dtype) for x in call.outputs]

    def least_gain(self, call: KernelCall) -> float:
        if call.operator not in _TERMS:
            return 1
        terms: list[Any] = [
            self._constant(x) if isinstance(x, Tensor) else x for x in call.arguments
        ]
        if call.operator not in ("aten::mul", "aten::div"):  # A third one is a factor.
            terms = [[1, *terms[2:]]]
        factors = np.abs(np.concatenate([np.ravel(x) for x in terms if x is not None]) * 1.0)
        factors = factors[factors > 0]
        return float((1 / factors if call.operator == "aten::div" else factors).min(initial=np.inf))

    def restoring(self, output: Tensor) -> list[KernelCall]:
        """The kernels that make an output, if they make it of dequantized codes and inputs."""
        calls, ends = self._plain_sources(output)
        writers = [self.writer(x) for x in ends if x.buffer not in self._inputs]
        codes = [call for call in writers if call and call.operator == DEQUANTIZE]
        return [*calls, *codes] if codes and len(codes) == len(writers) else []

    def input_conversions(self) -> Iterator[KernelCall]:
        """The kernels from inputs to codes, and those that keep such inputs as state."""
        read: set[Buffer] = set()
        for call in sorted(self._program.kernels, key=_stores_state):
            if call.operator == QUANTIZE:
                calls, ends = self._plain_sources(call.inputs[0])
            elif _stores_state(call) and call.outputs[0].buffer in read:
                calls, ends = self._plain_sources(call.inputs[1])
            else:
                continue
            casts = {x.buffer: cast for x in ends if (cast := self._cast_of_counts(x))}
            given = self._inputs | casts.keys()
            if calls and all(x.buffer in given or x.buffer.storage is Storage.STATE for x in ends):
                read.update(x.buffer for x in ends)
                yield from (call, *calls, *casts.values())

    def _cast_of_counts(self, tensor: Tensor) -> KernelCall | None:
        """Bytes are left out, since the NPU can take those as they are."""
        call = self.writer(tensor)
        source = call.inputs[0] if call and call.operator in _MOVES else None
        is_wide = source and source.buffer in self._inputs and source.dtype.itemsize > 1
        return call if is_wide else None

    def _plain_sources(self, tensor: Tensor) -> tuple[list[KernelCall], list[Tensor]]:
        """The plain kernels that lead to a tensor, and the varying tensors that they start from."""
        calls, ends, seen, waiting = [], [], set(), [tensor]
        while waiting:
            if (tensor := waiting.pop()).buffer in seen:
                continue
            seen.add(tensor.buffer)
            call, is_constant = self.writer(tensor), self.is_constant(tensor)
            if call and (is_constant or self.is_plain(call)):
                calls.append(call)
                waiting += call.inputs
            elif not is_constant:
                ends.append(tensor)
        return calls, ends

    def _constant(self, tensor: Tensor) -> Array | None:
        """Its values, in any order. A number in a model is cast to the type of its operand."""
        if tensor.buffer.storage is Storage.CONSTANT:
            return np.frombuffer(tensor.buffer.data or b"", tensor.dtype)
        call = self.writer(tensor)
        return self._constant(call.inputs[0]) if call and call.operator in _MOVES else None


def _stores_state(call: KernelCall) -> bool:
    return call.operator == "aten::copy" and call.outputs[0].buffer.storage is Storage.STATE


def _narrows_indices(call: KernelCall) -> bool:
    """PyTorch's token ids have 64 bits, and the NPU's 32."""
    types = [tensor.dtype.name for tensor in (*call.inputs[:1], *call.outputs)]
    return call.operator in _MOVES and types == ["int64", "int32"]


def _is_move(call: KernelCall) -> bool:
    return call.operator in _MOVES and call.inputs[0].dtype == call.outputs[0].dtype
