"""Models that one grid for each tensor would ruin. Each gives a module and a maker of samples."""

import torch
import torch.nn.functional as F
from torch import nn

from tests.lower.helpers import Function

# Pressure in Pa, humidity in percent and temperature.
MEAN, STD = torch.tensor([101325.0, 50.0, 21.0]), torch.tensor([600.0, 15.0, 4.0])
UNITS = torch.tensor([1000.0, 1.0, 0.01])


def normal(*shape):
    return lambda: (torch.randn(shape),)


def sensors(*shape, mean=MEAN, std=STD):
    return lambda: (torch.randn(*shape, 3) * std + mean,)


def channels_first(sample):
    return lambda: (sample()[0].transpose(1, 2).contiguous(),)


@torch.no_grad()
def on_raw(layer, mean=MEAN, std=STD, names=("weight", "bias")):
    """The layer as training on raw columns would leave it."""
    weight, bias = (getattr(layer, name, None) for name in names)
    weight /= std
    if bias is not None:
        bias -= (weight * mean).flatten(1).sum(1)
    return layer


def recurrent(kind, mean=MEAN, **options):
    layer = kind(3, 8, batch_first=True, **options)
    for side in ("", "_reverse")[: 1 + layer.bidirectional]:
        on_raw(layer, mean, names=(f"weight_ih_l0{side}", f"bias_ih_l0{side}"))
    return Function(lambda m, x: m.layer(x)[0], layer=layer)


def mlp(first, width=8):
    return nn.Sequential(first, nn.ReLU(), nn.Linear(width, 4))


def norm():
    layer = nn.BatchNorm1d(3)
    layer.running_mean, layer.running_var = MEAN.clone(), STD.square()
    return layer


def normalised(function, **parts):
    return Function(lambda m, x: function(m, (x - m.mean) / m.std), mean=MEAN, std=STD, **parts)


def raw_convolution(mean=MEAN, channels=8, **options):
    std = STD[:, None, None] if "groups" in options else STD[:, None]
    if "groups" in options:
        return on_raw(nn.Conv1d(3, 3, 3, **options), mean[:, None, None], std)
    return on_raw(nn.Conv1d(3, channels, 3, **options), mean[:, None], std)


def product_and_bias():
    layer = on_raw(nn.Linear(3, 8))
    terms = {"weight": layer.weight.detach().T.clone(), "bias": layer.bias.detach()}
    return Function(lambda m, x: (x @ m.weight + m.bias).tanh(), **terms), sensors(1)


def several_readers():
    def forward(m, x):
        return m.a(x).relu() + m.b(x).relu() + m.c(x[:, 1:]) + m.d((x - m.mean) / m.std)

    layers = {name: on_raw(nn.Linear(3, 4)) for name in "ab"}
    layers |= {"c": on_raw(nn.Linear(2, 4), MEAN[1:], STD[1:]), "d": nn.Linear(3, 4)}
    return Function(forward, mean=MEAN, std=STD, **layers), sensors(1)


def read_raw_as_well():
    def forward(m, x):
        return m.layer(x) + (x / 1e5).tanh().sum(1, keepdim=True) - 0.77

    return Function(forward, layer=on_raw(nn.Linear(3, 4))), sensors(1)


def separate_inputs():
    model = Function(lambda m, *xs: m.net(torch.cat(xs, 1)), net=mlp(on_raw(nn.Linear(3, 8))))
    return model, lambda: sensors(1)()[0].split([1, 2], 1)


def counts():
    model = Function(lambda m, x: m.net((x.float() - 20000) / 50), net=mlp(nn.Linear(3, 8)))
    return model, lambda: ((torch.randn(1, 3) * 50 + 20000).to(torch.int16),)


def window_in_state():
    def forward(m, x):
        window = torch.cat([m.past, x], 0)
        m.past.copy_(window[1:])
        return m.net(window.reshape(1, -1))

    net = mlp(on_raw(nn.Linear(12, 8), MEAN.repeat(4), STD.repeat(4)))
    return Function(forward, past=MEAN.repeat(3, 1), net=net), sensors(1)


