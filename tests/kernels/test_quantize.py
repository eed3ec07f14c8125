"""The scalar (host) and Helium (simulator) conversions, bit for bit against PyTorch."""

import numpy as np
import pytest
import torch

from armsdk.generate.kernels import bind_kernel
from armsdk.memory.fusion import fuse_conversions
from armsdk.program.plan import KernelCall, Port, Program
from tests.kernels.cases import Case, Draw, constant, make_case, temporary
from tests.kernels.device import program_of, run_on_device, start
from tests.kernels.draw_elementwise import TYPE_CODES

pytestmark = pytest.mark.xdist_group("kernels")

QUANTIZE = "quantized_decomposed::quantize_per_tensor"
DEQUANTIZE = "quantized_decomposed::dequantize_per_tensor"
NHWC = (0, 2, 3, 1)
SETTINGS = [  # Type, scale, zero point, least code, greatest code.
    ("int8", 0.5, 0, -128, 127),
    ("int8", 0.25, -3, -127, 127),
    ("int8", 1 / 255, -128, -128, 127),
    ("int8", 0.0371, 127, -8, 7),
    ("int16", 2.0**-12, 1, -32768, 32767),
    ("int16", 3.3e-5, 0, -32767, 32767),
    ("int16", 2.0**-100, -77, -32768, 32767),
    ("int8", 2.0**-126, 5, -128, 127),  # Subnormal inputs matter here, so it is not for Helium.
    ("int8", 0.5, 20, 10, 30),
    ("uint8", 0.1, 128, 0, 255),
]


def hard_reals(draw, scale, zero_point, low, high):
    """Ties and their neighbours, both ends of the range, far beyond it, and random bits."""
    codes = np.r_[low - 2 : low + 6, -40:40, high - 6 : high + 3]
    ties = ((codes - zero_point + 0.5) * scale).astype(np.float32)
    far = np.float32([1000, 7e4, 2.0**31, 2.0**32, 3e38, np.inf, np.nan, 0, 1e-45, 1e-38])
    noise = draw.numpy.integers(0, 1 << 32, 200, np.uint32).view(np.float32)
    neighbours = [np.nextafter(ties, np.float32(towards)) for towards in (np.inf, -np.inf)]
    return draw.numpy.permutation(np.concatenate([ties, *neighbours, far, -far, noise]))


def conversions():
    """Each case, with what PyTorch's own operator gives."""
    draw = Draw(0)
    operators = torch.ops.quantized_decomposed
    for dtype, *settings in SETTINGS:
        reals = hard_reals(draw, *settings)
        limits = np.iinfo(dtype)
        codes = np.resize(np.linspace(limits.min, limits.max, 256).astype(dtype), reals.shape)
        torch_type = getattr(torch, dtype)
        # One NaN or huge value sends a whole tensor the slower way.
        tame = reals[np.abs(reals) < 2.0**30 * settings[0]]
        arguments = (constant(tame), *settings, TYPE_CODES[dtype])
        yield (
            Case(
                KernelCall(QUANTIZE, "out", arguments, (temporary(np.resize(codes, tame.shape)),))
            ),
            operators.quantize_per_tensor(torch.tensor(tame), *settings, torch_type),
        )
        for shape, order in [
            (reals.shape, None),
            *(((count,), None) for count in (1, 7, 16, 35)),
            ((2, 3, 7, 11), NHWC),
            ((2, 5, 6, 7), (0, 3, 1, 2)),
        ]:
            x, q = np.resize(reals, shape), np.resize(codes, shape)
            arguments = (*settings, TYPE_CODES[dtype])
            call = KernelCall(QUANTIZE, "out", (constant(x), *arguments), (temporary(q, order),))
            yield Case(call), operators.quantize_per_tensor(torch.tensor(x), *settings, torch_type)
            call = KernelCall(DEQUANTIZE, "out", (constant(q, order), *arguments), (temporary(x),))
            yield (
                Case(call),
                operators.dequantize_per_tensor(torch.tensor(q), *settings, torch_type),
            )


