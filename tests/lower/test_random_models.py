"""Random ordinary models pass the chain of checks. benchmarks/random_models runs more."""

import pytest

from testkit.random_models import random_model
from testkit.random_models.trial import Outcome, try_model

NEEDS_A_DISTANT_REPAIR = 1681


@pytest.mark.parametrize("seed", [*range(8), NEEDS_A_DISTANT_REPAIR])
def test_a_random_model_passes_every_check(seed, tmp_path):
    simulate = seed == 0
    assert try_model(seed, tmp_path, simulate=simulate) == Outcome(seed, simulate, "pass")


def test_a_seed_always_gives_the_same_model():
    assert random_model(7) == random_model(7) != random_model(13)
