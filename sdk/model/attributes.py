"""The attributes of a module that calling it changes, and whether its outputs depend on them."""

import copy
import inspect
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from armsdk.errors import InputError
from armsdk.model.original import CalledModule
from armsdk.program.plan import Sample

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_PLAIN = (bool, int, float, complex, str, bytes, type(None), set, frozenset)
_NORM_STATISTICS = frozenset({"running_mean", "running_var", "num_batches_tracked"})
_DEEPEST = 4
_CALLS = 5
_LATER = 1_000_003  # A prime, so that it moves a counter under any modulus.


class Probe:
    """Calls a module a few times, on its example and on variations of it."""

    def __init__(self, module: nn.Module, example: Sample) -> None:
        self.module = module
        self.example = example
        self.first = attributes(module)
        run = CalledModule(module)
        self.outputs = [run.run(example)]
        changed = dict.fromkeys(_differing(self.first, attributes(run.module)))
        self.unsettled: set[str] = set()  # Those that later calls go on changing.
        if changed or _has_attributes_of_its_own(module):
            with suppress(InputError):  # A variation may be no valid input.
                for sample in self.samples[1:]:
                    before = _copied(attributes(run.module, with_weights=False))
                    self.outputs.append(run.run(sample))
                    now = attributes(run.module, with_weights=False)
                    self.unsettled.update(_differing(before, now))
        self.last = attributes(run.module)
        self.changed = list(changed | dict.fromkeys(sorted(self.unsettled)))

    @cached_property
    def samples(self) -> list[Sample]:
        random = np.random.default_rng(0)

        def varied(array: Any) -> Any:
            if array.dtype.kind != "f":
                return np.roll(array, random.integers(1, 8))
            size = float(np.abs(array).mean()) if array.any() else 1.0
            shift = size * random.uniform(0, 0.5, array.shape)
            return np.asarray(array * random.uniform(0.5, 1) + shift, array.dtype)

        variations = (tuple(map(varied, self.example)) for _ in range(_CALLS - 1))
        return [self.example, *variations]

    def matters(self, name: str) -> bool:
        """Whether the outputs depend on what earlier calls left in the attribute."""
        if self.forgetting_matters([name]):
            return True
        # A delay line or a counter may need more calls than these to show.
        return name in self.unsettled and self._outputs_move(lambda m: _disturb(m, name), False)

    def forgetting_matters(self, names: Collection[str]) -> bool:
        def forget(module: nn.Module) -> None:
            for name in names:
                owner, own_name = locate(module, name)
                if name in self.first:
                    setattr(owner, own_name, copy.deepcopy(self.first[name]))
                elif hasattr(owner, own_name):
                    delattr(owner, own_name)

        return self._outputs_move(forget, True)

    def _outputs_move(self, meddle: Callable[[nn.Module], None], if_it_fails: bool) -> bool:
        run = CalledModule(self.module)
        for sample, expected in zip(self.samples, self.outputs, strict=False):
            try:
                if not is_same(run.run(sample), expected):
                    return True
            except InputError:
                return if_it_fails
            meddle(run.module)
        return False


def attributes(module: nn.Module, *, with_weights: bool = True) -> dict[str, Any]:
    """Plain attributes, buffers and parameters, by their full names."""
    found: dict[str, Any] = {}
    for path, part in module.named_modules():
        own = {name: value for name, value in vars(part).items() if name not in _OF_EVERY_MODULE}
        own |= part._buffers | (part._parameters if with_weights else {})
        if not isinstance(part, torch.fx.GraphModule):
            found |= {f"{path}.{name}".lstrip("."): value for name, value in own.items()}
    return found


def locate(module: nn.Module, name: str) -> tuple[nn.Module, str]:
    path, _, own_name = name.rpartition(".")
    return module.get_submodule(path), own_name


def line_that_writes(module: nn.Module, name: str) -> str | None:
    """file:line of the first mention in a method other than __init__, preferring assignments."""
    owner, own_name = locate(module, name)
    methods = [m for n, m in vars(type(owner)).items() if inspect.isfunction(m) and n != "__init__"]
    for pattern in (rf"\.{own_name}(\.data)? *[-+*/]?=[^=]", rf"\.{own_name}\b"):
        for method in methods:
            with suppress(OSError):
                lines, start = inspect.getsourcelines(method)
                for number, line in enumerate(lines, start):
                    if re.search(pattern, line):
                        return f"{Path(method.__code__.co_filename).name}:{number}"
    return None


def is_same(first: Any, second: Any, depth: int = _DEEPEST) -> bool:
    """By value. What cannot be looked into counts as unchanged."""
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        if first.shape != second.shape or first.dtype != second.dtype:
            return False
        if first.layout != torch.strided or first.is_quantized or torch.equal(first, second):
            return True
        return bool(((first == second) | first.isnan() & second.isnan()).all())
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray | np.generic):
        return bool(first.shape == second.shape and first.tobytes() == second.tobytes())
    if isinstance(first, _PLAIN):
        return bool(first == second or first != first)
    if not depth or callable(first):
        return True
    if isinstance(first, Mapping):
        return is_same(list(first.values()), list(second.values()), depth)
    if isinstance(first, list | tuple | deque):
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(is_same(*pair, depth - 1) for pair in pairs)
    return is_same(getattr(first, "__dict__", None), getattr(second, "__dict__", None), depth - 1)


def _differing(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    return (name for name in after if name not in before or not is_same(before[name], after[name]))


def _copied(values: dict[str, Any]) -> dict[str, Any]:
    """A bound method would take its whole module into the copy."""
    return values | copy.deepcopy({name: x for name, x in values.items() if not callable(x)})


def _has_attributes_of_its_own(module: nn.Module) -> bool:
    """An example of zeros may leave a state of zeros as it was. PyTorch's own layers keep none."""
    return any(
        not type(part).__module__.startswith("torch.") or part._buffers.keys() - _NORM_STATISTICS
        for part in module.modules()
    )


@torch.no_grad()
def _disturb(module: nn.Module, name: str) -> None:
    def moved(leaf: Any) -> Any:
        if isinstance(leaf, Tensor) and not isinstance(leaf, nn.Parameter):
            return (
                leaf
                if leaf.dtype == torch.bool
                else leaf + (1 if leaf.is_floating_point() else _LATER)
            )
        return leaf + _LATER if type(leaf) in (int, float) else leaf

    owner, own_name = locate(module, name)
    if hasattr(owner, own_name):
        setattr(owner, own_name, pytree.tree_map(moved, getattr(owner, own_name)))
