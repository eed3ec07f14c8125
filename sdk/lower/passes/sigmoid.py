"""Sigmoid as exp, add and reciprocal: the way round a table that is wrong or too coarse."""

import math
from collections.abc import Iterable

import torch
from executorch.backends.arm._passes.insert_table_ops import InsertTableOpsPass
from executorch.backends.arm._passes.quant_args import QuantArgs
from torch.fx import GraphModule, Node

from armsdk.lower.passes.editing import calls, make_out_of_place, replacing

aten = torch.ops.aten

# Beyond this, sigmoid is within a quarter of a 16-bit step of 0 or 1.
_SATURATION = math.log(2**18)
_SEGMENT_CODES = 128


def canonicalize_sigmoid(module: GraphModule) -> None:
    for node in calls(module, aten.special_expit.default):
        node.target = aten.sigmoid.default
    make_out_of_place(module, aten.sigmoid_.default, aten.sigmoid.default)
    module.recompile()


def sigmoids(module: GraphModule) -> list[Node]:
    return calls(module, aten.sigmoid.default)


def decompose_float_sigmoids(module: GraphModule) -> None:
    """reciprocal(exp(-x) + 1)."""
    for node in sigmoids(module):
        with replacing(module, node) as add:
            power = add(aten.exp.default, add(aten.neg.default, node.args[0]))
            add(aten.reciprocal.default, add(aten.add.Tensor, power, 1.0))
    module.recompile()


def decompose_sigmoids(module: GraphModule, nodes: Iterable[Node]) -> None:
    """exp(min(x, 0)) * reciprocal(1 + exp(-|x|)), whose pieces all lie between 0 and 2.

    The product of two branches cannot be folded back into one table. Each exponent is a new
    tensor with a clamp after it, so that its table spans only the range where exp is not yet 0.
    """
    for node in nodes:
        with replacing(module, node) as add:
            positive = add(aten.relu.default, node.args[0])
            negative = add(aten.sub.Tensor, node.args[0], positive)
            negative = add(aten.clamp.default, negative, -_SATURATION, 0.0)
            minus_abs = add(aten.sub.Tensor, negative, positive)
            power = add(aten.exp.default, add(aten.clamp.default, minus_abs, -_SATURATION, 0.0))
            total = add(aten.add.Tensor, power, add.scalar(1.0, like=power))
            add(
                aten.mul.Tensor,
                add(aten.exp.default, negative),
                add(aten.reciprocal.default, total),
            )
    module.recompile()


def table_error(source: QuantArgs, result: QuantArgs) -> float:
    """The greatest distance of the backend's int16 table from sigmoid, over all input codes."""
    knots, _ = InsertTableOpsPass.generate_16_bit_table_values(torch.sigmoid, source, result)
    fractions = torch.arange(_SEGMENT_CODES, dtype=torch.float64) / _SEGMENT_CODES
    table = (knots[:-1, None] + knots.double().diff()[:, None] * fractions).flatten()
    exact = torch.sigmoid((torch.arange(-(2**15), 2**15).double() - source.zp) * source.scale)
    exact = (exact / result.scale + result.zp).clamp(result.qmin, result.qmax)
    return float((table - exact).abs().max() * result.scale)
