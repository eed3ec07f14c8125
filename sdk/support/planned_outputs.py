"""The files that the running command will write, none of which it may also read.

What a model file reads is known only once it has run, far from the command that named them.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from armsdk.errors import InputError

_PLANNED: ContextVar[frozenset[Path]] = ContextVar("armsdk_outputs", default=frozenset())


class OverwriteError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"This run reads {path}, which would be overwritten. Give another name.")
        self.path = path


@contextmanager
def planning_to_write(outputs: Iterable[Path]) -> Iterator[None]:
    token = _PLANNED.set(frozenset(path.resolve() for path in outputs))
    try:
        yield
    finally:
        _PLANNED.reset(token)


def refuse_if_planned(read: Iterable[Path]) -> None:
    planned = _PLANNED.get()
    for path in read if planned else ():
        if path.resolve() in planned:
            raise OverwriteError(path)
