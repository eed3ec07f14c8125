"""Measures how much an 8x8 image changes from row to row, and from column to column."""

import torch


class Stripes(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.edges = torch.nn.Conv2d(1, 2, kernel_size=2, bias=False)
        down = torch.tensor([[-0.5, -0.5], [0.5, 0.5]])
        self.edges.weight.data = torch.stack([down, down.T])[:, None]

    def forward(self, image):
        return self.edges(image).abs().mean(dim=(2, 3))


model = Stripes().eval()
rows = (torch.arange(8.0) % 2)[:, None].expand(8, 8)
images = [rows, rows.T, torch.zeros(8, 8)]
calibration = [(image.reshape(1, 1, 8, 8).contiguous(),) for image in images]
inputs = calibration[0]
