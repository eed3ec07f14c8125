"""Runs one CPU operator of a program with PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # Registers quantized_decomposed.

from armsdk.errors import InputError
from armsdk.program.plan import Argument, Array, KernelCall, Sample, Tensor
from armsdk.program.tensor_types import SCALAR_TYPES
from armsdk.reference.fast_kernels import run_fast_kernel

# These change only the type or the order in memory, and the output tensor states both.
_COPIES = ("dim_order_ops::_to_dim_order_copy", "dim_order_ops::_clone_dim_order", "aten::clone")
_UNINITIALIZED = ("dim_order_ops::_empty_dim_order", "aten::empty")  # The kernels write zeros.
_NOT_WIDENED = ("aten::upsample_nearest2d",)  # The type decides which pixel is the nearest.

Reader = Callable[[Tensor], Array]


def run_kernel(call: KernelCall, read: Reader) -> Sample:
    """Give the outputs of an operator, whose input tensors come from `read`."""
    try:
        results = _evaluate_fast(call, read) if call.fast else _evaluate(call, read)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"PyTorch gives no reference for {call.operator}: {error}") from error
    return tuple(
        result.to(_torch_type(tensor.dtype)).numpy().reshape(tensor.shape)
        for tensor, result in zip(call.outputs, results, strict=True)
    )


def _evaluate_fast(call: KernelCall, read: Reader) -> list[torch.Tensor]:
    arguments = [read(value) if isinstance(value, Tensor) else value for value in call.arguments]
    return list(map(torch.from_numpy, run_fast_kernel(call.operator, arguments)))


def _evaluate(call: KernelCall, read: Reader) -> list[torch.Tensor]:
    namespace, name = call.operator.split("::")
    if call.operator in _COPIES:
        return [torch.from_numpy(read(call.inputs[0]))]
    if call.operator in _UNINITIALIZED:
        return [torch.zeros(call.outputs[0].shape)]
    overloads = getattr(getattr(torch.ops, namespace), name)
    if namespace == "quantized_decomposed":
        # Only ExecuTorch declares the out variants. Codes are defined by float32 arithmetic.
        operator = getattr(overloads, "tensor" if call.overload == "Tensor_out" else "default")
        result = _call(operator, call, read, [], widen=False)
        return [_saturated(result, call, read) if name.startswith("quantize") else result]
    if call.operator in ("aten::topk", "aten::sort"):
        return _stable_order(call, read)

    operator = getattr(overloads, call.overload or "default")
    # A last-bit difference ahead of a quantize flips codes, so the result must not depend on
    # the order of a sum: both this and the C kernels work in double and round once.
    widen = namespace == "aten" and call.operator not in _NOT_WIDENED
    outputs = [torch.empty(t.shape, dtype=_torch_type(t.dtype)) for t in call.outputs]
    outputs = [_widened(output) for output in outputs] if widen else outputs
    default_dtype = torch.get_default_dtype()
    try:
        # This is the type in which integer tensors meet division and the like.
        torch.set_default_dtype(torch.float64 if widen else default_dtype)
        result = _call(operator, call, read, outputs, widen)
    finally:
        torch.set_default_dtype(default_dtype)
    has_out_arguments = any(parameter.is_out for parameter in operator._schema.arguments)
    return outputs if has_out_arguments else [result]


def _call(
    operator: Any, call: KernelCall, read: Reader, outputs: list[torch.Tensor], widen: bool
) -> Any:
    def convert(value: Argument, kind: str) -> Any:
        if isinstance(value, Tensor):
            tensor = torch.from_numpy(read(value))
            return _widened(tensor) if widen else tensor
        if isinstance(value, tuple):
            return [convert(item, kind) for item in value]
        if "ScalarType" in kind and isinstance(value, int):
            dtype = _torch_type(SCALAR_TYPES[value])
            return torch.float64 if widen and dtype.is_floating_point else dtype
        if "MemoryFormat" in kind:
            return None
        # PyTorch rounds a number that meets a float32 tensor, but counts a range in double.
        if "number" in kind and type(value) is float and widen and call.operator != "aten::arange":
            return torch.tensor(value, dtype=torch.float64).float().item()
        return value

    parameters = [p for p in operator._schema.arguments if not p.is_out]
    out_parameters = [p for p in operator._schema.arguments if p.is_out]
    values = {
        parameter.name: convert(value, str(parameter.real_type))
        for parameter, value in zip(parameters, call.arguments, strict=False)
    }
    positional = [values.pop(p.name) for p in parameters if not p.kwarg_only and p.name in values]
    for parameter, output in zip(out_parameters, outputs, strict=False):
        values[parameter.name] = outputs if str(parameter.type).startswith("List") else output
    return operator(*positional, **values)


def _saturated(codes: torch.Tensor, call: KernelCall, read: Reader) -> torch.Tensor:
    """PyTorch clamps in float32, where the largest int32 rounds up and its cast is undefined."""
    if codes.dtype is not torch.int32:
        return codes
    reals = torch.from_numpy(read(call.inputs[0]))
    limits = torch.iinfo(torch.int32)
    wrapped = (codes == limits.min) & (reals > 0)
    return codes.masked_fill(wrapped, limits.max).masked_fill(reals.isnan(), 0)


def _stable_order(call: KernelCall, read: Reader) -> list[torch.Tensor]:
    """PyTorch leaves the order of equal elements open. The kernels take the earliest first."""
    settings: Any = call.arguments[2:4] if call.operator == "aten::topk" else call.arguments[-2:]
    axis, descending = settings
    x = torch.atleast_1d(torch.from_numpy(read(call.inputs[0])))
    count = (call.outputs[0].shape or (1,))[axis]
    ordered = torch.sort(x, stable=True, dim=axis, descending=descending)
    return [result.narrow(axis, 0, count) for result in ordered]


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def _torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype
