"""Seeded random models of ordinary layers, written as the model.py that a user would write.

Plain chains of layers rarely fail. So layers are often called again, tensors are often read
again, and most steps take the result of the step before, whatever that was.
"""

import random
from dataclasses import dataclass
from typing import Any

import torch

from testkit.random_models.builder import Builder
from testkit.random_models.steps import INPUT_SHAPES, STEPS

TARGETS = [
    {"board": board, "npu": npu, "precision": precision}
    for precision in ("int8", "a16w8")
    for board, npu in (
        ("corstone-300", "ethos-u55-128"),
        ("corstone-300", "ethos-u65-256"),
        ("corstone-320", "ethos-u85-256"),
    )
]


@dataclass(frozen=True)
class RandomModel:
    source: str  # Defines `model`, `inputs` and `calibration`.
    options: dict[str, Any]


def random_model(seed: int) -> RandomModel:
    pick = random.Random(seed)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        builder = Builder(pick)
        shape = pick.choice(INPUT_SHAPES)(pick)
        for _ in range(pick.choice([1, 1, 1, 2])):
            builder.add_input(shape)
        for _ in range(pick.randint(3, 6)):
            while not builder.try_step(*pick.choices(list(STEPS), list(STEPS.values()))):
                pass
    interface = {
        "io": pick.choice(["float", "float", "quantized"]),
        "layout": pick.choice(["nchw", "nchw", "nhwc"]),
    }
    return RandomModel(builder.source(seed), TARGETS[seed % len(TARGETS)] | interface)
