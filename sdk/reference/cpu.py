"""Runs one CPU operator of a program with PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # Registers quantized_decomposed.

from armsdk.errors import InputError
from armsdk.program.plan import Argument, Array, KernelCall, Sample, Tensor

_SCALAR_TYPES = {
    0: torch.uint8,
    1: torch.int8,
    2: torch.int16,
    3: torch.int32,
    4: torch.int64,
    5: torch.float16,
    6: torch.float32,
    7: torch.float64,
    11: torch.bool,
    27: torch.uint16,
}
# These change only the type or the order in memory, and the output tensor states both.
_COPIES = ("dim_order_ops::_to_dim_order_copy", "dim_order_ops::_clone_dim_order", "aten::clone")

Reader = Callable[[Tensor], Array]


def run_kernel(call: KernelCall, read: Reader) -> Sample:
    """Give the outputs of an operator, whose input tensors come from `read`."""
    try:
        results = _evaluate(call, read)
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"PyTorch gives no reference for {call.operator}: {error}") from error
    return tuple(
        result.to(_torch_type(tensor.dtype)).numpy().reshape(tensor.shape)
        for tensor, result in zip(call.outputs, results, strict=True)
    )


def _evaluate(call: KernelCall, read: Reader) -> list[torch.Tensor]:
    namespace, name = call.operator.split("::")
    if call.operator in _COPIES:
        return [torch.from_numpy(read(call.inputs[0]))]
    if call.operator == "dim_order_ops::_empty_dim_order":
        return [torch.zeros(call.outputs[0].shape)]
    overloads = getattr(getattr(torch.ops, namespace), name)
    if namespace == "quantized_decomposed":
        # Only ExecuTorch declares the out variants. Codes are defined by float32 arithmetic.
        operator = getattr(overloads, "tensor" if call.overload == "Tensor_out" else "default")
        return [_call(operator, call, read, [], widen=False)]
    operator = getattr(overloads, call.overload or "default")
    # A last-bit difference ahead of a quantize flips codes, so the result must not depend on
    # the order of a sum: both this and the C kernels work in double and round once.
    widen = namespace == "aten"
    outputs = [torch.empty(t.shape, dtype=_torch_type(t.dtype)) for t in call.outputs]
    outputs = [_widened(output) for output in outputs] if widen else outputs
    result = _call(operator, call, read, outputs, widen)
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
            dtype = _SCALAR_TYPES[value]
            return torch.float64 if widen and dtype is torch.float32 else dtype
        if "MemoryFormat" in kind:
            return None
        if "number" in kind and isinstance(value, float) and widen:
            return torch.tensor(value, dtype=torch.float32).item()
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


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.dtype is torch.float32 else tensor


def _torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype
