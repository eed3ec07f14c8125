"""Each known disagreement between Vela's stream and its reference, with the evidence for it.

A test here fails when Vela is fixed. Then remove the entry from the sweep and from the manual.
"""

from dataclasses import replace

import numpy as np
import pytest

from armsdk.npu import run_stream
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tosa import Builder, DType, Rounding, constant
from testkit.npu_disagreements import explain
from testkit.npu_trials import compare, random_settings, run_trial, settings_for
from testkit.random_graphs import random_graph
from testkit.random_tflite.builder import ModelBuilder
from tests.npu.helpers import patched, values_of

INT8, INT16, INT32 = DType.INT8, DType.INT16, DType.INT32
SHAPE = (1, 6, 5, 20)


def mismatches_of(builder, outputs, npu, span=None):
    rng = np.random.default_rng(0)
    sample = [
        rng.integers(*span or (x.dtype.minimum, x.dtype.maximum), x.shape).astype(x.dtype.numpy)
        for x in builder.inputs
    ]
    return compare(builder.finish(*outputs), settings_for(npu), [sample])


def disagreement(name, builder, outputs, npu, span=None):
    (mismatch,) = mismatches_of(builder, outputs, npu, span)
    assert explain(mismatch) == name
    return mismatch


def is_exact(stream, mismatch):
    outputs = run_stream(stream, [array.tobytes() for array in mismatch.inputs])
    return outputs == [array.tobytes() for array in mismatch.expected]


def permutation(seed):
    return constant(np.random.default_rng(seed).permutation(256) - 128, INT8)


@pytest.mark.parametrize("kind", ["CAST", "MUL", "LOGICAL_LEFT_SHIFT"])
def test_u55_saturates_where_tosa_wraps(kind):
    b = Builder()
    x = b.input(INT32, SHAPE)
    if kind == "CAST":
        y = b.add(kind, [x], INT8)
    elif kind == "MUL":
        y = b.multiply(x, b.input(INT32, SHAPE))
    else:
        y = b.binary(kind, x, b.input(INT32, SHAPE))
    span = (0, 32) if kind == "LOGICAL_LEFT_SHIFT" else None
    disagreement("saturation", b, [y], Npu.U55_128, span)
    assert not mismatches_of(b, [y], Npu.U85_128, span)


def test_u55_floor_shift_is_compiled_like_a_rounding_shift():
    b = Builder()
    operands = b.input(INT32, SHAPE), b.input(INT32, SHAPE)
    y = b.binary("ARITHMETIC_RIGHT_SHIFT", *operands, round=False)
    mismatch = disagreement("floor-shift", b, [y], Npu.U55_128, (0, 8))
    # These values are not negative, so rounding toward zero is the floor.
    assert is_exact(patched(mismatch.stream, ofm_precision=lambda word: word | 1 << 14), mismatch)


@pytest.mark.parametrize(
    ("npu", "round_once"),
    [
        (Npu.U55_128, {"ofm_precision": lambda word: word | 2 << 14}),
        (Npu.U85_256, {"ofm_scale": lambda word: word | 1 << 45}),
    ],
)
def test_a_product_shifted_by_more_than_31_is_rounded_twice(npu, round_once):
    b = Builder()
    y = b.multiply(b.input(INT32, SHAPE), b.input(INT32, SHAPE), shift=32)
    mismatch = disagreement("double-rounded-product", b, [y], npu)
    assert is_exact(patched(mismatch.stream, **round_once), mismatch)


def test_u55_whole_operand_scales_are_emitted_in_the_mode_that_ignores_one():
    b = Builder()
    left, right = (b.rescale(b.input(INT16, SHAPE), INT32, shift=shift) for shift in (20, 19))
    y = b.rescale(b.binary("ADD", left, right), INT16, shift=42)
    mismatch = disagreement("whole-operand-scales", b, [y], Npu.U55_128)
    assert values_of(mismatch.stream, "ifm_precision")[0] >> 8 & 3
    sixteen_bit_mode = patched(mismatch.stream, ifm_precision=lambda word: word & ~0x300)
    assert is_exact(sixteen_bit_mode, mismatch)


def test_u85_loads_the_second_table_and_never_selects_it():
    b = Builder()
    first = b.add("TABLE", [b.input(INT8, SHAPE), permutation(1)])
    y = b.add("TABLE", [b.add("REVERSE", [first], axis=2), permutation(2)])
    mismatch = disagreement("second-table", b, [y], Npu.U85_256)
    assert values_of(mismatch.stream, "dma_dst") == [0, 256]
    assert {word >> 5 & 7 for word in values_of(mismatch.stream, "activation")} == {0}
    finished = permutation(2).data[mismatch.output.astype(int) + 128]
    assert np.array_equal(finished, mismatch.expected[0])


def test_u85_continues_kept_accumulators_with_fewer_channels():
    settings = random_settings("conv_large", 43)
    random = random_graph("conv_large", 43, settings.npu.family)
    mismatches = compare(random.graph, settings, random.samples)
    assert {explain(mismatch) for mismatch in mismatches} == {"sliced-accumulators"}
    unsliced = replace(settings, memory_mode=MemoryMode.SRAM_ONLY)
    assert not compare(random.graph, unsliced, random.samples)


def test_small_u55_loads_a_table_past_the_end_of_its_buffer():
    b = Builder()
    y = b.add("TABLE", [b.transpose(b.input(INT8, SHAPE), (0, 1, 3, 2)), permutation(1)])
    mismatch = disagreement("table-past-buffer", b, [y], Npu.U55_64)
    assert values_of(mismatch.stream, "dma_dst") == [16 * 1024]
    assert not mismatches_of(b, [y], Npu.U55_128)


@pytest.mark.parametrize("npu", [Npu.U55_128, Npu.U85_256])
def test_an_output_between_two_transposes_is_dropped(npu):
    b = Builder()
    first = b.transpose(b.input(INT8, SHAPE), (0, 2, 1, 3))
    outputs = [first, b.transpose(first, (0, 1, 3, 2))]
    mismatch = disagreement("output-between-transposes", b, outputs, npu)
    assert mismatch.outputs == [mismatch.expected[1].tobytes()]


def test_u55_rescales_the_whole_tensor_in_place_of_its_slice():
    b = Builder()
    part = b.slice(b.input(INT16, SHAPE), (0, 3, 2, 1), (1, 2, 3, 4))
    y = b.rescale(part, INT32, 1716382379, 21, rounding=Rounding.DOUBLE)
    mismatch = disagreement("slice-before-rescale", b, [y], Npu.U55_128)
    sizes = [values_of(mismatch.stream, f"ofm_{axis}_m1")[0] + 1 for axis in ("height", "width")]
    assert sizes == list(SHAPE[1:3])


@pytest.mark.parametrize("npu", [Npu.U55_128, Npu.U85_256])
def test_a_batch_of_slices_gets_all_its_padding_after_it(npu):
    b = Builder()
    part = b.slice(b.input(INT8, (3, 8, 8, 4)), (1, 2, 2, 0), (2, 4, 4, 4))
    y = b.add("MAX_POOL2D", [part], kernel=(3, 3), stride=(1, 1), pad=(1, 1, 1, 1))
    mismatch = disagreement("slice-before-padding", b, [y], npu)
    sides = ["pad_top", "pad_left", "pad_bottom", "pad_right"]
    assert [values_of(mismatch.stream, side) for side in sides] == [[0], [0], [2], [2]]
    assert is_exact(patched(mismatch.stream, **dict.fromkeys(sides, lambda _: 1)), mismatch)


