"""Seeded benchmark cases for lowering PyTorch models to Ethos-U.

``CASES`` maps a name to a function without arguments that returns
``(module, calibration inputs, evaluation inputs)``. Every input is a tuple of
positional arguments with batch size one. Building a case needs only PyTorch and
leaves the global random state untouched.

The whole models are untrained. Their BatchNorm statistics are measured on inputs
from the case's own distribution, so activations stay at a realistic scale.
Untrained deep networks amplify rounding noise more than trained ones: use their
SQNR to compare two lowerings, not to predict task accuracy.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SEED = 0
CALIBRATION_SAMPLES = 16
EVALUATION_SAMPLES = 8
BATCH_NORM_SAMPLES = 16

Inputs = tuple[Tensor, ...]
Sampler = Callable[[], Tensor]


class Case(NamedTuple):
    """A float module in evaluation mode and two disjoint sets of inputs."""

    module: nn.Module
    calibration: list[Inputs]
    evaluation: list[Inputs]


# Input distributions


def normal(*shape: int, mean: float = 0.0, std: float = 1.0) -> Sampler:
    """Independent Gaussian elements."""
    return lambda: torch.randn(shape) * std + mean


def uniform(*shape: int, bound: float) -> Sampler:
    """Independent elements from U(-bound, bound)."""
    return lambda: (torch.rand(shape) * 2 - 1) * bound


def group_spread(channels: int, size: int, groups: int) -> Sampler:
    """Gaussian groups whose deviations run geometrically from 0.1 to 10."""
    std = torch.logspace(-1, 1, groups).repeat_interleave(channels // groups)
    return lambda: torch.randn(1, channels, size, size) * std.view(1, -1, 1, 1)


def negative_peak(*shape: int) -> Sampler:
    """U(-4, 4) with one element at -4, which quantizes to the lowest code."""

    def sample() -> Tensor:
        x = uniform(*shape, bound=4.0)()
        x.view(-1)[0] = -4.0
        return x

    return sample


def image(channels: int, height: int, width: int) -> Sampler:
    """Noise at several spatial scales, standardized and bounded as real images are."""

    def sample() -> Tensor:
        strides = (1, 4, 16)
        total = torch.zeros(1, channels, height, width)
        for stride in strides:
            coarse = torch.randn(1, channels, -(-height // stride), -(-width // stride))
            total += F.interpolate(coarse, (height, width), mode="bilinear")
        return F.instance_norm(total).clamp(-2.5, 2.5)

    return sample


# Single operators


class Elementwise(nn.Module):
    """Wraps a function of one tensor."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def decomposed_sigmoid(x: Tensor) -> Tensor:
    """Sigmoid from its definition."""
    return torch.reciprocal(torch.exp(-x) + 1.0)


def clamped_decomposed_sigmoid(x: Tensor, bound: float) -> Tensor:
    """Sigmoid from its definition, with the range of exp limited."""
    return decomposed_sigmoid(x.clamp(-bound, bound))


# Whole models


def conv_bn(
    inputs: int,
    outputs: int,
    kernel: int = 3,
    stride: int = 1,
    groups: int = 1,
    activation: type[nn.Module] | None = nn.ReLU,
) -> nn.Sequential:
    """Padded convolution, BatchNorm and an optional activation."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    layers = [conv, nn.BatchNorm2d(outputs)]
    return nn.Sequential(*layers, *([activation()] if activation else []))


def separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Depthwise 3x3 followed by pointwise convolution."""
    return nn.Sequential(
        conv_bn(inputs, inputs, 3, stride, groups=inputs), conv_bn(inputs, outputs, 1)
    )


def classifier(features: int, classes: int) -> nn.Sequential:
    """Global average pooling and a linear layer; returns logits."""
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, classes))


def ds_cnn() -> nn.Module:
    """MLPerf Tiny keyword spotting on 49x10 features."""
    stem = [nn.Conv2d(1, 64, (10, 4), 2, (5, 1)), nn.BatchNorm2d(64), nn.ReLU()]
    return nn.Sequential(*stem, *(separable(64, 64) for _ in range(4)), classifier(64, 12))


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions around an identity or 1x1 shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_bn(inputs, outputs, 3, stride), conv_bn(outputs, outputs, activation=None)
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.shortcut(x))


