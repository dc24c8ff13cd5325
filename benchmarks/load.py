"""50 clients send 5,000 small fits to one server on loopback; then it lists 100,000 stored fits."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import psutil

from benchmarks.harness import Row, best_time
from benchmarks.service import TINY, served
from tests.service.calls import WAIT, upload, walk
from tests.service.servers import Embedded

CLIENTS = 50
ROUNDS = 5
STORED = 100_000


def run(quick: bool = False) -> Iterator[Row]:
    each = 2 if quick else 20
    with served(workers=2) as (server, http):
        dataset = upload(http, walk())
        latencies: list[float] = []
        statuses: Counter[int] = Counter()
        memory = []
        began = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            for _ in range(ROUNDS):
                for times, seen in clients.map(lambda _: _client(server, dataset, each), range(CLIENTS)):
                    latencies += times
                    statuses += seen
                memory.append(_memory(server))
        seconds = time.perf_counter() - began
        assert set(statuses) <= {200, 201, 429}, statuses
        middle, slow = np.percentile(latencies, [50, 99]) * 1e3
        note = (
            f"{len(latencies) / seconds:.0f} fits a second; submit to result: median {middle:.0f} ms, 99th percentile "
            f"{slow:.0f} ms; {statuses[429]} refused with 429, no other error; MB after each fifth, API / children: "
            + ", ".join(f"{api / 1e6:.0f} / {children / 1e6:.0f}" for api, children in memory)
        )
        yield Row(f"{len(latencies):,} small fits from {CLIENTS} clients", seconds, note=note)
        yield from _listing(server, http, dataset)


def _client(server: Embedded, dataset: str, fits: int) -> tuple[list[float], Counter[int]]:
    latencies, statuses = [], Counter[int]()
    with server.client() as http:
        for _ in range(fits):
            began = time.perf_counter()
            while (
                fit := http.post("/v1/fits", json={"dataset": dataset, **TINY}, headers=WAIT)
            ).status_code == 429:
                statuses[429] += 1
                time.sleep(int(fit.headers["retry-after"]))
            result = http.get(f"{fit.raise_for_status().headers['location']}/result")
            statuses.update([fit.status_code, result.status_code])
            latencies.append(time.perf_counter() - began)
    return latencies, statuses


def _memory(server: Embedded) -> tuple[int, int]:
    api = psutil.Process(server.api.process.pid)
    return api.memory_info().rss, sum(child.memory_info().rss for child in api.children())


def _listing(server: Embedded, http: httpx.Client, dataset: str) -> Iterator[Row]:
    few = best_time(lambda: http.get("/v1/fits"))[0]
    _copy_rows(server)
    queries = {"the first page": {}, "a late page": {"after": 100}, "one dataset's": {"dataset": dataset}}
    for name, query in (queries | {"those that failed": {"status": "failed"}}).items():
        seconds = best_time(lambda query=query: http.get("/v1/fits", params=query).raise_for_status())[0]
        yield Row(f"listing {name} of {STORED:,} fits", seconds, "the first page before they were added", few)


def _copy_rows(server: Embedded) -> None:
    """Listing reads only the records, so copies of the real ones make up the number."""
    with closing(sqlite3.connect(server.api.data_dir / "ldsfit.sqlite")) as database, database:
        names = ", ".join(
            row[1] for row in database.execute("PRAGMA table_info(fits)") if row[1] not in ("number", "id")
        )
        copy = f"INSERT INTO fits (id, {names}) SELECT lower(hex(randomblob(16))), {names} FROM fits LIMIT ?"
        while lacking := STORED - database.execute("SELECT count(*) FROM fits").fetchone()[0]:
            database.execute(copy, [lacking])
