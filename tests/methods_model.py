"""Two methods with a trunk in common. One sets the state, and the other reads and fades it."""

import torch
from torch import nn


class Matcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(64, 192), nn.ReLU(), nn.Linear(192, 16))
        self.head = nn.Linear(16, 8)
        self.register_buffer("voice", torch.full((1, 16), 0.25))

    def enroll(self, takes):
        voices = self.trunk(takes)
        self.voice.copy_(voices.mean(0, keepdim=True))
        return voices

    def match(self, take):
        mixed = self.trunk(take) + self.voice
        self.voice = 0.5 * mixed
        return self.head(mixed)


model = Matcher().eval()
inputs = {"enroll": (torch.randn(4, 64),), "match": (torch.randn(1, 64),)}
calibration = {"enroll": torch.randn(8, 4, 64), "match": torch.randn(16, 1, 64)}
calls = ["enroll", "match", "match"]
