"""Small models that stock ExecuTorch 1.5.1 with Vela gets wrong, or leaves on the CPU unannounced.

Each stands for a kind of fault. The right result is the integer reference, within one step.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import nn

from testkit.models import Case, Elementwise, build_case, normal


class Fault(NamedTuple):
    case: Callable[[], Case]
    board: str
    precision: str
    symptom: str


_MAP = normal(1, 12, 10, 20)

FAULTS = {
    "table_flip_table": Fault(
        partial(build_case, partial(Elementwise, lambda x: torch.tanh(x.sigmoid().flip(2))), _MAP),
        "corstone-320",
        "int8",
        "The command stream never selects the second table, so most outputs are wrong.",
    ),
    "scaled_sum": Fault(
        partial(build_case, partial(Elementwise, lambda x: x * 16 + x * 32), _MAP),
        "corstone-300",
        "a16w8",
        "The add is emitted in a mode that ignores one operand's scale; errors reach 27,000 steps.",
    ),
    "transposed_conv_stride_3": Fault(
        partial(build_case, partial(nn.ConvTranspose2d, 3, 2, 5, 3, 2), normal(1, 3, 6, 6)),
        "corstone-300",
        "int8",
        "There is no delegate: a float convolution is left on the CPU without a warning.",
    ),
    "group_norm_16_bit": Fault(
        partial(build_case, partial(nn.GroupNorm, 4, 32), normal(1, 32, 32, 32)),
        "corstone-320",
        "a16w8",
        "The output is noise, at -12 dB, without a warning.",
    ),
}
