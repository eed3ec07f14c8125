"""Exact rewrites for values that one grid over a whole tensor would leave few codes.

Each is made only where the calibration samples show that it saves three bits or more.
"""

import torch
from torch.fx import Node

from armsdk.lower.graph.editing import loosen_views
from armsdk.lower.graph.origin import describe
from armsdk.lower.rewrite.scales import inputs, joins, outputs
from armsdk.lower.rewrite.scales.gains import widen_narrow_parts
from armsdk.lower.rewrite.scales.moves import is_float32
from armsdk.lower.rewrite.scales.ports import Ports
from armsdk.lower.rewrite.scales.raw_arithmetic import convert_raw_arithmetic
from armsdk.lower.rewrite.scales.spreads import Samples, Spreads
from armsdk.spec.options import LowerOptions

_INPUT_NOTE = (
    "The CPU scales and shifts {} before quantizing, "
    "because of a large offset or columns of very different scales."
)
_ARITHMETIC_NOTE = (
    "The CPU does the model's own arithmetic on {} in float, "
    "because of a large offset or columns of very different scales."
)
_OUTPUT_NOTE = (
    "The CPU puts {} together in float, "
    "because of a large offset or parts of very different scales."
)


@torch.no_grad()
def mend_scales(
    ports: Ports, samples: Samples, options: LowerOptions, *, converts_ports: bool = True
) -> list[str]:
    """Gives notes for the report. Without `converts_ports`, nothing is left to the CPU."""
    mended = convert_raw_arithmetic(ports, samples, options) if converts_ports else []
    notes = [_ARITHMETIC_NOTE.format(_named("input", mended))] if mended else []
    module, head = ports.module, ports.head()
    at_inputs = inputs.candidates(ports, head) if converts_ports else set()
    at_outputs = outputs.candidates(ports, head) if converts_ports else set()
    measured = at_inputs | at_outputs | joins.candidates(module)
    if not measured or not samples:
        return notes
    # Where several methods read state, no port gives its values.
    measured |= set(filter(is_float32, module.graph.find_nodes(op="placeholder")))
    spreads = Spreads(module, measured, samples, ports.state_count)

    if mended := inputs.mend_inputs(ports, head, at_inputs, spreads):
        notes.append(_INPUT_NOTE.format(_named("input", mended)))
    inside = joins.take_parts_back(module, spreads)
    module.graph.eliminate_dead_code()
    if converts_ports and (mended := outputs.mend_outputs(ports, spreads)):
        notes.append(_OUTPUT_NOTE.format(_named("output", mended)))
    module.graph.eliminate_dead_code()
    inside += widen_narrow_parts(module, spreads)
    inside += joins.rescale_shared_parts(module, spreads)
    notes += _join_notes(inside)
    if notes:
        loosen_views(module)
        module.graph.eliminate_dead_code()
        module.recompile()
    return notes


def _named(kind: str, positions: list[int]) -> str:
    return f"{kind}{'s' * (len(positions) > 1)} {', '.join(map(str, positions))}"


def _join_notes(nodes: list[Node]) -> list[str]:
    names = list(dict.fromkeys(map(describe, nodes)))
    if not names:
        return []
    more = f" and {len(names) - 1} more" if names[1:] else ""
    return [f"Parts of very different scales keep their precision at {names[0]}{more}."]
