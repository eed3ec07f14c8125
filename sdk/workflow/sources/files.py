"""Reads model files, and draws inputs for those that come without an example."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec, random_tensor
from armsdk.program.plan import Sample

SEEDED_NOTE = "No --inputs were given, so the model ran on seeded random data."

# Shares of the range of codes. Noise at full strength saturates most classifiers.
_STRENGTHS: tuple[float, ...] = (1, 1 / 4, 1 / 32)
_STEPS_WITH_STATE = 24


@contextmanager
def reading(path: Path) -> Iterator[bytes]:
    """Gives a file's bytes, and puts its name before any complaint about them."""
    try:
        yield path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def seeded_samples(specs: Sequence[TensorSpec], *, has_state: bool = False) -> list[Sample]:
    """One sample, or with quantized inputs one of each strength. State takes more to fill."""
    random = np.random.default_rng(0)
    strengths = _STRENGTHS if any(spec.quantization for spec in specs) else _STRENGTHS[:1]
    strengths = strengths * (_STEPS_WITH_STATE // len(strengths) if has_state else 1)
    return [
        tuple(random_tensor(spec, random, strength) for spec in specs) for strength in strengths
    ]
