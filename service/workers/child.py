"""The program of a child process: run the calls that arrive on its connection, one at a time."""

import gc
import os
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

from engine import FitError, InputError
from engine.numerics import threads
from engine.progress import compiling
from service.errors import ServiceError

REPORT_SECONDS = 0.1
STOP = "stop"
# These have plain constructors, so the parent can rebuild them. Any other error travels as its traceback.
_EXPECTED = (InputError, FitError, ServiceError, OSError)


class Parent:
    """The parent sends calls, and at any time `STOP` or the number of threads to use."""

    def __init__(self, connection: Connection):
        self._connection = connection
        self._reported, self._stopped = 0.0, False
        self._reporting = threading.Lock()

    def serve(self) -> None:
        while True:
            message = self._connection.recv()
            if isinstance(message, int):
                threads.allow(message)
            elif message != STOP:  # one that comes between calls was too late
                self._reported, self._stopped = time.monotonic(), False
                self._connection.send(_outcome(*message))

    def report(self, progress: Any) -> None:
        """Cheap enough for every iteration, from any thread: it passes on only a few reports a second."""
        if (now := time.monotonic()) - self._reported >= REPORT_SECONDS:
            with self._reporting:
                self._reported = now
                self._connection.send(("progress", progress))
                self._listen()
        if self._stopped:
            raise ServiceError("The work was stopped.")

    def tell_of_compiling(self, begins: bool) -> None:
        with self._reporting:
            self._connection.send(("compiling", begins))

    def _listen(self) -> None:
        while self._connection.poll():
            if (message := self._connection.recv()) == STOP:
                self._stopped = True
            else:
                threads.allow(message)


parent: Parent  # set in a child process only


def main() -> None:
    global parent
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    parent = Parent(Connection(int(sys.argv[1])))
    compiling.listener = parent.tell_of_compiling
    try:
        parent.serve()
    except (EOFError, ConnectionError):
        os._exit(0)


def prepared(prepare: Any) -> None:
    prepare()
    gc.freeze()  # the libraries' objects are many, and a collection that walks them stalls a small fit


def _outcome(function: Any, arguments: tuple[Any, ...]) -> tuple[str, Any]:
    try:
        # After any threaded call, BLAS's idle threads spin for a while, on cores that fits could use.
        with threads.blas(threaded=False):
            return "value", function(*arguments)
    except _EXPECTED as error:
        return "error", error.with_traceback(None)
    except MemoryError:
        return "error", MemoryError()
    except Exception:
        return "error", RuntimeError(traceback.format_exc())


def _exit_with_parent() -> None:
    """Standard input is a pipe from the parent, so it ends when the parent does, even by SIGKILL."""
    os.read(0, 1)
    os._exit(0)
