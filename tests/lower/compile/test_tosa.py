from dataclasses import replace

import numpy as np
import pytest
import tosa_serializer as serializer

from armsdk.errors import InputError
from armsdk.lower.compile.cases import evaluate
from armsdk.reference.tosa import run_tosa
from armsdk.tosa import (
    Builder,
    DType,
    constant,
    cut,
    read_graph,
    rewrite,
    write_graph,
)
from tests.lower.compile.helpers import I8, I16, I32, MAP, Network, random_inputs


def layered():
    network = Network()
    value = network.input(I16, MAP)
    network.module = "première couche"
    value = network.conv(value, 4)
    network.module = "act"
    value = network.add("CLAMP", [value], min_val=-300, max_val=20000)
    return network.finish(network.reshape(value, (30, 4)))


def test_a_graph_survives_writing_and_reading():
    data = write_graph(layered())
    graph = read_graph(data)
    conv, _, clamp, reshape = graph.operators
    assert (conv.kind, conv.module, conv.attributes["pad"]) == (
        "CONV2D",
        "première couche",
        (1, 1, 1, 1),
    )
    assert (clamp.attributes["min_val"], clamp.attributes["max_val"]) == (-300, 20000)
    assert reshape.inputs[1].integers == (30, 4)
    assert write_graph(graph) == data


@pytest.mark.parametrize("dtype", [DType.BOOL, DType.INT4, I8, I16, I32, DType.INT48])
def test_constants_are_encoded_as_the_official_serializer_does(dtype):
    lowest = -7 if dtype is DType.INT4 else dtype.minimum
    values = np.array([lowest, dtype.maximum, 0, 1, lowest], dtype.numpy)
    official = serializer.TosaSerializer("")
    stored = official.addConst([5], getattr(serializer.DType, dtype.name), values)
    official.addOutputTensor(stored)
    (theirs,) = read_graph(bytes(official.serialize())).outputs
    (ours,) = read_graph(write_graph(Builder().finish(constant(values, dtype)))).outputs
    assert theirs.integers == ours.integers == tuple(values.tolist())


def test_the_reference_model_runs_a_branch():
    def branch(name, kind):
        builder = Builder()
        graph = builder.finish(builder.binary(kind, builder.input(I32, (2,)), 5))
        return replace(graph, name=name)

    builder = Builder()
    inputs = [builder.input(DType.BOOL, (1,)), builder.input(I32, (2,))]
    result = builder.add("COND_IF", inputs, I32, (2,), then_graph="yes", else_graph="no")
    graph = replace(builder.finish(result), branches=(branch("yes", "ADD"), branch("no", "SUB")))
    data = write_graph(read_graph(write_graph(graph)))
    for condition, expected in ((True, [6, 7]), (False, [-4, -3])):
        (output,) = run_tosa(data, [np.array([condition]), np.array([1, 2], np.int32)])
        assert output.tolist() == expected


def test_the_pieces_of_a_cut_graph_compute_the_whole():
    graph = layered()
    middle = graph.operators[1].output
    inputs = random_inputs(graph)
    tail = cut(graph, graph.outputs, [middle])
    assert [operator.kind for operator in tail.operators] == ["CLAMP", "RESHAPE"]
    pieces = run_tosa(write_graph(tail), evaluate(graph, [middle], inputs))
    np.testing.assert_array_equal(pieces, run_tosa(write_graph(graph), inputs))


def test_rewriting_keeps_outputs_and_drops_what_is_unused():
    def bypass(graph, operator, builder):
        return graph.inputs[0] if operator.kind == "TABLE" else None

    network = Network()
    graph = network.finish(network.table(network.add("NEGATE", [network.input(I8, (4,))])))
    rewritten = rewrite(graph, bypass)
    assert rewritten.outputs == graph.outputs
    assert [(op.kind, op.inputs) for op in rewritten.operators] == [("IDENTITY", graph.inputs)]
    assert rewrite(rewritten, bypass) is rewritten


def test_other_bytes_are_refused():
    with pytest.raises(InputError, match="not a TOSA"):
        read_graph(b"something else")
