import re

import pytest

from armsdk.errors import InputError
from armsdk.lower.compile.strips import StripPlanner, cut_into_strips
from armsdk.spec.npu import Family
from armsdk.tosa import DType, constant
from testkit.random_graphs import random_graph
from tests.lower.compile.helpers import (
    I8,
    I16,
    I32,
    U55_BOARD,
    Network,
    assert_same_function,
    choose,
    chosen,
    is_exact,
)

SAME = (3, 3), (1, 1), (1, 1, 1, 1)


def residual(n, dtype=I8):
    """Vela cannot cascade across the skip connection, so it stores the whole wide map."""
    n.module = "block"
    wide = n.layer(n.input(dtype, (1, 24, 12, 2)), 32, *SAME)
    total = n.scaled_sum(n.layer(wide, 32, *SAME), wide, (3, 3))
    return n.layer(total, 4, (3, 3), (2, 2), (1, 0, 1, 0))


def averaged(n, dtype=I8):
    return n.average(n.layer(n.input(dtype, (1, 7, 25, 2)), 64, *SAME))


def upsampled(n):
    small = n.input(I8, (1, 9, 8, 16))
    parameters = (constant(numbers, DType.SHAPE) for numbers in ([4, 2, 4, 2], [-1, -1], [1, 1]))
    large = n.add("RESIZE", [small, *parameters], shape=(1, 18, 16, 16), mode=1)
    return n.layer(n.concat([large, n.input(I8, large.shape)], 3), 2, *SAME)


def attention(n):
    query = n.transpose(n.reshape(n.input(I8, (32, 16)), (32, 4, 4)), (1, 0, 2))
    zeros = [constant([0], I8)] * 2
    scores = n.add("MATMUL", [query, n.input(I8, (4, 4, 64)), *zeros], I32, (4, 32, 64))
    return n.add("REDUCE_MAX", [n.rescale(scores, I8, shift=38)], shape=(4, 32, 1), axis=2)


def finest_strips(graph):
    """As if everything that it stores were too large."""
    usage = {op: 1 << 30 for op in graph.operators if op.kind not in ("RESHAPE", "RESCALE")}
    planner = StripPlanner(graph, usage)
    return planner.plan(planner.least_peak)


@pytest.mark.parametrize(
    "build",
    [residual, averaged, upsampled, attention, lambda n: averaged(n, I16)],
    ids=["residual", "average", "resize", "attention", "average16"],
)
def test_strips_give_the_same_bits(build):
    n = Network()
    graph = n.finish(build(n))
    stretches = finest_strips(graph)
    assert max(len(stretch.operators) for stretch in stretches) > 2
    assert_same_function(graph, cut_into_strips(graph, stretches))


def test_strips_of_random_networks_give_the_same_bits():
    cut = 0
    for seed in range(12):
        network = random_graph("network", seed, Family.U85)
        graph = network.graph
        for operator in graph.operators[::3]:
            stretches = StripPlanner(graph, {operator: 1 << 30}).plan(1 << 29)
            if stretches:
                cut += 1
                assert_same_function(graph, cut_into_strips(graph, stretches), network.samples[0])
    assert cut > 12


@pytest.fixture(scope="module")
def graph():
    n = Network()
    return n.finish(residual(n))


def test_size_runs_in_strips_and_says_what_they_cost(graph, tmp_path):
    choice = choose([graph], U55_BOARD, tmp_path, optimize="size")
    best = chosen(choice)
    whole = min(
        (row for row in choice.trade_offs if "in strips" not in row.setting),
        key=lambda row: (row.ram_bytes, row.sram_bytes, row.cycles_estimate),
    )
    assert best.ram_bytes < 0.75 * whole.ram_bytes
    (note,) = choice.notes
    assert "'block'" in note
    assert f"{best.cycles_estimate:,} cycles, against {whole.ram_bytes:,} bytes" in note
    assert choice.delegates[0].unverified_reason is None
    assert is_exact(choice.compiled[0].stream, graph)


def test_a_budget_gets_strips_only_if_nothing_else_meets_it(graph, tmp_path):
    assert not choose([graph], U55_BOARD, tmp_path, sram_budget=30_000).notes
    with pytest.raises(InputError, match="cannot meet") as refusal:
        choose([graph], U55_BOARD, tmp_path, sram_budget=100)
    least = int(re.search(r"needs is (\d+) bytes", str(refusal.value))[1])
    best = chosen(choose([graph], U55_BOARD, tmp_path, sram_budget=least))
    assert "in strips" in best.setting
    assert best.sram_bytes <= least
