"""Follows the indices of a program back to where they come from."""

from dataclasses import replace

from armsdk.program.commands import has_indexed_transfer
from armsdk.program.conversions import DEQUANTIZE
from armsdk.program.guards import INT32_RANGE, input_guard
from armsdk.program.payload import read_payload
from armsdk.program.plan import Buffer, DelegateCall, KernelCall, Program, Step, Storage, Tensor

_CASTS = ("dim_order_ops::_to_dim_order_copy", "aten::_to_copy")
_COPIES = ("aten::copy", "aten::clone")
# The place of the indices among the arguments.
_INDEXING = {
    "aten::embedding": 1,
    "aten::index": 1,
    "aten::index_put": 1,
    "aten::index_select": 2,
    "aten::gather": 2,
    "aten::scatter": 2,
    "aten::scatter_add": 2,
}
_NARROWED = "A 64-bit integer from which an index is computed in 32 bits"


def with_checked_casts(program: Program) -> Program:
    """Guard each cast to 32 bits ahead of an index. It would turn 2**32 + 1 into a valid 1."""
    feeding: set[Buffer] = set()
    steps: list[Step] = []
    for step in reversed(program.steps):
        if any(tensor.buffer in feeding for tensor in step.outputs):
            feeding.update(x.buffer for x in step.inputs if _may_count(x))
            if isinstance(step, KernelCall) and _narrows(step):
                guard = input_guard(0, step.inputs[0].count, 8, *INT32_RANGE, _NARROWED)
                step = replace(step, guard=guard)
        feeding.update(tensor.buffer for tensor in _index_sources(step))
        steps.append(step)
    return replace(program, steps=tuple(reversed(steps)))


_SAFE = (*_COPIES, DEQUANTIZE)  # These refuse no data.


def refusal_keeps_state(program: Program) -> bool:
    """Whether state is only written once no step is left that could refuse its data."""
    if len(program.methods) > 1:
        return all(map(refusal_keeps_state, program.each_method.values()))
    is_written = False
    for step in program.steps:
        writes = any(tensor.buffer.storage is Storage.STATE for tensor in step.outputs)
        is_written |= writes and isinstance(step, KernelCall)  # A job's guard comes before it.
        if is_written and not (isinstance(step, KernelCall) and step.operator in _SAFE):
            return False
        is_written |= writes
    return True


def index_warnings(program: Program) -> tuple[str, ...]:
    """Name each index on the NPU that the firmware cannot check."""
    clamped = [label for call in program.delegates if call.guard for label in call.guard.clamped]
    return (
        *(
            f"The index of {label} is only known inside the NPU's job. One that is negative or "
            "too large gives no error status, and is moved to the nearest end."
            for label in dict.fromkeys(clamped)
        ),
        *(
            f"Delegate {call.index} gathers or scatters on the NPU, and the file holds no check of "
            "its indices. One out of range would reach outside its tensor. Check them before each "
            "run, or lower the model again from its source."
            for call in program.delegates
            if call.guard is None and _is_indexed(call)
        ),
    )


def _index_sources(step: Step) -> tuple[Tensor, ...]:
    if isinstance(step, DelegateCall):
        return tuple(step.inputs[place] for place in step.guard.sources) if step.guard else ()
    if (place := _INDEXING.get(step.operator)) is None:
        return ()
    return replace(step, arguments=step.arguments[place : place + 1]).inputs


def _may_count(tensor: Tensor) -> bool:
    """Narrower integers are nearly always codes, which a cast from 64 bits does not make."""
    return tensor.dtype.name in ("bool", "int32", "int64")


def _narrows(call: KernelCall) -> bool:
    types = [tensor.dtype.name for tensor in (*call.inputs, *call.outputs)]
    return call.operator in _CASTS and types == ["int64", "int32"] and call.inputs[0].count > 0


def _is_indexed(call: DelegateCall) -> bool:
    payload = read_payload(call.stream.payload)
    return has_indexed_transfer(payload.commands, payload.npu.family)
