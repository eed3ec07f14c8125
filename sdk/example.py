"""The built-in example: a small edge detector with convolution, GroupNorm, sigmoid and abs.

Its weights are seeded, not trained. The file is also a template for a model file of your own.
"""

import torch
from torch import Tensor, nn


class GatedEdges(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Conv2d(3, 16, 3, stride=2, padding=1)
        self.norm = nn.GroupNorm(4, 16)
        self.edges = nn.Conv2d(16, 8, 3, stride=2, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.norm(self.features(image))
        return torch.abs(self.edges(features * torch.sigmoid(features)))


torch.manual_seed(0)
model = GatedEdges().eval()
inputs = (torch.rand(1, 3, 32, 32),)
calibration = [(torch.rand(1, 3, 32, 32),) for _ in range(16)]
