"""A model that is one TOSA graph, taking and giving tensors in the model's own form."""

from collections.abc import Callable
from typing import Any

import torch

from armsdk.lower.analysis.integer_run import IntegerRun
from armsdk.lower.pipeline import TosaFile
from armsdk.program.plan import Array, Sample
from armsdk.reference.program import with_inner_outputs
from armsdk.reference.tosa import run_tosa


class TosaReference:
    def __init__(self, file: TosaFile) -> None:
        self._file = file
        self._module = file.delegated.program.module(check_guards=False)
        self._state = [buffer.clone() for buffer in self._module.buffers()]

    def reset(self) -> None:
        for buffer, value in zip(self._module.buffers(), self._state, strict=True):
            buffer.copy_(value)

    @torch.no_grad()
    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        def run_graph(graph: bytes, arrays: list[Array]) -> list[Array]:
            if seen:
                for array in (*arrays, *run_tosa(with_inner_outputs(graph), arrays)):
                    seen(array)
            return run_tosa(graph, arrays)

        inputs = (self._moved(torch.tensor(x), f"input{i}", 1, -1) for i, x in enumerate(sample))
        outputs = IntegerRun(self._module, run_graph).run(*inputs)
        return tuple(
            self._moved(y, f"output{i}", -1, 1).numpy(force=True).copy()
            for i, y in enumerate(outputs)
        )

    def _moved(self, tensor: torch.Tensor, port: str, source: int, place: int) -> Any:
        is_nhwc = f"{port}_layout" in self._file.delegated.constant_methods
        return tensor.movedim(source, place).contiguous() if is_nhwc else tensor
