"""What HTTP, storage and worker processes add to the engine's own time."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np
import orjson
import psutil

import engine
from benchmarks.harness import Row, best_time
from service.results import members
from tests.service.calls import created, ended, fitted, submit, upload
from tests.service.servers import Embedded, until

TINY = {"method": "st-lds", "lambda": 0.01}


def run(quick: bool = False) -> Iterator[Row]:
    with served(workers=2) as (server, http):
        yield _tiny_fit(http)
        yield _long_fit(http, quick)
        for variables in (50,) if quick else (50, 160):
            yield _large_result(http, variables)
        two = _many_fits(http, quick)
        yield _first_fit(server)
        yield _wide_fit(server, http, 10_000 if quick else 100_000)
    with served(workers=1, threads=1) as (_, http):
        yield Row("many fits on two workers", two, "one worker of one core", _many_fits(http, quick))


@contextmanager
def served(**settings: Any) -> Iterator[tuple[Embedded, httpx.Client]]:
    """A server with its default settings, once every child has warmed up."""
    with tempfile.TemporaryDirectory() as folder, Embedded(Path(folder), **settings) as server:
        _settle(server)
        with server.client() as http:
            yield server, http


def _settle(server: Embedded) -> None:
    def is_settled() -> bool:
        pools = [event["pool"] for event in server.api.events("worker ready")]
        is_warm = len(server.api.events("worker warm")) >= len(pools) - pools.count("intake")
        return is_warm and len(pools) >= len(psutil.Process(server.api.process.pid).children())

    until(is_settled)


def _paper(series: int, steps: int, variables: int) -> np.ndarray:
    seed = int(np.random.default_rng().integers(2**32))
    shape = {"series": series, "steps": steps, "variables": variables}
    return engine.generate(engine.SyntheticOptions(generator="st-lds", seed=seed, **shape))[0].padded()


def _fetched(http: httpx.Client, dataset: str, options: dict[str, Any]) -> bytes:
    return http.get(f"/v1/fits/{fitted(http, dataset, **options)}/result").raise_for_status().content


def _seconds(work: Any) -> float:
    return best_time(work, most=1)[0]


def _tiny_fit(http: httpx.Client) -> Row:
    x = _paper(20, 10, 3)
    dataset = upload(http, x)
    ours = median(_seconds(lambda: _fetched(http, dataset, TINY)) for _ in range(100))
    trip = median(_seconds(lambda: http.get("/healthz")) for _ in range(500))
    alone = best_time(lambda: engine.fit(x, **TINY))[0]
    note = f"medians; {ours / trip:.1f} round trips, of which engine.fit is {alone / trip:.1f}"
    return Row("a tiny fit, submitted and fetched", ours, "20 trips to /healthz", 20 * trip, note=note)


def _long_fit(http: httpx.Client, quick: bool) -> Row:
    x, options = _paper(200, 50, 40) if quick else _paper(500, 50, 100), {"method": "st-lds"}
    dataset = upload(http, x)
    alone = best_time(lambda: engine.fit(x, **options), budget=4, most=3)[0]
    ours = best_time(lambda: _fetched(http, dataset, options), budget=4, most=3)[0]
    return Row(f"st-lds with its defaults on {x.shape}, submitted and fetched", ours, "engine.fit", alone)


def _large_result(http: httpx.Client, variables: int) -> Row:
    x, options = _paper(2 * variables, 100, variables), {"method": "lds"}
    path = f"/v1/fits/{fitted(http, upload(http, x), **options)}/result"
    arrays = members(engine.fit(x, **options).model)["A"]
    arrays["indices"] = [np.ascontiguousarray(index) for index in arrays["indices"]]

    def download() -> int:
        with http.stream("GET", path) as response:
            return sum(map(len, response.iter_raw()))

    ours, size = best_time(download)
    theirs = best_time(lambda: orjson.dumps(arrays, option=orjson.OPT_SERIALIZE_NUMPY))[0]
    with ThreadPoolExecutor(1) as thread:
        busy, waits = thread.submit(download), []
        while not waits or not busy.done():
            waits.append(_seconds(lambda: http.get("/healthz")))
    note = (
        f"{size / 1e6:.0f} MB, encoded once by the fit; slowest /healthz meanwhile: {max(waits) * 1e3:.0f} ms"
    )
    return Row(f"a JSON result of {len(arrays['values']):,} entries", ours, "orjson", theirs, note=note)


def _many_fits(http: httpx.Client, quick: bool) -> float:
    options = {"generator": "st-lds", "series": 200, "steps": 30, "variables": 20}
    dataset = created(http.post("/v1/datasets/synthetic", json=options))["id"]
    began = time.perf_counter()
    fits = [submit(http, dataset, method="st-lds", seed=seed) for seed in range(8 if quick else 60)]
    assert {ended(http, fit)["status"] for fit in reversed(fits)} == {"succeeded"}
    return time.perf_counter() - began


def _first_fit(server: Embedded) -> Row:
    with server.client() as http:
        dataset = upload(http, _paper(100, 30, 10))
    server.api.stop()
    server.api.log.write_text("")
    server.api.start()
    _settle(server)
    with server.api.wait_until_ready().client() as http:
        first, *later = (_seconds(lambda: _fetched(http, dataset, {"method": "st-lds"})) for _ in range(6))
    return Row("the first fit after a restart", first, "a later fit", median(later))


def _wide_fit(server: Embedded, http: httpx.Client, channels: int) -> Row:
    options = {"generator": "em", "steps": 1000, "variables": channels, "states": 10}
    dataset = created(http.post("/v1/datasets/synthetic", json=options))["id"]
    began = time.perf_counter()
    fit = fitted(http, dataset, method="em", states=10)
    seconds = time.perf_counter() - began
    status = Path(f"/proc/{server.run_of(fit)[1]}/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    note = f"the worker's whole peak, libraries and mapped data included, is {peak / (8000 * channels):.2f}x the data"
    return Row(f"em on {channels:,} channels × 1,000 steps", seconds, peak_bytes=peak, note=note)
