"""The parent's handle on one child process."""

import os
import select
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import psutil

from engine.numerics.cache import SPARE_FOLDER
from engine.progress import Progress
from service import machine
from service.errors import CrashError, CrowdedError, MemoryLimitError, TimeLimitError
from service.settings import Settings
from service.workers.child import STOP
from service.workers.memory import Memory

TICK_SECONDS = 0.1
_STOP_SECONDS = 0.5  # for a child to stop by itself, which keeps it warm
_COMPILE_SECONDS = 1800
# Called at every tick with the latest progress, if there is any news. It raises to stop the work.
Watcher = Callable[[Any], None]

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from service.workers.child import main; main()"
_PACKAGES = str(Path(__file__).parents[2])
_MOST_RETAINED = 512 * 2**20  # by an idle child, beyond what it began with
_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Nursery:
    """What all the children of one server share. `threads` overrides what the environment gives BLAS."""

    scratch: Path
    memory: Memory = field(default_factory=Memory)
    threads: int | None = None
    warming: threading.Lock = field(default_factory=threading.Lock)  # held by the one child that warms up
    compiled: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def of(cls, settings: Settings, scratch: Path) -> "Nursery":
        threads = settings.threads if "threads" in settings.model_fields_set else None
        return cls(scratch, Memory(settings.max_memory), threads)


class Process:
    def __init__(self, nursery: Nursery):
        self._connection, theirs = Pipe()
        self._temporary = tempfile.mkdtemp(dir=nursery.scratch)
        # Not `multiprocessing`, which a Dask nanny's worker may not use. Children parse strangers' files, so
        # they get no keys; and their own session keeps Ctrl-C for the parent to act on.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("LDSFIT_", "AWS_"))
        }
        environment[SPARE_FOLDER] = str(nursery.scratch.with_name("ldsfit-kernels"))
        if nursery.threads:
            environment |= dict.fromkeys(_BLAS_THREADS, str(nursery.threads))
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
        self.is_working = False
        self.resting = self.taken = self._at_first = 0  # bytes; `taken` is by the present call
        self._memory = nursery.memory
        self._memory.children.add(self)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def reap(self) -> None:
        """A killed child looks `alive` until the last of its threads has ended. This waits for that."""
        with suppress(psutil.NoSuchProcess):
            if self._usage.status() == psutil.STATUS_ZOMBIE:
                self.kill()

    def call(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float, watch: Watcher
    ) -> Any:
        """Return or raise what the function does. If anything else ends the call, the work is stopped."""
        self.is_working = True
        try:
            self._send((function, arguments))
            kind, value = self._outcome(seconds, watch)
        except BaseException as error:
            if isinstance(error, MemoryLimitError | CrowdedError) or not self._stops_when_asked():
                self.kill()
            raise
        finally:
            self.is_working = False
            if self.taken:
                self.settle()
        if kind == "value":
            return value
        raise self._memory.exceeded() if isinstance(value, MemoryError) else value

    def use_threads(self, threads: int) -> None:
        """During a call, this takes effect at its next report of progress."""
        if threads != self._threads:
            self._threads = threads
            self._send(threads)

    def settle(self) -> None:
        """What the child holds between calls is no work's. One that holds on to too much is not worth keeping."""
        self.resting, self.taken = machine.held_by(self._usage), 0
        self._at_first = self._at_first or self.resting
        if self.resting - self._at_first > _MOST_RETAINED:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._memory.children.discard(self)
        self._connection.close()
        shutil.rmtree(self._temporary, ignore_errors=True)
        if self._process.stdin:
            self._process.stdin.close()

    def _outcome(
        self, seconds: float, watch: Watcher, allowance: float = _COMPILE_SECONDS
    ) -> tuple[str, Any]:
        """The clock stands while the child waits for kernels, for up to `allowance` seconds in all."""
        last = time.monotonic()
        deadline, is_compiling, looked = last + seconds, False, last
        while True:
            kind, value = self._receive() if self._replies.poll(TICK_SECONDS * 1000) else ("progress", None)
            if kind not in ("progress", "compiling"):
                return kind, value
            now = time.monotonic()
            excused = min(allowance, now - last) if is_compiling else 0
            deadline, allowance, last = deadline + excused, allowance - excused, now
            if kind == "compiling":
                is_compiling, value = bool(value), None
                if now - looked < TICK_SECONDS:
                    continue
            elif is_compiling and value is None:
                value = Progress("compiling")
            looked = now
            if now > deadline:
                raise TimeLimitError(f"The work was stopped at its time limit of {seconds:g} s.")
            if self._at_first:
                self.taken = max(0, machine.held_by(self._usage) - self.resting)
                self._memory.enforce(self)
            else:  # it is starting, or is the compiler, and leaves that much less room for work
                self.resting = machine.held_by(self._usage)
            watch(value)

    def _stops_when_asked(self) -> bool:
        self._send(STOP)
        try:
            self._outcome(_STOP_SECONDS, lambda _: None, allowance=0)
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
