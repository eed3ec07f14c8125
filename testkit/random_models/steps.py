"""The lines that a random model is made of. Each gives an expression in the tensor `x`."""

import math
import random
from collections.abc import Callable

from testkit.random_models.builder import Builder, Step, Variable

_WIDTHS = (3, 4, 4, 8)

INPUT_SHAPES: list[Callable[[random.Random], tuple[int, ...]]] = [
    lambda pick: (1, pick.choice(_WIDTHS), pick.randint(4, 9), pick.randint(4, 9)),
    lambda pick: (pick.choice([1, 1, 2]), 4, *[pick.choice([4, 6, 8])] * 2),
    lambda pick: (1, 4, 8, 8),
    lambda pick: (pick.choice([1, 1, 2]), pick.randint(2, 4), pick.choice([4, 8, 12])),
    lambda pick: (1, 4, 8),
    lambda pick: (pick.choice([1, 2, 3]), pick.choice([4, 8, 10])),
]

_ACTIVATIONS = (
    *("ReLU()", "ReLU()", "ReLU6()", "Sigmoid()", "Sigmoid()", "Tanh()", "Tanh()", "SiLU()"),
    *("GELU()", "LeakyReLU(0.1)", "PReLU()", "ELU()", "Hardswish()", "Hardsigmoid()", "Mish()"),
    *("Softplus()", "Hardtanh()", "Softmax(1)", "Softmax(-1)", "LogSoftmax(-1)", "Softsign()"),
    *("Dropout()", "Identity()", "GLU(1)"),
)
_FUNCTIONS = (
    *("({x}.abs() + 0.5).log()", "({x}.square() + 0.1).sqrt()", "(-{x}.abs()).exp()", "1 - {x}"),
    *("{x} * 0.5 + 1", "{x} / 3", "-{x}", "{x}.clamp(-1, 2)", "{x}.clamp(min=0.1)", "{x}.sin()"),
    *("{x} * {x}", "{x} ** 2", "F.normalize({x}, dim=1)", "torch.where({x} > 0, {x}, 0.1 * {x})"),
    *("({x} + 0.1).relu_()", "{x}.cumsum({axis})", "{x}.masked_fill({x} < -0.5, 0.25)"),
    "{x}.sigmoid().cumprod({axis})",  # Runs on the CPU, and so cuts the model into regions.
)
_JOINS = (
    *("{x} + {y}", "{x} + {y}", "({x} + {y}).relu()", "{x} - {y}", "{x} * {y}"),
    *("{x} * {y}.sigmoid()", "torch.maximum({x}, {y})", "{x} / ({y}.abs() + 1)"),
    *("torch.cat([{x}, {y}], 1)", "torch.cat([{x}, {y}], {axis})", "{x}.mT @ {y}", "{x} @ {y}.mT"),
    *("torch.stack([{x}, {y}], 1)", "torch.stack([{x}, {y}]).mean(0)"),
    *("{x} * {y}.mean({axis}, keepdim=True)", "{x} - {y}.amax({axis}, keepdim=True)"),
    "torch.cat([{x}.chunk(2, {axis})[1], {y}.chunk(2, {axis})[0]], {axis})",
)
_MOVEMENTS = (
    *("{x}.flatten(1)", "{x}.flatten(2)", "{x}.flatten(2).transpose(1, 2)", "{x}.unsqueeze(2)"),
    *("{x}.transpose(1, -1)", "{x}.mT.contiguous()", "{x}.permute(0, 2, 3, 1)", "{x}[:, -1]"),
    *("{x}.unflatten(-1, (2, -1))", "{x}[..., 1:]", "{x}[..., ::2]", "{x}.flip({axis})"),
    *("{x}.chunk(2, {axis})[0]", "{x}.split([1, {x}.shape[1] - 1], 1)[1]", "{x}.roll(1, {axis})"),
    *("torch.mul(*{x}.chunk(2, {axis}))", "{x}.unbind({axis})[1]", "F.pad({x}, (1, 2))"),
    *("F.pad({x}, (1, 1, 1, 1), 'reflect')", "F.pad({x}, (1, 0, 0, 1), 'replicate')"),
    *("{x}[:, [1, 0]]", "{x}.repeat_interleave(2, {axis})", "{x}[:, :1].expand_as({x})"),
    *("F.pixel_shuffle({x}, 2)", "F.pixel_unshuffle({x}, 2)", "F.channel_shuffle({x}, 2)"),
)
_REDUCTIONS = (
    *("{x}.mean({axis})", "{x}.mean((2, 3))", "{x}.sum({axis})", "{x}.amax({axis})"),
    *("{x}.max({axis}).values", "{x}.mean({axis}, keepdim=True)", "{x}.var({axis})"),
    *("{x}.std({axis})", "{x}.logsumexp({axis})", "{x}.norm(dim={axis})"),
)


