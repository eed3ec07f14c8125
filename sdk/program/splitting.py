"""Takes a lowered joint model apart into its methods, whose state ports become shared buffers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from armsdk.program.conversions import DEQUANTIZE, QUANTIZE
from armsdk.program.interface import to_device
from armsdk.program.joint import Joint, Tie
from armsdk.program.plan import (
    Array,
    Buffer,
    DelegateCall,
    KernelCall,
    Port,
    Program,
    Quantization,
    Step,
    Storage,
    Tensor,
)


def part_for(program: Program, joint: Joint, method: str) -> Program:
    """One method, with its state still among the ports."""
    inputs = tuple(program.inputs[place] for place in joint.inputs_of(method))
    outputs = tuple(program.outputs[place] for place in joint.outputs_of(method))
    steps = _leading_to(program.steps, [port.tensor for port in outputs])
    return replace(program, inputs=inputs, outputs=outputs, steps=steps)


def in_order_of_methods(program: Program, joint: Joint) -> Program:
    steps = (step for name in joint.entries for step in part_for(program, joint, name).steps)
    return replace(program, steps=tuple(steps))


def split_methods(program: Program, joint: Joint) -> Program:
    """Delegates keep their indices."""
    states = [_State(program, *pair) for pair in zip(joint.ties, joint.first_state, strict=True)]
    readers = {buffer: state.tensor.buffer for state in states for buffer in state.reads}
    methods = []
    for name, entry in joint.entries.items():
        part = part_for(program, joint, name)
        steps = [
            _rebound_step(step, readers)
            for step in part.steps
            if not any(tensor.buffer in readers for tensor in step.outputs)
        ]
        outputs = [_rebound(port.tensor, readers) for port in part.outputs[: entry.output_count]]
        places = joint.outputs_of(name)[entry.output_count :]
        targets = [states[place] for place in entry.writes]
        values = [_rebound(x.writes[at], readers) for x, at in zip(targets, places, strict=True)]
        # The state is written last, so whatever passes its old value on needs a copy.
        outputs, values = ([_apart(x, steps) for x in group] for group in (outputs, values))
        writes = tuple(
            KernelCall("aten::copy", "out", (state.tensor, value, False), (state.tensor,))
            for state, value in zip(targets, values, strict=True)
        )
        method = replace(
            part,
            inputs=part.inputs[: entry.input_count],
            outputs=tuple(
                replace(p, tensor=x) for p, x in zip(part.outputs, outputs, strict=False)
            ),
            steps=_leading_to(steps, outputs + values) + writes,
        )
        methods.append(method.named(name))
    return reduce(Program.followed_by, methods)


class _State:
    """It holds codes if all methods read and write it on one grid."""

    def __init__(self, program: Program, tie: Tie, first: Array) -> None:
        read = [program.inputs[place].tensor for place in tie.inputs]
        self.writes = {place: program.outputs[place].tensor for place in tie.outputs}
        buffers = {tensor.buffer for tensor in read}
        readers = [x for x in program.steps if any(t.buffer in buffers for t in x.inputs)]
        writers = {t.buffer: step for step in program.steps for t in step.outputs}
        last = {place: writers.get(tensor.buffer) for place, tensor in self.writes.items()}
        grids = {_grid(x, QUANTIZE) for x in readers} | {
            _grid(x, DEQUANTIZE) for x in last.values()
        }
        is_passed_on = any(port.tensor.buffer in buffers for port in program.outputs)
        grid = grids.pop() if len(grids) == 1 and readers and not is_passed_on else None
        if grid:
            read = [step.outputs[0] for step in readers]
            self.writes = {place: step.inputs[0] for place, step in last.items() if step}
        like = replace(read[0], shape=first.shape, dim_order=tuple(range(first.ndim)))
        data = like.to_bytes(to_device(Port(like, grid), first))
        self.tensor = replace(
            like, buffer=Buffer(like.buffer.index, len(data), Storage.STATE, data)
        )
        self.reads = [tensor.buffer for tensor in read]


def _grid(step: Step | None, operator: str) -> Quantization | None:
    if not isinstance(step, KernelCall) or (step.operator, step.overload) != (operator, "out"):
        return None
    numbers: Any = step.arguments[1:5]
    return Quantization(*numbers)


def _leading_to(steps: Sequence[Step], tensors: Sequence[Tensor]) -> tuple[Step, ...]:
    needed, kept = {tensor.buffer for tensor in tensors}, []
    for step in reversed(steps):
        if any(tensor.buffer in needed for tensor in step.outputs):
            needed.update(tensor.buffer for tensor in step.inputs)
            kept.append(step)
    return tuple(reversed(kept))


def _apart(tensor: Tensor, steps: list[Step]) -> Tensor:
    if tensor.buffer.storage is not Storage.STATE:
        return tensor
    copy = replace(tensor, buffer=Buffer(tensor.buffer.index, tensor.size))
    steps.append(KernelCall("aten::clone", "out", (tensor, None), (copy,)))
    return copy


def _rebound_step(step: Step, buffers: Mapping[Buffer, Buffer]) -> Step:
    if isinstance(step, DelegateCall):
        return replace(step, inputs=_rebound(step.inputs, buffers))
    plain: Any = tuple(_rebound_step(call, buffers) for call in step.plain)
    return replace(step, arguments=_rebound(step.arguments, buffers), plain=plain)


def _rebound(value: Any, buffers: Mapping[Buffer, Buffer]) -> Any:
    if isinstance(value, Tensor):
        return replace(value, buffer=buffers.get(value.buffer, value.buffer))
    return tuple(_rebound(item, buffers) for item in value) if isinstance(value, tuple) else value
