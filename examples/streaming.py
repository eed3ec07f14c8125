"""A streaming tone detector, whose filter history and level stay on the device between frames.

python examples/streaming.py [BOARD]
"""

import sys

import torch
from torch import Tensor, nn

import armsdk

FRAME = 32
TAPS = 33
TONE = 1 / 8  # Cycles a sample.


class ToneDetector(nn.Module):
    """Gives the smoothed level of one frequency: near 0 without the tone, near 0.6 with it."""

    history: Tensor
    level: Tensor

    def __init__(self) -> None:
        super().__init__()
        window = torch.hann_window(TAPS, periodic=False)
        taps = window * torch.cos(2 * torch.pi * TONE * torch.arange(TAPS)) * 2 / window.sum()
        self.band_pass = nn.Conv1d(1, 1, TAPS, bias=False)
        self.band_pass.weight.data = taps.view(1, 1, TAPS)
        self.register_buffer("history", torch.zeros(1, 1, TAPS - 1))
        self.register_buffer("level", torch.zeros(1, 1))

    def forward(self, frame: Tensor) -> Tensor:
        samples = torch.cat([self.history, frame], dim=2)
        level = 0.5 * self.level + 0.5 * self.band_pass(samples).abs().mean(dim=2)
        self.history.copy_(samples[..., FRAME:])
        self.level.copy_(level)
        return level


def recording(seed: int) -> list[Tensor]:
    """Twelve frames of noise, with the tone in the middle four."""
    time = torch.arange(12 * FRAME)
    signal = 0.1 * torch.randn(len(time), generator=torch.Generator().manual_seed(seed))
    signal += torch.sin(2 * torch.pi * TONE * time) * (time // (4 * FRAME) == 1)
    return list(signal.view(1, 1, -1).split(FRAME, dim=2))


def main(board: str = "corstone-320") -> int:
    frames = recording(seed=1)
    with armsdk.open_device(
        ToneDetector().eval(),
        board=board,
        inputs=frames,
        calibration=recording(seed=0),
        build_dir=f"armsdk-build/streaming-{board}",
    ) as device:
        armsdk.print_report(device.report)
        for index, frame in enumerate(frames):
            level = device.run(frame)[0].item()
            print(f"frame {index:2}: {level:.2f} {'#' * round(40 * level)}")
        device.reset()
        print(f"frame  0 again, after a reset: {device.run(frames[0])[0].item():.2f}")
        return device.report.exit_status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