def cell_with_state(kind):
    def forward(m, x):
        is_pair = kind is nn.LSTMCell
        result = m.cell(x, (m.hidden, m.hidden) if is_pair else m.hidden)
        m.hidden.copy_(result[0] if is_pair else result)
        return m.head(m.hidden)

    cell = on_raw(kind(3, 8), names=("weight_ih", "bias_ih"))
    return Function(forward, cell=cell, hidden=torch.zeros(1, 8), head=nn.Linear(8, 2)), sensors(1)


def beside_features():
    def forward(m, x, y):
        return m.last(torch.cat([x[:, :1], m.first(y).relu(), x[:, 1:]], 1))

    mean, std = (torch.cat([x[:1], torch.full([2], y), x[1:]]) for x, y in ((MEAN, 0), (STD, 1)))
    model = Function(forward, first=nn.Linear(4, 2), last=on_raw(nn.Linear(5, 4), mean, std))
    return model, lambda: sensors(1)() + normal(1, 4)()


def normalised_in_place():
    def forward(m, x):
        x = x.clone()
        x[:, 0] = (x[:, 0] - 101325) / 600
        x[:, 1:] = x[:, 1:] / 20
        return m.layer(x)

    return Function(forward, layer=nn.Linear(3, 4)), sensors(1)


def on_window(function, **parts):
    return Function(function, **parts), channels_first(sensors(1, 8))


def convolved(prepare, **parts):
    layer = on_raw(nn.Conv1d(3, 4, 3, padding=1), ZERO[:, None], STD[:, None])
    return on_window(lambda m, x: m.conv(prepare(m, x)), conv=layer, **parts)


def restored_forecast(m, x):
    mean, std = x.mean(2, keepdim=True), x.std(2, keepdim=True)
    return m.layer((x - mean) / std) * std + mean


def residual(m, x):
    return x + m.layer((x - m.mean) / m.std) * m.std


