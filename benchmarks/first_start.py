"""From starting a server that has compiled nothing to the README's result. Installing is not included."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from tests.service.calls import fitted, upload
from tests.service.servers import ROOT, Embedded, until


def run(quick: bool = False) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        server = Embedded(Path(folder))
        server.environment["NUMBA_CACHE_DIR"] = str(Path(folder, "kernels"))
        began = time.perf_counter()
        with server, server.client() as http:
            yield Row("first start, to ready", time.perf_counter() - began)
            fit = fitted(http, upload(http, (ROOT / "examples" / "plant.csv").read_bytes()), method="st-lds")
            http.get(f"/v1/fits/{fit}/result").raise_for_status()
            yield Row("first start, to the README's result", time.perf_counter() - began)
            if not quick:
                until(lambda: server.api.events("worker warm"))
                yield Row("first start, to every kernel compiled", time.perf_counter() - began)
