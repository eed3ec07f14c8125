"""Fourier transforms, complex arithmetic and the audio front ends that are made of them."""

import math

import pytest
import torch
from torch import fft, nn

import armsdk
from armsdk.errors import InputError
from armsdk.lower.graph.kinds import COPIES, kind
from tests.lower.helpers import U55, U85, Function, lower_and_run, normal_samples, seeded
from tests.lower.rewrite.helpers import assert_same_floats, rewritten

aten = torch.ops.aten

SAMPLES = normal_samples((2, 100), count=1)
WINDOW = torch.hann_window(32)
MEL = (1 - (torch.arange(17.0) - torch.linspace(2, 14, 5)[:, None]).abs() / 3).clamp(min=0)
# Their loudness spans 40 dB.
WAVES = [(x * 10 ** (-i / 8),) for i, (x,) in enumerate(normal_samples((1, 256), count=16))]


def stft(x, hop=16, **arguments):
    return torch.stft(x, 32, hop, **{"window": WINDOW, "return_complex": True, **arguments})


def enhanced(x):
    z = stft(x, 8)
    return torch.istft(z * z.abs().sigmoid(), 32, 8, window=WINDOW, length=x.shape[-1])


def log_mel(x):
    """As torchaudio writes it."""
    z = stft(x.reshape(-1, x.shape[-1]))
    power = z.reshape(x.shape[:-1] + z.shape[-2:]).abs().pow(2.0)
    return 10 * (power.transpose(-1, -2) @ MEL.T).transpose(-1, -2).clamp(min=1e-10).log10()


def written_out(x):
    angle = torch.outer(torch.arange(32.0), torch.arange(17.0)) * 2 * math.pi / 32
    frames = x.unfold(-1, 32, 16) * WINDOW
    return (((frames @ angle.cos()) ** 2 + (frames @ angle.sin()) ** 2) @ MEL.T + 1e-6).log()


