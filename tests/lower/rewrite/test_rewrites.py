"""Each rewrite computes the same floats, and takes its operator off the CPU."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

import armsdk
from armsdk.lower.prepare import prepare_model
from armsdk.lower.rewrite import rewrite_for_npu
from testkit.faulty import FAULTS
from testkit.models import Elementwise, build_case, normal
from tests.lower.helpers import IMAGE, U55, U85, as_arrays, device_db, exported, lower_and_run

SIGNAL = (1, 4, 12)


def function(body):
    return lambda: Elementwise(body)


def assign_to_slice(x):
    y = x * 2
    y[:, 1:3] = x[:, :1]
    return y


def normalized(convolution):
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU())


EVERY_NPU = {
    "transposed_grouped": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, groups=2), IMAGE),
    "transposed_depthwise": (lambda: nn.ConvTranspose2d(4, 4, 4, 2, 1, 0, 4, False), IMAGE),
    "transposed_dilated": (lambda: nn.ConvTranspose2d(4, 2, 3, 2, dilation=2), IMAGE),
    "transposed_1d": (lambda: nn.ConvTranspose1d(4, 2, 8, 4, 2), SIGNAL),
    "same_even_kernel": (lambda: nn.Conv2d(4, 4, (4, 3), padding="same"), IMAGE),
    "same_1d": (lambda: nn.Conv1d(4, 4, 3, padding="same", dilation=2), SIGNAL),
    "bicubic": (lambda: nn.Upsample((5, 9), mode="bicubic"), IMAGE),
    "nearest_exact": (lambda: nn.Upsample(scale_factor=1.5, mode="nearest-exact"), IMAGE),
    "nearest_1d": (lambda: nn.Upsample(scale_factor=2), SIGNAL),
    "linear_1d": (lambda: nn.Upsample(17, mode="linear"), SIGNAL),
    "max_pool_1d": (lambda: nn.MaxPool1d(3, 2, 1), SIGNAL),
    "average_pool_1d": (lambda: nn.AvgPool1d(5), SIGNAL),
    "adaptive_average_1d": (lambda: nn.AdaptiveAvgPool1d(2), SIGNAL),
    "adaptive_max_1d": (lambda: nn.AdaptiveMaxPool1d(3), SIGNAL),
    "adaptive_max": (lambda: nn.AdaptiveMaxPool2d((4, 2)), IMAGE),
    "uneven_max": (lambda: nn.AdaptiveMaxPool2d((3, 4)), IMAGE),
    "uneven_max_1d": (lambda: nn.AdaptiveMaxPool1d(5), SIGNAL),
    "global_max": (lambda: nn.AdaptiveMaxPool2d(1), IMAGE),
    "mish": (nn.Mish, IMAGE),
    "confident_log_softmax": (function(lambda x: (x * 4).log_softmax(-1)), SIGNAL),
    "rrelu": (lambda: nn.Sequential(nn.RReLU(), nn.RReLU(0.1, 0.7, True)), IMAGE),
    "antialiased": (
        function(lambda x: F.interpolate(x, 3, mode="bilinear", antialias=True)),
        IMAGE,
    ),
    "softplus": (lambda: nn.Softplus(beta=2), IMAGE),
    "log_sigmoid": (nn.LogSigmoid, IMAGE),
    "log2_square": (function(lambda x: (x.square() + 1).log2()), IMAGE),
    "one_sided_clamps": (function(lambda x: x.clamp_min(-1).clamp_max(0.5)), IMAGE),
    "arithmetic_aliases": (
        function(lambda x: F.relu6(x.multiply(x).subtract(x.negative()).divide(2).clip(-1, 9))),
        IMAGE,
    ),
    "transpose_aliases": (
        function(lambda x: x.mT.swapaxes(1, 2).swapdims(1, 3)[0, 0].T * 2),
        IMAGE,
    ),
    "stacks": (function(lambda x: torch.vstack([torch.hstack([x, -x])] * 2).ravel()), IMAGE),
    "broadcast_to": (function(lambda x: x[:, :1].broadcast_to(IMAGE) + x), IMAGE),
    "cosine_similarity": (function(lambda x: F.cosine_similarity(x, x[:, :1] + 1, -1)), SIGNAL),
    "lerp": (function(lambda x: x.lerp(x.tanh(), 0.3).lerp(x * 2, x.sigmoid())), IMAGE),
    "addcmul": (function(lambda x: x.addcmul(x.tanh(), x.sigmoid(), value=-0.5)), IMAGE),
    "addcdiv": (function(lambda x: x.addcdiv(x, x.abs() + 2)), IMAGE),
    "diff": (function(lambda x: x.diff(2, 1, append=x[:, :1]).diff()), IMAGE),
    "tensor_split": (
        function(lambda x: torch.cat(x.tensor_split(5, 2)[2].tensor_split([1, -2], -1)[::-1], -1)),
        IMAGE,
    ),
    "scaled_rsub": (function(lambda x: torch.rsub(x, 2, alpha=3)), IMAGE),
    "negative_pad": (function(lambda x: F.pad(x.relu(), (2, -1, -3, 0), value=0.5)), IMAGE),
    "adaptive_average_unbatched": (lambda: nn.AdaptiveAvgPool2d((2, 3)), (4, 8, 6)),
    "gru_cell": (lambda: nn.GRUCell(12, 8), (2, 12)),
    "channel_shuffle": (lambda: nn.ChannelShuffle(2), IMAGE),
    "roll": (function(lambda x: x.roll((2, -3), (3, 2))), IMAGE),
    "roll_flat": (function(lambda x: x.roll(5)), IMAGE),
    "shape_of_another": (function(lambda x: x.narrow(1, -2, 1).expand_as(x).view_as(x) + x), IMAGE),
    "assign_to_slice": (function(assign_to_slice), IMAGE),
}
ONLY_U55 = {
    "transposed_stride_3": (lambda: normalized(nn.ConvTranspose2d(4, 2, 5, 3, 2)), IMAGE),
    "transposed_uneven": (lambda: nn.ConvTranspose2d(4, 2, 3, (4, 1), 1, (3, 0)), (2, 4, 3, 5)),
    "long_stride": (lambda: normalized(nn.Conv2d(4, 4, 3, 4, (3, 1), dilation=(2, 1))), IMAGE),
    "long_stride_depthwise": (lambda: nn.Conv2d(4, 4, 3, (5, 4), 1, groups=4), IMAGE),
    "long_stride_1d": (lambda: nn.Conv1d(4, 4, 8, 4, 2), SIGNAL),
    "long_stride_average": (lambda: nn.AvgPool2d(4, padding=1), IMAGE),
    "bilinear": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), IMAGE),
    "bilinear_corners": (lambda: nn.UpsamplingBilinear2d((5, 11)), IMAGE),
    "nearest_by_3": (lambda: nn.Upsample(scale_factor=3), IMAGE),
    "flip": (function(lambda x: x.flip(-1, 1)), IMAGE),
}
PRODUCTS = {
    "vector_times_matrix": (function(lambda x: x[0] @ x.T), (6, 12)),
    "vector_times_batch": (function(lambda x: x[0, 0] @ x.mT), (2, 6, 12)),
    "batch_times_vector": (function(lambda x: x @ x[0, 0]), (2, 6, 12)),
    "matrix_times_vector": (function(lambda x: x.mv(x[0])), (6, 12)),
    "vector_times_vector": (function(lambda x: x[0] @ x[0] + x[1].dot(x[1])), (2, 12)),
}
LAYERS = EVERY_NPU | ONLY_U55 | PRODUCTS


def rewritten(model, x):
    module = prepare_model(exported(model, [(x,)]))
    rewrite_for_npu(module, u55=True)
    return module


@pytest.mark.parametrize("name", LAYERS)
def test_same_function_wholly_on_u55(name, tmp_path):
    make, shape = LAYERS[name]
    model, samples, _ = build_case(make, normal(*shape))
    (x,) = samples[0]
    torch.testing.assert_close(rewritten(model, x)(x)[0], model(x), rtol=1e-4, atol=1e-5)
    assert lower_and_run(model, samples, tmp_path, U55, require_npu=True).sqnr_db > 27


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["int8", "a16w8"])
@pytest.mark.parametrize("board", [U55, U85])
@pytest.mark.parametrize("name", LAYERS)
def test_on_the_simulator(name, board, precision, tmp_path):
    make, shape = LAYERS[name]
    model, samples, _ = build_case(make, normal(*shape))
    report = armsdk.deploy_model(
        model,
        inputs=as_arrays(samples[:4]),
        calibration=as_arrays(samples),
        board=board,
        precision=precision,
        tune=False,
        build_dir=tmp_path,
    )
    on_cpu = ()
    if name in PRODUCTS and (board, precision) == (U55, "a16w8"):  # It has no 16-bit product.
        on_cpu = (
            "quantized_decomposed::dequantize_per_tensor",
            "aten::bmm" if name == "vector_times_batch" else "aten::mm",
            "quantized_decomposed::quantize_per_tensor",
        )
    assert (report.verdict, report.cpu_ops) == ("pass", on_cpu)
    assert device_db(report, model, samples[:4]) > 27


def test_bilinear_resize_by_a_fraction_on_a_u85(tmp_path):
    make = partial(nn.Upsample, scale_factor=1.5, mode="bilinear")
    model, samples, _ = build_case(make, normal(1, 3, 7, 9))
    assert lower_and_run(model, samples, tmp_path, U85, require_npu=True).sqnr_db > 30


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=40)
@given(pairs(1, 5), pairs(1, 6), pairs(0, 4), pairs(0, 5), pairs(1, 2), st.sampled_from([1, 2, 4]))
def test_transposed_convolution_of_any_geometry(kernel, stride, padding, extra, dilation, groups):
    extra = tuple(amount % step for amount, step in zip(extra, stride, strict=True))
    axes = zip((5, 4), kernel, stride, padding, dilation, strict=True)
    assume(all((size - 1) * s + (k - 1) * d >= 2 * p for size, k, s, p, d in axes))
    model, samples, _ = build_case(
        lambda: nn.ConvTranspose2d(4, 8, kernel, stride, padding, extra, groups, True, dilation),
        normal(2, 4, 5, 4),
    )
    (x,) = samples[0]
    torch.testing.assert_close(rewritten(model, x)(x)[0], model(x), rtol=1e-4, atol=1e-5)


def test_indices_that_are_used_keep_their_operator():
    model = Elementwise(lambda x: F.adaptive_max_pool2d(x, 2, return_indices=True))
    x = torch.arange(32.0).reshape(1, 2, 4, 4)
    torch.testing.assert_close(rewritten(model, x)(x), model(x))


def test_transposed_convolution_that_stock_leaves_on_the_cpu_deploys(tmp_path):
    fault = FAULTS["transposed_conv_stride_3"]
    model, calibration, _ = fault.case()
    report = armsdk.deploy_model(
        model,
        inputs=as_arrays(calibration),
        calibration=as_arrays(calibration),
        board=fault.board,
        min_sqnr=30,
        build_dir=tmp_path,
    )
    assert (report.verdict, report.delegates, report.cpu_ops) == ("pass", 1, ())
    assert report.outputs[0].max_steps == 0
