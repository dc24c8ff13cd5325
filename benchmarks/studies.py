"""How a study scales with the workers, and how long a fit waits beside one."""

from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

import httpx

from benchmarks.harness import Row, best_time
from benchmarks.service import served
from tests.service.calls import QUICK, WAIT, created, fitted, upload, walk

# The data's shape, the fit's options and the origins.
CASES: dict[str, tuple[tuple[int, int], dict[str, Any], int]] = {
    "em": ((4000, 80), {"method": "em", "states": 4, "lambda": 0.0, "max_iterations": 100}, 40),
    "lds": ((5000, 5), {"method": "lds", "window": "all"}, 2000),
}


def run(quick: bool = False) -> Iterator[Row]:
    with served(workers=1, threads=1) as (_, http):
        alone = {name: _backtest(http, name, quick) for name in CASES}
    with served(workers=2) as (_, http):
        for name, (one, expected) in alone.items():
            two, result = _backtest(http, name, quick)
            note = "the same bytes" if result == expected else "THE RESULTS DIFFER"
            yield Row(f"backtest of {name} on two workers", two, "one worker", one, note=note)
        yield _fit_beside_a_study(http)


def _backtest(http: httpx.Client, case: str, quick: bool) -> tuple[float, bytes]:
    shape, options, origins = CASES[case]
    fit = fitted(http, upload(http, walk(shape=shape)), **options)
    body = {"fit": fit, "kind": "backtest", "origins": origins // 5 if quick else origins}
    seconds, study = best_time(lambda: created(http.post("/v1/studies", json=body, headers=WAIT)), 5, 3)
    return seconds, http.get(f"/v1/studies/{study['id']}/result").raise_for_status().content


def _fit_beside_a_study(http: httpx.Client) -> Row:
    fit = fitted(http, upload(http, walk(shape=(50_000, 5))), method="lds", window="all")
    body = {"fit": fit, "kind": "backtest", "origins": 10_000}
    study = http.post("/v1/studies", json=body).raise_for_status().json()["id"]
    tiny = partial(fitted, http, upload(http, walk()), **QUICK)
    waits = [best_time(tiny, most=1)[0] for _ in range(9)]
    status = http.post(f"/v1/studies/{study}/cancel").json()["status"]
    assert status == "cancelled", "the study ended before the fits did"
    return Row(
        "a tiny fit beside a long study", median(waits), note=f"median of 9; the longest {max(waits):.2f} s"
    )
