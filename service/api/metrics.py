"""Prometheus metrics. Requests are this replica's own; fits come from the database, so they are the same on all."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from service.errors import UnavailableError
from service.storage.fits import BUCKET_SECONDS, OPEN, Fits


class RequestMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = ["method", "route"]
        self._count = Counter("ldsfit_requests", "Requests answered.", [*labels, "status"], registry=registry)
        self._seconds = Histogram("ldsfit_request_seconds", "Time to answer.", labels, registry=registry)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._count.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)


class FitMetrics(Collector):
    def __init__(self, fits: Fits, workers: int):
        self._fits, self._workers = fits, workers

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("ldsfit_workers", "Fits that could run at once.", self._workers)
        with suppress(UnavailableError):  # an outage is when the other metrics matter most
            yield from self._queue()
            yield from self._totals()

    def _queue(self) -> Iterator[Metric]:
        found = {row.status: row for row in self._fits.queue()}
        depth = GaugeMetricFamily("ldsfit_queue_depth", "Unfinished fits.", labels=["status"])
        for status in OPEN:
            depth.add_metric([status], found[status].depth if status in found else 0)
        age = time.time() - found["queued"].oldest if "queued" in found else 0
        yield depth
        yield GaugeMetricFamily("ldsfit_queue_age_seconds", "The age of the oldest queued fit.", age)

    def _totals(self) -> Iterator[Metric]:
        runs: dict[tuple[str, str], int] = defaultdict(int)
        buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(BUCKET_SECONDS) + 1))
        seconds: dict[str, float] = defaultdict(float)
        for row in self._fits.totals():
            runs[row.method, row.outcome] += row.runs
            if row.outcome == "succeeded":
                buckets[row.method][row.bucket] += row.runs
                seconds[row.method] += row.seconds
        ended = CounterMetricFamily("ldsfit_fits", "Fits that have ended.", labels=["method", "status"])
        for (method, outcome), count in runs.items():
            if outcome != "crashed":
                ended.add_metric([method, outcome], count)
        times = HistogramMetricFamily("ldsfit_fit_seconds", "Run time of successful fits.", labels=["method"])
        bounds = [*map(str, BUCKET_SECONDS), "+Inf"]
        for method, counts in buckets.items():
            times.add_metric([method], list(zip(bounds, accumulate(counts), strict=True)), seconds[method])
        crashes = sum(count for (_, outcome), count in runs.items() if outcome == "crashed")
        yield from (ended, times, CounterMetricFamily("ldsfit_crashes", "Fit processes that died.", crashes))
