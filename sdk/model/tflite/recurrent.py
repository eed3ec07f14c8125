"""The layers that keep their state inside."""

import numpy as np
import torch
import torch.nn.functional as F

from armsdk.model.tflite.elementwise import activated
from armsdk.model.tflite.values import RULES, Values
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import LstmParts, fixed_array


@RULES.of("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(values: Values, operator: Operator, *_: Tensor | None) -> list[torch.Tensor]:
    x, *parameters = LstmParts.of(operator)
    forward, recurrent, biases = (
        values.constant(np.concatenate(list(map(fixed_array, gates)))) for gates in parameters
    )
    output, cell = (values.plain(x) for x in operator.operands if x.is_variable)
    axis, clip = int(not operator.option("timeMajor")), operator.option("cellClip")
    rows = []
    for from_input in F.linear(values.plain(x), forward, biases).unbind(axis):
        enter, forget, leave, news = (from_input + F.linear(output, recurrent)).chunk(4, -1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * news.tanh()
        cell = F.hardtanh(cell, -clip, clip) if clip > 0 else cell
        output = leave.sigmoid() * cell.tanh()
        rows.append(output)
    return [torch.stack(rows, axis), output, cell]


@RULES.of("SVDF")
def svdf(
    values: Values,
    operator: Operator,
    x: Tensor,
    features: Tensor,
    times: Tensor,
    bias: Tensor | None,
    state: Tensor,
) -> list[torch.Tensor]:
    (filters, memory), units = times.shape, operator.output.shape[1]
    newest = F.linear(values.plain(x), values.plain(features)).unsqueeze(2)
    new = torch.cat([values.plain(state).reshape(-1, filters, memory)[:, :, 1:], newest], 2)
    taps = values.constant(fixed_array(times).reshape(units, -1, memory))
    sums = F.conv1d(new, taps, None if bias is None else values.plain(bias), groups=units)
    return [activated(operator, sums), new]
