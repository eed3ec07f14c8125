import pytest

from armsdk.lower.compile.speed_rewrites import speed_rewrites_for
from armsdk.lower.compile.speed_rewrites.depth import pad_shallow_inputs
from armsdk.lower.compile.speed_rewrites.tables import tabulate_chains
from armsdk.lower.compile.speed_rewrites.transposes import remove_transposes
from armsdk.lower.compile.variant import Variant
from armsdk.spec.npu import Family
from armsdk.tosa import DType, constant, cut
from testkit.random_graphs import random_graph
from tests.lower.compile.helpers import (
    I8,
    I32,
    MAP,
    U85_BOARD,
    Network,
    assert_same_function,
    choose,
    chosen,
    is_exact,
)

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)

BETWEEN = {
    "table": lambda n, x, y: n.table(x),
    "sum": lambda n, x, y: n.scaled_sum(x, y, (3, 3)),
    "bias": lambda n, x, y: n.scaled_sum(x, constant([[[[1]], [[-9]]] * 10], I8), (3, 3)),
    "concat": lambda n, x, y: n.concat([x, y], 1),
    "reverse": lambda n, x, y: n.add("REVERSE", [x], axis=3),
    "slice": lambda n, x, y: n.slice(x, (0, 3, 1, 2), (1, 9, 4, 3)),
    "maximum": lambda n, x, y: n.add("REDUCE_MAX", [x], shape=(1, 20, 1, 5), axis=2),
    "pad": lambda n, x, y: n.add(
        "PAD",
        [x, constant([0, 0, 1, 2, 0, 3, 4, 0], DType.SHAPE), constant([7], I8)],
        shape=(1, 23, 9, 9),
    ),
}


def kinds(graph):
    return [operator.kind for operator in graph.operators]


def sandwich(middle):
    n = Network()
    x, y = (n.transpose(n.conv(n.input(I8, MAP), 20), TO_NCHW) for _ in range(2))
    return n.finish(n.conv(n.transpose(middle(n, x, y), TO_NHWC), 4))


@pytest.mark.parametrize("middle", BETWEEN)
def test_transposes_round_operators_that_need_no_order_are_removed(middle):
    graph = sandwich(BETWEEN[middle])
    improved = remove_transposes(graph)
    assert "TRANSPOSE" not in kinds(improved)
    assert_same_function(graph, improved)


def test_a_transpose_that_is_needed_goes_where_the_tensor_is_smallest():
    n = Network()
    graph = n.finish(n.slice(n.transpose(n.input(I8, MAP), TO_NCHW), (0, 0, 0, 0), (1, 2, 6, 5)))
    improved = remove_transposes(graph)
    assert kinds(improved) == ["SLICE", "TRANSPOSE"]
    assert_same_function(graph, improved)


def test_a_transpose_is_not_moved_onto_wider_values():
    n = Network()
    graph = n.finish(n.rescale(n.transpose(n.input(I8, MAP), TO_NCHW), I32))
    assert remove_transposes(graph) is graph


def test_a_rescale_by_channel_keeps_its_channels():
    graph = sandwich(lambda n, x, y: n.rescale(x, I8, [1 << 30] * 5, range(28, 33)))
    assert_same_function(graph, remove_transposes(graph))


def swish(n, x):
    gate = n.rescale(n.table(x), I32, input_zero_point=-128)
    return n.rescale(n.multiply(n.rescale(x, I32), gate), I8, shift=38)


def test_a_function_of_one_tensor_becomes_a_table():
    n = Network()
    graph = n.finish(n.scaled_sum(swish(n, n.input(I8, MAP)), n.input(I8, MAP), (3, 3)))
    improved = tabulate_chains(graph)
    assert kinds(improved) == ["TABLE", "RESCALE", "RESCALE", "ADD", "RESCALE"]
    assert_same_function(graph, improved)


def test_a_constant_that_varies_by_position_is_not_tabulated():
    n = Network()
    graph = n.finish(n.scaled_sum(n.input(I8, (1, 2)), constant([[1, 50]], I8), (3, 3)))
    assert tabulate_chains(graph) is graph


@pytest.mark.parametrize(("depth", "first"), [(30, "PAD"), (32, "RESHAPE")])
def test_a_shallow_input_is_padded_or_spread_whatever_the_zero_points(depth, first):
    n = Network()
    graph = n.finish(n.conv(n.input(I8, (1, 1, 1, depth)), 128, size=1, zero_points=(-17, 5)))
    improved = pad_shallow_inputs(graph)
    assert kinds(improved) == [first, "CONV2D", "RESCALE"]
    assert_same_function(graph, improved)


def test_an_improvement_is_shipped_and_judged_by_the_original(tmp_path):
    graph = sandwich(BETWEEN["concat"])
    choice = choose([graph], U85_BOARD, tmp_path)
    (compiled,) = choice.compiled
    assert (
        chosen(choice).cycles_estimate < Variant(graph).compile(compiled.settings).cycles_estimate
    )
    assert is_exact(compiled.stream, graph)


def test_a_wrong_improvement_is_dropped(tmp_path, monkeypatch):
    def without_the_second_layer(graph):
        return cut(graph, [graph.operators[1].output])

    n = Network()
    graph = n.finish(n.conv(n.conv(n.input(I8, MAP), 20), 20))
    monkeypatch.setattr(
        "armsdk.lower.compile.delegate.speed_rewrites_for", lambda *_: [without_the_second_layer]
    )
    choice = choose([graph], U85_BOARD, tmp_path)
    assert choice.delegates[0].unverified_reason is None
    assert is_exact(choice.compiled[0].stream, graph)


@pytest.mark.parametrize("seed", range(30))
def test_random_networks_keep_their_function(seed):
    network = random_graph("network", seed, Family.U85)
    improved = network.graph
    for improvement in speed_rewrites_for(Family.U85, "auto"):
        improved = improvement(improved)
    assert_same_function(network.graph, improved, network.samples[0])
