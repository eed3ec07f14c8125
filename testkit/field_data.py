"""Data that suits each model file of `../shared/field`, made from the real data beside it."""

from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F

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
