"""Which operators get a scale of their own, and which pass on that of their operands."""

from collections.abc import Callable
from typing import Any

import torch
from executorch.backends.arm.quantizer.arm_quantizer_utils import (
    PatternQuantizer,
    SharedQspecQuantizer,
)
from executorch.backends.arm.quantizer.quantizer_support import TOSA_QUANTIZER_SUPPORT_DICT
from torch.fx import Node

from armsdk.lower.graph.kinds import is_float
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.norm.operator import NORMALIZE

aten = torch.ops.aten

LAYERS = frozenset(PatternQuantizer.PARAMETER_TARGETS)  # They take data, weights and a bias.

# Sequences of operators with nothing quantized between them, and the check that each must pass.
_CHAINS = {**TOSA_QUANTIZER_SUPPORT_DICT, (NORMALIZE,): None}
_LONGEST_CHAIN = max(map(len, _CHAINS))
_SCALE_KEEPING = frozenset(SharedQspecQuantizer.SHARED_QSPEC_OPS_DEFAULT)
_FILLS = (aten.full.default, aten.full, aten.fill_.Scalar)
_LARGEST_FILL = 3.4028235e15  # A histogram of anything larger overflows.


def is_other_float(node: Node) -> bool:
    """Only float32 can be quantized, so the writer and readers of these stay as they are."""
    return is_float(node) and node.meta["val"].dtype != torch.float32


def _stays_float(node: Node) -> bool:
    return bool(float_reason(node)) or any(map(is_other_float, (node, *node.all_input_nodes)))


def keeps_scale(node: Node) -> bool:
    """Views, concatenations, clamps and the like only move or select codes."""
    return node.target in _SCALE_KEEPING and not _stays_float(node)


def computing_chain(first: Node, config: Any, may_fuse: Callable[[Node], bool]) -> list[Node]:
    """An operator that rescales, and what fuses with it: a ReLU after a convolution. Or nothing."""
    chain = [first]
    while len(chain) < _LONGEST_CHAIN and list(chain[-1].users) == [chain[-1].next]:
        if not may_fuse(chain[-1].next):
            break
        chain.append(chain[-1].next)
    while chain and not _is_quantizable(chain, config):
        chain.pop()
    return chain


def _is_quantizable(chain: list[Node], config: Any) -> bool:
    targets = tuple(node.target for node in chain)
    if targets not in _CHAINS or any(_is_huge_fill(x) or _stays_float(x) for x in chain):
        return False
    check = _CHAINS[targets]
    return not check or (
        check.check_pattern(chain) and check.check_quantization_config(chain, config)
    )


def _is_huge_fill(node: Node) -> bool:
    value: Any = node.args[1] if node.target in _FILLS else 0
    return bool(abs(value) > _LARGEST_FILL)
