"""Rules that random graphs seldom or never reach, on streams written by hand."""

import numpy as np
import pytest

from armsdk.npu import NotModelledError
from armsdk.spec.npu import Npu
from tests.npu.helpers import OUTPUT, copy, feature_map, run_in

U55, U65, U85 = Npu.U55_128, Npu.U65_256, Npu.U85_256


def counting():
    return np.arange(256, dtype=np.uint8)


@pytest.mark.parametrize("npu", [U55, U85])
def test_four_tiles_each_start_from_their_own_base(npu):
    tiles = {"ifm_width0_m1": 1, "ifm_height0_m1": 0, "ifm_height1_m1": 1, "ifm_stride_y": 10}
    bases = {"ifm_base1": 30, "ifm_base2": 60, "ifm_base3": 90}
    memory = run_in(counting(), npu, *copy(npu, (3, 3, 1), **tiles, **bases))
    assert memory[OUTPUT : OUTPUT + 9].tolist() == [0, 1, 30, 60, 61, 40, 70, 71, 90]


def test_u65_dma_skips_between_rows_and_planes():
    source = {"dma_src_region": 1, "dma_src": 1, "dma_length": 2, "dma_size0": 2, "dma_size1": 2}
    target = {"dma_dst_region": 0x401, "dma_dst": OUTPUT, "dma_skip0": 1, "dma_skip1": 4}
    memory = counting()
    memory[OUTPUT:] = 0
    run_in(memory, U65, source, target, "dma")
    assert memory[OUTPUT : OUTPUT + 14].tolist() == [1, 2, 0, 3, 4, 0, 0, 0, 5, 6, 0, 7, 8, 0]


def test_u85_gathers_by_index_and_refuses_one_out_of_range():
    memory = counting()
    memory[64:76] = np.array([3, 0, 2], "<u4").view(np.uint8)
    source = {"dma_src_region": 0xA01, "dma_src": 0, "dma_src_stride0": 10, "dma_size0": 3}
    target = {"dma_dst_region": 1, "dma_dst": OUTPUT, "dma_dst_stride0": 2, "dma_length": 2}
    index = {"dma_index_region": 1, "dma_index": 64, "dma_index_max": 3}
    run_in(memory, U85, source, target, index, "dma")
    assert memory[OUTPUT : OUTPUT + 6].tolist() == [30, 31, 0, 1, 20, 21]
    with pytest.raises(NotModelledError, match="out of range"):
        run_in(memory, U85, source, target, index | {"dma_index_max": 2}, "dma")


def elementwise(npu, mode, left, right):
    """One operation on int32 vectors."""
    shape = (1, 1, len(left))
    memory = np.zeros(64, "<i4")
    memory[: len(left)], memory[16 : 16 + len(right)] = left, right
    registers = {
        **copy(npu)[0],
        **feature_map("ifm", shape, 0, 4),
        **feature_map("ifm2", shape, 64, 4),
        **feature_map("ofm", shape, OUTPUT, 4),
        "ifm2_broadcast": 0,
    }
    if npu is U85:
        registers |= {"ifm_scale": 1, "ifm2_scale": 1, "ifm_broadcast": 0, "activation": 0x1000}
    run_in(memory, npu, registers, ("elementwise", mode))
    return memory[OUTPUT // 4 :][: len(left)].tolist()


@pytest.mark.parametrize(
    ("npu", "mode", "right", "feature"),
    [
        (U55, 9, [1, 32], "shift counts outside 0 to 31"),
        (U55, 8, [-1, 0], "shift counts outside 0 to 63"),
        (U85, 10, [32, 0], "shift counts outside 0 to 31"),
        (U85, 11, [1, 0], "division by zero"),
    ],
)
def test_operands_without_a_known_result_are_refused(npu, mode, right, feature):
    with pytest.raises(NotModelledError, match=feature):
        elementwise(npu, mode, [5, 6], right)


@pytest.mark.parametrize(("npu", "product"), [(U55, [2**31 - 1, -(2**31)]), (U85, [0, 1 << 31])])
def test_extreme_products_saturate_on_u55_and_wrap_on_u85(npu, product):
    expected = np.array(product).astype(np.int32).tolist()
    assert elementwise(npu, 0, [-(2**31), 2**31 - 1], [-(2**31), -(2**31)]) == expected


@pytest.mark.parametrize("npu", [U55, U85])
def test_a_sum_that_overflows_the_accumulators_is_refused(npu):
    memory = np.full(64, 2**30, "<i4")
    registers = copy(npu, (1, 1, 1))[0] | feature_map("ifm", (1, 1, 2), 0, 4) | {"ifm_depth_m1": 1}
    with pytest.raises(NotModelledError, match="32-bit accumulators"):
        run_in(memory, npu, registers, ("pooling", 2))
