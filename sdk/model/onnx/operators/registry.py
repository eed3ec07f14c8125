"""The table of ONNX operators that have a form in PyTorch."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Converter:
    """The function takes tensors by position and settings by name.

    Many settings are attributes in one opset and inputs in the next, under one name. It raises
    ValueError for a form that it lacks, and is given `opset`, `outputs` and `producer` if it asks
    for them.
    """

    function: Callable[..., Any]
    tensors: int | None = None  # How many of the inputs are tensors; None for all.
    settings: tuple[str, ...] = ()  # The names of the inputs after those.
    numbers: tuple[int, ...] = ()  # The inputs that it takes as numbers, if they are scalars.

    def settings_among(self, count: int) -> Iterable[tuple[int, str]]:
        return zip(range(self.tensors or count, count), self.settings, strict=False)

    def takes(self, name: str) -> bool:
        return (
            inspect.isfunction(self.function)
            and name in inspect.signature(self.function).parameters
        )


CONVERTERS: dict[str, Converter] = {}


def converts(kind: str, settings: str = "", *, tensors: int = 1) -> Callable[[F], F]:
    """Without `settings`, all inputs are tensors."""

    def register(function: F) -> F:
        CONVERTERS[kind] = Converter(
            function, tensors if settings else None, tuple(settings.split())
        )
        return function

    return register
