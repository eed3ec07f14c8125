"""The integer recipe on hostile codes: against float64, and on the NPU model against TOSA."""

from typing import NamedTuple

import numpy as np
import pytest

from armsdk.boards import load_board
from armsdk.lower.compile import VelaSettings, run_vela
from armsdk.lower.norm.fixed_point import INVERSE_ROOT_SCALE, FixedPoint
from armsdk.lower.norm.moments import MAX_GROUP_SIZE
from armsdk.lower.norm.recipe import Norm, normalize
from armsdk.lower.norm.rms import rms_normalize
from armsdk.npu import run_stream
from armsdk.reference.tosa import run_tosa
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tosa import DType, write_graph

NPUS = {
    "u55": VelaSettings.for_board(load_board("corstone-300"), MemoryMode.SHARED_SRAM),
    "u65": VelaSettings(Npu.U65_256, MemoryMode.DEDICATED_SRAM, "Ethos_U65_High_End"),
    "u85": VelaSettings.for_board(load_board("corstone-320"), MemoryMode.SRAM_ONLY),
}
STEPS = {DType.INT8: 1, DType.INT16: 2}

both_types = pytest.mark.parametrize("dtype", STEPS, ids=lambda dtype: dtype.name)


class Case(NamedTuple):
    layout: tuple[int, int, int, int]
    eps: float = 1e-5  # For an input whose range is 4 deviations either way.
    gain: float = 1.0  # 1 for an output whose range is 6 deviations either way.


CASES = {
    "usual": Case((2, 7, 3, 64)),
    "layer_norm": Case((14, 1, 48, 1)),
    "rank_2": Case((2, 7, 5, 1)),
    "one_element": Case((1, 14, 1, 1)),
    "two_elements": Case((1, 14, 1, 2), eps=0),
    "prime_positions": Case((1, 14, 2, 263)),
    "no_eps": Case((1, 14, 4, 512), eps=0),
    "large_eps": Case((1, 14, 4, 32), eps=10),
    "huge_eps": Case((1, 14, 4, 32), eps=1e12, gain=1e6),
    "zero_gain": Case((1, 14, 4, 32), gain=0),
    "high_gain": Case((1, 14, 4, 32), gain=8),
}
LARGE_CASES = {
    "above_2_17": Case((1, 2, 3, 49152), eps=0),
    "257_by_257": Case((1, 2, 1, 257 * 257)),
    "prime_that_is_padded": Case((1, 2, 9, 8191)),
    "long_layer_norm": Case((2, 1, 70000, 1)),
}


def build(case, dtype):
    rng = np.random.default_rng(0)
    terms = case.layout[1:3]
    signs = rng.choice([-1, 1], terms)
    norm = Norm(
        gain=rng.uniform(0.5, 1.5, terms) * signs * case.gain * dtype.maximum / 6,
        offset=rng.uniform(-0.2, 0.2, terms) * dtype.maximum,
        eps=case.eps * (dtype.maximum / 4) ** 2,
    )
    ops = FixedPoint()
    result = normalize(ops, ops.input(dtype, case.layout), case.layout, norm)
    return write_graph(ops.finish(result)), norm


