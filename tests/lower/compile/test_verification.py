"""What is shipped, and what is said about it, when streams are right, wrong or beyond the model."""

from dataclasses import replace

import numpy as np
import pytest

from armsdk.errors import InputError, MiscompileError
from armsdk.lower.compile import variant, verify
from armsdk.lower.compile.cases import FEWEST_SAMPLES, MOST_SAMPLES, sample_count
from armsdk.lower.compile.vela import run_vela
from armsdk.npu import NotModelledError, run_stream
from armsdk.spec.npu import MemoryMode
from armsdk.tosa import DType, constant, read_graph, write_graph
from tests.lower.compile.helpers import (
    I8,
    I16,
    I32,
    MAP,
    U55_BOARD,
    U85_BOARD,
    Network,
    cases_for,
    choose,
    chosen,
    is_exact,
    random_inputs,
)

BOARD = U55_BOARD.with_memory_mode(MemoryMode.SHARED_SRAM)


def with_table(layers_after=0):
    n = Network()
    value = n.conv(n.input(I8, MAP), 8)
    n.module = "head.act"
    value = n.add("TABLE", [value, constant(np.arange(256) % 100, I8)])
    n.module = "tail"
    for _ in range(layers_after):
        value = n.conv(value, 8)
    return n.finish(value)


def miscompile_tables(monkeypatch, error, when=lambda settings: True):
    """Stand in a Vela that gets every table wrong, which no repair can avoid."""

    def spoil(operator):
        if operator.kind != "TABLE":
            return operator
        value, table = operator.inputs
        return replace(operator, inputs=(value, constant(table.data + error, I8)))

    def faulty_vela(tosa, settings):
        graph = read_graph(tosa)
        spoiled = replace(graph, operators=tuple(map(spoil, graph.operators)))
        return run_vela(write_graph(spoiled) if when(settings) else tosa, settings)

    monkeypatch.setattr(variant, "run_vela", faulty_vela)


def test_each_delegate_is_verified_and_keeps_its_original_graph(tmp_path):
    first, second = Network(), Network()
    graphs = [
        first.finish(first.conv(first.input(I8, MAP), 20)),
        second.finish(
            second.table(second.add("REVERSE", [second.table(second.input(I8, MAP))], axis=2))
        ),
    ]
    choice = choose(graphs, U85_BOARD, tmp_path, [tuple(random_inputs(graphs[0]))])
    assert [d.tosa for d in choice.delegates] == [write_graph(graph) for graph in graphs]
    assert [d.unverified_reason for d in choice.delegates] == [None, None]
    assert [len(d.repairs) for d in choice.delegates] == [0, 1]
    assert all(is_exact(c.stream, g) for c, g in zip(choice.compiled, graphs, strict=True))
    assert not list(tmp_path.iterdir())


def test_a_fault_that_only_calibration_data_shows_is_found(tmp_path, monkeypatch):
    def wrong_on_zeros(stream, inputs):
        outputs = run_stream(stream, inputs)
        return outputs if any(inputs[0]) else [bytes([127]) * len(output) for output in outputs]

    monkeypatch.setattr(verify, "run_stream", wrong_on_zeros)
    assert choose([with_table()], BOARD, tmp_path).delegates[0].unverified_reason is None
    with pytest.raises(MiscompileError):
        choose([with_table()], BOARD, tmp_path, [(np.zeros(MAP, np.int8),)])


def test_a_fault_beyond_repair_names_the_layer_and_leaves_a_reproducer(tmp_path, monkeypatch):
    miscompile_tables(monkeypatch, 9)
    with pytest.raises(MiscompileError, match=r"first at TABLE in layer 'head\.act'") as failure:
        choose([with_table(layers_after=2)], BOARD, tmp_path / "new folder")
    reproducer = read_graph(failure.value.reproducer.read_bytes())
    assert [operator.kind for operator in reproducer.operators] == ["TABLE"]
    with np.load(failure.value.reproducer.with_suffix(".npz")) as data:
        np.testing.assert_array_equal(data["output_0"], (data["input_0"].astype(int) + 128) % 100)


