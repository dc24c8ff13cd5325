"""Bands on impulse responses against statsmodels, and an update against a default fit.

`python -m benchmarks.forecasting` prints instead how often 90% bands, intervals and tests are right in simulation.
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from statsmodels.tsa.api import VAR

import engine
from benchmarks.harness import Row, best_time, peer_time
from tests.engine.analysis.reference import state_space, var_model


def ring(n: int, own: float = 0.5, lags: int = 1) -> engine.TimeVariantModel:
    """Each variable drives the next, and the noises correlate at 0.3."""
    A = np.hstack([own * np.eye(n) + 0.25 * np.eye(n, k=-1), *[-0.15 * np.eye(n)] * (lags - 1)])
    return var_model([A], precision=np.linalg.inv(0.7 * np.eye(n) + 0.3))


def run(quick: bool = False) -> Iterator[Row]:
    for n, lags, steps, horizon in [(3, 2, 200, 10), (10, 4, 1000, 20), (30, 2, 1000, 20)][
        : 1 if quick else 3
    ]:
        y = engine.simulate(ring(n), steps=steps).values[0]
        fit = engine.fit(y, method="lds", window="all", lags=lags)
        ours = best_time(partial(engine.impulse_response, fit, horizon=horizon, orthogonal=True, level=0.9))[
            0
        ]
        theirs = peer_time(
            partial(VAR(y).fit(lags).irf(horizon).errband_mc, orth=True, repl=1000, signif=0.1)
        )[0]
        case = f"bands from 1,000 draws: {n} variables, {lags} lags, {steps:,} steps, horizon {horizon}"
        yield Row(case, ours, "statsmodels", theirs)
    for n, steps in [(10, 100_000), (50, 20_000), (10, 1_000_000)][: 1 if quick else 3]:
        y = engine.simulate(ring(n), steps=steps + steps // 100).values[0]
        default, earlier = best_time(partial(engine.fit, y[:steps], method="st-lds"))
        update = best_time(partial(engine.fit, y, like=earlier))[0]
        yield Row(f"`like`, 1% more rows: {n} variables, {steps:,} steps", update, "a default fit", default)


def coverage(truth: Any, steps: int, options: dict[str, Any], records: int) -> list[float]:
    """Of bands to 8 steps; of forecasts 1 and 8 steps ahead; of a scenario; and how often a false cause passes."""
    asked, (first, *_, last) = {"horizon": 8, "orthogonal": True}, truth.variables
    true, found = engine.impulse_response(truth, **asked).response, []
    for y in engine.simulate(truth, steps=steps + 58, series=records, seed=steps).values[:, 50:]:
        past, future = y[:steps], y[steps:]
        fit = engine.fit(past, **options)
        bands = engine.impulse_response(fit, level=0.9, draws=400, **asked)
        plain = engine.forecast(fit, past, horizon=8)
        scenario = engine.forecast(fit, past, horizon=8, given={first: future[:, 0]})
        inside, within = ((each.lower[0] <= future) & (future <= each.upper[0]) for each in (plain, scenario))
        moving = bands.lower < bands.upper
        false = (
            engine.granger(fit, past, from_=[last], to=[first]).p < 0.1
            if truth.kind == "time-variant"
            else np.nan
        )
        covered = ((bands.lower <= true) & (true <= bands.upper))[moving].mean()
        found.append([covered, inside[0].mean(), inside[-1].mean(), within[:, 1:].mean(), false])
    return np.mean(found, axis=0).tolist()


def main(records: int) -> None:
    var = {"method": "lds", "window": "all", "lags": 2}
    cases = [
        ("3 variables, 2 lags", ring(3, lags=2), 50, var),
        ("3 variables, 2 lags", ring(3, lags=2), 200, var),
        ("3 variables, roots at 0.9", ring(3, 0.9), 100, var),
        ("3 variables, 2 lags", ring(3, lags=2), 100, {"method": "st-lds"}),
        ("10 variables", ring(10), 200, {"method": "st-lds"}),
        ("2 states, 5 variables", state_space(0, p=5), 100, {"method": "em"}),
        ("3 states, 20 variables", state_space(2, p=20, d=3), 200, {"method": "em"}),
        ("2 states, 3 variables", state_space(0), 200, {"method": "n4sid"}),
    ]
    print("| Truth | Steps | Fit | Bands | Forecast, 1 step | 8 steps | Scenario | False causes at 10% |")
    print("|---" * 8 + "|")
    for name, truth, steps, options in cases:
        shares = coverage(truth, steps, options, records)
        cells = " | ".join("" if np.isnan(share) else f"{share:.0%}" for share in shares)
        print(f"| {name} | {steps} | `{options['method']}` | {cells} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
