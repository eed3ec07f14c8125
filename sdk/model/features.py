"""Log-mel and MFCC features as PyTorch modules, to train with and then to deploy."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from armsdk.spec.stages import Audio, read_stage
from armsdk.stages.conventions import Features
from armsdk.stages.fronts import FULL_SCALE
from armsdk.stages.spectrum import Measure


class LogMel(nn.Module):
    """Takes int16 samples, or floats from -1 to 1, along the last axis.

    The settings are those of `--audio`. Give the module itself as `audio=`, and the firmware
    streams the same features.
    """

    _FEATURES: ClassVar[str] = "log-mel"
    window: Tensor
    bank: Tensor
    dct: Tensor | None

    def __init__(self, style: str = "torchaudio", **settings: Any) -> None:
        super().__init__()
        given = {**settings, "style": style, "features": self._FEATURES}
        self.settings = read_stage(Audio, type(self).__name__, given)
        self._features = Features(self.settings)
        for name in ("window", "bank", "dct"):
            values = getattr(self._features.spectrum, name)
            tensor = None if values is None else torch.tensor(values, dtype=torch.float32)
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        features, spectrum = self._features, self._features.spectrum
        x = samples if samples.is_floating_point() else samples.float() / FULL_SCALE
        if features.is_centred:
            mode = "reflect" if self.settings.style == "torchaudio" else "constant"
            x = F.pad(x.unsqueeze(-2), [spectrum.points // 2] * 2, mode).squeeze(-2)
        if not features.is_tensorflow and (spare := spectrum.points - len(self.window)):
            x = x[..., features.lead : features.lead - spare]
        frames = x.unfold(-1, len(self.window), spectrum.hop) * self.window
        y = torch.fft.rfft(frames, spectrum.points).abs()
        y = (y.square() if spectrum.measure is Measure.POWER else y) @ self.bank.T
        offset, floor = spectrum.log or (0, 0)
        y = (y + offset if offset else y.clamp(min=floor)).log() * spectrum.gain
        result: Tensor = y if self.dct is None else y @ self.dct.T
        return result if features.is_tensorflow else result.transpose(-1, -2)


class Mfcc(LogMel):
    """The cosine transform of `LogMel`'s features."""

    _FEATURES = "mfcc"
