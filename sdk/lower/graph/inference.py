"""Infers the shape and type of a call's result, once for all equal calls."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager

PLAIN = (bool, int, float, str, type(None), torch.dtype, torch.device, torch.memory_format)
_CPU = torch.device("cpu")
# Each call has another scale, and none changes the result's shape or type.
_RESCALES = (
    "quantized_decomposed::dequantize_per_tensor",
    "quantized_decomposed::quantize_per_tensor",
    "tosa::RESCALE",
)


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    def tensor(self, mode: FakeTensorMode) -> FakeTensor:
        with in_kernel_invocation_manager(mode):
            empty = torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="meta")
        return FakeTensor(mode, empty, _CPU)


class _NotMemorableError(Exception):
    """A value is more than its layout: it has data, or a size that is not known."""


def infer(mode: FakeTensorMode, target: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The fake result of a call, without running it if an equal call was seen before."""
    # The results refer to their mode, so only the mode itself can hold them and still be freed.
    known: dict[Hashable, Any] = vars(mode).setdefault("armsdk_results", {})
    key = None
    if number_key := _number_key_for(target):
        with suppress(_NotMemorableError):
            key = (target, _key(args, number_key), _key(tuple(kwargs.items()), number_key))
    if key in known:
        result = known[key]
        if isinstance(result, list):
            return list(result)
        # Tracing tells operands apart by identity, and only ATen graphs are still traced.
        layout = isinstance(target, OpOverload) and _layout(result)
        return layout.tensor(mode) if layout else result
    result = target(*args, **kwargs)
    is_shape = isinstance(result, list) and all(type(size) is int for size in result)
    if key is not None and (is_shape or _layout(result)):
        known[key] = result
    return result


@cache
def _number_key_for(target: Any) -> Callable[[Any], Hashable] | None:
    """None for an operator whose result may share memory with an operand."""
    schema = getattr(target, "_schema", None)
    if schema is None or any(argument.alias_info for argument in schema.arguments):
        return None
    return _rough_key if schema.name in _RESCALES else _exact_key


def _exact_key(value: Any) -> Hashable:
    return type(value).__name__, value  # 1, 1.0 and True are equal, but promote differently.


def _rough_key(value: Any) -> Hashable:
    """Whether a zero point is 0 decides whether TOSA allows it."""
    return (type(value).__name__, bool(value)) if isinstance(value, int | float) else value


def _layout(value: Any) -> _Layout | None:
    if not isinstance(value, FakeTensor):
        return None
    if value.constant is not None or value._has_symbolic_sizes_strides:
        return None
    return _Layout(tuple(value.shape), value.stride(), value.dtype)


def _key(value: Any, number_key: Callable[[Any], Hashable]) -> Hashable:
    if isinstance(value, PLAIN):
        return number_key(value)
    if isinstance(value, list | tuple):
        return tuple([_key(item, number_key) for item in value])
    if layout := _layout(value):
        return layout
    raise _NotMemorableError
