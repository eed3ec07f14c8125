"""The rewrites that reshape layers: each is exact, on the reference and on the NPU model."""

from functools import partial

import numpy as np
import pytest

from armsdk.lower.compile.speed_rewrites import further_rewrites_for
from armsdk.lower.compile.speed_rewrites.arithmetic import share_scales, widen_by_product
from armsdk.lower.compile.speed_rewrites.averages import spread_averages
from armsdk.lower.compile.speed_rewrites.depth import densify_depthwise
from armsdk.lower.compile.speed_rewrites.folding import fold_width
from armsdk.lower.compile.speed_rewrites.norms import normalize_in_place
from armsdk.lower.compile.speed_rewrites.orientation import swap_height_and_width
from armsdk.lower.compile.speed_rewrites.padding import absorb_padding
from armsdk.lower.compile.speed_rewrites.projections import split_projections
from armsdk.lower.compile.speed_rewrites.reductions import halve_reductions
from armsdk.lower.compile.speed_rewrites.reshapes import tidy_reshapes
from armsdk.lower.compile.speed_rewrites.stems import gather_windows, interleave_planes
from armsdk.lower.compile.speed_rewrites.steps import join_steps
from armsdk.lower.compile.variant import Variant
from armsdk.spec.npu import Family
from armsdk.tosa import DType, constant
from testkit.random_graphs import random_graph
from tests.lower.compile.helpers import (
    I8,
    I16,
    I32,
    U55,
    U85,
    Network,
    assert_same_function,
    is_exact,
)


def planes(n):
    return n.transpose(n.input(I8, (1, 3, 32, 32)), (0, 2, 3, 1))


def keyword_stem(n):
    return n.layer(n.input(I8, (1, 49, 10, 1)), 64, (10, 4), (2, 2), (5, 4, 1, 1))


def image_stem(n):
    return n.layer(n.input(I8, (1, 32, 32, 3)), 32, (3, 3), (2, 2), (1, 0, 1, 0))


def padded_stem(n, fill=7):
    amounts = constant([0, 0, 0, 0, 0, 1, 2, 1], DType.SHAPE)
    operands = [n.input(I8, (1, 3, 32, 30)), amounts, constant([fill], I8)]
    padded = n.add("PAD", operands, shape=(1, 3, 33, 33))
    return n.layer(n.transpose(padded, (0, 2, 3, 1)), 8, (3, 3), (2, 2))


def thin_pointwise(n):
    return n.layer(n.input(I8, (1, 24, 24, 4)), 4)


def narrow_map(n):
    value = n.layer(n.input(I8, (1, 25, 3, 8)), 64, (3, 2), (1, 1), (1, 1, 0, 1))
    return n.average(n.layer(value, 64, (3, 3), (1, 1), (1, 1, 1, 1)))


def wide_stem(n):
    return n.layer(n.input(I8, (1, 45, 5, 1)), 128, (3, 3), (1, 1), (1, 1, 1, 1))


def pooled_as_a_column(n):
    value = n.layer(n.input(I8, (1, 25, 3, 8)), 64, (3, 3), (1, 1), (1, 1, 1, 1))
    column = n.reshape(n.layer(value, 64, (3, 3), (1, 1), (1, 1, 1, 1)), (1, 75, 4, 16))
    window = {"kernel": (75, 1), "stride": (1, 1), "pad": (0, 0, 0, 0)}
    return n.add("MAX_POOL2D", [column], shape=(1, 1, 4, 16), **window)


def global_average(n):
    operands = [n.input(I8, (1, 25, 5, 64)), constant([3], I8), constant([3], I8)]
    window = {"kernel": (25, 5), "stride": (1, 1), "pad": (0, 0, 0, 0), "acc_type": I32}
    return n.add("AVG_POOL2D", operands, shape=(1, 1, 1, 64), **window)


def thin_depthwise(n):
    weights = constant(n.random.integers(-127, 128, (3, 3, 8, 1)), I8)
    operands = [n.input(I8, (1, 24, 24, 8)), weights, constant(np.arange(8), I32)]
    window = {"pad": (1, 1, 1, 1), "stride": (1, 1), "dilation": (1, 1), "acc_type": I32}
    zero_points = [constant([9], I8), constant([0], I8)]
    return n.narrow(n.add("DEPTHWISE_CONV2D", [*operands, *zero_points], I32, **window), I8)


def joint_projection(n):
    joint = n.reshape(n.layer(n.input(I8, (16, 1, 1, 32)), 96), (16, 3, 32))
    query, key, value = (n.slice(joint, (0, part, 0), (16, 1, 32)) for part in range(3))
    return n.scaled_sum(n.scaled_sum(n.table(query), key, (3, 3)), value, (3, 3))


def row_maximum(n):
    return n.add("REDUCE_MAX", [n.input(I8, (4, 32, 61))], shape=(4, 32, 1), axis=2)


def skip_round_a_layer(n):
    value = n.input(I8, (1, 16, 32))
    inner = n.reshape(n.layer(n.reshape(value, (16, 1, 1, 32)), 32), value.shape)
    return n.scaled_sum(n.table(inner), value, (3, 3))


