"""How often the tests are right: `python -m benchmarks.inference couplings|changes|contrast|pcmci`.

Seeds are fresh unless `--seed` is given. `python -m benchmarks inference` has the timings.
"""

import argparse
import json
import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np

import engine
from benchmarks import networks
from benchmarks.harness import Row, best_time, peer_time

Table = Iterator[list[str]]


def tally(reported: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The false pairs that are reported, all those reported, the true ones found, and all true ones."""
    reported, true = (each & ~np.eye(len(true), dtype=bool) for each in (reported, true))
    return np.array([(reported & ~true).sum(), reported.sum(), (reported & true).sum(), true.sum()])


def shares(counts: np.ndarray) -> list[str]:
    return [f"{counts[0] / max(counts[1], 1):.1%}", f"{counts[2] / counts[3]:.1%}"]


def judged(fit: engine.Fit, truth: np.ndarray) -> tuple[np.ndarray, float]:
    """The network's tally at 5%, and the share of its intervals that hold the truth."""
    place, reported = {name: i for i, name in enumerate(fit.model.variables)}, np.zeros(truth.shape[1:], bool)
    covered = []
    for row in engine.network(fit, fdr=1).items:
        entry = place[row.to], place[row.from_]
        reported[entry] = row.q <= 0.05
        weight = truth[row.lag - 1][entry] if row.lag <= len(truth) else 0.0
        # A pair with no effect shows the luckiest of its lags, so its interval is not meant to cover.
        if fit.model.lags == 1 or truth[:, entry[0], entry[1]].any():
            covered.append(row.lower <= weight <= row.upper)
    return tally(reported, truth.any(axis=0)), float(np.mean(covered))


def couplings(random: np.random.Generator, runs: int, cases: list[str], options: dict[str, Any]) -> Table:
    yield ["Data", "False", "Found", "95% intervals cover", "False in A", "Found in A"]
    for case in cases or networks.COUPLING_CASES:
        tested, fitted, covered = np.zeros(4), np.zeros(4), []
        for _ in range(runs):
            known = networks.known(case, random)
            fit = engine.fit(known.x, known.u, **options | known.options)
            counts, share = judged(fit, known.truth)
            n = len(fit.model.variables)
            tested += counts
            fitted += tally(
                fit.model.A.reshape(-1, n, fit.model.lags, n).any(axis=(0, 2)), known.truth.any(axis=0)
            )
            covered.append(share)
        yield [networks.COUPLING_CASES[case], *shares(tested), f"{np.mean(covered):.1%}", *shares(fitted)]


def changes(random: np.random.Generator, runs: int, cases: list[str], options: dict[str, Any]) -> Table:
    yield ["Data", "Runs", "With a change", "With a shift", "Within 50 steps", "Ranges cover"]
    for case in cases or networks.CHANGE_CASES:
        changed = shifted = near = 0
        covered = []
        for _ in range(runs):
            x, u, steps = networks.changing(case, random)
            found = engine.fit(x, u, **options).diagnostics
            changed, shifted = changed + bool(found.change_points), shifted + bool(found.level_shifts)
            points = found.level_shifts if case == "shift" else found.change_points
            near += all(any(abs(point.step - step) <= 50 for point in points) for step in steps)
            covered += [
                any(each.earliest <= step <= each.latest for each in points) for step in steps if points
            ]
        placed = [str(near), f"{np.mean(covered):.0%}"] if covered else ["", ""]
        yield [networks.CHANGE_CASES[case], *map(str, (runs, changed, shifted)), *placed]


def contrast(random: np.random.Generator, runs: int, cases: list[str], options: dict[str, Any]) -> Table:
    yield ["Difference in one weight", "Runs", "p ≤ 0.05", "That pair listed", "Another pair listed"]
    for difference in map(float, cases or [0, 0.25]):
        counts = np.zeros(3)
        for _ in range(runs):
            x = networks.two_groups(random, difference)
            found = engine.contrast(engine.fit(x, unit="person", **options), x, by="group", draws=999)
            pairs = {(row.from_, row.to) for row in found.items}
            counts += [found.p <= 0.05, ("x1", "x2") in pairs, bool(pairs - {("x1", "x2")})]
        yield [f"{difference:g}", str(runs), *(f"{count / runs:.1%}" for count in counts)]


def by_pcmci(x: np.ndarray) -> np.ndarray:
    """(n, n) as A, at a false discovery rate of 5%. It is told the true lag, which ldsfit is not."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    search = PCMCI(DataFrame(x), ParCorr())
    return search.run_pcmci(tau_min=1, tau_max=1, fdr_method="fdr_bh")["p_matrix"][:, :, 1].T <= 0.05


def one_record(random: np.random.Generator, n: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    A = networks.sparse_matrix(random, n, round(1.45 * n))
    return networks.driven(random.normal(size=(1, steps + 30, n)), A, 30)[0], A


def pcmci(random: np.random.Generator, runs: int, cases: list[str], options: dict[str, Any]) -> Table:
    yield ["Variables × steps", "False", "Found", "PCMCI: false", "PCMCI: found"]
    for case in cases or ["18x200", "18x500"]:
        ours, theirs = np.zeros(4), np.zeros(4)
        for _ in range(runs):
            x, A = one_record(random, *map(int, case.split("x")))
            ours += judged(engine.fit(x, **options), A[None])[0]
            theirs += tally(by_pcmci(x), A != 0)
        yield [case.replace("x", " × "), *shares(ours), *shares(theirs)]


def run(quick: bool) -> Iterator[Row]:
    n, steps = (18, 500) if quick else (50, 1000)
    x, A = one_record(np.random.default_rng(), n, steps)
    peer, graph = peer_time(lambda: by_pcmci(x))
    for name, options in {
        "default st-lds": {"method": "st-lds"},
        "lds with one matrix": {"method": "lds", "window": "all"},
    }.items():
        seconds, _ = best_time(lambda options=options: engine.network(engine.fit(x, **options)))
        ours, theirs = shares(judged(engine.fit(x, **options), A[None])[0]), shares(tally(graph, A != 0))
        note = f"false and found: {', '.join(ours)}; PCMCI {', '.join(theirs)}"
        yield Row(f"A {name} and its network, {n} × {steps:,}", seconds, "PCMCI", peer, note=note)


def main() -> None:
    tables = {each.__name__: each for each in (couplings, changes, contrast, pcmci)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("cases", nargs="*", help="by default all")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    parser.add_argument("--options", type=json.loads, default={}, help="of each fit, as JSON")
    given = parser.parse_args()
    options = {"method": "st-lds"} | given.options
    print(f"Seed {given.seed}, {given.runs} runs, {json.dumps(options)}\n")
    rows = tables[given.table](np.random.default_rng(given.seed), given.runs, given.cases, options)
    header = next(rows)
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
