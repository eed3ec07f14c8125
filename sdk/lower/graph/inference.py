"""Infers the shape and type of a call's result, once for all equal calls."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager

PLAIN = (bool, int, float, str, type(None), torch.dtype, torch.device, torch.memory_format)
_CPU = torch.device("cpu")


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    def tensor(self, mode: FakeTensorMode) -> FakeTensor:
        with in_kernel_invocation_manager(mode):
            empty = torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="meta")
        return FakeTensor(mode, empty, _CPU)


# By operator and arguments. Each lowering has modes of its own.
_results: WeakKeyDictionary[FakeTensorMode, dict[Hashable, _Layout]] = WeakKeyDictionary()


class _NotMemorableError(Exception):
    """A value is more than its layout: it has data, or a size that is not known."""


def infer(mode: FakeTensorMode, target: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The fake result of a call, without running it if an equal call was seen before."""
    known, key = _results.setdefault(mode, {}), None
    with suppress(_NotMemorableError):
        key = (target, _key(args), _key(list(kwargs.items())))
    if key in known:
        return known[key].tensor(mode)
    result = target(*args, **kwargs)
    if key is not None and _is_pure(target) and (layout := _layout(result)):
        known[key] = layout
    return result


def _layout(value: Any) -> _Layout | None:
    if not isinstance(value, FakeTensor):
        return None
    if value.constant is not None or value._has_symbolic_sizes_strides:
        return None
    return _Layout(tuple(value.shape), value.stride(), value.dtype)


def _key(value: Any) -> Hashable:
    if isinstance(value, PLAIN):
        return type(value).__name__, value  # 1, 1.0 and True are equal, but promote differently.
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if layout := _layout(value):
        return layout
    raise _NotMemorableError


def _is_pure(target: Any) -> bool:
    schema = getattr(target, "_schema", None)
    return schema is not None and all(arg.alias_info is None for arg in schema.arguments)
