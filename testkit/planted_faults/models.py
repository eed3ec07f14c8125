"""Small models. Faults go into the module `target`, which has a square weight and a bias."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn


class Subject(NamedTuple):
    module: nn.Module
    calibration: list
    inputs: list
    options: dict


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU())
        self.target, self.head = nn.Conv2d(8, 8, 3, padding=1), nn.Linear(8 * 9, 10)

    def forward(self, x):
        return self.head(F.max_pool2d(self.target(self.stem(x)).relu(), 2).flatten(1))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.target = nn.Conv2d(3, 16, 1), nn.Conv2d(16, 16, 3, padding=1)

    def forward(self, x):
        x = self.stem(x)
        return x + self.target(x.relu())


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.target, self.norm = nn.Conv2d(8, 8, 3, padding=1), nn.GroupNorm(2, 8)
        self.head = nn.Conv2d(8, 4, 1)

    def forward(self, x):
        x = self.norm(self.target(x))
        return self.head(x * x.sigmoid())


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.target, self.head = (nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        return self.head((self.query(x) @ x.mT).softmax(-1) @ self.target(x))


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.target, self.head = nn.Linear(8, 8), nn.Linear(8, 4)
        self.register_buffer("hidden", torch.zeros(1, 8))

    def forward(self, x):
        self.hidden.copy_((self.target(x) + self.hidden * 0.75).tanh())
        return self.head(self.hidden)


_U55 = {"board": "corstone-300", "memory_mode": "Shared_Sram"}
_U85 = {"board": "corstone-320", "memory_mode": "Shared_Sram"}
MODELS = {
    "classifier": (Classifier, (1, 3, 13, 13), _U55),
    "residual": (Residual, (1, 3, 6, 6), _U85),
    "gated": (Gated, (1, 8, 6, 6), _U85 | {"precision": "a16w8"}),
    "attention": (Attention, (1, 6, 8), _U85),
    "streaming": (Streaming, (1, 8), _U55 | {"precision": "a16w8"}),
}


def subject(name):
    make, shape, options = MODELS[name]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = make().eval()
        samples = [(torch.randn(shape),) for _ in range(10)]
    return Subject(module, samples[:6], samples[6:], options)
