"""Which CPU operators have a float32 kernel, which --no-fast-kernels gives up for float64."""

import numpy as np

from armsdk.program.plan import KernelCall, Tensor

FAST_KERNELS_METHOD = "armsdk_fast_kernels"  # A .pte with this constant method asks for them.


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


def _is_dense(tensor: Tensor) -> bool:
    order = [axis for axis in tensor.dim_order if tensor.shape[axis] > 1]
    return order == sorted(order)