FUNCTIONS = {
    "magnitude": lambda x: stft(x).abs(),
    "uneven_hop": lambda x: torch.view_as_real(stft(x[0], 13, center=False, normalized=True)),
    "tiny_hop": lambda x: stft(x, 1, onesided=False).imag,
    "short_window": lambda x: stft(x, 40, win_length=19, window=WINDOW[5:24])[..., :-1].real,
    "as_pairs": lambda x: stft(x, return_complex=False).pow(2).sum(-1),
    "log_mel": lambda x: log_mel(x[None]),
    "written_out": written_out,
    "rfft_of_frames": lambda x: fft.rfft(x.unfold(1, 20, 7), 32).abs().square(),
    "along_rows": lambda x: fft.fft(x, dim=0, norm="ortho").real,
    "two_axes": lambda x: fft.fft2(x).real + fft.irfft2(fft.rfftn(x) * (1 + 2j), x.shape),
    "correlation": lambda x: fft.irfft(fft.rfft(x[0]) * fft.rfft(x[1]).conj()),
    "quotient": lambda x: torch.view_as_real((fft.ifft(x[0]) - x[1]) / (fft.ifft(x[1]) + 3)),
    "polar": lambda x: (torch.polar(x[0].abs(), x[1]) + torch.exp(1j * x[0])).angle().cos(),
    "core_operators": lambda x: aten._fft_c2r(
        aten._fft_c2c(aten._fft_r2c(x, [0, 1], 1, True), [0], 2, False), [1], 2, 100
    ),
    "inverse": enhanced,
    "in_place": lambda x: stft(x).abs().add_(1).log_(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_same_floats_without_a_complex_tensor(name):
    model = Function(lambda self, x: FUNCTIONS[name](x))
    module = rewritten(model, SAMPLES)
    values = [node.meta.get("val") for node in module.graph.nodes]
    assert not any(torch.is_tensor(value) and value.is_complex() for value in values)
    assert_same_floats(module, model, SAMPLES, atol=1e-4)


LONG = torch.hann_window(200)
BANK = (1 - (torch.arange(101.0) - torch.linspace(8, 90, 10)[:, None]).abs() / 9).clamp(min=0)
COSINES = torch.cos(math.pi / 10 * torch.outer(torch.arange(10) + 0.5, torch.arange(4.0)))


def long_stft(x, **arguments):
    return torch.stft(x, 200, 80, **{"window": LONG, "return_complex": True, **arguments})


def power_of_parts(x):
    z = long_stft(x, normalized=True)
    return BANK @ (z.real**2 + z.imag.square())


# Each with what is left to other operators of the CPU or the NPU, apart from moves.
FUSED = {
    "torchaudio": (
        lambda x: 10 * (long_stft(x).abs().pow(2.0).mT @ BANK.T).mT.clamp(min=1e-10).log10(),
        set(),
    ),
    "whisper": (
        lambda x: ((BANK @ long_stft(x[0])[..., :-1].abs() ** 2).clamp(min=1e-10).log10() + 4) / 4,
        set(),
    ),
    "mfcc": (
        lambda x: (
            (
                (fft.rfft(x.unfold(-1, 150, 50) * LONG[:150], 200).abs() @ BANK.T + 1e-6).log()
                @ COSINES
                - COSINES[0]
            )
            / 3
        ),
        set(),
    ),
    "parts": (power_of_parts, set()),
    "pairs": (
        lambda x: (
            long_stft(x, return_complex=False, center=False).pow(2).sum(-1).sqrt()[:, 1:].log1p()
        ),
        set(),
    ),
    "short_window": (
        lambda x: (long_stft(x, win_length=99, window=LONG[:99]).abs() * 3 + 1e-3).log2(),
        set(),
    ),
    "module": (
        armsdk.Mfcc("librosa", fft=200, window=160, bands=20).forward,
        set(),
    ),
    "complex": (lambda x: (long_stft(x, normalized=True) * 2).imag, {"mul"}),
    "layer": (lambda x: fft.rfft(x[:, :200]).abs().log() @ (BANK.T - 0.1), {"linear"}),
    "top_db": (
        lambda x: (lambda y: y.maximum(y.amax() - 8))(long_stft(x).abs().log()),
        {"maximum", "sub"},
    ),
}


@pytest.mark.parametrize("name", FUSED)
def test_what_follows_an_fft_is_fused_with_it(name):
    function, left = FUSED[name]
    model, samples = Function(lambda self, x: function(x)), normal_samples((2, 500), count=1)
    module = rewritten(model, samples)
    assert_same_floats(module, model, samples, atol=1e-3)
    assert set(map(kind, module.graph.nodes)) - COPIES - {
        "pad",
        "placeholder",
        "get_attr",
        "output",
    } == {"features", *left}


@pytest.mark.parametrize("name", ["whisper", "complex"])
def test_a_pure_tone_raises_no_alarm_and_the_pte_is_standard(name, tmp_path):
    """Its far bands hold nothing but the rounding of the FFT."""
    from executorch.runtime import Runtime

    model = Function(lambda self, x: FUSED[name][0](x))
    tones = [(torch.sin(torch.arange(500) * pitch)[None],) for pitch in (0.3, math.pi / 4)]
    outcome = lower_and_run(model, tones, tmp_path)
    assert "spectrum" in outcome.steps
    (noise,) = normal_samples((1, 500), count=1)
    if name == "whisper":
        (theirs,) = (
            Runtime.get().load_program(outcome.lowered.pte).load_method("forward").execute(noise)
        )
        torch.testing.assert_close(theirs, model(*noise), atol=1e-4, rtol=0)


def test_samples_to_classes_on_the_device(tmp_path):
    model = seeded(lambda: nn.Sequential(armsdk.LogMel(bands=20), nn.Flatten(), nn.Linear(80, 8)))
    sounds = [
        ((x * 9000 * 0.8**i).short(),) for i, (x,) in enumerate(normal_samples((1, 600), count=8))
    ]
    report = armsdk.deploy_model(
        model, inputs=sounds, calibration=sounds, max_steps=0, build_dir=tmp_path
    )
    assert (report.verdict, report.delegates) == ("pass", 1)
    assert "armsdk::spectrum" in report.cpu_ops
    assert sum(report.weight_bytes.values()) < 8000


def test_log_mel_of_loud_and_quiet_sounds(tmp_path):
    outcome = lower_and_run(Function(lambda self, x: log_mel(x)), WAVES, tmp_path)
    assert outcome.sqnr_db > 40
    assert "npu" in outcome.steps
    assert "--module-precision" in outcome.lowered.cpu_operators[-1].reason


@pytest.mark.slow
@pytest.mark.parametrize("board", [U55, U85])
@pytest.mark.parametrize("function", [log_mel, written_out, enhanced])
def test_front_end_of_a_network(function, board, tmp_path):
    def forward(self, x):
        return self.head(function(x).flatten(1)[:, :64])

    model = seeded(lambda: Function(forward, head=nn.Linear(64, 8)))
    assert lower_and_run(model, WAVES, tmp_path, board).sqnr_db > 25


@pytest.mark.slow
def test_front_end_wholly_on_the_npu(tmp_path):
    model = Function(lambda self, x: written_out(x))
    options = {"module_precision": (("", "a16w8"),), "require_npu": True}
    outcome = lower_and_run(model, WAVES[:2], tmp_path, **options)
    assert outcome.sqnr_db > 10
    assert any("spectrum in 16 bits" in note for note in outcome.lowered.notes)


def test_loud_spectrum_on_the_npu_does_not_overflow(tmp_path):
    """Its logarithm rises by more than half of all codes between the first two knots."""
    model = Function(lambda self, x: (stft(x).abs().pow(2).mT @ MEL.T + 1e-6).log())
    options = {"module_precision": (("", "a16w8"),), "require_npu": True, "tune": False}
    waves = [(x * 100,) for (x,) in (WAVES[0], WAVES[-1])]
    outcome = lower_and_run(model, waves, tmp_path, **options)
    assert any("spectrum in 16 bits" in note for note in outcome.lowered.notes)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (stft, r"returns a complex tensor .*helpers.py:\d+.*view_as_real"),
        (lambda x: stft(x).sqrt().real, r"aten::sqrt \(helpers.py:\d+\).*\.real and \.imag"),
        (lambda x: fft.rfft(x, 8192).real, r"aten::fft_rfft .* more than 4,096 points"),
    ],
)
def test_what_stays_complex_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        rewritten(Function(lambda self, x: function(x)), SAMPLES)