def resnet8() -> nn.Module:
    """MLPerf Tiny image classification on 32x32 images."""
    blocks = [ResidualBlock(16, 16, 1), ResidualBlock(16, 32, 2), ResidualBlock(32, 64, 2)]
    return nn.Sequential(conv_bn(3, 16), *blocks, classifier(64, 10))


def mobilenet_v1() -> nn.Module:
    """MLPerf Tiny visual wake words: MobileNetV1 0.25 on 96x96 images."""
    stages = [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]
    stages += [(128, 1)] * 5 + [(256, 2), (256, 1)]
    layers, width = [conv_bn(3, 8, 3, 2)], 8
    for outputs, stride in stages:
        layers.append(separable(width, outputs, stride))
        width = outputs
    return nn.Sequential(*layers, classifier(width, 2))


def autoencoder() -> nn.Module:
    """MLPerf Tiny anomaly detection on 640 features."""
    widths = [640, 128, 128, 128, 128, 8, 128, 128, 128, 128]
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(128, 640))


class InvertedResidual(nn.Module):
    """MobileNetV2 block."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        expand = [conv_bn(inputs, hidden, 1, activation=nn.ReLU6)] if expansion > 1 else []
        self.body = nn.Sequential(
            *expand,
            conv_bn(hidden, hidden, 3, stride, groups=hidden, activation=nn.ReLU6),
            conv_bn(hidden, outputs, 1, activation=None),
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.residual else self.body(x)


def mobilenet_v2() -> nn.Module:
    """MobileNetV2 1.0 on 224x224 images."""
    stages = [  # expansion, channels, blocks, stride of the first block
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    layers: list[nn.Module] = [conv_bn(3, 32, 3, 2, activation=nn.ReLU6)]
    width = 32
    for expansion, outputs, blocks, stride in stages:
        for index in range(blocks):
            layers.append(InvertedResidual(width, outputs, 1 if index else stride, expansion))
            width = outputs
    head = conv_bn(width, 1280, 1, activation=nn.ReLU6)
    return nn.Sequential(*layers, head, classifier(1280, 1000))


class GroupNormUNet(nn.Module):
    """Three-level U-Net with five GroupNorm layers, on 32x32 images."""

    def __init__(self) -> None:
        super().__init__()
        self.down1 = self._block(3, 16)
        self.down2 = self._block(16, 32)
        self.middle = self._block(32, 32)
        self.up2 = self._block(64, 16)
        self.up1 = self._block(32, 16)
        self.head = nn.Conv2d(16, 2, 1)

    @staticmethod
    def _block(inputs: int, outputs: int) -> nn.Sequential:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        return nn.Sequential(conv, nn.GroupNorm(4, outputs), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        full = self.down1(x)
        half = self.down2(F.max_pool2d(full, 2))
        x = self.middle(F.max_pool2d(half, 2))
        x = self.up2(torch.cat([F.interpolate(x, scale_factor=2.0), half], 1))
        x = self.up1(torch.cat([F.interpolate(x, scale_factor=2.0), full], 1))
        return self.head(x)


def transformer_encoder() -> nn.Module:
    """Two encoder layers of width 64 with four heads."""
    layer = partial(nn.TransformerEncoderLayer, 64, 4, 128, 0.0, "gelu", batch_first=True)
    return nn.Sequential(layer(), layer())


class Recurrent(nn.Module):
    """One recurrent layer of 32 units that classifies from its last step."""

    def __init__(self, layer: type[nn.LSTM] | type[nn.GRU]) -> None:
        super().__init__()
        self.recurrent = layer(16, 32, batch_first=True)
        self.head = nn.Linear(32, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.recurrent(x)[0][:, -1])


# Case construction


def _settle_normalization(module: nn.Module, sample: Sampler) -> None:
    """Give norm layers non-trivial affine terms and BatchNorm measured statistics."""
    batch_norms = (nn.BatchNorm1d, nn.BatchNorm2d)
    needs_statistics = False
    for layer in module.modules():
        if (
            isinstance(layer, (*batch_norms, nn.GroupNorm, nn.LayerNorm))
            and layer.weight is not None
        ):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, 0.0, 0.25)
        if isinstance(layer, batch_norms):
            layer.momentum = None  # Plain average, so that one batch is enough.
            needs_statistics = True
    if needs_statistics:
        with torch.no_grad():
            module.train()(torch.cat([sample() for _ in range(BATCH_NORM_SAMPLES)]))


def build_case(make_module: Callable[[], nn.Module], sample: Sampler) -> Case:
    """Build a case from ``SEED``. Equal samplers give equal inputs for any module."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(SEED)
        calibration: list[Inputs] = [(sample(),) for _ in range(CALIBRATION_SAMPLES)]
        evaluation: list[Inputs] = [(sample(),) for _ in range(EVALUATION_SAMPLES)]
        module = make_module()
        _settle_normalization(module, sample)
    return Case(module.eval(), calibration, evaluation)


