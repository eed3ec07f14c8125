"""Recurrent layers, as the calls that torch.nn.LSTM and GRU make."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from armsdk.model.onnx.operators.registry import converts

# Where ONNX keeps each of PyTorch's gates.
_LSTM_GATES, _GRU_GATES = (0, 2, 3, 1), (1, 0, 2)


@converts("LSTM")
def lstm(x: Tensor, *operands: Tensor | None, **settings: Any) -> tuple[Tensor, ...]:
    *parameters, lengths, hidden, cell, peepholes = (*operands, *[None] * 5)[:7]
    if peepholes is not None or settings.pop("input_forget", 0):
        raise ValueError("it has peepholes or coupled gates.")
    weights, zeros, options = _prepared(x, parameters, lengths, _LSTM_GATES, settings)
    state = [zeros if given is None else given for given in (hidden, cell)]
    y, hidden, cell = torch.lstm(x, state, weights, *options)
    return _by_direction(y, zeros), hidden, cell


@converts("GRU")
def gru(x: Tensor, *operands: Tensor | None, **settings: Any) -> tuple[Tensor, ...]:
    *parameters, lengths, hidden = (*operands, *[None] * 3)[:5]
    if not settings.pop("linear_before_reset", 0):
        raise ValueError("it applies the reset gate before the recurrent weights.")
    weights, zeros, options = _prepared(x, parameters, lengths, _GRU_GATES, settings)
    y, hidden = torch.gru(x, zeros if hidden is None else hidden, weights, *options)
    return _by_direction(y, zeros), hidden


def _prepared(
    x: Tensor,
    parameters: Sequence[Any],
    lengths: Tensor | None,
    gates: Sequence[int],
    settings: dict[str, Any],
) -> tuple[list[Tensor], Tensor, tuple[Any, ...]]:
    """PyTorch's list of weights, a state of zeros, and the arguments after the weights."""
    forward, recurrent, biases = parameters
    settings.pop("hidden_size", None)
    direction = settings.pop("direction", "forward")
    if unusual := [name for name, value in settings.items() if value]:
        raise ValueError(f"it has the attribute {unusual[0]}.")
    if lengths is not None or direction == "reverse":
        raise ValueError("it has sequence lengths, or runs only backwards.")
    directions, _, size = recurrent.shape
    stacked = [forward, recurrent, *(() if biases is None else biases.chunk(2, dim=1))]
    weights = [
        torch.cat([tensor[side, gate * size : (gate + 1) * size] for gate in gates])
        for side in range(directions)
        for tensor in stacked
    ]
    options = biases is not None, 1, 0.0, False, directions == 2, False
    return weights, torch.zeros(directions, x.shape[1], size), options


def _by_direction(y: Tensor, state: Tensor) -> Any:
    return y.unflatten(2, (len(state), -1)).transpose(1, 2)