def test_u55_writes_a_rescale_to_the_wrong_batch_of_a_pad():
    b = Builder()
    narrow = b.rescale(b.input(INT32, SHAPE), INT8, 1121957208, 55)
    padding = constant([1, 0, 0, 0, 0, 0, 0, 0], DType.SHAPE)
    y = b.add("PAD", [narrow, padding, constant([7], INT8)], None, (2, *SHAPE[1:]))
    mismatch = disagreement("rescale-before-batch-pad", b, [y], Npu.U55_128)
    assert values_of(mismatch.stream, "ofm_base0")[0] == mismatch.stream.outputs[0].offset


def test_u55_writes_each_rescaled_piece_of_a_concatenation_to_the_start():
    b = Builder()
    joined = b.concat([b.input(INT32, SHAPE), b.input(INT32, SHAPE)], axis=1)
    y = b.rescale(joined, INT8, 1121957208, 55)
    mismatch = disagreement("rescale-loses-offset", b, [y], Npu.U55_128)
    start = mismatch.stream.outputs[0].offset
    bases = values_of(mismatch.stream, "ofm_base0")
    assert start in bases
    assert start + y.count // 2 not in bases


def test_each_piece_of_a_concatenation_takes_the_first_channels_scales():
    b = Builder()
    joined = b.concat([b.input(INT8, SHAPE), b.input(INT8, SHAPE)], axis=3)
    y = b.rescale(joined, INT8, [1 << 30] * 40, [30] * 20 + [31] * 20)
    mismatch = disagreement("channel-scales-restart", b, [y], Npu.U85_256)
    assert np.array_equal(mismatch.output, np.concatenate(mismatch.inputs, axis=3))


def test_u85_keeps_a_max_pools_clamp_after_a_rescale_to_int32():
    b = Builder()
    pooled = b.add("MAX_POOL2D", [b.input(INT16, SHAPE)], kernel=(3, 3), stride=(1, 1), pad=[1] * 4)
    mismatch = disagreement(
        "clamped-max-pool", b, [b.rescale(pooled, INT32, shift=27)], Npu.U85_256
    )
    assert is_exact(patched(mismatch.stream, activation=lambda word: word | 1 << 12), mismatch)


def test_u55_scratch_is_too_short_for_an_int64_argmax():
    mismatch = run_trial("tflite_argmax", 27)[0]
    assert explain(mismatch) == "short-scratch"
    assert is_exact(replace(mismatch.stream, scratch_size=4096), mismatch)


def test_vela_and_litert_round_a_near_tie_in_a_sigmoid_table_differently():
    b = ModelBuilder(np.random.default_rng(0))
    tie_at_20 = np.log(190.5 / 65.5) / 20  # 256 * sigmoid(20 * scale) is 190.5.
    b.inputs.append(b.tensor([1, 256], "int8", tie_at_20, 0))
    model = b.finish("LOGISTIC", b.inputs, b.tensor([1, 256], "int8", 2**-8, -128))
    every_value = np.arange(-128, 128, dtype=np.int8).reshape(1, 256)
    (mismatch,) = compare(model, settings_for(Npu.U55_128), [[every_value]])
    assert explain(mismatch) == "tflite-table"
    assert every_value[mismatch.output != mismatch.expected[0]].tolist() == [20]


def test_vela_takes_the_scale_of_a_tflite_product_in_float32():
    b = ModelBuilder(np.random.default_rng(0))
    scales = np.float32([0.000131, 0.000117, 0.000493])
    b.inputs += [b.tensor([1, 64, 64, 16], "int16", scale) for scale in scales[:2]]
    model = b.finish("MUL", b.inputs, b.tensor([1, 64, 64, 16], "int16", scales[2]), "Mul")
    (mismatch,) = compare(model, settings_for(Npu.U55_128), [b.sample()])
    fraction, exponent = np.frexp(float(scales[0]) * float(scales[1]) / float(scales[2]))
    in_float64 = (31 - int(exponent)) << 32 | round(fraction * 2**31)
    assert is_exact(patched(mismatch.stream, ofm_scale=lambda _: in_float64), mismatch)
