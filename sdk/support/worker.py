"""Calls a function in a child process, for native code that crashes or exits on bad data."""

import atexit
import contextlib
import os
import resource
import subprocess
import sys
import threading
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Any

from armsdk.errors import ToolError


class WorkerDiedError(Exception):
    """The function ended its process."""


class Worker:
    """The child starts on first use, and again after it dies. It ends when its parent does."""

    def __init__(self, module: str, function: str) -> None:
        self._target = module, function
        self._lock = threading.Lock()
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self._disown)

    def call(self, *arguments: Any) -> Any:
        """Give the function's result, or raise what it raised."""
        with self._lock:
            try:
                connection = self._connect()
                connection.send(arguments)
                result, error = connection.recv()
            except (EOFError, ConnectionError) as lost:
                self.stop()
                raise WorkerDiedError from lost
            except BaseException:
                self.stop()  # Otherwise its reply would answer the next call.
                raise
        if error:
            raise error
        return result

    def stop(self) -> None:
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.kill()
            process.wait()

    def _disown(self) -> None:
        """After a fork, leave the child to the process that started it."""
        self._lock = threading.Lock()
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.returncode = 0

    def _connect(self) -> Connection:
        if self._child and self._child[0].poll() is None:
            return self._child[1]
        self.stop()
        connection, far_end = Pipe()
        with far_end:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "armsdk.support.worker", *self._target],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        self._child = process, connection
        try:
            connection.recv()
        except EOFError as error:
            raise ToolError(
                "A helper process did not start. To see why, run: "
                f"{sys.executable} -c 'import {self._target[0]}'"
            ) from error
        return connection


def _serve(module: str, name: str) -> None:
    function = getattr(import_module(module), name)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with Connection(0) as connection, contextlib.suppress(EOFError):
        connection.send("ready")
        while True:
            arguments = connection.recv()
            try:
                connection.send((function(*arguments), None))
            except Exception as error:
                connection.send((None, error))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
