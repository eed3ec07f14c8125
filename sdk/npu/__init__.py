"""A NumPy model of the Ethos-U55, U65 and U85 that executes Vela's command streams."""

from armsdk.npu.errors import (
    BusError,
    NotModelledError,
    OrderError,
    ParseError,
    StreamError,
    UnwrittenReadError,
    WeightError,
)
from armsdk.npu.job import run_stream
from armsdk.npu.memory import PagedMemory, Region, RegionBytes
from armsdk.npu.sequencer import execute

__all__ = [
    "BusError",
    "NotModelledError",
    "OrderError",
    "PagedMemory",
    "ParseError",
    "Region",
    "RegionBytes",
    "StreamError",
    "UnwrittenReadError",
    "WeightError",
    "execute",
    "run_stream",
]
