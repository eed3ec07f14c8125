"""Trains a small GroupNorm network on scikit-learn's digits, and gives its top-1 on the device.

    python examples/digits.py [BOARD]

The data is the UCI "Optical Recognition of Handwritten Digits" set (E. Alpaydin and C. Kaynak).
"""

import sys

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

import armsdk

EPOCHS = 15
BATCH = 64


def block(inputs: int, outputs: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    return nn.Sequential(convolution, nn.GroupNorm(4, outputs), nn.ReLU())


def train(images: Tensor, labels: Tensor) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(block(1, 16, 1), block(16, 32, 2), nn.Flatten(), nn.Linear(512, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    return model.eval()


def deploy(board: str = "corstone-320") -> armsdk.Report:
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    seen, held_out, seen_labels, held_out_labels = train_test_split(
        images, labels, test_size=0.2, random_state=0, stratify=digits.target
    )
    return armsdk.deploy_model(
        train(seen, seen_labels),
        board=board,
        calibration=seen[:200],
        inputs=list(held_out.split(1)),
        labels=held_out_labels,
        build_dir=f"armsdk-build/digits-{board}",
        progress=print,
    )


if __name__ == "__main__":
    report = deploy(*sys.argv[1:])
    armsdk.print_report(report)
    sys.exit(report.exit_status)
