"""Beside each of one owner's worst loads: another owner's tiny fit, /healthz, and the whole server's memory."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import httpx
import orjson
import psutil

from benchmarks.harness import Row
from benchmarks.service import TINY, served
from service import machine
from tests.service.calls import ENDLESS, fitted, slow_data, submit, upload, walk
from tests.service.servers import Embedded

MAX_MEMORY = 3 * 2**30
FIT_SECONDS, HEALTH_SECONDS = 2.0, 0.1


class Load:
    """Each method starts one of the loads, which lasts until `cleanup`."""

    def __init__(self, server: Embedded, cleanup: ExitStack):
        self._port, self._cleanup = server.api.port, cleanup
        self._http = cleanup.enter_context(server.client("heavy"))

    def none(self) -> None:
        pass

    def forecast_bodies_of_30_mb(self) -> None:
        fit = fitted(
            self._http, self._upload(walk(shape=(200, 3))), method="lds", window="all", inputs=["x3"]
        )
        body = b'{"horizon": 2, "inputs": [' + b"[0]," * 7_500_000 + b"[0]]}"
        for _ in range(3):
            self._send(f"POST /v1/fits/{fit}/forecast", body)

    def long_fits(self) -> None:
        dataset = self._upload(slow_data())
        for _ in range(10):
            submit(self._http, dataset, **ENDLESS)

    def fits_that_wait_for_memory(self) -> None:
        dataset = self._upload(walk(shape=(10, 60, 180)))
        for _ in range(4):
            submit(self._http, dataset, **ENDLESS)

    def a_long_study(self) -> None:
        fit = fitted(self._http, self._upload(walk(shape=(20_000, 3))), method="lds", window="all")
        self._http.post(
            "/v1/studies", json={"fit": fit, "kind": "backtest", "origins": 10_000}
        ).raise_for_status()

    def slow_synthetic_requests(self) -> None:
        body = orjson.dumps({"generator": "em", "steps": 3 * 10**7, "variables": 1, "states": 1})
        for _ in range(6):
            self._send("POST /v1/datasets/synthetic", body)

    def stalled_uploads_520(self) -> None:
        for _ in range(520):
            self._send("POST /v1/datasets", bytes(2**18), declared=2**22)

    def waiters_900(self) -> None:
        fit = submit(self._http, self._upload(slow_data()), **ENDLESS)
        for _ in range(900):
            self._send(f"GET /v1/fits/{fit}")

    def event_streams_900(self) -> None:
        fit = submit(self._http, self._upload(slow_data()), **ENDLESS)
        for _ in range(900):
            self._send(f"GET /v1/fits/{fit}/events")

    def _upload(self, data: Any) -> str:
        dataset = upload(self._http, data)
        self._cleanup.callback(self._http.delete, f"/v1/datasets/{dataset}?cascade=true")
        return dataset

    def _send(self, request: str, body: bytes = b"", declared: int = 0) -> None:
        link = self._cleanup.enter_context(socket.create_connection(("127.0.0.1", self._port)))
        head = f"{request} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer heavy\r\nPrefer: wait=600\r\n"
        with suppress(ConnectionError):  # it is past the owner's share
            link.sendall(f"{head}Content-Length: {declared or len(body)}\r\n\r\n".encode() + body)


LOADS = [name for name in vars(Load) if not name.startswith("_")]


def run(quick: bool = False) -> Iterator[Row]:
    machine.allow_open_files()
    settings = {"workers": 2, "api_keys": "heavy:heavy,light:light", "max_memory": MAX_MEMORY}
    with served(**settings) as (server, anyone), server.client("light") as light:
        for name in LOADS:
            yield _beside(name, server, anyone, light, 2 if quick else 8)


def _beside(name: str, server: Embedded, anyone: httpx.Client, light: httpx.Client, seconds: float) -> Row:
    done = threading.Event()

    def worst(measure: Callable[[], float], pause: float) -> float:
        found = measure()
        while not done.wait(pause):
            found = max(found, measure())
        return found

    with ExitStack() as cleanup, ThreadPoolExecutor(3) as threads:
        fit = threads.submit(worst, lambda: _timed(lambda: fitted(light, upload(light, walk()), **TINY)), 0.1)
        health = threads.submit(
            worst, lambda: _timed(lambda: anyone.get("/healthz").raise_for_status()), 0.02
        )
        memory = threads.submit(worst, lambda: _memory(server), 0.1)
        try:
            getattr(Load(server, cleanup), name)()
            time.sleep(seconds)
        finally:
            done.set()
    within = (
        fit.result() <= FIT_SECONDS and health.result() <= HEALTH_SECONDS and memory.result() <= MAX_MEMORY
    )
    note = (
        f"slowest /healthz {health.result() * 1e3:.0f} ms; {'within' if within else 'PAST'} {FIT_SECONDS:g} s, "
        f"{HEALTH_SECONDS:g} s and {MAX_MEMORY / 1e6:,.0f} MB"
    )
    case = f"slowest tiny upload and fit beside: {name.replace('_', ' ')}"
    return Row(case, fit.result(), peak_bytes=int(memory.result()), note=note)


def _timed(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _memory(server: Embedded) -> int:
    """Each process's own pages, and once those that they share."""
    api, own, shared = psutil.Process(server.api.process.pid), 0, 0
    for process in api, *api.children():
        with suppress(psutil.Error):
            held = machine.held_by(process)
            own, shared = own + held, max(shared, process.memory_info().rss - held)
    return own + shared
