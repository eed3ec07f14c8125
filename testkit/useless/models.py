"""Models and data whose int8 result is useless. Their sizes are drawn at random."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from testkit.models import Case

COUNT = 32
MISSING = -99999.0  # What a logger writes for a reading that it did not get.


class Wrapped(nn.Module):
    def __init__(self, inner: nn.Module, body: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.inner, self.body = inner, body

    def forward(self, x: Tensor) -> Tensor:
        return self.body(self.inner, x)


def _between(low: int, high: int) -> int:
    return int(torch.randint(low, high + 1, ()))


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    width = _between(16, 48)
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


def _classifier() -> tuple[nn.Module, tuple[int, ...]]:
    classes = _between(3, 12)
    if _between(0, 1):
        size = _between(8, 24)
        return _perceptron(size, classes), (1, size)
    layers = nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(200, classes)
    return nn.Sequential(*layers), (1, 3, 12, 12)


def _case(
    model: nn.Module,
    shape: tuple[int, ...],
    calibrated: Callable[[Tensor], Tensor] = torch.clone,
    run: Callable[[Tensor], Tensor] = torch.clone,
) -> Case:
    parts = ([(change(torch.randn(shape)),) for _ in range(COUNT)] for change in (calibrated, run))
    return Case(model.eval().requires_grad_(False), *parts)


def one_sensitive_layer(gain: float = 200) -> nn.Module:
    """One channel of the first result is huge, and the next layer ignores it."""
    layers = nn.Linear(16, 16), nn.Hardswish(), nn.Linear(16, 16), nn.Linear(16, 128)
    model = nn.Sequential(*layers, nn.Linear(128, 64)).requires_grad_(False).eval()
    model[0].weight[0] *= gain
    model[2].weight[:, 0] = 0
    return model


def inputs_too_large() -> Case:
    model, shape = _classifier()
    return _case(nn.Sequential(model, nn.Softmax(-1)), shape, calibrated=lambda x: x / 255)


def inputs_too_small() -> Case:
    return _case(*_classifier(), calibrated=lambda x: x * 255)


def inputs_shifted() -> Case:
    return _case(*_classifier(), run=lambda x: x + 40)


def calibrated_on_zeros() -> Case:
    return _case(*_classifier(), calibrated=torch.zeros_like)


def calibrated_with_a_spike() -> Case:
    case = _case(*_classifier())
    case.calibration[_between(0, COUNT - 1)][0].mul_(2000)
    return case


def nan_beside_ruin() -> Case:
    model, shape = _classifier()
    logarithm = Wrapped(model, lambda inner, x: inner(x.log()))
    case = _case(logarithm, shape, lambda x: x.abs() + 0.1, lambda x: (x.abs() + 0.1) * 1000)
    case.evaluation[0][0].zero_()
    return case


def offset_in_the_bias() -> Case:
    model = _perceptron(8, 1).requires_grad_(False)
    model[-1].bias += _between(300, 3000)
    return _case(model, (1, 8))


def offset_of_each_column() -> Case:
    columns = _between(2, 6)
    mean = torch.rand(columns) * 2000 + 200
    return _case(Wrapped(_perceptron(8, columns), lambda inner, x: inner(x) * 4 + mean), (1, 8))


def offset_inside() -> Case:
    offset = float(_between(200, 900))
    return _case(Wrapped(_perceptron(8, 1), lambda inner, x: (inner(x) + offset).abs()), (1, 8))


def raw_sensor_columns() -> Case:
    mean, std = torch.tensor([101325.0, 50, 21, 0.2]), torch.tensor([600.0, 15, 4, 0.05])
    model = Wrapped(_perceptron(4, _between(3, 6)), lambda inner, x: inner((x - mean) / std))
    return _case(model, (1, 4), *[lambda x: x * std + mean] * 2)


def dead_scores() -> Case:
    def detect(inner: nn.Module, x: Tensor) -> Tensor:
        found = inner(x).flatten(2)
        return torch.cat([found[:, :4] * 640, (found[:, 4:] * 3).sigmoid()], 1)

    return _case(Wrapped(nn.Conv2d(3, 4 + _between(1, 12), 3, 2), detect), (1, 3, 12, 12))


def dead_columns() -> Case:
    columns = _between(4, 12)
    model = _perceptron(8, columns).requires_grad_(False)
    model[-1].weight[: columns // 2] *= 3000
    return _case(model, (1, 8))


def huge_channel() -> Case:
    return _case(one_sensitive_layer(_between(1000, 3000)), (8, 16))


def masked_logits() -> Case:
    classes, depth = _between(4, 8), -(10.0 ** _between(3, 5))

    def choose(inner: nn.Module, x: Tensor) -> Tensor:
        return inner(x).masked_fill(x[:, :classes] > 0.5, depth)

    return _case(Wrapped(_perceptron(8, classes), choose), (1, 8))


def missing_readings() -> Case:
    case = _case(_perceptron(8, _between(3, 8)), (1, 8))
    for (x,) in (*case.calibration[::8], *case.evaluation[::8]):
        x[0, _between(0, 7)] = MISSING
    return case


def raw_window() -> Case:
    mean, std = torch.tensor([[[1013.0], [21], [0]], [[3], [2], [0.05]]])
    layers = nn.InstanceNorm1d(3), nn.Flatten(), _perceptron(48, _between(3, 6))
    return _case(nn.Sequential(*layers), (1, 3, 16), *[lambda x: x * std + mean] * 2)


KINDS: dict[str, Callable[[], Case]] = {
    kind.__name__: kind
    for kind in (
        *(inputs_too_large, inputs_too_small, inputs_shifted, calibrated_on_zeros),
        *(calibrated_with_a_spike, nan_beside_ruin, offset_in_the_bias, offset_of_each_column),
        *(offset_inside, raw_sensor_columns, dead_scores, dead_columns, huge_channel),
        *(masked_logits, missing_readings, raw_window),
    )
}


def planted(kind: str, seed: int) -> Case:
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return KINDS[kind]()