def hostile_groups(size, dtype):
    rng = np.random.default_rng(1)
    low, high = dtype.minimum, dtype.maximum
    first, alternate = np.arange(size) == 0, np.arange(size) % 2 == 0
    groups = [
        np.where(alternate, low, high),
        np.full(size, low),
        np.where(first, high, low),
        np.where(first, high - 1, high),
        rng.normal(low + 9, 3, size),
        np.full(size, high // 3),
        rng.integers(low, high + 1, size),
        rng.normal(0, high / 4, size),
        np.full(size, high),
        np.where(first, low, rng.normal(high // 2, 2, size)),
        np.where(alternate, low, low + 1),
        np.sort(rng.normal(0, high / 50, size)),
        np.where(rng.random(size) < 0.02, low + 1, low),
        np.zeros(size),
    ]
    return np.rint(groups).clip(low, high).astype(dtype.numpy)


def hostile_inputs(case, dtype):
    _, _, channels, positions = case.layout
    return hostile_groups(channels * positions, dtype).reshape(-1, *case.layout)


def assert_accurate(codes, actual, norm, dtype):
    codes = codes.astype(np.float64)
    variance = codes.var(axis=(2, 3), keepdims=True)
    centred = codes - codes.mean(axis=(2, 3), keepdims=True)
    scaled = centred / np.sqrt(variance + norm.eps + 1e-30) * norm.gain[..., None]
    expected = np.clip(scaled + norm.offset[..., None], dtype.minimum, dtype.maximum)
    error = np.abs(actual - expected)
    # A group that deviates by under half a step is mostly rounding noise, and the least variance
    # that the recipe resolves begins to show. Its results may shrink towards the offset.
    unresolved = (variance > 0) & (variance + norm.eps < 0.25)
    error -= unresolved * np.abs(scaled) * np.minimum(2**-12 / (variance + norm.eps + 1e-30), 1)
    assert error.max() <= STEPS[dtype]


def check(case, dtype, npus):
    graph, norm = build(case, dtype)
    streams = [run_vela(graph, settings).stream for settings in npus]
    for codes in hostile_inputs(case, dtype):
        (actual,) = run_tosa(graph, [codes])
        assert_accurate(codes, actual, norm, dtype)
        for stream in streams:
            (data,) = run_stream(stream, [codes.tobytes()])
            np.testing.assert_array_equal(np.frombuffer(data, dtype.numpy), actual.ravel())


@both_types
@pytest.mark.parametrize("name", CASES)
def test_any_codes_are_normalized_and_every_npu_agrees(name, dtype):
    check(CASES[name], dtype, NPUS.values())


@both_types
@pytest.mark.parametrize("name", LARGE_CASES)
def test_sums_of_large_groups_do_not_overflow(name, dtype):
    check(LARGE_CASES[name], dtype, [NPUS["u55"], NPUS["u85"]])


@both_types
def test_a_prime_axis_longer_than_the_npu_can_address(dtype):
    check(Case((1, 2, 1, 70001)), dtype, [NPUS["u85"]])


@pytest.mark.slow
@both_types
def test_the_largest_group(dtype):
    check(Case((1, 1, 4, MAX_GROUP_SIZE // 4), eps=0), dtype, [NPUS["u85"]])


@both_types
def test_an_absurd_gain_saturates_with_the_right_sign(dtype):
    case = Case((1, 14, 2, 16), eps=0, gain=1e7 if dtype is DType.INT8 else 1e4)
    graph, norm = build(case, dtype)
    (codes,) = hostile_inputs(case, dtype)
    (actual,) = run_tosa(graph, [codes])
    rises = (codes[0, 0] > 0) == (norm.gain[0, :, None] > 0)
    np.testing.assert_array_equal(actual[0, 0], np.where(rises, dtype.maximum, dtype.minimum))
    for settings in NPUS.values():
        assert run_stream(run_vela(graph, settings).stream, [codes.tobytes()]) == [actual.tobytes()]


@pytest.mark.parametrize(("steps", "bits"), [(2, 12), (3, 15)])
def test_the_inverse_root_holds_its_precision_over_all_of_int32(steps, bits):
    values = np.geomspace(2, 2**31 - 1, 20000).astype(np.int32)
    ops = FixedPoint()
    graph = ops.finish(ops.inverse_root(ops.input(DType.INT32, values.shape), steps))
    (roots,) = run_tosa(write_graph(graph), [values])
    np.testing.assert_allclose(roots, INVERSE_ROOT_SCALE / np.sqrt(values), rtol=2.0**-bits)


def test_the_remainders_of_very_many_sums_do_not_overflow():
    values = np.full((1, 1 << 18), 2**29 - 2**15 - 1, np.int32)
    ops = FixedPoint()
    mean = ops.averages(ops.input(DType.INT32, values.shape), 1, ops.widen, 29, 0)
    (actual,) = run_tosa(write_graph(ops.finish(mean)), [values])
    assert actual.item() == values[0, 0]


@both_types
@pytest.mark.parametrize("eps", [0, 30, 1e9])
@pytest.mark.parametrize(("count", "most_gain"), [(1, 1), (48, 1), (576, 256), (5000, 1)])
def test_rms_norm_of_small_large_and_outlying_rows(dtype, eps, count, most_gain):
    rng = np.random.default_rng(0)
    gains, zero_point = np.ones(count, int), 9 * (dtype is DType.INT8)
    gains[: 3 * (most_gain > 1)] = most_gain
    sizes = np.array([0, 1, 3, 30, 1000, 1e6])[:, None]
    codes = (rng.normal(size=(6, count)) * sizes).round() + zero_point
    codes = codes.clip(dtype.minimum, dtype.maximum).astype(dtype.numpy)
    weight = rng.uniform(-1, 1, (1, count)) * dtype.maximum / 6
    ops = FixedPoint()
    given = ops.input(dtype, codes.shape)
    norm = Norm(weight, np.full((1, count), zero_point), eps)
    result = rms_normalize(ops, given, zero_point, gains.tolist(), norm)
    (actual,) = run_tosa(write_graph(ops.finish(result)), [codes])
    values = (codes.astype(float) - zero_point) * gains
    roots = np.sqrt(np.square(values).mean(1, keepdims=True) + eps + 1e-30)
    exact = (values / roots * weight + zero_point).clip(dtype.minimum, dtype.maximum)
    assert np.abs(actual - exact).max() <= STEPS[dtype]
