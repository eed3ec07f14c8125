"""Tells running out of memory from the failures that it is easily taken for."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from armsdk.errors import ToolError

# PyTorch and the dynamic loader have no exception of their own for it.
_NO_MEMORY = re.compile(
    r"DefaultCPUAllocator: (can't allocate|not enough)|std::bad_alloc|failed to map segment"
)


class OutOfMemoryError(ToolError):
    """This computer, not the board, has too little memory."""


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also if `error` was raised in its place, as "the file is damaged" may be."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if (
            isinstance(error, MemoryError)
            or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
            or (isinstance(error, RuntimeError | ImportError) and _NO_MEMORY.search(str(error)))
        ):
            return True
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return False


@contextmanager
def reporting_out_of_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OutOfMemoryError) or not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            "This computer ran out of memory. Give the model a smaller input or fewer samples, "
            "or let armsdk have more memory."
        ) from error
