"""The sound and camera front ends, against their definitions and in firmware."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import armsdk
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Quantization
from armsdk.reference.compare import sqnr_db
from armsdk.spec.stages import Camera
from armsdk.stages import fft
from armsdk.stages.camera import Framing, as_rgb, encoded
from testkit.stage_programs import front_alone, run_on_simulator

CODES = Quantization(0.1, 3, -128, 127)
WIDE = Quantization(1e-3, 0, -32768, 32767)


def spec(*shape, dtype="float32", grid=None):
    return TensorSpec(shape, np.dtype(dtype), grid)


def chirp(length=4000):
    """Its bands span 60 dB."""
    time = np.arange(length) / 16000
    hiss = 1e-3 * np.sin(np.arange(length) ** 2.0)
    return np.rint(32767 * (0.5 * np.sin(2 * np.pi * (200 + 9000 * time) * time) + hiss)).astype(
        np.int16
    )


@pytest.mark.parametrize("points", [n for n in range(8, 1025, 8) if fft.radices(n)] + [4096])
def test_the_fft_of_each_size(points):
    x = np.random.default_rng(points).standard_normal((2, points), np.float32)
    real, imaginary = fft.transform(x / 2)
    np.testing.assert_allclose(
        real + 1j * imaginary, np.fft.rfft(x.astype(float)), atol=1e-6 * points**0.5
    )


# What the libraries themselves give for the chirp, in frame 5: the first, the 8th and the last.
THEIR_FIGURES = {
    ("tensorflow", "LogMel"): [-4.5926, -4.649, -2.566],
    ("tensorflow", "Mfcc"): [-20.4245, 2.5469, -0.4586],
    ("speech-commands", "Mfcc"): [-21.1309, 3.643, -0.4809],
    ("librosa", "LogMel"): [-57.1096, -45.1282, -54.312],
    ("librosa", "Mfcc"): [-260.4547, 0.2379, -6.6644],
    ("torchaudio", "LogMel"): [-47.9674, -34.6188, -27.2687],
    ("torchaudio", "Mfcc"): [-141.1301, -12.4989, -4.0569],
}


@pytest.mark.parametrize(("style", "kind"), THEIR_FIGURES)
def test_the_conventions(style, kind):
    settings = {"window": 480, "fft": 512, "hop": 160, "bands": 40}
    module = getattr(armsdk, kind)(
        style, **settings, **({"coefficients": 13} if kind == "Mfcc" else {})
    )
    features = module(torch.tensor(chirp()))
    frame = features[:, 5] if style in ("torchaudio", "librosa") else features[5]
    np.testing.assert_allclose(frame[[0, 7, -1]], THEIR_FIGURES[style, kind], atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("style", ["torchaudio", "librosa", "tensorflow", "speech-commands"])
@pytest.mark.parametrize(("window", "hop"), [(480, 160), (400, 160), (200, 400)])
def test_a_stream_gives_the_frames_of_the_whole_recording(style, window, hop):
    module, sound = (
        armsdk.Mfcc(style, window=window, fft=512, hop=hop, bands=40, coefficients=10),
        chirp(),
    )
    whole = module(torch.tensor(sound)).numpy()
    whole = whole if whole.shape[1] == 10 else whole.T
    front, _ = front_alone(spec(1, 4, 10), audio=module)
    streamed = front.last_input(list(sound.reshape(-1, 1, hop)))[0]
    assert (
        max(sqnr_db(streamed, whole[i : i + 4]) for i in range(len(whole) - 7, len(whole) - 3)) > 70
    )


@settings(max_examples=60)
@given(
    st.sampled_from(["rgb565", "rgb888", "yuv422", "grey"]),
    st.sampled_from(["crop", "letterbox", "stretch"]),
    st.lists(st.integers(1, 20), min_size=4, max_size=4),
    st.sampled_from([1, 3]),
)
def test_pixels_are_within_their_rounding(form, fit, sizes, channels):
    camera = f"{2 * sizes[0]}x{sizes[1] + 1},{form},{fit}"
    front, _ = front_alone(spec(1, channels, sizes[2] + 1, sizes[3] + 4), camera=camera)
    limits = np.iinfo(front.raw.dtype)
    frame = np.random.default_rng(sizes).integers(0, limits.max, front.raw.shape, front.raw.dtype)
    assert front.fault([frame]) is None


@pytest.mark.parametrize(("form", "levels"), [("rgb565", 5), ("rgb888", 0), ("yuv422", 2)])
def test_a_frame_is_resized_as_pytorch_would_its_picture(form, levels):
    rgb = np.random.default_rng(0).integers(0, 256, (12, 8, 3), np.uint8).repeat(2, 1)
    camera = Camera(width=16, height=12, format=form, fit="letterbox", swap_bytes=form != "rgb888")
    frame = encoded(camera, rgb)
    assert np.abs(as_rgb(camera, frame).astype(int) - rgb).max() <= levels
    resized = F.interpolate(
        torch.tensor(rgb).permute(2, 0, 1)[None].float(), (9, 12), mode="bilinear"
    )
    expected = F.pad(resized, (0, 0, 1, 2), value=114)[0].permute(1, 2, 0)
    np.testing.assert_allclose(
        Framing(camera, 12, 12, 3).as_on_device(frame), expected, atol=levels + 1.5
    )


def test_a_crop_takes_the_middle():
    frame = np.arange(24, dtype=np.uint8).reshape(4, 6)
    camera = Camera(width=6, height=4, format="grey", fit="crop")
    assert np.array_equal(Framing(camera, 4, 4, 1).as_on_device(frame)[..., 0], frame[:, 1:5])


FIRMWARE = [
    (
        spec(1, 9, 40, dtype="int8", grid=CODES),
        {"audio": "tensorflow,window=480,hop=160,bands=40,step=320"},
    ),
    (
        spec(1, 13, 7),
        {"audio": "mfcc,fft=240,hop=300,bands=20,coefficients=13", "mean": 3, "std": 9},
    ),
    (spec(1, 30, 37, 3, dtype="int8", grid=CODES), {"camera": "64x48,swap_bytes=true"}),
    (spec(1, 3, 50, 21), {"camera": "40x30,yuv422,bgr,letterbox", "mean": "0.1,0.2,0.3"}),
    (spec(1, 1, 20, 60, dtype="int16", grid=WIDE), {"camera": "33x25,rgb888,letterbox"}),
    (spec(1, 9, 9, 3, dtype="uint8"), {"camera": "5x4,grey,stretch"}),
]


@pytest.mark.parametrize(("model", "options"), FIRMWARE)
def test_the_firmware_gives_the_same_bits(model, options, tmp_path):
    front, program = front_alone(model, **options)
    limits, random = np.iinfo(front.raw.dtype), np.random.default_rng(0)
    given = list(random.integers(limits.min, limits.max, (4, *front.raw.shape), front.raw.dtype))
    results, _, _ = run_on_simulator(program, [(x,) for x in given], tmp_path)
    for count, (result,) in enumerate(results, 1):
        np.testing.assert_array_equal(result, front.last_input(given[:count]), strict=True)


def test_the_plain_c_gives_the_same_bits_under_the_sanitizers(host):
    cases, expected = [], []
    for model, options in FIRMWARE:
        front, program = front_alone(model, **options)
        (call,) = (x for x in program.kernels if x.operator == front.operator)
        source = call.inputs[0]
        values = np.random.default_rng(0).integers(0, 1 << 15, source.shape).astype(source.dtype)
        given = replace(source, buffer=replace(source.buffer, data=values.tobytes()))
        cases.append(SimpleNamespace(call=replace(call, arguments=(given, *call.arguments[1:]))))
        is_sound = "audio" in options
        expected.append(
            front.spectrum.as_on_device(values) if is_sound else front.last_input([values])
        )
    assert [outputs[0] for _, outputs in host.run(cases)] == [x.tobytes() for x in expected]