ZERO = torch.zeros(3)
INPUTS = {
    "normalised": lambda: (normalised(lambda m, x: m.net(x), net=mlp(nn.Linear(3, 8))), sensors(1)),
    "normalised window": lambda: (
        normalised(lambda m, x: m.conv(x.transpose(1, 2)), conv=nn.Conv1d(3, 4, 3, padding=1)),
        sensors(1, 8),
    ),
    "normalised for a table": lambda: (normalised(lambda m, x: x.tanh()), sensors(1)),
    "one offset": lambda: (
        Function(lambda m, x: m.conv((300 - x) / 2), conv=nn.Conv2d(1, 4, 3, padding=1)),
        lambda: (torch.randn(1, 1, 6, 6) * 2 + 300,),
    ),
    "batch norm": lambda: (nn.Sequential(norm(), mlp(nn.Linear(3, 8))), sensors(1)),
    "batch norm of a window": lambda: (
        nn.Sequential(norm(), nn.Conv1d(3, 4, 3, padding=1)),
        channels_first(sensors(1, 8)),
    ),
    "linear": lambda: (mlp(on_raw(nn.Linear(3, 8))), sensors(1)),
    "linear without offsets": lambda: (
        mlp(on_raw(nn.Linear(3, 8, bias=False), std=UNITS)),
        sensors(1, 4, mean=ZERO, std=UNITS),
    ),
    "flattened": lambda: (
        nn.Sequential(nn.Flatten(), mlp(on_raw(nn.Linear(12, 8), MEAN.repeat(4), STD.repeat(4)))),
        sensors(1, 4),
    ),
    "picked columns": lambda: (
        Function(
            lambda m, x: m.layer(x[:, [2, 0]]),
            layer=on_raw(nn.Linear(2, 4), MEAN[[2, 0]], STD[[2, 0]]),
        ),
        sensors(1),
    ),
    "split columns": lambda: (
        Function(
            lambda m, x: m.a(x.split([1, 2], 1)[0]) + m.b(x.split([1, 2], 1)[1]),
            a=on_raw(nn.Linear(1, 4), MEAN[:1], STD[:1]),
            b=on_raw(nn.Linear(2, 4), MEAN[1:], STD[1:]),
        ),
        sensors(1),
    ),
    "convolution": lambda: (raw_convolution(), channels_first(sensors(1, 8))),
    "depthwise": lambda: (raw_convolution(groups=3), channels_first(sensors(1, 8))),
    "transposed window": lambda: (
        Function(lambda m, x: m.conv(x.permute(0, 2, 1)), conv=raw_convolution()),
        sensors(1, 8),
    ),
    "zero padding": lambda: (
        on_raw(nn.Conv1d(3, 4, 3, padding=1), ZERO[:, None], UNITS[:, None]),
        channels_first(sensors(1, 8, mean=ZERO, std=UNITS)),
    ),
    "replicated padding": lambda: (
        raw_convolution(padding=1, padding_mode="replicate"),
        channels_first(sensors(1, 8)),
    ),
    "window as an image": lambda: (on_raw(nn.Conv2d(1, 4, (2, 3))), sensors(1, 1, 8)),
    "normalised in place": normalised_in_place,
    "normalised and returned": lambda: (
        normalised(lambda m, x: (m.layer(x), x.view(3) * 2 + 1), layer=nn.Linear(3, 4)),
        sensors(1),
    ),
    "averaged": lambda: (
        Function(lambda m, x: m.layer(x.mean(1)), layer=on_raw(nn.Linear(3, 4))),
        sensors(1, 4),
    ),
    "pooled": lambda: (
        nn.Sequential(nn.MaxPool1d(2), raw_convolution()),
        channels_first(sensors(1, 8)),
    ),
    "beside features": beside_features,
    "product and bias": product_and_bias,
    "gru": lambda: (recurrent(nn.GRU), sensors(1, 2)),
    "bidirectional lstm": lambda: (recurrent(nn.LSTM, bidirectional=True), sensors(1, 2)),
    "bidirectional gru": lambda: (recurrent(nn.GRU, bidirectional=True), sensors(1, 2)),
    "rnn without biases": lambda: (
        recurrent(nn.RNN, bias=False, num_layers=2),
        sensors(1, 2, mean=STD / 2),
    ),
    "instance norm": lambda: on_window(
        lambda m, x: m.conv(m.norm(x)), norm=nn.InstanceNorm1d(3), conv=nn.Conv1d(3, 4, 3)
    ),
    "layer norm": lambda: on_window(
        lambda m, x: m.conv(m.norm(x)), norm=nn.LayerNorm(8), conv=nn.Conv1d(3, 4, 3)
    ),
    "without its mean": lambda: convolved(lambda m, x: x - x.mean(2, keepdim=True)),
    "differences": lambda: convolved(lambda m, x: x[..., 1:] - x[..., :-1]),
    "restored forecast": lambda: on_window(restored_forecast, layer=nn.Linear(8, 4)),
    "residual": lambda: (
        Function(residual, layer=nn.Linear(3, 3), mean=MEAN, std=STD),
        sensors(1),
    ),
    "residual of uneven rows": lambda: (
        normalised(
            lambda m, x: x * m.std + m.mean + m.layer(x), layer=giving(nn.Linear(3, 3), 0, STD)
        ),
        sensors(1),
    ),
    "several readers": several_readers,
    "read raw as well": read_raw_as_well,
    "separate inputs": separate_inputs,
    "counts": counts,
    "window in state": window_in_state,
    "gru cell": lambda: cell_with_state(nn.GRUCell),
    "lstm cell": lambda: cell_with_state(nn.LSTMCell),
}


@torch.no_grad()
def giving(layer, mean, std=1.0):
    """The layer as training on raw targets would leave it."""
    layer.weight *= torch.as_tensor(std).view(-1, *[1] * (layer.weight.dim() - 1))
    layer.bias.mul_(std).add_(mean)
    return layer


def regressor(function, last=None, **parts):
    last = last or nn.Linear(16, 3)
    net = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), last)
    return Function(lambda m, x: function(m, m.net(x)), net=net, **parts), normal(1, 8)


