"""Exact rewrites that may make a graph cheaper. Each is kept only if Vela's figures improve."""

from collections.abc import Callable

from armsdk.lower.compile.speed_rewrites.depth import pad_shallow_inputs
from armsdk.lower.compile.speed_rewrites.tables import tabulate_chains
from armsdk.lower.compile.speed_rewrites.transposes import remove_transposes
from armsdk.spec.npu import Family
from armsdk.spec.options import SigmoidForm
from armsdk.tosa import Graph

Improvement = Callable[[Graph], Graph]  # Gives the very same graph if it has nothing to change.


def speed_rewrites_for(family: Family, sigmoid: SigmoidForm) -> list[Improvement]:
    improvements: list[Improvement] = [remove_transposes]
    if sigmoid != "decompose":  # It would fold the pieces back into the table that they avoid.
        improvements.append(tabulate_chains)
    if family is Family.U85:
        improvements.append(pad_shallow_inputs)
    return improvements
