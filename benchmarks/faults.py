"""200 mixed fits on a real cluster, while each of its parts is killed with SIGKILL: `python -m benchmarks.faults`.

Every accepted fit must end with one result, equal to an undisturbed run's. One fit's process is killed at every
attempt, and that fit alone must fail. It needs PostgreSQL, and SeaweedFS's `weed` on PATH.
"""

import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx

from benchmarks.harness import Row
from tests.service.calls import ENDLESS, ended, slow_data, submit, upload, walk
from tests.service.cluster import Backends, Cluster
from tests.service.servers import PATIENCE, until

KINDS: list[dict[str, Any]] = [
    {"method": "st-lds"},
    {"method": "l1-lds", "lambda": 0.01},
    {"method": "lds", "lags": 2},
    {"method": "em", "states": 2, "max_iterations": 50},
    {"method": "n4sid", "inputs": ["x1"], "states": 2},
    ENDLESS | {"max_iterations": 1500},
]


def run(quick: bool = False) -> Iterator[Row]:
    count = 60 if quick else 200
    with (
        tempfile.TemporaryDirectory() as folder,
        Backends() as backends,
        Cluster(Path(folder), backends, workers=2, threads=1) as cluster,
        cluster.client() as http,
        cluster.add_replica().wait_until_ready().client() as second,
    ):
        datasets = [upload(http, walk(seed, (30, 30, 6))) for seed in range(-(-count // len(KINDS)))]
        bodies = [{"dataset": dataset, **kind} for dataset in datasets for kind in KINDS][:count]
        calm = [_result(http, fit) for fit in [submit(http, **body) for body in bodies]]

        began = time.perf_counter()
        with ThreadPoolExecutor(2) as threads:
            submitting = threads.submit(_submit_all, [http, second], bodies)
            _kill_each_part(cluster, count)
            fits = submitting.result()
        doomed = submit(http, upload(http, slow_data()), **ENDLESS)
        for attempt in 1, 2, 3:
            os.kill(cluster.run_of(doomed, attempt)[1], signal.SIGKILL)

        assert ended(http, doomed)["error"]["code"] == "crashed"
        different = [
            body
            for body, fit, before in zip(bodies, fits, calm, strict=True)
            if _result(second, fit) != before
        ]
        assert not different, different
        assert len(http.get("/v1/fits", params={"limit": 1000}).json()["items"]) == 2 * count + 1
        starts = Counter(event["fit"] for worker in cluster.runners for event in worker.events("fit started"))
        note = f"every result equals the undisturbed one bit for bit; {sum(starts[f] > 1 for f in fits)} fits ran again"
        yield Row(f"{count} fits through five kinds of kill", time.perf_counter() - began, note=note)


def _result(http: httpx.Client, fit: str) -> bytes:
    assert (state := ended(http, fit))["status"] == "succeeded", state
    return (
        http.get(f"/v1/fits/{fit}/result", params={"fields": "model,loss,options"}).raise_for_status().content
    )


def _submit_all(replicas: list[httpx.Client], bodies: list[dict[str, Any]]) -> list[str]:
    """As a careful client would: each request carries a key, and goes to the next replica until it is accepted."""
    turns = cycle(replicas)

    def accepted(number: int) -> str | None:
        with suppress(httpx.TransportError):
            response = next(turns).post(
                "/v1/fits", json=bodies[number], headers={"Idempotency-Key": str(number)}
            )
            if response.status_code != 503:
                return response.raise_for_status().json()["id"]
        return None

    return [until(lambda number=number: accepted(number)) for number in range(len(bodies))]


def _kill_each_part(cluster: Cluster, count: int) -> None:
    """The API dies while fits are being submitted. The other kills are spread over the run."""

    def done() -> int:
        return sum(len(worker.events("fit succeeded")) for worker in cluster.runners) - count

    def busy_worker(share: float) -> Any:
        until(lambda: done() >= share * count, seconds=PATIENCE)
        worker = cluster.runners[0]
        seen = len(worker.events("fit started"))
        return worker, until(lambda: worker.events("fit started")[seen:])[-1]["pid"]

    time.sleep(0.3)
    cluster.api.kill()
    cluster.api.start()
    os.kill(busy_worker(0.1)[1], signal.SIGKILL)
    worker, _ = busy_worker(0.25)
    worker.kill()
    worker.start()
    busy_worker(0.4)
    cluster.backends.postgres.kill()
    time.sleep(2)
    cluster.backends.postgres.start()
    busy_worker(0.6)
    cluster.scheduler.kill()
    cluster.scheduler.start()
    for worker in cluster.runners:  # they exit with their scheduler, and a supervisor starts them again
        worker.process.wait(PATIENCE)
        worker.start()
    cluster.api.wait_until_ready()


if __name__ == "__main__":
    print(*run())
