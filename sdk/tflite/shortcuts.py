"""Takes out the detours that a loop leaves when it is unrolled. No value changes."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from armsdk.program.plan import Quantization
from armsdk.tflite.flatbuffer import write_tflite
from armsdk.tflite.graph import Operator, Subgraph, Tensor, Variable
from armsdk.tflite.litert import Litert


def with_shortcuts(graph: Subgraph) -> Subgraph:
    shortcuts = _Shortcuts()
    graph = _with_state_in_codes(graph)
    for operator in graph.operators:
        shortcuts.add(replace(operator, inputs=tuple(x and shortcuts[x] for x in operator.inputs)))
    outputs = tuple(map(shortcuts.__getitem__, graph.outputs))
    return replace(graph, outputs=outputs, operators=tuple(shortcuts.operators)).pruned()


def _with_state_in_codes(graph: Subgraph) -> Subgraph:
    """A quantized loop carries floats, so a variable that it fills holds dequantized codes."""
    writers = {op.output: op for op in graph.operators if op.kind == "DEQUANTIZE"}
    state, readers = [], []
    for each in graph.state:
        writer = writers.get(each.new)
        if writer and (new := writer.operands[0]).grid and not each.first.any():
            old = replace(new)
            readers.append(replace(writer, inputs=(old,), outputs=(each.old,)))
            each = Variable(np.full(new.shape, new.zero_point, new.dtype), old, new)
        state.append(each)
    return replace(graph, operators=(*readers, *graph.operators)).with_state(state)


class _Shortcuts:
    """Indexed by a tensor, it gives the one that stands for it."""

    def __init__(self) -> None:
        self.operators: list[Operator] = []
        self._same: dict[Tensor, Tensor] = {}
        self._writers: dict[Tensor, Operator] = {}
        self._recoded: dict[tuple[Tensor, Quantization], Tensor] = {}

    def __getitem__(self, tensor: Tensor) -> Tensor:
        return self._same.get(tensor, tensor)

    def add(self, operator: Operator) -> None:
        rule = {"QUANTIZE": self._quantize, "SLICE": self._slice, "CONCATENATION": self._join}
        result = rule[operator.kind](operator) if operator.kind in rule else operator
        if isinstance(result, Tensor):
            self._same[operator.output] = result
        else:
            self.operators.append(result)
            self._writers.update(dict.fromkeys(result.outputs, result))

    def _quantize(self, operator: Operator) -> Operator | Tensor:
        """Codes that only pass through floats stay codes."""
        writer, output = self._writers.get(operator.operands[0]), operator.output
        if not writer or writer.kind != "DEQUANTIZE":
            return operator
        x = writer.operands[0]
        if not x.grid or not output.grid or x.dtype != output.dtype:
            return operator
        if x.grid == output.grid:
            return x
        if x.dtype.itemsize > 1:
            return operator
        if (earlier := self._recoded.setdefault((x, output.grid), output)) is not output:
            return earlier
        return operator.part("LOOKUP", (x, _recoding(x.dtype, x.grid, output.grid)), output)

    def _slice(self, operator: Operator) -> Operator | Tensor:
        """A loop writes a step's result into a list by cutting the list and joining it again."""
        (x, begin, _), output = operator.operands, operator.output
        joining = self._joining(x)
        if not joining or begin.data is None or x.shape[1:] != output.shape[1:]:
            return operator
        start, parts = -int(begin.data[0]), []
        for part in joining.operands:
            kept = range(part.shape[0])[max(-start, 0) : max(output.shape[0] - start, 0)]
            start += part.shape[0]
            if kept and part.data is not None:
                data = part.data[kept.start : kept.stop]
                parts.append(replace(part, shape=data.shape, data=data))
            elif len(kept) == part.shape[0]:
                parts.append(part)
            elif kept:
                return operator
        if x.grid != output.grid:
            return operator
        return self._join(replace(joining, inputs=tuple(parts), outputs=(output,)))

    def _join(self, operator: Operator) -> Operator | Tensor:
        parts = [part for part in operator.operands if part.size]
        if not _only_stacks(operator):
            return replace(operator, inputs=tuple(parts))
        joins = [(part, self._joining(part)) for part in parts]
        parts = [x for part, inner in joins for x in (inner.operands if inner else [part])]
        return parts[0] if len(parts) == 1 else replace(operator, inputs=tuple(parts))

    def _joining(self, tensor: Tensor) -> Operator | None:
        writer = self._writers.get(tensor)
        return (
            writer if writer and writer.kind == "CONCATENATION" and _only_stacks(writer) else None
        )


def _only_stacks(join: Operator) -> bool:
    is_plain = not join.option("axis") and not join.option("fusedActivationFunction")
    return is_plain and all(part.grid == join.output.grid for part in join.operands)


@lru_cache(maxsize=256)
def _recoding(dtype: np.dtype[np.generic], old: Quantization, new: Quantization) -> Tensor:
    """What LiteRT makes of each code, from the lowest."""
    codes = np.arange(old.minimum, old.maximum + 1).astype(dtype)
    x, y = (
        Tensor(0, "", dtype, codes.shape, None, (g.scale,), (g.zero_point,)) for g in (old, new)
    )
    real = Tensor(0, "", np.dtype(np.float32), codes.shape)
    both = Operator.builtin("DEQUANTIZE", (x,), real), Operator.builtin("QUANTIZE", (real,), y)
    return Tensor.holding(Litert(write_tflite(Subgraph((x,), (y,), both))).run([codes])[0], dtype)