@pytest.mark.parametrize("where", ["host", "corstone-320"])
def test_bit_for_bit(host, tmp_path, where):
    cases, expected = zip(*conversions(), strict=True)
    if where == "host":
        results = [outputs for _, outputs in host.run(cases)]
    else:
        results = run_on_device(cases, tmp_path, where)
    for case, [actual], wanted in zip(cases, results, expected, strict=True):
        assert actual == case.call.outputs[0].to_bytes(wanted.numpy()), str(case)


@pytest.mark.parametrize("least", [-(2**31), 1 - 2**31])  # In float32 they are the same.
def test_int32_codes_saturate(host, least):
    reals = np.float32([np.inf, 3e9, -np.inf, -3e9, np.nan, 7])
    low, high = -(2**31), 2**31 - 1
    case = make_case(f"{QUANTIZE}.out", (reals, 1.0, 0, least, high, 3), [np.empty(6, np.int32)])
    [(_, [output])] = host.run([case])
    assert np.frombuffer(output, np.int32).tolist() == [high, high, low, low, 0, 7]
    assert case.expected()[0].tobytes() == output


def quantize_call(source, out):
    return KernelCall(QUANTIZE, "out", (source, 0.05, 3, -128, 127, 1), (out,))


def test_an_image_takes_under_one_and_a_half_instructions_an_element(tmp_path):
    image = Draw(1).finite(1, 3, 96, 96)
    source = temporary(image)
    call = quantize_call(source, temporary(image.astype(np.int8)))
    with start(program_of([call], [source]), tmp_path) as device:
        inference = device.infer([image.tobytes()])
    expected = Case(quantize_call(constant(image), call.outputs[0])).expected()
    assert inference.outputs == (expected[0].tobytes(),)
    assert inference.cpu_instructions < 1.4 * image.size


def test_plain_conversions_link_nothing_else():
    image = np.zeros((1, 3, 4, 4), np.float32)
    call = quantize_call(temporary(image, NHWC), temporary(image.astype(np.int8), NHWC))
    assert bind_kernel(call, "step").files == ("quantize.c", "quantize.h")


@pytest.fixture
def permute_then_quantize():
    image = Draw(2).finite(2, 3, 4, 5)
    permuted = temporary(image.transpose(NHWC))
    permute = KernelCall("aten::permute_copy", "out", (constant(image), (0, -2, 3, 1)), (permuted,))
    codes = temporary(image.transpose(NHWC).astype(np.int8))
    expected = Case(quantize_call(constant(image.transpose(NHWC)), codes)).expected()[0]
    steps = (permute, quantize_call(permuted, codes))
    return Program((), (Port(codes),), steps, None, None), expected


def test_a_permute_is_fused_into_the_quantize_after_it(host, permute_then_quantize):
    program, expected = permute_then_quantize
    [fused] = fuse_conversions(program).steps
    assert "quantize_transposed.c" in bind_kernel(fused, "step").files
    assert host.run([Case(fused)]) == [(0, [expected.tobytes()])]


def test_a_change_of_dimension_order_is_fused_into_the_dequantize_before_it(host):
    codes = Draw(3).array(["int8"], (1, 3, 4, 5))
    expected = (codes.astype(np.float32) - 3) * np.float32(0.05)
    reals, out = temporary(expected, NHWC), temporary(expected)
    steps = (
        KernelCall(DEQUANTIZE, "out", (constant(codes, NHWC), 0.05, 3, -128, 127, 1), (reals,)),
        KernelCall("dim_order_ops::_to_dim_order_copy", "out", (reals, False, None), (out,)),
    )
    [fused] = fuse_conversions(Program((), (Port(out),), steps, None, None)).steps
    assert host.run([Case(fused)]) == [(0, [expected.tobytes()])]


def test_a_result_that_something_else_needs_is_not_fused_away(permute_then_quantize):
    steps = permute_then_quantize[0].steps
    assert fuse_conversions(program_of(steps)).steps == steps
