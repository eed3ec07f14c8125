"""Keeps what libraries say out of the user's sight, and in the log."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

# It has a handler of its own, and complains each time that torchao is imported.
_UNPROPAGATED_LOGGER = "torch.utils._pytree"


class StandardStreams(NamedTuple):
    """Where native code prints, and where Python does: under pytest or Jupyter they differ."""

    stdout_descriptor: int
    stderr_descriptor: int
    stdout: TextIO
    stderr: TextIO


@contextmanager
def printing_to(log: Path) -> Iterator[StandardStreams]:
    """For armsdk's own process. Yields where the output went before."""
    with log.open("ab") as file:
        # Not the log itself: a library may keep the stream that it first finds.
        streams = sys.__stdout__ or sys.stdout, sys.__stderr__ or sys.stderr
        with redirected(StandardStreams(file.fileno(), file.fileno(), *streams)) as before:
            yield before


@contextmanager
def redirected(output: StandardStreams) -> Iterator[StandardStreams]:
    def point_at(target: StandardStreams) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(target.stdout_descriptor, 1)
        os.dup2(target.stderr_descriptor, 2)
        sys.stdout, sys.stderr = target.stdout, target.stderr

    before = StandardStreams(os.dup(1), os.dup(2), sys.stdout, sys.stderr)
    try:
        point_at(output)
        yield before
    finally:
        point_at(before)
        os.close(before.stdout_descriptor)
        os.close(before.stderr_descriptor)


@contextmanager
def logging_to(log: Path) -> Iterator[None]:
    """For a caller's process: takes this thread's warnings and log records, and nothing else."""
    handler, show = _ThreadLog(log), warnings.showwarning

    def show_or_log(message: Any, *details: Any) -> None:
        if handler.is_ours():
            handler.handle(logging.makeLogRecord({"msg": f"{details[0].__name__}: {message}"}))
        else:
            show(message, *details)

    def is_from_elsewhere(_: logging.LogRecord) -> bool:
        return not handler.is_ours()

    # Without a handler on the root, ExecuTorch's first logging.info would install one for good.
    logging.root.addHandler(handler)
    logging.getLogger(_UNPROPAGATED_LOGGER).addFilter(is_from_elsewhere)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_or_log  # type: ignore[assignment]
            yield
    finally:
        logging.getLogger(_UNPROPAGATED_LOGGER).removeFilter(is_from_elsewhere)
        logging.root.removeHandler(handler)
        handler.close()


class _ThreadLog(logging.FileHandler):
    def __init__(self, log: Path) -> None:
        super().__init__(log, encoding="utf-8", errors="replace")
        self._thread = threading.get_ident()

    def is_ours(self) -> bool:
        return threading.get_ident() == self._thread

    def emit(self, record: logging.LogRecord) -> None:
        fallback = logging.lastResort
        if self.is_ours():
            super().emit(record)
        elif logging.root.handlers == [self] and fallback and record.levelno >= fallback.level:
            fallback.handle(record)
