"""Tensors that a module keeps inside plain objects, as the caches of transformers do.

Export takes such a tensor for a constant, even where it is also a buffer and is written in place.
"""

import copy
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from armsdk.model.attributes import Probe, attributes, is_same

_DEEPEST = 4


class Slot(NamedTuple):
    owner: Any  # A list, a dictionary or an object.
    key: Any

    @property
    def holder(self) -> Any:
        return self.owner if isinstance(self.owner, list | dict) else vars(self.owner)

    @property
    def tensor(self) -> Tensor:
        return self.holder[self.key]  # type: ignore[no-any-return]


def held_tensors(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Slot]]:
    if len(path) >= _DEEPEST or callable(value) or isinstance(value, Tensor):
        return
    holder = value if isinstance(value, list | dict) else getattr(value, "__dict__", None)
    if not isinstance(holder, list | dict):
        return
    for key, item in enumerate(holder) if isinstance(holder, list) else holder.items():
        if isinstance(item, Tensor):
            yield (*path, key), Slot(value, key)
        yield from held_tensors(item, (*path, key))


def lend_buffers(module: nn.Module, probe: Probe) -> list[str]:
    """Make buffers of the held tensors that calls write in place. `module` copies the probe's.

    Gives the attributes in which nothing else changes.
    """
    own, explained = attributes(module), []
    buffers = {id(tensor): name for name, tensor in module.named_buffers()}
    lent: list[tuple[Slot, str]] = []
    for name, first in probe.first.items():
        paths = _written(first, probe.last.get(name))
        if paths and _changes_no_more(probe, name, paths):
            explained.append(name)
            for held in (held for path, held in held_tensors(own[name]) if path in paths):
                if id(held.tensor) not in buffers:
                    buffers[id(held.tensor)] = f"_held_{len(buffers)}"
                    module.register_buffer(buffers[id(held.tensor)], held.tensor)
                lent.append((held, buffers[id(held.tensor)]))
    if lent:
        loans = _Loans(lent)
        module.register_forward_pre_hook(loans.lend)
        module.register_forward_hook(loans.take_back, always_call=True)
    return explained


class _Loans:
    """During a call, each place holds what export has put in place of its buffer."""

    def __init__(self, lent: list[tuple[Slot, str]]) -> None:
        self._lent = [(held, name, held.tensor) for held, name in lent]

    def lend(self, module: nn.Module, *_: object) -> None:
        for held, name, _real in self._lent:
            held.holder[held.key] = module.get_buffer(name)

    def take_back(self, *_: object) -> None:
        for held, _name, real in self._lent:
            held.holder[held.key] = real


def _written(first: Any, last: Any) -> set[tuple[Any, ...]]:
    before = dict(held_tensors(first))
    return {
        path
        for path, held in held_tensors(last)
        if path in before and not is_same(before[path].tensor, held.tensor)
    }


@torch.no_grad()
def _changes_no_more(probe: Probe, name: str, paths: Collection[tuple[Any, ...]]) -> bool:
    """Whether a call leaves the very same tensors in their places, and all else as it was."""
    module = copy.deepcopy(probe.module)
    before = {path: held.tensor for path, held in held_tensors(attributes(module)[name])}
    module(*map(torch.tensor, probe.example))
    value, first = attributes(module)[name], dict(held_tensors(probe.first[name]))
    for path, held in held_tensors(value):
        if path in paths:
            if held.tensor is not before.get(path):
                return False
            held.tensor.copy_(first[path].tensor)
    return is_same(probe.first[name], value, 2 * _DEEPEST)
