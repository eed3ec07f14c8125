"""Merges neighbouring conversions into one quantize or dequantize, which saves a pass."""

import math
from collections import Counter
from dataclasses import replace

from armsdk.program.conversions import DEQUANTIZE, QUANTIZE
from armsdk.program.plan import KernelCall, Program, Step, Storage, Tensor
from armsdk.program.tensor_types import SCALAR_TYPE_CODES

_ORDER_COPIES = ("dim_order_ops::_to_dim_order_copy", "dim_order_ops::_clone_dim_order")


def fuse_conversions(program: Program) -> Program:
    """Give a program with the same ports and results, and perhaps fewer steps."""
    uses = Counter(port.tensor.buffer for port in program.inputs + program.outputs)
    uses.update(tensor.buffer for step in program.steps for tensor in step.inputs + step.outputs)
    steps: list[Step] = []
    for step in program.steps:
        previous = steps[-1] if steps else None
        if (
            isinstance(previous, KernelCall)
            and isinstance(step, KernelCall)
            and previous.outputs == step.arguments[:1]
            and all(uses[t.buffer] == 2 for t in previous.outputs)
            and all(t.buffer.storage is Storage.TEMPORARY for t in previous.outputs + step.outputs)
            and (fused := _fuse(previous, step) or _as_dequantize(previous, step))
        ):
            steps[-1] = fused
        else:
            steps.append(step)
    return replace(program, steps=tuple(steps))


def _fuse(first: KernelCall, second: KernelCall) -> KernelCall | None:
    for conversion, copy in ((first, second), (second, first)):
        if conversion.operator not in (QUANTIZE, DEQUANTIZE) or conversion.overload != "out":
            continue
        source, axes = next(iter(first.arguments), None), _permutation(copy)
        if isinstance(source, Tensor) and axes is not None and len(axes) == len(source.shape):
            permuted = replace(
                source,
                shape=tuple(source.shape[axis] for axis in axes),
                dim_order=tuple(axes.index(axis) for axis in source.dim_order),
            )
            arguments = (permuted, *conversion.arguments[1:])
            return replace(conversion, arguments=arguments, outputs=second.outputs)
    return None


def _as_dequantize(cast: KernelCall, scaling: KernelCall) -> KernelCall | None:
    """Samples of sound become floats so. A power of two gives the very same bits."""
    match cast.arguments, scaling.arguments, scaling.operator:
        case (Tensor() as x, *_), (_, Tensor(count=1) as term), "aten::mul" | "aten::div" if (
            cast.operator in _ORDER_COPIES
            and [t.dtype.name for t in (x, *scaling.inputs)] == ["int16", "float32", "float32"]
            and term.buffer.storage is Storage.CONSTANT
            and scaling.outputs[0].shape == x.shape
        ):
            number = term.from_bytes(term.buffer.data or b"").item()
            if math.frexp(number)[0] == 0.5 and 2**-24 <= number <= 2**24:
                scale = number if scaling.operator == "aten::mul" else 1 / number
                grid = scale, 0, -32768, 32767, SCALAR_TYPE_CODES[x.dtype], None
                return KernelCall(DEQUANTIZE, "out", (x, *grid), scaling.outputs)
    return None


def _permutation(call: KernelCall) -> list[int] | None:
    """How a call reorders the axes of a tensor, if that is all that it does."""
    match call.arguments, call.outputs:
        case (Tensor() as source, *rest), (out,) if source.dtype == out.dtype:
            identity = list(range(len(source.shape)))
            if call.operator in _ORDER_COPIES:
                return identity
            if call.operator == "aten::permute_copy" and rest and isinstance(rest[0], tuple):
                axes = [a + len(identity) * (a < 0) for a in rest[0] if isinstance(a, int)]
                return axes if sorted(axes) == identity else None
    return None
