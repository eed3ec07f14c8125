"""Small networks of the usual kinds, and their files as torch.onnx.export writes them."""

import warnings

import torch
import torch.nn.functional as F
from torch import nn


def _block(channels, depth, activation, **settings):
    norm = nn.BatchNorm2d(depth)
    norm.running_mean.normal_(0, 0.1), norm.running_var.uniform_(0.5, 2)
    conv = nn.Conv2d(channels, depth, 3, padding=1, bias=False, **settings)
    return nn.Sequential(conv, norm, activation)


class Classifier(nn.Module):
    shape = (1, 3, 16, 16)

    def __init__(self):
        super().__init__()
        self.stem = _block(3, 8, nn.Hardswish(), stride=2)
        self.depthwise = _block(8, 8, nn.ReLU6(), groups=8)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(128, 5))

    def forward(self, x):
        x = self.stem(x)
        x = x + self.depthwise(x) * self.gate(x)
        x = F.max_pool2d(x, 3, 2, 1)
        return self.head(x.view(x.size(0), -1))


class Detector(nn.Module):
    shape = (1, 3, 16, 16)

    def __init__(self):
        super().__init__()
        self.fine, self.coarse = (
            _block(3, 8, nn.SiLU(), stride=2),
            _block(4, 8, nn.LeakyReLU(0.1), stride=2),
        )
        self.head = nn.Conv2d(12, 19, 1)

    def forward(self, x):
        kept, deeper = self.fine(x).chunk(2, 1)
        y = self.head(torch.cat([kept, F.interpolate(self.coarse(deeper), scale_factor=2)], 1))
        batch, _, height, width = y.shape
        boxes, scores = y.flatten(2).split([16, 3], 1)
        sides = (boxes.view(batch, 4, 4, -1).softmax(2) * torch.arange(4.0).view(4, 1)).sum(2)
        grid = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"))
        centres = grid.flatten(1).float() + 0.5
        return torch.cat([centres - sides[:, :2], centres + sides[:, 2:]], 1), scores.sigmoid()


class Encoder(nn.Module):
    shape = (1, 6, 16)

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
        self.token = nn.Parameter(torch.randn(1, 1, 16))
        self.head = nn.Linear(16, 4)
        for norm in self.layer.norm1, self.layer.norm2:
            nn.init.uniform_(norm.weight, 0.5, 1.5), nn.init.normal_(norm.bias, 0, 0.1)

    def forward(self, x):
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1)
        return self.head(self.layer(x)[:, 0])


class Masked(nn.Module):
    shape = (1, 2, 6, 4)

    def forward(self, x):
        return F.scaled_dot_product_attention(x, x.flip(2), x * 2, x[..., :1].transpose(2, 3) > -1)


class Recurrent(nn.Module):
    shape = (1, 3, 4)

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(6, 5, batch_first=True)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0][:, -1]


class Assorted(nn.Module):
    shape = (1, 4, 7, 9)

    def __init__(self):
        super().__init__()
        self.up, self.prelu = nn.ConvTranspose2d(4, 4, 3, 2, 1, 1), nn.PReLU(4)
        self.groups, self.norm = nn.GroupNorm(2, 4), nn.BatchNorm2d(4)
        self.same = nn.Conv2d(4, 4, 2, padding="same")

    def forward(self, x):
        return (
            self.prelu(self.up(x)),
            self.groups(x) + self.norm(x) + self.same(x),
            F.interpolate(x, (10, 12), mode="bilinear"),
            F.interpolate(x, scale_factor=1.5),
            F.avg_pool2d(F.pad(x, (1, 0, 2, 1), "reflect"), 3, 2, 1, True, False),
            F.pixel_shuffle(x, 2).flip(3)[..., 1::2],
            F.gelu(x, approximate="tanh") + F.mish(x) - F.elu(x).clamp(min=-0.5),
            x.masked_fill(x > 1, -2.0).log_softmax(1).amax((2, 3)),
            F.normalize(x).argmax(1),
        )


def export(kind, path, opset=17, open_axes=None, **options):
    """Give the module, with the same weights each time."""
    with torch.random.fork_rng(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        module = kind().eval()
        options = {"dynamo": False, "opset_version": opset, **options}
        options["dynamic_axes"] = open_axes and {"x": open_axes}
        torch.onnx.export(
            module, (torch.randn(kind.shape),), path, input_names=["x"], verbose=False, **options
        )
    return module
