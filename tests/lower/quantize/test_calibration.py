import pytest
import torch
from torch import nn

import armsdk
from armsdk.lower.quantize.observers import Int8Observer
from armsdk.lower.quantize.precision import CONFIGS
from testkit.models import CASES, Elementwise, build_case, normal, uniform
from tests.lower.quantize.helpers import deploy, every_board, every_precision


def observed_range(batches):
    spec = CONFIGS["a16w8"].input_activation
    observer = spec.observer_or_fake_quant_ctr(
        dtype=spec.dtype, qscheme=spec.qscheme, quant_min=spec.quant_min, quant_max=spec.quant_max
    )
    for batch in batches:
        observer(batch)
    return float(observer.calculate_qparams()[0]) * spec.quant_max


def test_bounded_data_gets_almost_all_of_the_16_bits():
    torch.manual_seed(0)
    assert 1e-3 < observed_range(torch.rand(4, 4096) * 1e-3) < 1.05e-3


def test_data_with_a_tail_gets_room_for_a_hundred_times_as_many_samples():
    torch.manual_seed(0)
    data = torch.randn(1600, 1024)
    assert data.abs().max() < observed_range(data[:16]) <= 2 * data[:16].abs().max()


def test_the_infinities_of_a_mask_are_left_out():
    assert 3 < observed_range([torch.tensor([-torch.inf, 3.0])]) <= 6.001


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.randn(60_000),
        lambda: torch.randn(15_000).exp(),
        lambda: torch.randn(15_000).relu(),
        lambda: -torch.randn(600_000).abs(),
        lambda: torch.rand(3000) * 255,
        lambda: torch.cat([torch.randn(120), torch.tensor([-torch.inf] * 3)]),
    ],
)
def test_no_other_int8_range_is_clearly_more_accurate(draw):
    torch.manual_seed(0)
    values, observer = draw(), Int8Observer(dtype=torch.int8)
    for sample in values.chunk(3):
        observer(sample)
    values = values[values.isfinite()]

    def noise(scale, zero_point):
        rounded = torch.fake_quantize_per_tensor_affine(values, scale, zero_point, -128, 127)
        return float((rounded - values).square().sum())

    scale, zero_point = observer.calculate_qparams()
    others = [noise(float(scale) * factor, int(zero_point)) for factor in (0.5, 0.8, 1.25, 2)]
    assert noise(float(scale), int(zero_point)) < 1.05 * min(others)


@pytest.mark.parametrize("exponent", [0, 38, 39, 40, 44, 50, 100, 126])
def test_the_int8_range_covers_data_of_any_size(exponent):
    torch.manual_seed(0)
    observer, bound = Int8Observer(), 2.0**exponent
    for batch in torch.rand(4, 4096) * 2 - 1:
        observer(batch * bound)
    scale, zero_point = observer.calculate_qparams()
    assert float(scale) == pytest.approx(2 * bound / 255, rel=0.01)
    assert int(zero_point) in (127, 128)


@every_precision
def test_huge_values_keep_their_bits(precision, tmp_path):
    case = build_case(lambda: Elementwise(lambda x: 0.25 - x), uniform(1, 256, bound=1e31))
    sqnr_db = deploy(*case, tmp_path, precision=precision).report.outputs[0].sqnr_db
    assert sqnr_db > {"int8": 40, "a16w8": 85}[precision]


def test_small_values_keep_their_16_bits(tmp_path):
    case = build_case(lambda: Elementwise(lambda x: x * 1e-4), uniform(1, 256, bound=0.1))
    assert deploy(*case, tmp_path, precision="a16w8").report.outputs[0].sqnr_db > 85


@every_precision
@pytest.mark.parametrize("layer", [nn.Conv2d, nn.ConvTranspose2d])
def test_a_bias_far_above_the_products_does_not_overflow(layer, precision, tmp_path):
    model, calibration, inputs = build_case(lambda: layer(4, 3, 1), normal(1, 4, 5, 5, std=1e-3))
    with torch.no_grad():
        model.weight /= 1000
        model.bias.copy_(torch.tensor([50.0, -30.0, 0.0]))
    report = deploy(model, calibration, inputs, tmp_path, precision=precision).report
    step = 80 / {"int8": 255, "a16w8": 65535}[precision]
    for sample, (output,) in zip(inputs, report.device_outputs, strict=True):
        assert abs(model(*sample).detach().numpy() - output).max() <= 1.5 * step


@every_board
def test_a_layer_that_calibration_saw_only_as_zeros_does_not_overflow(board, tmp_path):
    model = Elementwise(lambda x: x[:32] - x[32:])
    inputs = [(torch.linspace(-1, 1, 64),)]
    deployed = deploy(model, [(torch.ones(64),)], inputs, tmp_path, board=board, precision="a16w8")
    assert deployed.errors_in_steps().max() <= 1


def test_no_codes_are_spent_on_what_a_relu_cuts_off(tmp_path):
    case = build_case(lambda: Elementwise(lambda x: (x + x.flip(1)).relu()), normal(1, 256))
    deployed = deploy(*case, tmp_path)
    assert deployed.program.outputs[0].quantization.zero_point == -128
    assert deployed.errors_in_steps().max() <= 0.51


@every_precision
def test_nan_in_a_layer_is_refused_by_name(precision, tmp_path):
    model = nn.Sequential(nn.Tanh(), Elementwise(torch.log)).eval()
    with pytest.raises(armsdk.InputError, match=r"aten::log in 1 .* gives NaN"):
        armsdk.lower_model(model, inputs=(-torch.ones(4),), precision=precision, build_dir=tmp_path)


@pytest.mark.slow
def test_the_unet_reaches_what_its_8_bit_weights_allow(tmp_path):
    model, calibration, inputs = CASES["group_norm_unet"]()
    report = deploy(model, calibration, inputs, tmp_path, precision="a16w8").report
    assert report.outputs[0].sqnr_db >= 39