def _case(make_module: Callable[[], nn.Module], sample: Sampler) -> Callable[[], Case]:
    return partial(build_case, make_module, sample)


def _elementwise(function: Callable[[Tensor], Tensor], sample: Sampler) -> Callable[[], Case]:
    return _case(partial(Elementwise, function), sample)


_MAP = (1, 32, 16, 16)
_group_norm = partial(nn.GroupNorm, 4, 32)
_clamped_sigmoid = partial(clamped_decomposed_sigmoid, bound=6.0)

OPERATOR_CASES: dict[str, Callable[[], Case]] = {
    "group_norm": _case(_group_norm, normal(*_MAP)),
    "group_norm_offset": _case(_group_norm, normal(*_MAP, mean=5.0, std=0.1)),
    "group_norm_spread": _case(_group_norm, group_spread(32, 16, groups=4)),
    "group_norm_large": _case(_group_norm, normal(1, 32, 64, 64)),
    "group_norm_no_affine": _case(partial(_group_norm, affine=False), normal(*_MAP)),
    "group_norm_rank2": _case(_group_norm, normal(1, 32)),
    "group_norm_rank3": _case(_group_norm, normal(1, 32, 64)),
    "group_norm_rank5": _case(_group_norm, normal(1, 32, 4, 8, 8)),
    "layer_norm": _case(partial(nn.LayerNorm, 64), normal(1, 16, 64)),
    "sigmoid_8": _elementwise(torch.sigmoid, uniform(*_MAP, bound=8.0)),
    "sigmoid_8_decomposed": _elementwise(decomposed_sigmoid, uniform(*_MAP, bound=8.0)),
    "sigmoid_8_clamped": _elementwise(_clamped_sigmoid, uniform(*_MAP, bound=8.0)),
    "sigmoid_30": _elementwise(torch.sigmoid, uniform(*_MAP, bound=30.0)),
    "sigmoid_30_decomposed": _elementwise(decomposed_sigmoid, uniform(*_MAP, bound=30.0)),
    "sigmoid_30_clamped": _elementwise(_clamped_sigmoid, uniform(*_MAP, bound=30.0)),
    "abs": _elementwise(torch.abs, normal(*_MAP)),
    "abs_most_negative": _elementwise(torch.abs, negative_peak(*_MAP)),
}

MODEL_CASES: dict[str, Callable[[], Case]] = {
    "ds_cnn": _case(ds_cnn, image(1, 49, 10)),
    "resnet8": _case(resnet8, image(3, 32, 32)),
    "mobilenet_v1": _case(mobilenet_v1, image(3, 96, 96)),
    "autoencoder": _case(autoencoder, normal(1, 640)),
    "mobilenet_v2": _case(mobilenet_v2, image(3, 224, 224)),
    "group_norm_unet": _case(GroupNormUNet, image(3, 32, 32)),
    "transformer": _case(transformer_encoder, normal(1, 16, 64)),
    "lstm": _case(partial(Recurrent, nn.LSTM), normal(1, 8, 16)),
    "gru": _case(partial(Recurrent, nn.GRU), normal(1, 8, 16)),
}

CASES: dict[str, Callable[[], Case]] = OPERATOR_CASES | MODEL_CASES
