"""The units of the Ethos-U55 and the Ethos-U65, which share one instruction set."""

from collections.abc import Callable

from armsdk.npu import dma
from armsdk.npu.machine import Machine
from armsdk.npu.u55 import convolution, elementwise, pooling

UNITS: dict[str, Callable[[Machine, int], None]] = {
    "convolution": convolution.convolve,
    "depthwise": convolution.convolve_depthwise,
    "pooling": pooling.pool,
    "elementwise": elementwise.compute,
    "dma": dma.transfer,
}
