"""A model file that lowers quickly. Tests share it, and so share its cached lowering."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 3)).eval()
inputs = (torch.randn(1, 3, 8, 10),)
calibration = [inputs] + [(torch.randn(1, 3, 8, 10),) for _ in range(15)]
