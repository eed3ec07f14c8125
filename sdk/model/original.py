"""The model as its author runs it, which is the top of the chain of checks."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from armsdk.data.tensors import as_array
from armsdk.model.export import users_code
from armsdk.program.plan import Array, Sample


class Original(Protocol):
    def reset(self) -> None:
        """Go back to the model's first state."""

    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        """`seen` is shown as many of the tensors on the way as can be had.

        They tell float rounding that piles up from a fault, and which layer has the fault.
        """


class CalledModule:
    """Calls a private copy of a module, one sample after another."""

    def __init__(
        self,
        module: torch.nn.Module,
        surroundings: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self._first = module
        self._surroundings = surroundings
        self._used: torch.nn.Module | None = None

    @property
    def module(self) -> torch.nn.Module:
        """The copy, as the calls so far have left it."""
        if self._used is None:
            self._used = copy.deepcopy(self._first)
        return self._used

    def reset(self) -> None:
        self._used = None

    def run(self, sample: Sample, seen: Callable[[Array], None] | None = None) -> Sample:
        shapes = ", ".join(f"{array.dtype}{list(array.shape)}" for array in sample)
        module, inputs = self.module, list(map(torch.tensor, sample))
        with (
            users_code(f"The model does not run on its inputs ({shapes})"),
            self._surroundings(),
            torch.random.fork_rng(devices=[]),
            torch.no_grad(),
            _Showing(seen) if seen else nullcontext(),
        ):
            result = module(*inputs)
        return tuple(as_array(tensor).copy() for tensor in _tensors(result))


class _Showing(TorchFunctionMode):
    def __init__(self, seen: Callable[[Array], None]) -> None:
        super().__init__()
        self._seen = seen

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for tensor in _tensors(result):
            if tensor.layout == torch.strided:
                self._seen(as_array(tensor).copy())
        return result


def _tensors(result: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]
