"""Whatever the sweep of random graphs finds Vela to get wrong, lowering repairs."""

import pytest

from armsdk.lower.compile.cases import Case
from armsdk.lower.compile.repair import prevent, repair
from armsdk.lower.compile.vela import VelaError
from benchmarks.npu_trials import random_settings, run_trial
from benchmarks.random_graphs import FAMILIES, random_graph
from tests.lower.compile.helpers import is_exact


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_disagreement_is_repaired_for_unseen_data_too(family):
    for seed in range(77):
        try:
            mismatches = run_trial(family, seed)
        except VelaError:
            continue
        if mismatches:
            settings = random_settings(family, seed)
            cases = [Case(tuple(found.inputs), tuple(found.expected)) for found in mismatches]
            drawn = random_graph(family, seed, settings.npu.family, samples=3)
            outcome = repair(prevent(drawn.graph, settings.npu), settings, cases)
            assert outcome.fault is None, seed
            stream = outcome.variant.compile(settings).stream
            assert is_exact(stream, drawn.graph, drawn.samples[-1]), seed
