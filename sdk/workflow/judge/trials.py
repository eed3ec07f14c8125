"""The inferences that a packed model carries, so that it can be verified without its source.

Their inputs are made up, because the file ships, and the user's data must not.
"""

from collections.abc import Sequence

import numpy as np

from armsdk.errors import InputError
from armsdk.program.interface import from_device, to_device
from armsdk.program.packed import StoredRun
from armsdk.program.plan import Array, Port, Program, Sample
from armsdk.reference.program import Computation

_COUNT = 3
_PERIOD = 61  # A prime, so that rows and channels differ.
_LEAST_BYTES, _MOST_SHARE = 8 << 10, 0.05  # Of the weights: what the outputs may take.


def make_trials(program: Program, reference: Computation, like: Sample) -> list[StoredRun]:
    """`like` gives the range of each input. There are none if the outputs are too large."""
    weights = sum(len(call.stream.constants) for call in program.delegates)
    size = sum(port.tensor.size for port in program.outputs)
    random, trials = np.random.default_rng(0), []
    reference.reset()
    for _ in range(min(_COUNT, int(max(_LEAST_BYTES, _MOST_SHARE * weights)) // max(size, 1))):
        stored = map(to_device, program.inputs, like)
        patterns = tuple(_made_up(array, random).tobytes() for array in stored)
        try:
            outputs = reference.run(_inputs(program.inputs, patterns))
        except InputError:  # Such as indices that do not go together.
            break
        pairs = zip(program.outputs, outputs, strict=True)
        trials.append(
            StoredRun(patterns, tuple(x.tensor.to_bytes(to_device(x, y)) for x, y in pairs))
        )
    return trials


def read_trials(program: Program, trials: Sequence[StoredRun]) -> tuple[list[Sample], list[Sample]]:
    """Inputs and outputs, in the model's own form."""
    try:
        inputs = [_inputs(program.inputs, trial.patterns) for trial in trials]
        return inputs, [_sample(program.outputs, trial.outputs) for trial in trials]
    except ValueError:
        raise InputError("The packed model's trials do not fit its ports. Pack it again.") from None


def _made_up(like: Array, random: np.random.Generator) -> Array:
    finite = like[np.isfinite(like)].astype(np.float64)
    low, high = np.percentile(finite, [5, 95]) if finite.size else (0, 0)
    values = random.uniform(low, high, min(_PERIOD, like.size))
    return (values if like.dtype.kind == "f" else np.rint(values)).astype(like.dtype)


def _inputs(ports: Sequence[Port], patterns: Sequence[bytes]) -> Sample:
    filled = [
        np.resize(np.frombuffer(pattern, np.uint8), port.tensor.size).tobytes()
        for port, pattern in zip(ports, patterns, strict=True)
    ]
    return _sample(ports, filled)


def _sample(ports: Sequence[Port], stored: Sequence[bytes]) -> Sample:
    pairs = zip(ports, stored, strict=True)
    return tuple(from_device(port, port.tensor.from_bytes(data)) for port, data in pairs)
