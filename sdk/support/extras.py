"""Packages that only some models need, and that pip installs as extras."""

from importlib.util import find_spec

from armsdk.errors import MissingToolError


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise MissingToolError(module, f"Install it with `pip install 'armsdk[{extra}]'`.")
