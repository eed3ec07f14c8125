"""The units of the Ethos-U85."""

from collections.abc import Callable

from armsdk.npu import dma
from armsdk.npu.machine import Machine
from armsdk.npu.u85 import convolution, elementwise, pooling, resize

UNITS: dict[str, Callable[[Machine, int], None]] = {
    "convolution": convolution.convolve,
    "depthwise": convolution.convolve_depthwise,
    "pooling": pooling.pool,
    "elementwise": elementwise.compute,
    "resize": resize.resize,
    "dma": dma.transfer,
}
