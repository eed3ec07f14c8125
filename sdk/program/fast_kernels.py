"""Which CPU operators have a float32 kernel, which --no-fast-kernels gives up for float64."""

import numpy as np

from armsdk.program.plan import KernelCall, Tensor

FAST_KERNELS_METHOD = "armsdk_fast_kernels"  # A .pte with this constant method asks for them.

MOST_TERMS = 4096  # A longer sum in float32 may be off by more than 2**-12, so it gets float64.
LANES = 4  # A softmax or a norm keeps this many sums side by side.


def has_fast_kernel(call: KernelCall) -> bool:
    tensors = (*call.inputs, *call.outputs)
    if not all(t.dtype == np.float32 and t.size and _is_dense(t) for t in tensors):
        return False
    match call.operator.removeprefix("aten::"), call.arguments:
        case "_softmax" | "_log_softmax", (Tensor(shape=shape), int(axis), _):
            is_last = -len(shape) <= axis < len(shape) and set(shape[axis:][1:]) <= {1}
            return is_last and shape[axis] <= MOST_TERMS * LANES
        case "native_layer_norm" | "native_group_norm", (Tensor() as x, *_):
            return x.count <= call.outputs[1].count * MOST_TERMS * LANES
        case "mm" | "bmm", (Tensor() as left, _):
            return left.shape[-1] <= MOST_TERMS
        case "addmm", (Tensor() as bias, _, Tensor() as right, 1, 1):
            is_by_column = bias.shape in (right.shape[1:], (1, *right.shape[1:]))
            return is_by_column and right.shape[0] <= MOST_TERMS
    return False


def _is_dense(tensor: Tensor) -> bool:
    order = [axis for axis in tensor.dim_order if tensor.shape[axis] > 1]
    return order == sorted(order)
