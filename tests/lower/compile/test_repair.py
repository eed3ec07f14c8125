"""Vela 5.2 gets these graphs wrong, so each test also shows that the fault is seen."""

from dataclasses import replace

import numpy as np
import pytest

from armsdk.lower.compile.locate import locate
from armsdk.lower.compile.repair import prevent, repair
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.verify import examine
from armsdk.spec.npu import Npu
from armsdk.tosa import DType, Rounding, constant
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

EXTREMES = np.array([-(2**31), 0x8000 - 2**31, -0x8001, -1, 0, 0x8000, 0x7FFF8000, 2**31 - 1], "i4")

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


def test_an_input_that_is_both_selected_and_reshaped():
    n = Network()
    x, condition = n.input(I16, (1, 4, 8)), n.input(DType.BOOL, (1, 4, 8))
    selected = n.add("SELECT", [condition, constant(np.full((1, 4, 8), 7), I16), x], I16)
    assert_repaired(n.finish(selected, n.reshape(x, (1, 32))), U85, "a copy of its operand")


@pytest.mark.parametrize("shape", [(2, 8), (2, 3, 8)])
def test_a_selection_between_rows_and_their_layer(shape):
    n = Network()
    x = n.input(I8, shape)
    rows = n.reshape(n.layer(n.reshape(x, (x.count // 8, 1, 1, 8)), 8), shape)
    mask = constant(n.random.integers(0, 2, shape), DType.BOOL)
    assert_repaired(n.finish(n.add("SELECT", [mask, rows, x], I8)), U85, "a copy of its operand")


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
@pytest.mark.parametrize("shift", [32, 34])
def test_products_that_round_twice(settings, shift):
    n = Network()
    graph = n.finish(n.multiply(n.input(I32, (8, 8)), n.input(I32, (8, 8)), shift))
    variant = assert_repaired(graph, settings, "round once")
    assert is_exact(variant.compile(settings).stream, graph, np.meshgrid(EXTREMES, EXTREMES))


def test_accumulators_kept_across_depth_slices():
    n = Network()
    window = {"pad": (0, 2, 1, 1), "stride": (5, 2), "dilation": (1, 3)}
    total = n.kernel("CONV2D", n.input(I8, (1, 23, 8, 4)), (5, 2), (1, 5, 4, 36), **window)
    assert_repaired(n.finish(n.narrow(total, I8)), U85, "weight buffering")


@pytest.mark.parametrize(("stride", "out_pad"), [((2, 2), (0, 0, 0, 0)), ((3, 1), (-1, 1, 0, -2))])
def test_16_bit_transposed_convolutions(stride, out_pad):
    n = Network()
    size = [3 * stride[0] + 3 + sum(out_pad[:2]), 4 * stride[1] + 3 + sum(out_pad[2:])]
    value = n.input(I16, (2, 4, 5, 3))
    total = n.kernel(
        "TRANSPOSE_CONV2D", value, (3, 3), (2, *size, 6), stride=stride, out_pad=out_pad
    )
    assert_repaired(n.finish(n.narrow(total, I16)), U55, "spread out with zeros")


def test_a_product_that_overflows():
    n = Network()
    graph = n.finish(n.multiply(n.input(I32, (8, 8)), n.input(I32, (8, 8))))
    assert_repaired(graph, U55, "overflow wraps", np.meshgrid(EXTREMES, EXTREMES))


def test_a_left_shift_that_overflows():
    n = Network()
    graph = n.finish(n.binary("LOGICAL_LEFT_SHIFT", n.input(I32, (32, 8)), n.input(I32, (32, 8))))
    assert_repaired(graph, U55, "overflow wraps", np.meshgrid(EXTREMES, np.arange(32, dtype="i4")))


def test_slices_that_are_rescaled():
    n = Network()
    value = n.input(I16, (1, 16))
    halves = [n.slice(value, (0, start), (1, 8)) for start in (0, 8)]
    left, right = (n.rescale(half, I32, 1716382379, 21 + i) for i, half in enumerate(halves))
    graph = n.finish(n.rescale(n.binary("ADD", left, right), I16, shift=41))
    assert_repaired(graph, U55, "copied slices")


def test_a_batched_slice_that_is_padded():
    n = Network()
    value = n.slice(n.input(I8, (3, 8, 8, 4)), (1, 2, 2, 0), (2, 4, 4, 4))
    assert_repaired(n.finish(n.conv(value, 4)), U55, "copied slices")


def test_reversed_channels():
    n = Network()
    assert_repaired(n.finish(n.add("REVERSE", [n.input(I16, MAP)], axis=3)), U55, "as a width")


def test_an_output_between_two_transposes():
    n = Network()
    first = n.transpose(n.input(I8, (5, 7, 4)), (1, 0, 2))
    assert_repaired(n.finish(first, n.transpose(first, (2, 0, 1))), U85, "put a copy")


def test_a_48_bit_accumulator_with_two_readers():
    n = Network()
    total = n.accumulate(n.input(I16, MAP), 20)
    narrow, wide = (n.narrow(total, t) for t in (I16, I32))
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


def test_a_concatenation_that_is_rescaled():
    n = Network()
    joined = n.concat([n.input(I8, MAP), n.input(I8, MAP)], 3)
    graph = n.finish(n.rescale(joined, I8, [1 << 30] * 40, [30, 31, 32] * 13 + [33]))
    assert_repaired(graph, U85, "copied joined tensors")


def test_a_sum_of_two_concatenations():
    n = Network()
    left, right = (n.concat([n.input(I8, MAP), n.input(I8, MAP)], axis) for axis in (1, 2))
    operands = [n.rescale(value, I32, shift=11) for value in (left, n.reshape(right, left.shape))]
    graph = n.finish(n.rescale(n.binary("ADD", *operands), I8, shift=50))
    assert_repaired(graph, U55, "copied joined tensors")