def offset_with_state():
    def forward(m, x):
        m.level.copy_(m.level / 2 + m.first(x))
        return m.last(m.level)

    layers = {"first": nn.Linear(8, 8), "last": giving(nn.Linear(8, 3), MEAN, STD)}
    return Function(forward, level=torch.zeros(1, 8), **layers), normal(1, 8)


def of_features(function, channels=6, **parts):
    first = nn.Conv2d(3, channels, 1)
    return Function(lambda m, x: function(m, m.first(x)), first=first, **parts), normal(1, 3, 4, 4)


def scaled_in_place(index, factor=100):
    def forward(m, y):
        y = y.flatten(2)
        y[index] = y[index] * factor
        return y

    return of_features(forward)


def yolo(levels=1):
    def decode(m, y, stride):
        y = y.view(1, 2, 7, 4, 4).permute(0, 1, 3, 4, 2).contiguous().sigmoid()
        y[..., 0:2] = (y[..., 0:2] * 2 - 0.5 + m.grid) * stride
        y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * m.anchors
        return y.view(1, -1, 7)

    def forward(m, y):
        maps = y.chunk(levels, 1)
        return torch.cat([decode(m, x, 32 >> level) for level, x in enumerate(maps)], 1)

    grid = torch.stack(torch.meshgrid(*[torch.arange(4.0)] * 2, indexing="xy"), -1)
    anchors = torch.tensor([[30.0, 61], [62, 45]]).view(2, 1, 1, 2)
    return of_features(forward, 14 * levels, grid=grid, anchors=anchors)


def joined_and_read_again(m, y):
    joined = torch.cat([y[:, :3] * 300, y[:, 3:].sigmoid()], 1)
    return joined, joined.mean((2, 3))[:, :3]


def written_into_zeros(m, y):
    result = torch.zeros(1, 7, 4, 4)
    result[:, :3], result[:, 3:6] = y[:, :3] * 200, y[:, 3:].tanh()
    return result


def same(m, y):
    return y


