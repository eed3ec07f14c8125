"""Convolution, depthwise convolution and matrix multiplication."""

import numpy as np

from armsdk.npu import mac
from armsdk.npu.bits import decode, field
from armsdk.npu.errors import not_modelled
from armsdk.npu.feature_map import FeatureMap, MapStorage
from armsdk.npu.machine import Machine
from armsdk.npu.u85.accumulators import accumulate
from armsdk.npu.u85.output import Output
from armsdk.npu.u85.weight_order import MICROBLOCK_DEPTHS, Traversal, U85Order, decoder_count
from armsdk.npu.weights.loader import load_weights
from armsdk.npu.window import Window


def convolve(machine: Machine, parameter: int) -> None:
    output, window = Output(machine), Window(machine)
    if field(parameter, 0):
        weights = _weights_from_second_input(machine, window)
    else:
        kernel_first = field(machine.registers["kernel_stride"], 2)
        traversal = Traversal.KERNEL_FIRST if kernel_first else Traversal.DEPTH_FIRST
        weights = _weights(machine, window, traversal, machine.input_depth)
    accumulate(machine, output, mac.convolve(machine, window, weights), np.add)


def convolve_depthwise(machine: Machine, _parameter: int) -> None:
    output, window = Output(machine), Window(machine)
    weights = _weights(machine, window, Traversal.DEPTHWISE, 1)
    accumulate(machine, output, mac.convolve_depthwise(machine, window, weights), np.add)


def _weights(machine: Machine, window: Window, traversal: Traversal, inputs: int) -> mac.Weights:
    registers = machine.registers
    microblock = field(registers["acc_format"], 8, 3)
    order = U85Order(
        npu=machine.npu,
        traversal=traversal,
        kernel=window.kernel,
        input_depth=inputs,
        output_depth=machine.output_shape[2],
        block_depth=machine.block_shape[2],
        unit_outputs=decode(MICROBLOCK_DEPTHS[machine.npu], microblock, "microblock"),
        wide_input=window.input.bits == 16,
        sparse=bool(field(registers["weight_format"], 4)),
        fast=bool(field(registers["weight_format"], 0)),
    )
    return load_weights(machine, order, 1 if order.fast else decoder_count(machine.npu))


def _weights_from_second_input(machine: Machine, window: Window) -> mac.Weights:
    """A matrix product: the second input is [1, output channel, input channel]."""
    matrix = FeatureMap(machine, "ifm2")
    if window.kernel.taps > 1 or matrix.storage is not MapStorage.TILES or matrix.bits > 16:
        raise not_modelled("weights from the second input, except as an 8- or 16-bit matrix")
    values = matrix.read((1, machine.output_shape[2], machine.input_depth))
    return mac.Weights.of(values.transpose(0, 2, 1)[np.newaxis])