def recurrent_inputs(n):
    sequence = n.input(I8, (1, 6, 1, 64))
    n.layer(n.slice(sequence, (0, 1, 0, 0), (1, 1, 1, 64)), 64)
    convolution, rescale = n.operators[-2:]
    total = rescale.output
    for step in range(2, 6):
        sums = n.copy(convolution, n.slice(sequence, (0, step, 0, 0), (1, 1, 1, 64)))
        total = n.scaled_sum(total, n.by_channel(sums, I8), (3, 3))
    return total


def difference(n):
    return n.scaled_sum(n.input(I8, (64, 16)), n.input(I8, (64, 1)), (1 << 19, 1 << 19), "SUB")


def scaled_rows(n, rows):
    factors = n.add("REDUCE_SUM", [n.rescale(rows, I32)], shape=(*rows.shape[:2], 1), axis=2)
    return n.rescale(n.multiply(n.add("CAST", [rows], I32), factors), I8, shift=40)


def instance_norm(n):
    value = n.layer(n.input(I8, (1, 16, 16, 4)), 16)
    rows = n.reshape(n.transpose(value, (0, 3, 1, 2)), (4, 8, 128))
    return n.transpose(n.reshape(scaled_rows(n, rows), (1, 16, 16, 16)), (0, 2, 3, 1))


CASES = {
    "planes": (planes, interleave_planes, U85),
    "padding": (padded_stem, absorb_padding, U85),
    "gather": (keyword_stem, partial(gather_windows, U55.npu), U55),
    "fold_stem": (image_stem, partial(fold_width, U55.npu), U55),
    "fold_pointwise": (thin_pointwise, partial(fold_width, U55.npu), U55),
    "swap": (narrow_map, partial(swap_height_and_width, U55.npu), U55),
    "swap_stem": (
        lambda n: n.average(wide_stem(n)),
        partial(swap_height_and_width, U55.npu, from_input=True),
        U55,
    ),
    "swap_pooled": (pooled_as_a_column, partial(swap_height_and_width, U55.npu), U55),
    "dense": (thin_depthwise, densify_depthwise, U85),
    "spread": (global_average, spread_averages, U55),
    "split": (joint_projection, split_projections, U55),
    "halve": (row_maximum, halve_reductions, U85),
    "reshapes": (skip_round_a_layer, tidy_reshapes, U55),
    "steps": (recurrent_inputs, join_steps, U55),
    "scales": (difference, share_scales, U55),
    "widen": (lambda n: scaled_rows(n, n.input(I8, (4, 8, 128))), widen_by_product, U55),
    "norm": (instance_norm, normalize_in_place, U55),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rewrite_saves_cycles_and_changes_no_bit(name):
    build, improve, settings = CASES[name]
    n = Network()
    graph = n.finish(build(n))
    improved = tidy_reshapes(improve(graph))
    assert_same_function(graph, improved)
    before, after = (Variant(each).compile(settings) for each in (graph, improved))
    assert after.cycles_estimate < before.cycles_estimate
    assert is_exact(after.stream, graph)


@pytest.mark.parametrize("improve", [fold_width, gather_windows, swap_height_and_width])
def test_windows_of_any_size_stride_and_padding_keep_their_function(improve):
    changed = 0
    for seed in range(40):
        n = Network(seed)
        size, stride = n.random.integers(1, 9, 2).tolist(), n.random.integers(1, 4, 2).tolist()
        top, left = (int(n.random.integers(length)) for length in size)
        depth = 8 if improve is swap_height_and_width else int(n.random.integers(1, 5))
        height, width = 24, 9 if improve is swap_height_and_width else 24
        bottom = (size[0] - top - height) % stride[0]
        right = (size[1] - left - width) % stride[1]
        value = n.input(I16 if seed % 4 == 0 else I8, (1, height, width, depth))
        channels = int(n.random.choice([3, 40]))
        graph = n.finish(n.layer(value, channels, size, stride, (top, bottom, left, right)))
        improved = improve((U55 if seed % 2 else U85).npu, graph)
        changed += improved is not graph
        assert_same_function(graph, improved)
    assert changed >= 8


def test_padding_with_another_value_than_zero_stays():
    n = Network()
    graph = n.finish(padded_stem(n, fill=0))
    assert absorb_padding(graph) is graph


def test_a_layer_that_fills_the_mac_array_is_left_alone():
    n = Network()
    graph = n.finish(n.layer(n.input(I8, (1, 16, 16, 64)), 64, (3, 3), (1, 1), (1, 1, 1, 1)))
    for settings in U55, U85:
        assert all(improve(graph) is graph for improve in further_rewrites_for(settings))


@pytest.mark.parametrize("seed", range(30))
def test_random_networks_keep_their_function(seed):
    network = random_graph("network", seed, Family.U85)
    improved = network.graph
    for improve in further_rewrites_for(U55 if seed % 2 else U85):
        improved = improve(improved)
    assert_same_function(network.graph, improved, network.samples[0])
