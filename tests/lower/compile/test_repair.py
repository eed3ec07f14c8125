"""Each graph here is one that Vela 5.2 gets wrong, so each test also shows that the fault is seen."""

from dataclasses import replace

import numpy as np
import pytest

from armsdk.lower.compile.locate import locate
from armsdk.lower.compile.repair import prevent, repair
from armsdk.lower.compile.tosa import Rounding, constant
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.verify import examine
from armsdk.target import Npu
from tests.lower.compile.helpers import (
    I8,
    I16,
    I32,
    MAP,
    U55,
    U85,
    Network,
    cases_for,
    is_exact,
    random_inputs,
)

MOVEMENTS = {
    "reverse": lambda n, x: n.add("REVERSE", [x], axis=2),
    "transpose": lambda n, x: n.transpose(x, (0, 2, 1, 3)),
    "transpose and reshape": lambda n, x: n.reshape(n.transpose(x, (0, 2, 1, 3)), (1, 30, 1, 20)),
}


def assert_repaired(graph, settings, action, inputs=None):
    outcome = repair(Variant(graph), settings, cases_for(graph))
    assert outcome.fault is None
    (record,) = outcome.variant.repairs
    assert action in record
    assert is_exact(outcome.variant.compile(settings).stream, graph, inputs)
    return outcome.variant


@pytest.mark.parametrize("dtype", [I8, I16])
@pytest.mark.parametrize("movement", MOVEMENTS)
def test_tables_on_both_sides_of_a_movement(movement, dtype):
    n = Network()
    graph = n.finish(n.table(MOVEMENTS[movement](n, n.table(n.input(dtype, MAP)))))
    assert_repaired(graph, U85, "ahead of the data movement")


def test_one_repair_mends_every_fault_of_its_kind():
    n = Network()
    value = n.input(I8, MAP)
    for _ in range(3):
        value = n.conv(n.table(n.add("REVERSE", [n.table(value)], axis=1)), 20)
    assert_repaired(n.finish(value), U85, "ahead of the data movement")


@pytest.mark.parametrize("kind", ["ADD", "SUB"])
@pytest.mark.parametrize(
    ("dtype", "scales", "rounding"),
    [
        (I16, (1024, 2048), Rounding.SINGLE),
        (I16, (2048, 3), Rounding.SINGLE),
        (I16, (2048, 1024), Rounding.DOUBLE),
        (I16, (7, 3000), Rounding.SINGLE),
        (I8, (3, 5), Rounding.SINGLE),
    ],
)
def test_unequal_operand_scales(dtype, scales, rounding, kind):
    n = Network()
    total = n.scaled_sum(n.input(dtype, MAP), n.input(dtype, MAP), scales, kind, rounding=rounding)
    assert_repaired(n.finish(total), U55, "unequal scales")


def test_a_repaired_add_is_as_fast_as_the_wrong_one():
    n = Network()
    graph = n.finish(n.scaled_sum(n.input(I16, MAP), n.input(I16, MAP), (1024, 2048)))
    repaired = assert_repaired(graph, U55, "unequal scales")
    assert repaired.compile(U55).cycles_estimate == Variant(graph).compile(U55).cycles_estimate


def test_floor_shifts_by_constants():
    n = Network()
    shifts = constant(np.linspace(0, 31, 20).reshape(1, 1, 1, 20), I32)
    graph = n.finish(n.binary("ARITHMETIC_RIGHT_SHIFT", n.input(I32, MAP), shifts, round=False))
    assert_repaired(graph, U55, "floor shifts")


def test_floor_shifts_by_a_tensor():
    n = Network()
    operands = n.input(I32, MAP), n.input(I32, MAP)
    graph = n.finish(n.binary("ARITHMETIC_RIGHT_SHIFT", *operands, round=False))
    values, shifts = random_inputs(graph)
    values[0, 0], values[0, 1] = I32.minimum, I32.maximum
    assert_repaired(graph, U55, "floor shifts", [values, shifts % 32])


