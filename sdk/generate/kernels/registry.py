"""The table of binders: one function for each operator, which takes its arguments in order."""

import inspect
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, TypeAlias, TypeVar, Union, get_args, get_origin

Binder: TypeAlias = Callable[..., None]
_BinderT = TypeVar("_BinderT", bound=Binder)

BINDERS: dict[str, dict[str, Binder]] = {}  # By operator, then by overload.


def binds(*names: str) -> Callable[[_BinderT], _BinderT]:
    """Register a binder for names such as "add.out". The namespace is aten unless one is given."""

    def register(binder: _BinderT) -> _BinderT:
        for name in names:
            operator, overload = name.split(".")
            qualified = operator if "::" in operator else f"aten::{operator}"
            BINDERS.setdefault(qualified, {})[overload] = binder
        return binder

    return register


def check_arguments(binder: Binder, arguments: Sequence[object]) -> None:
    """Hold a file's values to the binder's annotations, so that no stray text can reach the C."""
    signature = inspect.signature(binder)
    for name, value in signature.bind(*arguments).arguments.items():
        parameter = signature.parameters[name]
        values = value if parameter.kind is parameter.VAR_POSITIONAL else [value]
        if not all(_conforms(item, parameter.annotation) for item in values):
            raise TypeError(f"its argument {name.strip('_')!r} is of the wrong kind")


def _conforms(value: object, annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return any(_conforms(value, member) for member in get_args(annotation))
    if origin in (Sequence, tuple):
        item_type = get_args(annotation)[0]
        return isinstance(value, tuple) and all(_conforms(item, item_type) for item in value)
    if origin is float:
        return type(value) in (int, float)
    return type(value) is int if origin is int else isinstance(value, origin)
