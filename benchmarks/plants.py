"""How well `n4sid` identifies logged plants: `python -m benchmarks.plants [NAME …] [--seeds FIRST COUNT]`."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import signal

import engine
from benchmarks.harness import SHARED_DATA
from tests.engine.n4sid.loops import LOOPS, OPEN, SLOW, Transfer, closed_loop, open_loop, response_error
from tests.engine.n4sid.plants import errors

# The number of inputs.
PLANTS = {"dryer2": 3, "powerplant": 5, "winding": 5, "emps": 1, "tclab_3s": 2, "bjsales": 1}
# Inputs, outputs, training rows and states.
DAISY = {
    "glassfurnace": (slice(1, 4), slice(4, 10), 831, 7),
    "robot_arm": (slice(0, 1), slice(1, 2), 512, 4),
    "dryer": (slice(0, 1), slice(1, 2), 500, 3),
    "evaporator": (slice(0, 3), slice(3, 6), 3300, 8),
}
Table = Iterator[tuple[Any, ...]]


def fit(y: np.ndarray, u: np.ndarray, **options: Any) -> Any:
    return engine.fit(y, u, method="n4sid", calibrate=False, **options)


def loops(seeds: range) -> Table:
    singles = ["robust", "unbiased", "biased", "pbsid"]
    yield "Plant under PI", "Default", *singles, "Feedback noticed"
    alone = {"feedthrough": False, "refine": False, "delay": 0, "drift": False}
    for name, (plant, controller) in LOOPS.items():
        found, noticed = [], 0
        for seed in seeds:
            y, u = closed_loop(np.random.default_rng(seed), plant, controller)
            fits = [fit(y, u), *(fit(y, u, algorithm=single, **alone) for single in singles)]
            found.append([response_error(each.model, plant) for each in fits])
            noticed += bool(fits[0].diagnostics.feedback)
        yield name, *(f"{error:.1%}" for error in np.median(found, axis=0)), f"{noticed} of {len(seeds)}"


def feedback(seeds: range) -> Table:
    """The test alone, on ten records a seed. It does not depend on the rest of the search."""
    quick = {
        "states": 1,
        "algorithm": "robust",
        "feedthrough": False,
        "refine": False,
        "delay": 0,
        "drift": False,
    }
    generators = [np.random.default_rng([seed, repeat]) for seed in seeds for repeat in range(10)]
    yield "Records", "Feedback noticed"

    def share(draw: Callable[..., tuple[np.ndarray, np.ndarray]], *arguments: Any, **options: Any) -> str:
        fits = (fit(*draw(rng, *arguments, **options), **quick) for rng in generators)
        return f"{sum(bool(each.diagnostics.feedback) for each in fits)} of {len(generators)}"

    for name, loop in LOOPS.items():
        yield f"{name}, in a loop", share(closed_loop, *loop)
    for name, (plant, options) in OPEN.items():
        yield f"{name}, open", share(open_loop, plant, **options)


def disturbances(seeds: range) -> Table:
    yield "Case", "Gain, least to most", "Median response error", "Worst", "Dead times found"
    cases: dict[str, tuple[Transfer, dict]] = {
        "A random walk on the output": (SLOW, {"walk": 0.02}),
        "A dead time of 60": (SLOW._replace(delay=60), {}),
        "A dead time of 150": (SLOW._replace(delay=150), {}),
    }
    for name, (plant, options) in cases.items():
        fits = [fit(*open_loop(np.random.default_rng(seed), plant, **options)) for seed in seeds]
        gains, missed = (
            [engine.system(f).gain.item() for f in fits],
            [response_error(f.model, plant) for f in fits],
        )
        delays = sorted({each.options.delay[0] for each in fits})
        yield (
            name,
            f"{min(gains):.3f} to {max(gains):.3f}",
            f"{np.median(missed):.1%}",
            f"{max(missed):.1%}",
            delays,
        )


def bounds(seeds: range) -> Table:
    yield "90% bounds cover", "Gain", "Slowest time constant", "Step response", "Magnitude", "Phase"
    plant, controller = LOOPS["stable"]
    draws: dict[str, tuple[Callable[..., Any], dict]] = {
        "Open loop": (lambda rng: open_loop(rng, plant, 1000, colour=0.7), {}),
        "With drift": (lambda rng: open_loop(rng, plant, 1000, walk=0.02), {}),
        "Under PI": (lambda rng: closed_loop(rng, plant, controller, 1000), {}),
        "`states` and `block_rows` given": (
            lambda rng: open_loop(rng, plant, 1000),
            {"states": 1, "block_rows": 10},
        ),
        "`em`": (lambda rng: open_loop(rng, plant, 1000), {"method": "em", "states": 1}),
    }
    frequencies, pole = np.geomspace(0.002, 0.2, 8), np.abs(np.roots(plant.denominator)).max()
    response = plant.at(frequencies)
    truths = [plant.at(np.zeros(1)).real, -1 / np.log(pole), plant.run(np.ones(41))[1:], np.abs(response)]
    truths.append(np.degrees(np.unwrap(np.angle(response))))
    for name, (draw, options) in draws.items():
        covered = []
        for seed in seeds:
            y, u = draw(np.random.default_rng(seed))
            found = engine.fit(y, u, **{"method": "n4sid", "calibrate": False, **options})
            system, step = engine.system(found), engine.step_response(found, horizon=40)
            bode, mode = engine.frequency_response(found, frequencies=frequencies), system.modes[0]
            pairs = [
                (system.gain_lower, system.gain_upper),
                (mode.time_constant_lower, mode.time_constant_upper),
                (step.lower[1:], step.upper[1:]),
                (bode.magnitude_lower, bode.magnitude_upper),
                (bode.phase_lower, bode.phase_upper),
            ]
            spans = [np.array(pair, dtype=float).reshape(2, -1) for pair in pairs]
            covered.append(
                [np.mean((low <= t) & (t <= high)) for (low, high), t in zip(spans, truths, strict=True)]
            )
        yield name, *(f"{share:.0%}" for share in np.mean(covered, axis=0))


def real(seeds: range) -> Table:
    """The first two thirds are fitted. Predictors run from row 0; simulations fit their first state."""
    yield "Plant", "ARX one-step / simulation", "n4sid", "Chosen"
    for name, m in PLANTS.items():
        u, y = np.hsplit(np.loadtxt(SHARED_DATA / "plants" / f"{name}.csv", delimiter=",", skiprows=1), [m])
        cut = 2 * len(y) // 3
        found = fit(y[:cut], u[:cut])
        one_step = engine.score(found, y, u, start=cut, horizons=[2]).one_step.fit_percent.mean()
        ours = one_step, _simulation_fit(found.model, y, u, cut)
        yield name, _pair(_arx(y, u, cut)), _pair(ours), _described(found.options)


def daisy(seeds: range) -> Table:
    yield "Plant", "`block_rows: 10`", "`states` given", "With `refine: true`", "All `auto`", "Chosen"
    for name, (inputs, outputs, cut, states) in DAISY.items():
        table = np.loadtxt(SHARED_DATA / f"{name}.dat")
        y, u = table[:, outputs], table[:, inputs]
        given = [
            {"states": states, "block_rows": 10},
            {"states": states},
            {"states": states, "refine": True},
            {},
        ]
        fits = [fit(y[:cut], u[:cut], **options) for options in given]
        pairs = [
            [_percent(errors(f.model, y[cut:], u[cut:], free), y[cut:]) for free in (False, True)]
            for f in fits
        ]
        yield name, *map(_pair, pairs), _described(fits[-1].options)


def _simulation_fit(model: Any, y: np.ndarray, u: np.ndarray, cut: int) -> float:
    """Inputs still on their way at the cut are known, and so are not fitted with the first state."""
    from engine.numerics.dead_time import unfolded

    late = np.column_stack([np.roll(column, lag) for column, lag in zip(u.T, model.delay, strict=True)])
    return _percent(errors(unfolded(model), y[cut:], late[cut:], free_run=True), y[cut:])


def _arx(y: np.ndarray, u: np.ndarray, cut: int) -> tuple[float, float]:
    """Least squares on past outputs and on past and present inputs, with its order by BIC."""
    p, most = y.shape[1], min(20, cut // (3 * (y.shape[1] + u.shape[1])))

    def solve(order: int, first: int) -> tuple[np.ndarray, np.ndarray, float]:
        lagged = [np.roll(y, lag, 0) for lag in range(1, order + 1)] + [
            np.roll(u, lag, 0) for lag in range(order + 1)
        ]
        design = np.hstack([*lagged, np.ones((len(y), 1))])
        weights = np.linalg.lstsq(design[first:cut], y[first:cut])[0]
        left, rows = (y - design @ weights)[first:cut], cut - first
        return design, weights, rows * np.linalg.slogdet(left.T @ left)[1] + np.log(rows) * weights.size

    order = min(range(1, most + 1), key=lambda order: solve(order, most)[2])
    design, weights, _ = solve(order, order)
    d = order * p
    A, B = np.vstack([weights[:d].T, np.eye(d - p, d)]), np.eye(d, p)
    system, drive = (A, B, A[:p], np.eye(p), 1), design[cut:, d:] @ weights[d:]
    free = np.column_stack([signal.dlsim(system, 0 * drive, x0=start)[1].ravel() for start in np.eye(d)])
    left = (y[cut:] - signal.dlsim(system, drive)[1]).ravel()
    left -= free @ np.linalg.lstsq(free, left)[0]
    return _percent((y - design @ weights)[cut:], y[cut:]), _percent(left.reshape(-1, p), y[cut:])


def _percent(missed: np.ndarray, y: np.ndarray) -> float:
    return float(
        100 * np.mean(1 - np.linalg.norm(missed, axis=0) / np.linalg.norm(y - y.mean(axis=0), axis=0))
    )


def _pair(fits: Any) -> str:
    return " / ".join(f"{each:.2f}" for each in fits)


def _described(options: Any) -> str:
    parts = [f"{options.states} states", options.algorithm, f"i = {options.block_rows}"]
    parts += [f"delay {options.delay}"] * any(options.delay) + ["drift"] * options.drift
    return ", ".join(parts + ["D"] * options.feedthrough + [f"refined for {options.focus}"] * options.refine)


TABLES = {table.__name__: table for table in (loops, feedback, disturbances, bounds, real, daisy)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(TABLES)}; by default all"
    )
    parser.add_argument("--seeds", nargs=2, type=int, default=(1000, 20), metavar=("FIRST", "COUNT"))
    arguments = parser.parse_args()
    first, count = arguments.seeds
    for name in arguments.names or TABLES:
        print(f"\n## {name}\n")
        for index, row in enumerate(TABLES[name](range(first, first + count))):
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
            if not index:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
