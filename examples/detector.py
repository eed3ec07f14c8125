"""From an RGB565 frame to boxes: python examples/detector.py [BOARD]

It trains a small detector with a YOLOv8-style head on drawn shapes, so that it needs no pictures.
detector/main.c is the application.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from own_firmware import build_and_run
from torch import nn

import armsdk

CAMERA, DETECT = "160x120,rgb565", "yolov8,threshold=0.5"
WIDTH, HEIGHT, STRIDE = 64, 48, 8  # Of the model's input.


def scenes(count: int, zoom: float = 1) -> tuple[torch.Tensor, torch.Tensor]:
    """Pictures with a red disc and a blue square on a noisy ground, and their centres and sizes."""
    rows, columns = torch.arange(HEIGHT * zoom) / zoom, torch.arange(WIDTH * zoom) / zoom
    pictures = (
        0.3 + 0.4 * torch.rand(count, 1, 1, 1) + 0.1 * torch.rand(count, 3, len(rows), len(columns))
    )
    boxes = torch.rand(count, 2, 3) * torch.tensor([WIDTH - 16, HEIGHT - 16, 10]) + torch.tensor(
        [8, 8, 8]
    )
    for label, colour in enumerate(torch.tensor([[0.9, 0.1, 0.1], [0.1, 0.2, 0.9]])):
        x, y, size = boxes[:, label, :, None, None].unbind(1)
        across, down = (columns + 0.5 / zoom - x).abs(), (rows[:, None] + 0.5 / zoom - y).abs()
        distance = across.maximum(down) if label else across.hypot(down)
        pictures = pictures.lerp(
            colour[:, None, None], ((size / 2 - distance) * zoom + 0.5).clamp(0, 1)[:, None]
        )
    return pictures, boxes[..., [0, 1, 2, 2]]


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = (3, 8, 2), (8, 16, 2), (16, 32, 2), (32, 32, 1)
        layers = [
            x
            for a, b, step in sizes
            for x in (nn.Conv2d(a, b, 3, step, 1), nn.BatchNorm2d(b), nn.ReLU())
        ]
        self.body, self.boxes, self.scores = (
            nn.Sequential(*layers),
            nn.Conv2d(32, 4, 1),
            nn.Conv2d(32, 2, 1),
        )
        y, x = torch.meshgrid(
            *(torch.arange(STRIDE / 2, n, STRIDE) for n in (HEIGHT, WIDTH)), indexing="ij"
        )
        self.priors = nn.Buffer(torch.stack([x, y, 0 * x + 12, 0 * x + 12]).flatten(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.body(x)
        boxes = self.boxes(features).flatten(2) * STRIDE + self.priors
        return torch.cat([boxes, self.scores(features).flatten(2).sigmoid()], 1)


def train() -> nn.Module:
    model, steps = Detector(), 400
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for _ in range(steps):
        pictures, boxes = scenes(16)
        found, scores = model(pictures).split([4, 2], 1)
        is_near = ((boxes[..., :2, None] - model.priors[:2]).abs() < 0.75 * STRIDE).all(2).float()
        misses = (found[:, None] - boxes[..., None]).abs().mean(2)
        loss = (
            10 * F.binary_cross_entropy(scores, is_near)
            + (misses * is_near).sum() / is_near.sum() / 4
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def frames(count: int) -> np.ndarray:
    red, green, blue = (scenes(count, 2.5)[0] * 255).int().unbind(1)
    return (red >> 3 << 11 | green >> 2 << 5 | blue >> 3).numpy().astype(np.uint16)


def main(board: str = "corstone-320") -> int:
    torch.manual_seed(0)
    work = Path("armsdk-build", "detector")
    work.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(train(), (scenes(1)[0],)), work / "model.pt2")
    np.save(work / "calibration.npy", frames(64))

    report = armsdk.deploy_model(
        work / "model.pt2",
        board=board,
        camera=CAMERA,
        detect=DETECT,
        calibration=work / "calibration.npy",
        inputs=frames(16),
        build_dir=work / "checked",
    )
    armsdk.print_report(report)
    return report.exit_status or build_and_run(Path(__file__).with_suffix(""), work, board)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
