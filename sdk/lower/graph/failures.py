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
        chain = _causes(error)
        if ours := next((cause for cause in chain if isinstance(cause, ArmsdkError)), None):
            raise ours from None
        node = _node_in_hand(chain)
        place = f" at {describe(node)}" if node else ""
        raise InputError(f"{failure}{place}: {summary_of(error)}") from error


def summary_of(error: BaseException) -> str:
    root = _causes(error)[-1]
    first_line = next(iter(str(root).strip().splitlines()), "")
    return f"{type(root).__name__}: {first_line[:_LONGEST_SUMMARY]}"


def _causes(error: BaseException) -> list[BaseException]:
    """Pass managers wrap the real error in one that only lists their passes."""
    chain = [error]
    while cause := chain[-1].__cause__:
        chain.append(cause)
    return chain


def _node_in_hand(chain: list[BaseException]) -> Node | None:
    """The operator that the innermost frame was working on. No library records it for us."""
    frames = [frame for error in chain for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        for name in ("node", "n"):
            value = frame.f_locals.get(name)
            if isinstance(value, Node) and value.op == "call_function":
                return value
    return None
