"""From a microphone's samples to a keyword: python examples/wake_word.py [BOARD]

Two whistles stand in for words, so that it needs no recordings. It trains on armsdk.LogMel, and the
firmware streams the same features. wake_word/main.c is the application.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from own_firmware import build_and_run
from torch import nn

import armsdk

CLASSES = ["quiet", "up", "down"]
RATE, LENGTH = 16000, 8000
FEATURES = armsdk.LogMel("tensorflow", window=480, hop=160, bands=40, low=20, high=7600, step=1600)


def recordings(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Half a second of int16 samples each, and their classes."""

    def draw(low: float, high: float) -> torch.Tensor:
        return torch.empty(count, 1).uniform_(low, high)

    labels = torch.randint(len(CLASSES), (count,))
    progress = (torch.arange(LENGTH) / RATE - draw(0, 0.2)) / draw(0.2, 0.3)
    rise = torch.where(labels[:, None] == 1, progress, 1 - progress)
    pitch = draw(400, 900) + draw(800, 1600) * rise.clamp(0, 1)
    is_heard = (progress > 0) & (progress < 1) & (labels[:, None] > 0)
    whistle = torch.sin(2 * torch.pi * pitch.cumsum(1) / RATE) * is_heard * draw(0.05, 0.5)
    return (32767 * (whistle + torch.randn(count, LENGTH) * draw(0.002, 0.03))).short(), labels


def train() -> nn.Module:
    model = nn.Sequential(
        nn.BatchNorm2d(1),
        nn.Conv2d(1, 16, 5, 2),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, 2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, len(CLASSES)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(250):
        samples, labels = recordings(32)
        loss = nn.functional.cross_entropy(
            model(FEATURES(samples[:, None])), labels, label_smoothing=0.05
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.eval()


def main(board: str = "corstone-320") -> int:
    torch.manual_seed(0)
    work = Path("armsdk-build", "wake_word")
    work.mkdir(parents=True, exist_ok=True)
    model, (samples, labels) = train(), recordings(24)
    torch.export.save(
        torch.export.export(model, (FEATURES(samples[:1, None]),)), work / "model.pt2"
    )
    np.save(work / "calibration.npy", recordings(32)[0])

    report = armsdk.deploy_model(
        work / "model.pt2",
        board=board,
        audio=FEATURES,
        calibration=work / "calibration.npy",
        inputs=samples,
        labels=labels,
        build_dir=work / "checked",
    )
    armsdk.print_report(report)
    return report.exit_status or build_and_run(Path(__file__).with_suffix(""), work, board)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
