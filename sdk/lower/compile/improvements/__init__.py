"""Exact rewrites that may make a graph cheaper. Each is kept only if Vela's figures improve."""

from collections.abc import Callable

from armsdk.lower.compile.improvements.depth import pad_shallow_inputs
from armsdk.lower.compile.improvements.tables import tabulate_chains
from armsdk.lower.compile.improvements.transposes import remove_transposes
from armsdk.lower.compile.tosa import Graph
from armsdk.target import Family

Improvement = Callable[[Graph], Graph]  # Gives the very same graph if it has nothing to change.


def improvements_for(family: Family) -> tuple[Improvement, ...]:
    common = (remove_transposes, tabulate_chains)
    return (*common, pad_shallow_inputs) if family is Family.U85 else common
