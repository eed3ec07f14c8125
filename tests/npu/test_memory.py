import numpy as np
import pytest

from armsdk.npu import BusError, PagedMemory, Region, RegionBytes, execute
from armsdk.npu.memory import PAGE_SIZE
from armsdk.spec.npu import Npu
from tests.npu.helpers import OUTPUT, assemble, copy

NPU = Npu.U85_256


class Guest:
    """Memory that records how it is reached."""

    def __init__(self, size):
        self.data = bytearray(size)
        self.calls = []
        self.memory = PagedMemory(size, self.load, self.store)

    def load(self, offset, size):
        self.calls.append(("load", offset, size))
        return bytes(self.data[offset : offset + size])

    def store(self, offset, data):
        self.calls.append(("store", offset, len(data)))
        self.data[offset : offset + len(data)] = data


def run(regions, *commands):
    execute(NPU, assemble(NPU, *commands, "stop"), regions)


def test_only_touched_pages_are_loaded_and_only_written_bytes_stored():
    guest = Guest(10 * PAGE_SIZE + 100)
    base, last_page = 2 * PAGE_SIZE - 8, 10 * PAGE_SIZE
    guest.data[base : base + 16] = range(1, 17)
    guest.data[last_page] = 99
    run({1: Region(guest.memory, base)}, *copy(NPU, ofm_base0=last_page + 1 - base))
    guest.memory.flush()
    assert guest.calls == [
        ("load", PAGE_SIZE, 2 * PAGE_SIZE),
        ("load", last_page, 100),
        ("store", last_page + 1, 16),
    ]
    assert list(guest.data[last_page : last_page + 18]) == [99, *range(1, 17), 0]


def test_the_next_job_sees_what_the_guest_wrote_meanwhile():
    guest = Guest(PAGE_SIZE)
    for value in 3, 4:
        guest.data[:16] = [value] * 16
        run({1: Region(guest.memory)}, *copy(NPU))
        guest.memory.flush()
        assert list(guest.data[OUTPUT : OUTPUT + 16]) == [value] * 16


def test_regions_that_overlap_stay_coherent():
    guest = Guest(PAGE_SIZE)
    guest.data[:16] = range(16)
    regions = {1: Region(guest.memory), 2: Region(guest.memory, OUTPUT)}
    run(regions, *copy(NPU), *copy(NPU, ifm_region=2, ofm_base0=512))
    guest.memory.flush()
    assert list(guest.data[512:528]) == list(range(16))


@pytest.mark.parametrize(
    "region",
    [
        Region(RegionBytes(bytearray(256)), size=OUTPUT + 15),
        Region(RegionBytes(bytearray(256)), base=120),
        Region(RegionBytes(bytearray(256)), base=120, size=1000),
        Region(RegionBytes(bytearray(256)), base=300),
        Region(RegionBytes(bytearray(256)), base=-16),
        Region(RegionBytes(bytearray(256)), writable=False),
        Region(RegionBytes(bytes(256))),
    ],
)
def test_a_region_ends_at_its_size_its_memory_and_its_rights(region):
    with pytest.raises(BusError):
        run({1: region}, *copy(NPU))
    assert not np.any(region.memory.data)