def _one_of(templates: tuple[str, ...]) -> Step:
    def step(b: Builder, x: Variable) -> str:
        return b.pick.choice(templates).format(
            x=x, y=b.partner(x), axis=b.pick.randrange(1, x.rank)
        )

    return step


def _width(b: Builder, current: int) -> int:
    """Often the same, so that the result can meet an earlier tensor."""
    return b.pick.choice([current, current, current, *_WIDTHS])


def _convolution_layer(b: Builder, x: Variable) -> str:
    pick, channels = b.pick, x.shape[1]
    width, kernel = _width(b, channels), pick.choice([1, 3, 3, 3, 2, 5])
    common = math.gcd(channels, width)
    groups = pick.choice([1, 1, common, math.gcd(common, 2)])
    dilation, stride = pick.choice([1, 1, 1, 2]), pick.choice([1, 1, 1, 2])
    padding = pick.choice([kernel // 2 * dilation] * 4 + [0])
    kind = "Conv"
    if pick.random() < 0.15:
        kind, dilation, stride = "ConvTranspose", 1, pick.choice([1, 2, 2])
    return (
        f"nn.{kind}{x.rank - 2}d({channels}, {width}, {kernel}, {stride}, {padding}, "
        f"dilation={dilation}, groups={groups}, bias={pick.random() < 0.6})"
    )


def convolution(b: Builder, x: Variable) -> str | None:
    if x.rank == 2:
        return None
    return f"{b.layer(_convolution_layer(b, x), ('convolution', x.rank, x.shape[1]))}({x})"


def block(b: Builder, x: Variable) -> str | None:
    """A convolution, a batch norm and an activation, in either order."""
    if x.rank == 2:
        return None
    layer, activation = _convolution_layer(b, x), f"nn.{b.pick.choice(_ACTIVATIONS)}"
    norm = f"trained(nn.BatchNorm{x.rank - 2}d({{}}))"
    width = layer.split(", ")[1]
    parts = [layer, norm.format(width), activation]
    if b.pick.random() < 0.3:
        parts = [norm.format(x.shape[1]), activation, layer]
    sequence = b.layer(f"nn.Sequential({', '.join(parts)})", ("block", x.rank, x.shape[1]))
    call = f"{sequence}({x})"
    return b.pick.choice([call, call, f"{x} + {call}", f"torch.cat([{x}, {call}], 1)"])


def linear(b: Builder, x: Variable) -> str:
    size, width = x.shape[-1], _width(b, x.shape[-1])
    if b.pick.random() < 0.2:
        weight = b.layer(f"nn.Parameter(torch.randn({size}, {width}) / 3)", ("matrix", size))
        return b.pick.choice([f"{x} @ {weight}", f"F.linear({x} @ {weight}, {weight})"])
    layer = f"nn.Linear({size}, {width}, bias={b.pick.random() < 0.8})"
    return f"{b.layer(layer, ('linear', size))}({x})"


def norm(b: Builder, x: Variable) -> str:
    channels, suffix = x.shape[1], f"{max(x.rank - 2, 1)}d"
    layers = [f"BatchNorm{suffix}({channels})"] * 4 + [f"LayerNorm({x.shape[-1]})"] * 2
    layers += [f"GroupNorm({math.gcd(channels, 2)}, {channels})", f"RMSNorm({x.shape[-1]})"]
    if x.rank > 2:
        layers.append(f"InstanceNorm{suffix}({channels}, affine={b.pick.random() < 0.5})")
    return f"{b.layer(f'trained(nn.{b.pick.choice(layers)})')}({x})"


def activation(b: Builder, x: Variable) -> str:
    return f"{b.layer(f'nn.{b.pick.choice(_ACTIVATIONS)}')}({x})"


def pool(b: Builder, x: Variable) -> str | None:
    if x.rank == 2:
        return None
    pick = b.pick
    window = pick.choice(["2", "2", "3, 1, 1", "3, 2, 1", "3, 2", "2, ceil_mode=True"])
    kind, arguments = pick.choice(
        [
            *[("max_pool", window), ("avg_pool", window)] * 2,
            *[("adaptive_avg_pool", pick.choice("1123"))] * 2,
            ("adaptive_max_pool", pick.choice("12")),
        ]
    )
    return f"F.{kind}{x.rank - 2}d({x}, {arguments})"


def resize(b: Builder, x: Variable) -> str | None:
    if x.rank == 2:
        return None
    mode = b.pick.choice(["nearest", "bilinear" if x.rank == 4 else "linear"])
    return f"F.interpolate({x}, scale_factor={b.pick.choice([2, 2, 2, 0.5, 1.5])}, mode={mode!r})"


def gate(b: Builder, x: Variable) -> str | None:
    """Squeeze and excitation."""
    if x.rank != 4:
        return None
    layer = b.layer(f"nn.Conv2d({x.shape[1]}, {x.shape[1]}, 1)")
    function = b.pick.choice(["sigmoid", "hardsigmoid"])
    return f"{x} * F.{function}({layer}(F.adaptive_avg_pool2d({x}, 1)))"


def learned_term(b: Builder, x: Variable) -> str:
    shape = [b.pick.choice([1, size]) for size in x.shape[b.pick.randrange(1, x.rank) :]]
    return f"{x} {b.pick.choice('+*')} {b.layer(f'nn.Parameter(torch.randn({shape}))')}"


def attention(b: Builder, x: Variable) -> str | None:
    if x.rank == 4:
        layer = b.layer(f"nn.Conv2d({x.shape[1]}, {3 * x.shape[1]}, 1)")
        mix = f"lambda q, k, v: (v @ (q.mT @ k).softmax(-1) + v).view_as({x})"
        return f"({mix})(*{layer}({x}).flatten(2).chunk(3, 1))"
    if x.rank != 3:
        return None
    size, y = x.shape[-1], b.partner(x)
    form = b.pick.randrange(4)
    if form == 0:
        layer = b.layer(f"nn.MultiheadAttention({size}, {math.gcd(size, 2)}, batch_first=True)")
        return f"{layer}({x}, {y}, {y})[0]"
    if form == 1:
        parts = f"{b.layer(f'nn.Linear({size}, {3 * size})')}({x}).chunk(3, -1)"
        return f"F.scaled_dot_product_attention(*{parts}, is_causal={b.pick.random() < 0.5})"
    return f"({b.layer(f'nn.Linear({size}, {size})')}({x}) @ {y}.mT / 2).softmax(-1) @ {y}"


def recurrent(b: Builder, x: Variable) -> str | None:
    kind, size = b.pick.choice(["LSTM", "GRU", "RNN"]), x.shape[-1]
    if x.rank == 3 and x.shape[1] <= 3:
        layer = f"nn.{kind}({size}, {_width(b, size)}, batch_first=True)"
        return f"{b.layer(layer)}({x})[0]"
    if x.rank != 2:
        return None
    cell, state = b.layer(f"nn.{kind}Cell({size}, {size})"), b.partner(x)
    return f"{cell}({x}, ({state}, {x}))[0]" if kind == "LSTM" else f"{cell}({x}, {state})"


# With the weight of each.
STEPS: dict[Step, float] = {
    convolution: 5,
    block: 3,
    linear: 2,
    norm: 3,
    activation: 4,
    pool: 4,
    resize: 1,
    gate: 0.5,
    learned_term: 0.7,
    attention: 2,
    recurrent: 2,
    _one_of(_FUNCTIONS): 2,
    _one_of(_JOINS): 6,
    _one_of(_MOVEMENTS): 4,
    _one_of(_REDUCTIONS): 1,
}
