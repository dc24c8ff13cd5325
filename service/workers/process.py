"""The parent's handle on one child process."""

import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import psutil

from service.errors import CrashError, MemoryLimitError, TimeLimitError, in_units
from service.workers.child import STOP

TICK_SECONDS = 0.1
_STOP_SECONDS = 0.5  # for a child to stop by itself, which keeps it warm
# Called at every tick with the latest progress, if there is any news. It raises to stop the work.
Watcher = Callable[[Any], None]

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from service.workers.child import main; main()"
_PACKAGES = str(Path(__file__).parents[2])


@dataclass(frozen=True)
class Limits:
    seconds: float = float("inf")
    memory: float = float("inf")


class Process:
    def __init__(self, scratch: Path):
        self._connection, theirs = Pipe()
        self._temporary = tempfile.mkdtemp(dir=scratch)
        # Not `multiprocessing`, which a Dask nanny's worker may not use. Children parse strangers' files, so
        # they get no keys; and their own session keeps Ctrl-C for the parent to act on.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("LDSFIT_", "AWS_"))
        }
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *filter(None, sys.path), _PACKAGES],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=environment | {"TMPDIR": self._temporary},
                start_new_session=True,
            )
        self.pid = self._process.pid
        self._usage = psutil.Process(self.pid)
        self._replies = select.poll()
        self._replies.register(self._connection, select.POLLIN)
        self._threads = 0
        self._resting_memory = 0

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], limits: Limits, watch: Watcher
    ) -> Any:
        """Return or raise what the function does. If anything else ends the call, the work is stopped."""
        try:
            self._send((function, arguments))
            kind, value = self._outcome(limits, watch)
        except BaseException as error:
            if isinstance(error, MemoryLimitError) or not self._stops_when_asked():
                self.kill()
            raise
        if kind == "value":
            return value
        raise _out_of_memory(limits) if isinstance(value, MemoryError) else value

    def use_threads(self, threads: int) -> None:
        """During a call, this takes effect at its next report of progress."""
        if threads != self._threads:
            self._threads = threads
            self._send(threads)

    def settle(self) -> None:
        """What the child holds now, for its libraries, does not count against the limit on memory."""
        self._resting_memory = self._memory()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._connection.close()
        shutil.rmtree(self._temporary, ignore_errors=True)
        if self._process.stdin:
            self._process.stdin.close()

    def _outcome(self, limits: Limits, watch: Watcher) -> tuple[str, Any]:
        deadline = time.monotonic() + limits.seconds
        while True:
            kind, value = self._receive() if self._replies.poll(TICK_SECONDS * 1000) else ("progress", None)
            if kind != "progress":
                return kind, value
            if time.monotonic() > deadline:
                raise TimeLimitError(f"The work was stopped at its time limit of {limits.seconds:g} s.")
            if self._memory() - self._resting_memory > limits.memory:
                raise _out_of_memory(limits)
            watch(value)

    def _stops_when_asked(self) -> bool:
        self._send(STOP)
        try:
            self._outcome(Limits(_STOP_SECONDS), lambda _: None)
        except Exception:
            return False
        return True

    def _send(self, message: Any) -> None:
        with suppress(ConnectionError):  # the next receive reports the death
            self._connection.send(message)

    def _receive(self) -> tuple[str, Any]:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            self.kill()
            code = self._process.returncode
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise CrashError(f"The worker process {how}, perhaps for lack of memory.") from None

    def _memory(self) -> int:
        """Mapped files do not count, since the system can drop their pages."""
        try:
            usage = self._usage.memory_info()
        except psutil.Error:
            return 0
        return usage.rss - getattr(usage, "shared", 0)


def _out_of_memory(limits: Limits) -> MemoryLimitError:
    return MemoryLimitError(
        f"The work ran out of memory: its limit is {in_units(limits.memory)} (`max_memory`). Use fewer variables "
        "or steps, or a larger server."
    )