def test_an_error_of_one_step_ships_but_not_as_verified(tmp_path, monkeypatch):
    miscompile_tables(monkeypatch, 1)
    (delegate,) = choose([with_table()], BOARD, tmp_path).delegates
    assert "'head.act'" in delegate.unverified_reason
    assert "by up to 1." in delegate.unverified_reason


def test_an_error_of_two_steps_does_not_ship(tmp_path, monkeypatch):
    miscompile_tables(monkeypatch, 2)
    with pytest.raises(MiscompileError, match="by up to 2"):
        choose([with_table()], BOARD, tmp_path)


def test_another_setting_is_used_if_only_the_best_is_wrong(tmp_path, monkeypatch):
    miscompile_tables(monkeypatch, 9, lambda s: s.memory_mode is MemoryMode.SRAM_ONLY)
    choice = choose([with_table()], U55_BOARD, tmp_path)
    assert choice.trade_offs[0].memory_mode is MemoryMode.SRAM_ONLY
    assert chosen(choice).memory_mode is MemoryMode.SHARED_SRAM
    assert "failed verification" in choice.notes[0]
    assert is_exact(choice.compiled[0].stream, with_table())


def test_a_stream_beyond_the_model_ships_as_unverified(tmp_path, monkeypatch):
    def refuse(stream, inputs):
        raise NotModelledError("The NPU model does not cover this")

    monkeypatch.setattr(verify, "run_stream", refuse)
    (delegate,) = choose([with_table()], BOARD, tmp_path).delegates
    assert "does not cover this" in delegate.unverified_reason


def test_a_graph_that_accepts_no_sample_is_not_verified(tmp_path):
    n = Network()
    value = n.binary("MAXIMUM", n.input(I32, (4,)), 1)
    graph = n.finish(n.binary("ADD", value, I32.maximum))
    (delegate,) = choose([graph], BOARD, tmp_path, [(np.ones(4, np.int32),)]).delegates
    assert "accepted no sample" in delegate.unverified_reason


def test_a_refused_layer_is_named(tmp_path):
    n = Network()
    value = n.conv(n.input(I8, MAP), 8)
    n.module = "mask"
    value = n.add("BITWISE_NOT", [value])
    n.module = "tail"
    with pytest.raises(InputError, match="cannot compile BITWISE_NOT in layer 'mask'"):
        choose([n.finish(n.conv(value, 8))], BOARD, tmp_path)
    (saved,) = tmp_path.iterdir()
    assert len(read_graph(saved.read_bytes()).operators) == 1


def test_an_input_that_nothing_reads_still_has_a_place(tmp_path):
    n = Network()
    n.input(I16, (3,))
    graph = n.finish(n.table(n.input(I8, MAP)))
    (compiled,) = choose([graph], BOARD, tmp_path).compiled
    assert [tensor.size for tensor in compiled.stream.inputs] == [6, 600]
    assert is_exact(compiled.stream, graph)


def test_random_data_is_as_wide_as_the_graph_allows():
    n = Network()
    operands = [n.input(I16, (1, 9, 100)), n.input(I32, (1, 5))]
    (case,) = cases_for(n.finish(n.add("GATHER", operands, shape=(1, 5, 100))), count=1)
    values, indices = case.inputs
    assert (values.min(), values.max()) == (I16.minimum, I16.maximum)
    assert 0 <= indices.min() <= indices.max() < 9


def test_costly_graphs_get_fewer_samples():
    def graph(side):
        n = Network()
        return n.finish(n.conv(n.input(DType.INT8, (1, side, side, 64)), 64))

    assert (sample_count([graph(4)]), sample_count([graph(256)])) == (MOST_SAMPLES, FEWEST_SAMPLES)


def test_a_hang_is_reported_without_being_repeated(tmp_path, monkeypatch):
    calls = []

    def impatient_vela(tosa, settings):
        calls.append(settings)
        return run_vela(tosa, settings, timeout=1e-4)

    monkeypatch.setattr(variant, "run_vela", impatient_vela)
    with pytest.raises(InputError, match="did not finish"):
        choose([with_table()], BOARD, tmp_path)
    assert len(calls) == 1
