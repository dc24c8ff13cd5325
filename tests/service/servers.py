"""Real ldsfit deployments as processes on 127.0.0.1, for the tests and the benchmarks."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
PATIENCE = 300  # seconds; a first start may have to compile
# Each is handed out once, and lies below those that the system gives to connections, which could otherwise
# take it before its server starts. A generator of its own keeps parallel test processes apart.
_PORTS = iter(random.Random().sample(range(10_000, 32_000), 2000))


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def until(condition, what="the condition", seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


class Program:
    """A process with its own log, which can be killed and started again."""

    def __init__(self, command, log, environment=None, **popen):
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("LDSFIT_", "AWS_"))
        }
        self.command, self.log = [str(word) for word in command], log
        self.environment, self._popen = inherited | (environment or {}), {"cwd": ROOT, **popen}
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=self.environment, **self._popen
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self, how=signal.SIGTERM):
        """Its exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def wait_for(self, condition):
        def met():
            assert self.process.poll() is None, f"{self.command} exited:\n{self.log.read_text()[-3000:]}"
            return condition()

        return until(met, self.command)

    def events(self, name):
        """Its JSON log lines of this event."""
        lines = self.log.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith('{"time"')]
        return [record for record in records if record["event"] == name]


class Replica(Program):
    """One `ldsfit serve`."""

    def __init__(self, folder, environment, **popen):
        self.port, self.data_dir = free_port(), folder / f"api-{time.monotonic_ns()}"
        self.url = f"http://127.0.0.1:{self.port}"
        command = [sys.executable, "-m", "service", "serve", "--port", self.port, "--data-dir", self.data_dir]
        super().__init__(command, self.data_dir.with_suffix(".log"), environment, **popen)

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False
        )

    def wait_until_ready(self, probe="/readyz"):
        def answers():
            try:
                return http.get(probe).status_code == 200
            except httpx.TransportError:
                return False

        with self.client() as http:
            self.wait_for(answers)
        return self


class Embedded:
    """The one-process form. Settings are given by name, as in `workers=2`."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.environment = {f"LDSFIT_{name.upper()}": str(value) for name, value in settings.items()}
        self.programs = []
        self.runners = []  # the programs that run fits

    def __enter__(self):
        try:
            self._start()
            self.api.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        self.url, self.client = self.api.url, self.api.client
        return self

    def __exit__(self, *_):
        for program in self.programs:
            program.kill()

    def add_replica(self):
        self.programs.append(Replica(self.folder, self.environment))
        return self.programs[-1]

    def stored(self):
        """The keys in the blob store."""
        return [path.name for path in (self.api.data_dir / "blobs").iterdir()]

    def read(self, key):
        return (self.api.data_dir / "blobs" / key).read_bytes()

    def write(self, key, content):
        (self.api.data_dir / "blobs" / key).write_bytes(content)

    def unfinished_files(self):
        return [path for path in self.folder.glob("*/ldsfit-scratch/**/*") if path.is_file()]

    def run_of(self, fit, attempt=1):
        """The program that runs this attempt at a fit, and the id of its child process, once it has started."""

        def started():
            for runner in self.runners:
                for event in runner.events("fit started"):
                    if (event["fit"], event["attempt"]) == (fit, attempt):
                        return runner, event["pid"]
            return None

        return until(started, f"attempt {attempt} at fit {fit}")

    def _start(self):
        self.api = self.add_replica()
        self.runners.append(self.api)
