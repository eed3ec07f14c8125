"""The table of binders: one function for each operator, which takes its arguments in order."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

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
