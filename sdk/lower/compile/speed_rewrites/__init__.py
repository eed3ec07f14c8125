"""Exact rewrites that may make a graph cheaper. Each is kept only if the timing model agrees.

An estimate is no measurement, so each also has a reason in the hardware, stated beside it.
"""

from collections.abc import Callable
from functools import partial

from armsdk.lower.compile.speed_rewrites.arithmetic import share_scales, widen_by_product
from armsdk.lower.compile.speed_rewrites.averages import spread_averages
from armsdk.lower.compile.speed_rewrites.depth import densify_depthwise, pad_shallow_inputs
from armsdk.lower.compile.speed_rewrites.folding import fold_width
from armsdk.lower.compile.speed_rewrites.norms import normalize_in_place
from armsdk.lower.compile.speed_rewrites.orientation import swap_height_and_width
from armsdk.lower.compile.speed_rewrites.padding import absorb_padding
from armsdk.lower.compile.speed_rewrites.projections import split_projections
from armsdk.lower.compile.speed_rewrites.reductions import halve_reductions
from armsdk.lower.compile.speed_rewrites.reshapes import tidy_reshapes
from armsdk.lower.compile.speed_rewrites.stems import gather_windows, interleave_planes
from armsdk.lower.compile.speed_rewrites.steps import join_steps
from armsdk.lower.compile.speed_rewrites.tables import tabulate_chains
from armsdk.lower.compile.speed_rewrites.transposes import remove_transposes
from armsdk.lower.compile.vela import VelaSettings
from armsdk.spec.npu import Family, MemoryMode
from armsdk.spec.options import Objective, SigmoidForm
from armsdk.tosa import Graph

Improvement = Callable[[Graph], Graph]  # Gives the very same graph if it has nothing to change.


def speed_rewrites_for(family: Family, sigmoid: SigmoidForm) -> list[Improvement]:
    """Those that are tried on a graph of any size."""
    improvements: list[Improvement] = [absorb_padding, remove_transposes]
    if sigmoid != "decompose":  # It would fold the pieces back into the table that they avoid.
        improvements.append(tabulate_chains)
    if family is Family.U85:
        improvements.append(pad_shallow_inputs)
    return improvements


def further_rewrites_for(
    settings: VelaSettings, objective: Objective = "speed"
) -> list[Improvement]:
    """Those that are worth a compile only if the graph takes some time."""
    npu = settings.npu
    # A strip cannot end in a spread average.
    improvements: list[Improvement] = [spread_averages] if objective == "speed" else []
    if npu.family is Family.U85:
        improvements += [densify_depthwise, halve_reductions]
    else:  # An Ethos-U85 transposes a result as it writes it, and chains such arithmetic.
        improvements += [normalize_in_place, share_scales, widen_by_product]
    if settings.memory_mode is not MemoryMode.SRAM_ONLY:
        improvements.append(join_steps)
    improvements += [
        split_projections,
        interleave_planes,
        partial(gather_windows, npu),
        partial(swap_height_and_width, npu),
        partial(swap_height_and_width, npu, from_input=True),
    ]
    if objective == "speed":  # Neither a cascade nor a strip can pass every fold.
        improvements.append(partial(fold_width, npu))
    return [*(partial(_tidied, improvement) for improvement in improvements), tidy_reshapes]


def _tidied(improvement: Improvement, graph: Graph) -> Graph:
    improved = improvement(graph)
    return graph if improved is graph else tidy_reshapes(improved)
