"""A file as one straight line of operators: its loops unrolled, and its variables as state."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from armsdk.errors import InputError
from armsdk.program.flatbuffer import DamagedFileError
from armsdk.spec.limits import MAX_OPERATORS, too_many_operators
from armsdk.tflite.flatbuffer import TfliteFile, write_tflite
from armsdk.tflite.graph import Operator, Subgraph, Tensor, Variable
from armsdk.tflite.litert import Litert

MAX_TURNS = 1024

_MOST_DEPTH = 16
_Name: TypeAlias = tuple[bytes, bytes]  # Of a variable.


def flattened(file: TfliteFile) -> Subgraph:
    """A variable that no run writes is a constant, and only a trial shows which those are."""
    trial = _Flattener(file, ())
    graph = trial.graph()
    return _Flattener(file, trial.written).graph() if trial.written else graph


class _Flattener:
    def __init__(self, file: TfliteFile, changing: Collection[_Name]) -> None:
        self.written: dict[_Name, Tensor] = {}
        self._file, self._changing = file, changing
        self._operators: list[Operator] = []
        self._handles: dict[Tensor, _Name] = {}
        self._first: dict[_Name, Tensor] = {}
        self._old: dict[_Name, Tensor] = {}
        self._folded: dict[tuple[Operator, tuple[Tensor | None, ...]], list[Tensor]] = {}
        self._depth = 0

    def graph(self) -> Subgraph:
        main = self._file.graph
        outputs = self._run(main, main.inputs)
        state = [
            Variable(np.asarray(self._first[name].data), old, self.written[name])
            for name, old in self._old.items()
        ]
        graph = Subgraph(main.inputs, tuple(outputs), tuple(self._operators))
        return graph.with_state(state).pruned()

    def _run(self, graph: Subgraph, arguments: Sequence[Tensor]) -> list[Tensor]:
        self._depth += 1
        if self._depth > _MOST_DEPTH or len(arguments) != len(graph.inputs):
            raise DamagedFileError("its graphs call each other wrongly")
        held = {own: self._as(own, x) for own, x in zip(graph.inputs, arguments, strict=True)}
        for operator in graph.operators:
            inputs = tuple(tensor and held.get(tensor, tensor) for tensor in operator.inputs)
            try:
                results = zip(operator.outputs, self._apply(operator, inputs), strict=True)
                held |= {own: self._as(own, result) for own, result in results}
            except (LookupError, ValueError):
                raise DamagedFileError(f"the tensors of {operator.label} do not suit it") from None
        self._depth -= 1
        return [held.get(tensor, tensor) for tensor in graph.outputs]

    def _apply(self, operator: Operator, inputs: tuple[Tensor | None, ...]) -> list[Tensor]:
        operands = [tensor for tensor in inputs if tensor]
        match operator.kind:
            case "VAR_HANDLE":
                name = operator.option("container") or b"", operator.option("sharedName")
                self._handles[operator.output] = name
                return [operator.output]
            case "READ_VARIABLE":
                return [self._read(self._handles[operands[0]])]
            case "ASSIGN_VARIABLE":
                self.written[self._handles[operands[0]]] = operands[1]
                return []
            case "CALL_ONCE":
                self._run(self._called(operator, "init"), ())
                self._first, self.written = self._first | self.written, {}
                return []
            case "IF":
                branch = "then" if self._decided(operator, operands[0]) else "else"
                return self._run(self._called(operator, branch), operands[1:])
            case "WHILE":
                return self._loop(operator, operands)
        outputs = tuple(map(replace, operator.outputs))
        applied = replace(operator, inputs=inputs, outputs=outputs)
        if operator.is_custom or not all(tensor.data is not None for tensor in operands):
            self._append(applied)
            return list(outputs)
        if (operator, inputs) not in self._folded:
            values = Litert(write_tflite(Subgraph((), outputs, (applied,)))).run([])
            self._folded[operator, inputs] = [
                replace(tensor, shape=value.shape, data=value)
                for tensor, value in zip(outputs, values, strict=True)
            ]
        return self._folded[operator, inputs]

    def _loop(self, operator: Operator, values: list[Tensor]) -> list[Tensor]:
        condition, body = self._called(operator, "cond"), self._called(operator, "body")
        for _ in range(MAX_TURNS + 1):
            if not self._decided(operator, self._run(condition, values)[0]):
                return values
            values = self._run(body, values)
        raise InputError(
            f"{operator.label} takes more than {MAX_TURNS:,} turns, the limit. Give the model "
            "fewer steps at a time, and let it keep its state between runs."
        )

    def _called(self, operator: Operator, role: str) -> Subgraph:
        return self._file.graphs[operator.option(f"{role}SubgraphIndex", None)]

    def _decided(self, operator: Operator, condition: Tensor) -> bool:
        if condition.data is None:
            raise InputError(
                f"{operator.label} depends on the model's data, and firmware runs the same steps "
                "each time. Convert the model with a fixed batch size and number of steps."
            )
        return bool(condition.data.item())

    def _read(self, name: _Name) -> Tensor:
        if name in self.written:
            return self.written[name]
        if name not in self._changing:
            return self._first_value(name)
        return self._old.setdefault(name, replace(self._first_value(name), data=None))

    def _first_value(self, name: _Name) -> Tensor:
        if name not in self._first or self._first[name].data is None:
            raise InputError(f"The model reads variable {name[1]!r}, which has no first value.")
        return self._first[name]

    def _as(self, declared: Tensor, tensor: Tensor) -> Tensor:
        """Only the bytes pass from one graph to another, which may give them another scale."""
        if (tensor.scales, tensor.zero_points) == (declared.scales, declared.zero_points):
            return tensor
        result = replace(tensor, scales=declared.scales, zero_points=declared.zero_points)
        if tensor.data is None:
            self._append(
                Operator.builtin("RESHAPE", (tensor, Tensor.holding(tensor.shape)), result)
            )
        return result

    def _append(self, operator: Operator) -> None:
        if len(self._operators) == MAX_OPERATORS:
            raise too_many_operators()
        self._operators.append(operator)
