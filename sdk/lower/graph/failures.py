"""Turns what PyTorch and ExecuTorch raise into errors that name the layer."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from torch.fx import Node

from armsdk.errors import ArmsdkError, InputError
from armsdk.lower.graph.origin import describe

_LOG = logging.getLogger(__name__)
_LONGEST_SUMMARY = 300


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Raise an InputError that starts with `failure`, and leave the traceback to the log."""
    try:
        yield
    except ArmsdkError:
        raise
    except Exception as error:
        _LOG.error("%s", failure, exc_info=error)
        # Pass managers wrap the real error in one that only lists their passes.
        chain: list[BaseException] = [error]
        while cause := chain[-1].__cause__:
            if isinstance(cause, ArmsdkError):
                raise cause from None
            chain.append(cause)
        node = _node_in_hand(chain)
        place = f" at {describe(node)}" if node else ""
        summary = next(iter(str(chain[-1]).strip().splitlines()), "")[:_LONGEST_SUMMARY]
        raise InputError(f"{failure}{place}: {type(chain[-1]).__name__}: {summary}") from error


def _node_in_hand(chain: list[BaseException]) -> Node | None:
    """The operator that the innermost frame was working on. No library records it for us."""
    frames = [frame for error in chain for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        for name in ("node", "n"):
            value = frame.f_locals.get(name)
            if isinstance(value, Node) and value.op == "call_function":
                return value
    return None
