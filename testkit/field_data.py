"""Data that suits each model file of `../shared/field`, made from the real data beside it."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from PIL import Image

from armsdk.program.plan import Array, Sample

_FRAME = 512
_EVALUATED = 8

# The size of a model's images, the gain and shift of their bytes, and whether channels come last.
_IMAGES = {
    "mediapipe_face_fp16": ((128, 128), 1 / 127.5, -1, True),
    "resnet_float": ((32, 32), 1, 0, True),
    "ultraface": ((240, 320), 1 / 128, -127 / 128, False),
    "yunet": ((320, 320), 1, 0, False),
}


def _emza_priors() -> Array:
    """Those of Ultra-Light-Fast-Generic-Face-Detector, for 160 x 120."""
    levels = (8, (10, 16, 24)), (16, (32, 48)), (32, (64, 96)), (64, (128, 192, 256))
    priors = [
        ((column + 0.5) / columns, (row + 0.5) / rows, size / 160, size / 120)
        for stride, sizes in levels
        for rows, columns in [(-(-120 // stride), -(-160 // stride))]
        for row, column, size in itertools.product(range(rows), range(columns), sizes)
    ]
    return np.clip(priors, 0, 1)


_CAMERA = "320x240,rgb565"
# Face detectors, by their paths in `../shared`, with the options that suit each.
DETECTORS: dict[str, tuple[str, dict[str, Any]]] = {
    "yolo-fastest": (
        "measured/models/yolo-fastest_192_face_v4.tflite",
        {"camera": _CAMERA, "detect": "yolov3,anchors=14,26,19,37,28,55,38,77,47,97,61,126"},
    ),
    "emza_ssd": (
        "field/emza_ssd/model.tflite",
        {"camera": _CAMERA, "detect": "ssd", "anchors": _emza_priors()},
    ),
    "ultraface": (
        "field/ultraface/model.onnx",
        {"camera": _CAMERA, "detect": "ssd", "scale": 1, "mean": 127, "std": 128},
    ),
    "yunet": (
        "field/yunet/model.onnx",
        {"camera": f"{_CAMERA},bgr", "detect": "yunet", "scale": 1},
    ),
    "blazeface": (
        "field/mediapipe_face_fp16/model.tflite",
        {"camera": _CAMERA, "detect": "blazeface", "scale": "1/127.5", "mean": 1},
    ),
}


def portraits(shared: Path) -> tuple[list[Image.Image], list[Image.Image]]:
    """Photographs to calibrate on, and others that show people."""
    photos = np.load(shared / "trained" / "photos.npz")
    sets = photos["calibration"][:32], photos["test"][photos["test_labels"] == 1][:24]
    first, second = ([Image.fromarray(x.transpose(1, 2, 0)) for x in part] for part in sets)
    return first, second


def data_for(folder: Path) -> dict[str, object]:
    """Options of `deploy_model`. A quantized file needs none."""
    name, speech = folder.name, folder.parent / "silero_vad_16k"
    if name.startswith("silero"):
        files = {key: speech / f"{key}.npz" for key in ("calibration", "inputs")}
        return {**files, "sample_rate": 16000}
    if name in _IMAGES:
        samples = _photos(folder, *_IMAGES[name])
    elif name == "onnx_mnist":
        samples = [(x.mean(1, keepdims=True),) for (x,) in _photos(folder, (28, 28), 1, 0, False)]
    elif name == "hello_world_float":
        samples = [(x,) for x in np.random.default_rng(0).uniform(0, 6.28, (72, 1, 1)).astype("f")]
    elif name in ("dtln_onnx", "gtcrn"):
        samples = _denoised(folder / "model.onnx", np.load(speech / "calibration.npz")["input_0"])
    else:
        return {}
    step = len(samples) // _EVALUATED
    calibration = [sample for index, sample in enumerate(samples, 1) if index % step]
    return {"calibration": calibration, "inputs": samples[step - 1 :: step]}


def _photos(
    folder: Path, size: tuple[int, int], gain: float, shift: float, is_nhwc: bool
) -> list[Sample]:
    photos = np.load(folder.parents[1] / "trained" / "photos.npz")["calibration"][:40]
    images = F.interpolate(torch.tensor(photos).float(), size, mode="bilinear") * gain + shift
    return [(x[None].numpy(),) for x in (images.permute(0, 2, 3, 1) if is_nhwc else images)]


def _denoised(path: Path, frames: Array) -> list[Sample]:
    """The spectrum of each frame, with the state that the model itself has reached."""
    session = onnxruntime.InferenceSession(path)
    first, *kept = session.get_inputs()
    state = [np.zeros(port.shape, np.float32) for port in kept]
    samples: list[Sample] = []
    for frame in frames[:72, 0, -_FRAME:]:
        spectrum = np.fft.rfft(frame * np.hanning(_FRAME) ** 0.5)
        parts = (
            np.stack([spectrum.real, spectrum.imag], 1) if len(first.shape) > 3 else abs(spectrum)
        )
        samples.append((parts.reshape(first.shape).astype(np.float32), *state))
        names = (port.name for port in (first, *kept))
        _, *state = session.run(None, dict(zip(names, samples[-1], strict=True)))
    return samples