def test_floor_shifts_are_mended_before_any_sample_shows_them():
    n = Network()
    graph = n.finish(n.binary("ARITHMETIC_RIGHT_SHIFT", n.input(I32, MAP), 3, round=False))
    assert is_exact(prevent(graph, Npu.U55_128).compile(U55).stream, graph)
    assert prevent(graph, Npu.U85_256).graph is graph


@pytest.mark.parametrize(("source", "target"), [(I16, I8), (I32, I8), (I32, I16)])
def test_narrowing_casts(source, target):
    n = Network()
    assert_repaired(n.finish(n.add("CAST", [n.input(source, MAP)], target)), U55, "narrowing casts")


@pytest.mark.parametrize("settings", [U55, U85], ids=["u55", "u85"])
@pytest.mark.parametrize("shift", [32, 33, 36])
def test_products_that_round_twice(settings, shift):
    n = Network()
    graph = n.finish(n.multiply(n.input(I32, MAP), n.input(I32, MAP), shift))
    assert_repaired(graph, settings, "round once")


def test_accumulators_kept_across_depth_slices():
    n = Network()
    graph = n.finish(n.conv(n.input(I8, (1, 6, 6, 16)), 40, kernel=5, dilation=3))
    assert_repaired(graph, U85, "weight buffering")


def test_a_48_bit_accumulator_with_two_readers():
    n = Network()
    total = n.accumulate(n.input(I16, MAP), 20)
    narrow, wide = (n.rescale(total, t, 1 << 14, 24, scale32=False) for t in (I16, I32))
    assert_repaired(n.finish(n.conv(narrow, 4), wide), U55, "its own convolution")


def test_faults_of_two_kinds_are_both_repaired():
    n = Network()
    n.module = "mix"
    total = n.scaled_sum(n.input(I16, MAP), n.input(I16, MAP), (1024, 2048))
    n.module = "narrow"
    graph = n.finish(n.add("CAST", [total], I8))
    variant = repair(Variant(graph), U55, cases_for(graph)).variant
    assert [record.split(" was ")[0] for record in variant.repairs] == [
        "ADD in layer 'mix'",
        "CAST in layer 'narrow'",
    ]
    assert is_exact(variant.compile(U55).stream, graph)


def test_a_fault_of_no_known_kind_is_repaired_by_keeping_operators_apart(monkeypatch):
    monkeypatch.setattr("armsdk.lower.compile.repair.REWRITES", ())
    n = Network()
    graph = n.finish(n.table(n.add("REVERSE", [n.table(n.input(I8, MAP))], axis=2)))
    variant = assert_repaired(graph, U85, "kept Vela from fusing")
    assert len(variant.compile(U85).stream.outputs) == 1


def test_a_right_stream_is_left_alone():
    n = Network()
    variant = Variant(n.finish(n.table(n.conv(n.input(I8, MAP), 8))))
    outcome = repair(variant, U85, cases_for(variant.graph))
    assert (outcome.variant, outcome.fault) == (variant, None)


def test_a_fault_is_narrowed_to_the_operators_that_cause_it():
    n = Network()
    start = n.conv(n.input(I8, MAP), 20)
    side = n.conv(start, 20)
    moved = n.add("REVERSE", [n.table(start)], axis=2)
    n.module = "second"
    faulty = n.table(moved)
    n.module = ""
    variant = Variant(n.finish(n.conv(n.concat([side, faulty], 3), 4)))
    site = locate(variant, U85, examine(variant, U85, cases_for(variant.graph)))
    assert [op.kind for op in site.variant.graph.operators] == ["TABLE", "REVERSE", "TABLE"]
    assert site.culprit.module == "second"


def test_a_graph_that_is_not_the_original_is_never_accepted():
    n = Network()
    graph = n.finish(n.table(n.input(I8, MAP)))
    other = replace(
        graph, operators=(replace(graph.operators[0], kind="IDENTITY", inputs=graph.inputs),)
    )
    outcome = repair(Variant(other), U85, cases_for(graph))
    assert outcome.fault is not None
    assert outcome.site is None
