"""From a float .tflite to an exported program, which lowering takes like any other."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from armsdk.model.dependencies import Dependencies
from armsdk.model.exported import Model
from armsdk.model.rebuilt import export_rebuilt
from armsdk.model.tflite.module import TfliteModule
from armsdk.model.tflite.patterns import with_layers_restored
from armsdk.program.interface import TensorSpec, random_tensor
from armsdk.program.plan import Array, Sample
from armsdk.tflite.flatbuffer import TfliteFile
from armsdk.tflite.flatten import flattened
from armsdk.tflite.litert import Litert
from armsdk.tflite.settle import settled
from armsdk.tflite.shortcuts import with_shortcuts


def load_tflite(path: Path, file: TfliteFile, *, has_data: bool) -> Model:
    file.refuse_custom_operators()
    graph, random = flattened(file), np.random.default_rng(0)
    example = tuple(random_tensor(TensorSpec(x.shape, x.dtype), random) for x in graph.own_inputs)
    graph = with_layers_restored(with_shortcuts(settled(graph, example)))
    return Model(
        export_rebuilt(TfliteModule(graph, example), example, path),
        example=None if has_data else example,
        notes=file.notes,
        is_example_seeded=not has_data,
        original=LitertOriginal(file),
        runtime="LiteRT",
        suppression=file.suppression,
        dependencies=Dependencies.on([path]),
    )


class LitertOriginal:
    """LiteRT on the user's own graph, which is the top of the chain of checks."""

    def __init__(self, file: TfliteFile) -> None:
        computed = (x for operator in file.graph.operators for x in operator.outputs)
        inner = [x.index for x in computed if x.dtype != object]
        self._plain = Litert(file.data, file.signature)
        self._opened = Litert(file.data, file.signature, inner)
        self._count = len(file.graph.outputs)

    def reset(self) -> None:
        self._plain.reset()
        self._opened.reset()

    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        results = (self._opened if seen else self._plain).run(sample)
        for result in results[self._count :]:
            if seen:
                seen(result)
        return tuple(results[: self._count])
