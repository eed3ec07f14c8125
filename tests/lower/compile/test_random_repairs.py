"""Whatever the sweep of random graphs finds Vela to get wrong, lowering repairs."""

import pytest

from armsdk.lower.compile.cases import Case
from armsdk.lower.compile.repair import prevent, repair
from armsdk.lower.compile.vela import VelaError
from testkit.npu_trials import random_settings, run_trial
from testkit.random_graphs import FAMILIES, random_graph
from tests.lower.compile.helpers import is_exact

SEEDS = range(77)
# Vela is known to get some graphs of these families wrong, so there must be something to repair.
FAULTY = {"quantized_add", "shift", "cast", "table_move_table", "rescale_after", "network"}


def is_repaired(family, seed, mismatches):
    settings = random_settings(family, seed)
    cases = [Case(tuple(found.inputs), tuple(found.expected)) for found in mismatches]
    drawn = random_graph(family, seed, settings.npu.family, samples=3)
    outcome = repair(prevent(drawn.graph, settings.npu), settings, cases)
    return outcome.fault is None and is_exact(
        outcome.variant.compile(settings).stream, drawn.graph, drawn.samples[-1]
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_disagreement_is_repaired_for_unseen_data_too(family):
    compiled, disagreed, repaired = [], [], []
    for seed in SEEDS:
        try:
            mismatches = run_trial(family, seed)
        except VelaError:
            continue
        compiled.append(seed)
        if mismatches:
            disagreed.append(seed)
            if is_repaired(family, seed, mismatches):
                repaired.append(seed)
    assert len(compiled) > len(SEEDS) // 2
    assert disagreed or family not in FAULTY
    assert repaired == disagreed
