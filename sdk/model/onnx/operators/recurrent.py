"""Recurrent layers, as the calls that torch.nn.LSTM and GRU make."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.model.onnx.operators.registry import converts

# Where ONNX keeps each of PyTorch's gates.
_LSTM_GATES, _GRU_GATES = (0, 2, 3, 1), (1, 0, 2)
_LSTM_CURVES, _GRU_CURVES = (b"sigmoid", b"tanh", b"tanh"), (b"sigmoid", b"tanh")


@converts("LSTM")
def lstm(x: Tensor, *operands: Tensor | None, **settings: Any) -> tuple[Tensor, ...]:
    *parameters, lengths, hidden, cell, peepholes = (*operands, *[None] * 5)[:7]
    if peepholes is not None or settings.pop("input_forget", 0):
        raise ValueError("it has peepholes or coupled gates.")
    weights = _weights(parameters, _LSTM_GATES, _LSTM_CURVES, lengths, settings)
    return _run(torch.lstm, x, [hidden, cell], weights, **settings)


@converts("GRU")
def gru(x: Tensor, *operands: Tensor | None, **settings: Any) -> tuple[Tensor, ...]:
    *parameters, lengths, hidden = (*operands, *[None] * 3)[:5]
    layer = torch.gru if settings.pop("linear_before_reset", 0) else _gru_resetting_first
    weights = _weights(parameters, _GRU_GATES, _GRU_CURVES, lengths, settings)
    return _run(layer, x, [hidden], weights, **settings)


def _weights(
    parameters: Sequence[Any],
    gates: Sequence[int],
    curves: Sequence[bytes],
    lengths: Tensor | None,
    settings: dict[str, Any],
) -> list[list[Tensor]]:
    """PyTorch's list for each direction."""
    forward, recurrent, biases = parameters
    directions, _, size = recurrent.shape
    settings.pop("hidden_size", None)
    given = [name.lower() for name in settings.pop("activations", [*curves] * directions)]
    if given != [*curves] * directions:
        raise ValueError("it has other activations than the usual ones.")
    if unusual := [name for name in settings if name not in ("direction", "layout")]:
        raise ValueError(f"it has the attribute {unusual[0]}.")
    if lengths is not None:
        raise ValueError("it has sequence lengths.")
    stacked = [forward, recurrent, *(() if biases is None else biases.chunk(2, dim=1))]
    return [
        [torch.cat([x[side, gate * size : (gate + 1) * size] for gate in gates]) for x in stacked]
        for side in range(directions)
    ]


def _run(
    layer: Callable[..., Any],
    x: Tensor,
    state: Sequence[Tensor | None],
    weights: list[list[Tensor]],
    direction: str = "forward",
    layout: int = 0,
) -> tuple[Tensor, ...]:
    if layout:  # The batch comes first.
        state = [None if given is None else given.transpose(0, 1) for given in state]
        y, *last = _run(layer, x.transpose(0, 1), state, weights, direction)
        return y.permute(2, 0, 1, 3), *(each.transpose(0, 1) for each in last)
    zeros = torch.zeros(len(weights), x.shape[1], weights[0][1].shape[1])
    first = [zeros if given is None else given for given in state]
    options = len(weights[0]) > 2, 1, 0.0, False, len(weights) == 2, False
    flat = [weight for side in weights for weight in side]
    turned = partial(torch.flip, dims=[0]) if direction == "reverse" else lambda y: y
    y, *last = layer(turned(x), first if len(first) > 1 else first[0], flat, *options)
    return turned(y).unflatten(2, (len(weights), -1)).transpose(1, 2), *last


def _gru_resetting_first(
    x: Tensor, first: Tensor, weights: list[Tensor], *_: object
) -> tuple[Tensor, Tensor]:
    """ONNX's default, which PyTorch lacks: the reset gate comes before the recurrent weights."""
    size, count = first.shape[2], len(weights) // len(first)
    sides, last = [], []
    for side, hidden in enumerate(first):
        forward, recurrent, *biases = weights[side * count : (side + 1) * count]
        for_gates, for_news = recurrent.split(2 * size)
        steps, outputs = F.linear(x, forward, biases[0] + biases[1] if biases else None), []
        for step in steps.unbind()[:: -1 if side else 1]:
            gates = (step[:, : 2 * size] + F.linear(hidden, for_gates)).sigmoid()
            news = (step[:, 2 * size :] + F.linear(gates[:, :size] * hidden, for_news)).tanh()
            hidden = news + gates[:, size:] * (hidden - news)
            outputs.append(hidden)
        sides.append(torch.stack(outputs[:: -1 if side else 1]))
        last.append(hidden)
    return torch.cat(sides, 2), torch.stack(last)
