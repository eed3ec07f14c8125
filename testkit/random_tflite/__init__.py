"""Seeded random TFLite models, and LiteRT's reference kernels to compare them with."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from armsdk.program.plan import Array
from testkit.random_tflite.builder import ModelBuilder
from testkit.random_tflite.families import FAMILIES

__all__ = ["FAMILIES", "RandomModel", "random_model", "run_in_order", "run_litert"]


@dataclass(frozen=True)
class RandomModel:
    model: bytes
    samples: list[list[Array]]


def random_model(family: str, seed: int, samples: int = 2) -> RandomModel:
    builder = ModelBuilder(np.random.default_rng([zlib.crc32(family.encode()), seed]))
    model = FAMILIES[family](builder)
    return RandomModel(model, [builder.sample() for _ in range(samples)])


def run_litert(model: bytes, inputs: Sequence[Array]) -> list[Array]:
    return run_in_order(model, [inputs])[0]


def run_in_order(model: bytes, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
    """The model keeps its state from each sample to the next."""
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    results = []
    for inputs in samples:
        for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        ports = interpreter.get_output_details()
        results.append([interpreter.get_tensor(port["index"]) for port in ports])
    return results
