"""Refuses a graph that has too many operators to lower."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import Node

from armsdk.spec.limits import MAX_OPERATORS, too_many_operators

_OPERATORS_IN_A_STEP = {"gru": 20, "lstm": 18, "rnn_relu": 6, "rnn_tanh": 6}


def refuse_if_too_long(program: ExportedProgram) -> None:
    calls = (node for node in program.graph.nodes if node.op == "call_function")
    if sum(map(_unrolled, calls)) > MAX_OPERATORS:
        raise too_many_operators()


@contextmanager
def refusing_long_sequences(module: nn.Module) -> Iterator[None]:
    """Export itself goes through every step of a recurrent layer, which can take minutes."""

    def check(layer: Any, arguments: tuple[Any, ...]) -> None:
        if arguments and isinstance(x := arguments[0], Tensor):
            steps = x.shape[layer.batch_first and x.dim() == 3]
            count = _in_steps(layer.mode.lower(), steps, layer.num_layers, layer.bidirectional)
            if count > MAX_OPERATORS:
                raise too_many_operators()

    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.RNNBase):
                hooks.enter_context(layer.register_forward_pre_hook(check))
        yield


def _unrolled(node: Node) -> int:
    name, _, overload = getattr(node.target, "__name__", "").partition(".")
    if name not in _OPERATORS_IN_A_STEP or overload != "input":
        return 1
    *_, layers, _, _, is_bidirectional, batch_first = node.args
    steps = node.all_input_nodes[0].meta["val"].shape[bool(batch_first)]
    return _in_steps(name, steps, layers, is_bidirectional)


def _in_steps(name: str, steps: int, layers: Any, is_bidirectional: Any) -> int:
    return int(_OPERATORS_IN_A_STEP[name] * steps * layers * (1 + bool(is_bidirectional)))
