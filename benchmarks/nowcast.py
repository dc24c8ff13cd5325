"""`python -m benchmarks.nowcast`: the backtested nowcast of US GDP, beside statsmodels' DynamicFactorMQ.

Each model is fitted once, to the New York Fed's panel as it would have stood in December 2005. It then nowcasts
each of the next 41 quarters in that quarter's last month, with the file's own ragged edge.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from statsmodels.tsa.api import DynamicFactorMQ

import engine
from benchmarks.harness import SHARED_DATA
from engine.data.series import Array, Indices
from engine.prepare.filters import spacings
from engine.studies.origins import begun, known_at, with_only
from service.readers import ReadLimits, ReadOptions, read

GDP, FIRST_ORIGIN, QUARTERS = "GDPC1", "2006-01-01", 41


def growth(later: Array, earlier: Array) -> Array:
    """Annualised, in per cent."""
    return 400 * np.log(later / earlier)


def by_hand(data: engine.Data) -> engine.Data:
    """Each column as an economist would give it: as its growth, except the surveys, which are balances about 0."""
    y = data.y.copy()
    for column, spacing in enumerate(spacings(data).tolist()):
        if np.nanmin(values := data.y[:, column]) > 0:
            y[:spacing, column], y[spacing:, column] = np.nan, growth(values[spacing:], values[:-spacing])
    return replace(data, y=y)


def ours(data: engine.Data, origins: Indices, method: str, **options: object) -> tuple[Array, float]:
    """The nowcasts in the data's units, and the coverage of their 90% intervals. Options are chosen on 2005's data."""
    delays = np.isnan(data.y[::-1]).argmin(axis=0)
    fit = engine.run(
        known_at(data, int(origins[0]), delays), engine.parse_options({"method": method, **options})
    )
    found = engine.backtest(fit, data, origins=origins.tolist(), refit=False).nowcast.forecasts
    mean, lower, upper, actual = (
        each[1:, 0, -1, data.variables.index(GDP)]
        for each in (found.mean, found.lower, found.upper, found.actual)
    )
    return mean, float(np.mean((lower <= actual) & (actual <= upper)))


def theirs(data: engine.Data, origins: Indices, delays: Indices, **options: object) -> Array:
    quarterly = spacings(data) == 3

    def frames(origin: int) -> dict[str, pd.DataFrame]:
        months = pd.period_range(data.axis.spelt()[0], periods=origin, freq="M")
        table = pd.DataFrame(known_at(data, origin, delays).y, months, data.variables)
        by_quarter = table.loc[table.index.month % 3 == 0, quarterly]
        return {
            "endog": table.loc[:, ~quarterly],
            "endog_quarterly": by_quarter.set_axis(by_quarter.index.asfreq("Q")),
        }

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = DynamicFactorMQ(**frames(int(origins[0])), **options).fit(disp=False)
        later = (
            fitted.apply(**frames(origin), retain_standardization=True) for origin in origins[1:].tolist()
        )
        return np.array([each.predict(information_set="smoothed")[GDP].iloc[-1] for each in later])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--methods", nargs="*", default=["em", "st-lds"])
    parser.add_argument("--alone", action="store_true", help="leave out DynamicFactorMQ")
    arguments = parser.parse_args()
    data = read(SHARED_DATA / "frbny_2016-06-29.xls", ReadOptions(), ReadLimits()).series.split()
    origins = data.axis.spelt().index(FIRST_ORIGIN) + 3 * np.arange(QUARTERS + 1)
    data = with_only(data, begun(data.heads(int(origins[0]))))
    gdp, changes = data.y[:, data.variables.index(GDP)], by_hand(data)
    previous = gdp[origins[1:] - 4]
    actual = growth(gdp[origins[1:] - 1], previous)

    def report(name: str, nowcasts: Array, coverage: float | None = None) -> None:
        covered = "" if coverage is None else f"{coverage:.0%}"
        print(f"| {name} | {np.sqrt(np.mean((nowcasts - actual) ** 2)):.3f} | {covered} |", flush=True)

    print("| Model | RMSE of annualised growth | Coverage of 90% intervals |\n|---|---|---|")
    for method in arguments.methods:
        levels, coverage = ours(data, origins, method)
        report(f"`{method}`, on the file as it stands", growth(levels, previous), coverage)
        report(f"`{method}`, on growth rates", *ours(changes, origins, method))
    if not arguments.alone:
        delays = np.isnan(data.y[::-1]).argmin(axis=0)
        report("DynamicFactorMQ, on growth rates", theirs(changes, origins, delays))
    report("The last quarter's growth", growth(previous, gdp[origins[1:] - 7]))
    report("The mean growth to 2005", np.nanmean(changes.y[: origins[0], data.variables.index(GDP)]))


if __name__ == "__main__":
    main()
