"""A spectrum that a layer computes is a front end, and an ordinary layer is none."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import armsdk
from armsdk.lower.graph.pins import float_reason, is_pinned_to_16_bits
from tests.lower.helpers import U85, Function, normal_samples, seeded
from tests.lower.rewrite.helpers import assert_same_floats, operators, quantized, rewritten, sqnr_of

ANGLES = torch.outer(torch.arange(33.0), torch.arange(64.0)) * 2 * math.pi / 64
BASIS = torch.cat([ANGLES.cos(), -ANGLES.sin()]) * torch.hann_window(64)
RANDOM = seeded(lambda: torch.randn(66, 64))
SMOOTH = F.avg_pool1d(seeded(lambda: torch.randn(66, 95)), 32, 1)
# Their loudness spans 40 dB.
WAVES = [(x * 10 ** (-i / 4),) for i, (x,) in enumerate(normal_samples((1, 256), count=8))]


def bands(x, weight, **arguments):
    return F.conv1d(x[:, None], weight[:, None], **{"stride": 32} | arguments)


def magnitude(m, x):
    z = bands(x, m.basis, padding=32)
    return m.head((z[:, :33] ** 2 + z[:, 33:] ** 2).sqrt())


def two_convolutions(m, x):
    real, imaginary = bands(x, m.basis[:33]), bands(x, m.basis[33:])
    return (real * real + imaginary * imaginary + 1e-6).log()


def as_an_image(m, x):
    z = F.conv2d(x[:, None, :, None], m.basis[:, None, :, None], stride=(32, 1))
    return (z.reshape(1, 2, 33, -1).norm(dim=1) + 1e-3).log10()


FRONT_ENDS = {
    "magnitude": magnitude,
    "two_convolutions": two_convolutions,
    "as_an_image": as_an_image,
    "linear": lambda m, x: F.linear(x.view(4, 64), m.basis).square().view(4, 2, 33).sum(1) ** 0.3,
    "product": lambda m, x: torch.hypot(*(x.view(4, 64) @ m.basis.T).chunk(2, 1)).log1p(),
    "envelopes": lambda m, x: (F.avg_pool1d(bands(x, m.basis, stride=1).abs(), 16) + 1e-4).log(),
}


def network(body, basis):
    return seeded(lambda: Function(body, basis=basis, head=nn.Conv1d(33, 4, 3)))


def pins(module):
    nodes = module.graph.nodes
    return any(map(is_pinned_to_16_bits, nodes)), any(map(float_reason, nodes))


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_the_transform_gets_16_bits_and_the_spectrum_stays_float(name):
    model = network(FRONT_ENDS[name], BASIS)
    module = rewritten(model, WAVES)
    assert pins(module) == (True, True)
    assert_same_floats(module, model, WAVES[:1], atol=1e-3)


@pytest.mark.parametrize("weights", [RANDOM, SMOOTH], ids=["random", "smooth"])
@pytest.mark.parametrize("name", ["magnitude", "linear"])
def test_other_weights_make_an_ordinary_layer(name, weights):
    assert pins(rewritten(network(FRONT_ENDS[name], weights), WAVES)) == (False, False)


def test_bands_that_are_only_rectified_are_an_ordinary_layer():
    model = network(lambda m, x: m.head(bands(x, m.basis[:33]).relu()) ** 2, BASIS)
    assert pins(rewritten(model, WAVES)) == (False, False)


def test_the_quietest_sound_keeps_its_bands():
    model = network(magnitude, BASIS)
    nn.init.zeros_(model.head.bias)
    module = quantized(model, WAVES, tune=False, precision="int8")
    assert operators(module).count("conv1d") == 1  # The transform works on frames.
    assert sqnr_of(module, model, WAVES[-1:]) > 30


def test_a_denoiser_keeps_the_quiet_bands_of_the_spectrum_that_it_masks():
    def denoise(m, x):
        sizes = (x[..., 0] ** 2 + x[..., 1] ** 2 + 1e-12).sqrt()
        return x * m.head(sizes).sigmoid()[..., None]

    model = seeded(lambda: Function(denoise, head=nn.Linear(33, 33)))
    noise = enumerate(normal_samples((1, 33, 2), count=8))
    spectra = [(x * 10 ** (-i * 0.7),) for i, (x,) in noise]
    assert sqnr_of(quantized(model, spectra, tune=False), model, spectra[-1:]) > 30


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "least_db"), [("int8", 20), ("a16w8", 30)])
def test_silero(precision, least_db, field, tmp_path):
    folder = field / "silero_vad_16k"
    data = {name: folder / f"{name}.npz" for name in ("calibration", "inputs")}
    options = {"board": U85, "precision": precision, "tune": True, "build_dir": tmp_path}
    report = armsdk.deploy_model(folder / "model.onnx", **data, **options)
    assert {check.result for check in report.checks} == {"holds"}
    assert min(output.sqnr_db for output in report.outputs) > least_db
