"""A settled graph as a PyTorch module, in which each operator is a layer under its own name."""

from collections.abc import Sequence

import torch
from torch import nn

from armsdk.errors import InputError
from armsdk.model.rebuilt import Layers
from armsdk.model.tflite import elementwise, layers, recurrent  # noqa: F401  They fill RULES.
from armsdk.model.tflite.values import RULES, Held, Values
from armsdk.program.plan import Sample
from armsdk.tflite.graph import Operator, Subgraph, Tensor
from armsdk.tflite.rules import UNSUPPORTED_FORM


class _Layer(nn.Module):
    def forward(self, operator: Operator, held: dict[Tensor, Held]) -> None:
        """A rule gives the operator's outputs, and then the new value of each of its variables."""
        values = Values(self, held)
        results = RULES[operator.kind](values, operator, *operator.inputs)
        tensors = (*operator.outputs, *(x for x in operator.operands if x.is_variable))
        for tensor, result in zip(
            tensors, results if isinstance(results, list) else [results], strict=True
        ):
            held[tensor] = values.view(
                result if isinstance(result, Held) else Held(result), tensor.shape
            )


class TfliteModule(Layers):
    def __init__(self, graph: Subgraph, example: Sample) -> None:
        super().__init__()
        if unknown := {op.kind: op.label for op in graph.operators if op.kind not in RULES}:
            raise InputError(
                f"armsdk cannot convert {', '.join(unknown.values())}. Build the model without, "
                "or end it before that and do the rest in your code."
            )
        self._graph = graph
        self._state = [(each.old, each.new) for each in graph.state]
        self._state += [(x, x) for x in graph.tensors if x.is_variable]
        for index, (old, _) in enumerate(self._state):
            first = (
                torch.tensor(graph.first_state[index])
                if not old.is_variable
                else torch.zeros(old.shape)
            )
            self.register_buffer(f"state_{index}", first)
        # The turns of a loop share a layer, and with it their weights.
        shared: dict[object, str] = {}
        self._paths = []
        for operator in graph.operators:
            key = (
                operator.layer,
                operator.index,
                *(x.data is not None and x for x in operator.operands),
            )
            if key not in shared:
                shared[key] = self.add_layer(operator.layer, _Layer())
            self._paths.append(shared[key])
        self._ends = nn.Module()
        with torch.no_grad():
            self._run(list(map(torch.tensor, example)))  # The layers then hold their constants.

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs, state = self._run(inputs)
        for index, value in enumerate(state):
            self.get_buffer(f"state_{index}").copy_(value)
        return tuple(outputs)

    def _run(self, inputs: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        held = dict(zip(self._graph.own_inputs, map(Held, inputs), strict=True))
        for index, (old, _) in enumerate(self._state):
            held[old] = Held(self.get_buffer(f"state_{index}").clone())
        for operator, path in zip(self._graph.operators, self._paths, strict=True):
            try:
                self.get_submodule(path)(operator, held)
            except (*UNSUPPORTED_FORM, RuntimeError) as error:
                raise InputError(f"armsdk cannot convert {operator.label}: {error}.") from error
        ends = Values(self._ends, held)
        outputs = [
            ends.plain(x) if x.data is None else ends.plain(x).clone()
            for x in self._graph.own_outputs
        ]
        return outputs, [ends.plain(new) for _, new in self._state]