OUTPUTS = {
    "one bias": lambda: (giving(nn.Linear(8, 1), 1000, 0.5), normal(1, 8)),
    "a bias for each": lambda: regressor(same, giving(nn.Linear(16, 3), MEAN, STD)),
    "scattered biases": lambda: regressor(same, giving(nn.Linear(16, 9), torch.randn(9) * 500)),
    "uneven rows": lambda: regressor(same, giving(nn.Linear(16, 3), 0, UNITS)),
    "denormalised": lambda: regressor(lambda m, y: y * m.std + m.mean, mean=MEAN, std=STD),
    "one number added": lambda: regressor(lambda m, y: (y + 1013).view(3)),
    "after a table": lambda: regressor(lambda m, y: 273.15 - y.tanh() * 2),
    "uneven constants": lambda: regressor(lambda m, y: y / m.units, units=UNITS),
    "two outputs of a layer": lambda: regressor(
        lambda m, y: y.split([1, 2], 1), giving(nn.Linear(16, 3), MEAN, STD)
    ),
    "convolution": lambda: (
        Function(lambda m, x: m.c(x).permute(0, 2, 3, 1), c=giving(nn.Conv2d(3, 3, 3), MEAN, STD)),
        normal(1, 3, 6, 6),
    ),
    "transposed": lambda: (giving(nn.ConvTranspose2d(3, 1, 2, 2), 1000), normal(1, 3, 4, 4)),
    "pooled": lambda: (
        nn.Sequential(giving(nn.Conv2d(3, 3, 3), MEAN, STD), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        normal(1, 3, 4, 4),
    ),
    "kept positive": lambda: regressor(lambda m, y: y.relu(), giving(nn.Linear(16, 3), MEAN, STD)),
    "kept in range": lambda: regressor(lambda m, y: (y * 5 + 1013).clamp(900, 1100)),
    "with state": offset_with_state,
    "raw in and out": lambda: (on_raw(giving(nn.Linear(3, 1), 1013, 5)), sensors(1)),
    "slice": lambda: scaled_in_place((slice(None), slice(2))),
    "row": lambda: scaled_in_place((slice(None), 1)),
    "every third": lambda: scaled_in_place((slice(None), slice(0, None, 3))),
    "listed rows": lambda: scaled_in_place((slice(None), [0, 3])),
    "scaled down": lambda: scaled_in_place((slice(None), slice(2)), 0.01),
    "yolo": yolo,
    "two levels of yolo": lambda: yolo(2),
    "stack": lambda: of_features(lambda m, y: torch.stack([y * 100, y.sigmoid()], 1)),
    "where": lambda: of_features(
        lambda m, y: torch.where(m.mask, y * 100, y), mask=torch.arange(6).view(6, 1, 1) < 2
    ),
    "joined and read again": lambda: of_features(joined_and_read_again),
    "written into zeros": lambda: of_features(written_into_zeros),
}


def read_elsewhere(join):
    """The narrow `y` is an operand of the join, and of a layer."""

    def forward(m, y):
        return m.other(y) + (join(m, y, y * 100) / 200).mean()

    return of_features(forward, other=nn.Conv2d(6, 4, 1), rows=torch.tensor([1, 4]))


def written(m, y, wide):
    y = y.clone()
    y[:, :2] = wide[:, :2]
    return y


def taken_back(take):
    def forward(m, y):
        joined = torch.cat([y * 100, y.tanh(), y.sigmoid()], 1)
        return take(joined).square()

    return of_features(forward)


def unequal_parts(between=lambda x: x, last=None, narrow=lambda m, y: m.branch(y).relu()):
    last = last or nn.Conv2d(12, 4, 3, padding=1)
    with torch.no_grad():
        last.weight[:, :6] /= 200

    def forward(m, y):
        return m.last(between(torch.cat([y * 200, narrow(m, y)], 1)))

    return of_features(forward, branch=nn.Conv2d(6, 6, 1), last=last)


def scaled_in_place_for_a_layer():
    def forward(m, y):
        y[:, :2] *= 100
        y[:, 2:4] *= 30
        return m.last(y)

    units = torch.tensor([100.0, 100, 30, 30, 1, 1]).view(6, 1, 1)
    return of_features(forward, last=on_raw(nn.Conv2d(6, 4, 1), 0, units))


def returned_as_well(m, y):
    return y, torch.cat([y, y * 100], 1).abs().mean(1)


JOINS = {
    "returned as well": lambda: of_features(returned_as_well),
    "cat": lambda: read_elsewhere(lambda m, y, wide: torch.cat([y, wide], 1)),
    "stack of a view": lambda: read_elsewhere(lambda m, y, w: torch.stack([y[:, 1:], w[:, 1:]])),
    "slice": lambda: read_elsewhere(written),
    "index_put": lambda: read_elsewhere(lambda m, y, w: y[0].index_put([m.rows], w[0, :2])),
    "pad": lambda: read_elsewhere(lambda m, y, wide: F.pad(y, (1, 1), value=200)),
    "where": lambda: read_elsewhere(lambda m, y, wide: torch.where(y > 0, wide, y)),
    "masked_fill": lambda: read_elsewhere(
        lambda m, y, wide: y.masked_fill(torch.arange(4) > 2, 200)
    ),
    "taken back": lambda: taken_back(lambda x: x[:, 7:10]),
    "two taken back": lambda: taken_back(lambda x: x[:, 8:]),
    "taken back transposed": lambda: taken_back(lambda x: x.flatten(2).mT.chunk(3, 2)[1]),
    "convolution after": unequal_parts,
    "shared part": lambda: unequal_parts(narrow=same),
    "pooled for a linear layer": lambda: unequal_parts(
        lambda x: F.max_pool2d(x.relu(), 2).mean((2, 3)), nn.Linear(12, 4)
    ),
    "padded for a layer": lambda: unequal_parts(lambda x: F.pad(x, (1, 0, 0, 1))),
    "in place for a layer": scaled_in_place_for_a_layer,
}
