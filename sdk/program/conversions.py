"""Tells the CPU operators that only convert inputs and outputs from those that compute."""

from collections.abc import Iterator

from armsdk.program.plan import Buffer, KernelCall, Program, Storage, Tensor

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


def computing_kernels(program: Program) -> list[KernelCall]:
    """The CPU operators other than input and output conversion."""
    converting = {
        id(call) for port in program.outputs for call in output_chain(port.tensor, program)
    }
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


def output_chain(tensor: Tensor, program: Program) -> Iterator[KernelCall]:
    """The moves and dequantization that end in this output, last first."""
    for step in reversed(program.steps):
        if all(output.buffer is not tensor.buffer for output in step.outputs):
            continue
        if not isinstance(step, KernelCall) or not (step.operator == DEQUANTIZE or _is_move(step)):
            return
        yield step
        tensor = step.inputs[0]


def _stores_state(call: KernelCall) -> bool:
    return call.operator == "aten::copy" and call.outputs[0].buffer.storage is Storage.STATE


def _narrows_indices(call: KernelCall) -> bool:
    """PyTorch's token ids have 64 bits, and the NPU's 32."""
    types = [tensor.dtype.name for tensor in (*call.inputs[:1], *call.outputs)]
    return call.operator in _MOVES and types == ["int64", "int32"]


def _is_move(call: KernelCall) -> bool:
    return call.operator in _MOVES and call.inputs[0].dtype == call.outputs[0].dtype
