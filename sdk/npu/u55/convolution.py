"""Convolution and depthwise convolution. A fully connected layer is a 1x1 convolution."""

from armsdk.npu import mac
from armsdk.npu.bits import field
from armsdk.npu.machine import Machine
from armsdk.npu.u55.output import Output, active_cores
from armsdk.npu.u55.weight_order import Traversal, U55Order
from armsdk.npu.weights.loader import load_weights
from armsdk.npu.window import Window
from armsdk.spec.npu import Npu


def convolve(machine: Machine, _parameter: int) -> None:
    output, window = Output(machine), Window(machine)
    kernel_first = field(machine.registers["kernel_stride"], 2)
    traversal = Traversal.KERNEL_FIRST if kernel_first else Traversal.DEPTH_FIRST
    weights = _weights(machine, window, traversal, machine.input_depth)
    output.store_convolution(mac.convolve(machine, window, weights))


def convolve_depthwise(machine: Machine, _parameter: int) -> None:
    output, window = Output(machine), Window(machine)
    weights = _weights(machine, window, Traversal.DEPTHWISE, 1)
    output.store_convolution(mac.convolve_depthwise(machine, window, weights))


def _weights(machine: Machine, window: Window, traversal: Traversal, inputs: int) -> mac.Weights:
    order = U55Order(
        traversal=traversal,
        kernel=window.kernel,
        input_depth=inputs,
        output_depth=machine.output_shape[2],
        block_depth=machine.block_shape[2],
        output_group=4 if machine.npu is Npu.U55_32 else 8,
        input_bytes=window.input.dtype.itemsize,
    )
    return load_weights(machine, order, active_cores(machine))
