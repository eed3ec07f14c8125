"""Finds the pitch of 64 audio samples. Output n is the strength of n periods."""

import torch

SAMPLES = 64
PITCHES = 8

angles = torch.outer(torch.arange(PITCHES), torch.arange(SAMPLES)) * (2 * torch.pi / SAMPLES)


class Tone(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fourier = torch.nn.Linear(SAMPLES, 2 * PITCHES, bias=False)
        self.fourier.weight.data = torch.cat([angles.cos(), angles.sin()]) * (2 / SAMPLES)

    def forward(self, audio):
        return self.fourier(audio).abs().view(1, 2, PITCHES).sum(dim=1)


model = Tone().eval()
calibration = [(torch.sin(row + phase)[None],) for row in angles[1:] for phase in range(6)]
inputs = calibration[0]
