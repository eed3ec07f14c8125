"""Which CPU operators have a float32 kernel, which --fast-kernels chooses over the exact one."""

import numpy as np

from armsdk.program.plan import KernelCall, Program, Tensor

FAST_KERNELS_METHOD = "armsdk_fast_kernels"  # A .pte with this constant method asks for them.

_FEWEST_ELEMENTS = 256  # For fewer, the option is not worth a suggestion.


def has_fast_kernel(call: KernelCall) -> bool:
    tensors = (*call.inputs, *call.outputs)
    if not all(t.dtype == np.float32 and t.size and _is_dense(t) for t in tensors):
        return False
    match call.operator.removeprefix("aten::"), call.arguments:
        case "_softmax" | "_log_softmax", (Tensor(shape=shape), int(axis), _):
            return -len(shape) <= axis < len(shape) and set(shape[axis:][1:]) <= {1}
        case "native_layer_norm" | "native_group_norm", _:
            return True
        case "mm" | "bmm", _:
            return True
        case "addmm", (Tensor() as bias, _, Tensor() as right, 1, 1):
            return bias.shape in (right.shape[1:], (1, *right.shape[1:]))
    return False


def fast_kernels_notes(program: Program) -> tuple[str, ...]:
    """Suggests the option, if it would speed up any operator of some size."""
    names = {
        call.operator.removeprefix("aten::").strip("_"): None
        for call in program.kernels
        if not call.fast and has_fast_kernel(call)
        if max(tensor.count for tensor in call.inputs) >= _FEWEST_ELEMENTS
    }
    if not names:
        return ()
    return (
        f"The CPU computes {', '.join(names)} in float64. With --fast-kernels it would use float32 "
        "and far fewer instructions, and the last bits of the results could change.",
    )


def _is_dense(tensor: Tensor) -> bool:
    order = [axis for axis in tensor.dim_order if tensor.shape[axis] > 1]
    return order == sorted(order)
