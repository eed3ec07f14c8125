"""Whether this process is armsdk's own, as for its command, or that of a caller of the library."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_OURS = ContextVar("armsdk_owns_the_process", default=False)


def owns_process() -> bool:
    """Only then may anything be changed that the whole process shares."""
    return _IS_OURS.get()


@contextmanager
def owning_process() -> Iterator[None]:
    token = _IS_OURS.set(True)
    try:
        yield
    finally:
        _IS_OURS.reset(token)
