"""Runs a .tflite on LiteRT's reference kernels, in a child process."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from armsdk.errors import InputError
from armsdk.program.plan import Array
from armsdk.support.worker import Worker, WorkerDiedError

_MOST_MESSAGE_CHARACTERS = 400

_numbers = itertools.count()
_ended: list[int] = []  # The interpreters that the child can drop.
_interpreters: dict[int, Any] = {}  # In the child.


class Litert:
    """An interpreter, which keeps the model's state from one run to the next.

    `inner` are the indices of further tensors, which each run gives after the outputs.
    """

    def __init__(
        self, model: bytes, signature: str | None = None, inner: Sequence[int] = ()
    ) -> None:
        self._model, self._signature, self._inner = model, signature, tuple(inner)
        self._start()

    def reset(self) -> None:
        self._end()
        self._start()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        ended = [_ended.pop() for _ in range(len(_ended))]
        setup = self._model, self._signature, self._inner
        try:
            results: list[Array] = _worker.call(ended, self._number, *setup, list(inputs))
        except WorkerDiedError:
            raise InputError(
                "LiteRT crashed on the model, so there is no reference for it. The file is "
                "damaged, or an operator's quantization is outside what LiteRT allows."
            ) from None
        return results

    def _start(self) -> None:
        self._number = next(_numbers)
        self._end = weakref.finalize(self, _ended.append, self._number)


def _run_here(
    ended: list[int],
    number: int,
    model: bytes,
    signature: str | None,
    inner: tuple[int, ...],
    inputs: list[Array],
) -> list[Array]:
    for old in ended:
        _interpreters.pop(old, None)
    try:
        if number not in _interpreters:
            _interpreters[number] = _Interpreter(model, signature, inner)
        return list(_interpreters[number].run(inputs))
    except (RuntimeError, ValueError) as error:
        _interpreters.pop(number, None)
        message = " ".join(str(error).split())[:_MOST_MESSAGE_CHARACTERS]
        raise InputError(f"LiteRT cannot run the model: {message}") from None


class _Interpreter:
    def __init__(self, model: bytes, signature: str | None, inner: tuple[int, ...]) -> None:
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self._litert = Interpreter(
            model_content=model,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=bool(inner),
        )
        self._runner, self._graph = None, 0
        self._details: dict[int, Any] = {}
        file = schema.Model.GetRootAs(model)
        if signature is None:
            self._litert.allocate_tensors()
        else:
            self._runner = self._litert.get_signature_runner(signature)
            known = map(file.SignatureDefs, range(file.SignatureDefsLength()))
            self._graph = next(
                x.SubgraphIndex() for x in known if x.SignatureKey() == signature.encode()
            )
        graph = file.Subgraphs(self._graph)
        self._inputs = list(map(graph.Inputs, range(graph.InputsLength())))
        self._results = [*map(graph.Outputs, range(graph.OutputsLength())), *inner]

    def run(self, inputs: list[Array]) -> list[Array]:
        arrays = dict(zip(self._inputs, inputs, strict=True))
        if self._runner:
            ports = self._runner.get_input_details().items()
            self._runner(**{name: arrays[port["index"]] for name, port in ports})
        else:
            for index, array in arrays.items():
                self._litert.set_tensor(index, array)
            self._litert.invoke()
        return [self._result(index) for index in self._results]

    def _result(self, index: int) -> Any:
        try:
            return self._litert.get_tensor(index, self._graph)
        except ValueError:  # It gives no tensor without elements.
            self._details = self._details or {
                each["index"]: each for each in self._litert.get_tensor_details(self._graph)
            }
            tensor = self._details[index]
            if tensor["shape"].all():
                raise
            return np.empty(tensor["shape"], tensor["dtype"])


_worker = Worker(__name__, _run_here.__name__)
