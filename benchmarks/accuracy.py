"""Default fits against simple baselines, on data that they were not fitted to. docs/accuracy.md has the protocols.

`python -m benchmarks.accuracy [records|etth1|panels|simulated] [-m METHOD …] [-r RECORD …] [-o JSON]`
"""

import argparse
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import engine
from benchmarks import baselines, real_data
from benchmarks.records import DEVELOPMENT, RECORDS, REPORTING, Record
from engine.data.series import Data

HORIZON, ORIGINS = 8, 40
CACHE = Path(__file__).parent / "__pycache__" / "baselines"
Options = dict[str, Any]


def fitted(data: Data, options: Options) -> engine.Fit:
    return engine.run(data, engine.parse_options(options))


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.nanmean(np.log(values))))


def error(forecasts: np.ndarray, actual: np.ndarray) -> float:
    """The geometric mean of the RMSE over horizons and variables."""
    seen = ~np.isnan(actual)
    squares, cells = np.where(seen, (forecasts - actual) ** 2, 0).sum(axis=0), seen.sum(axis=0)
    return geometric_mean(np.sqrt(squares[cells > 0] / cells[cells > 0]))


def on_record(name: str, options: Options) -> tuple[float, float, str, engine.Fit]:
    """The error over the best baseline's, the coverage of 90% intervals, that baseline's name, and the fit."""
    data = RECORDS[name].load()
    cut = 3 * data.steps // 4
    origins = np.unique(np.linspace(cut, data.steps - HORIZON, ORIGINS).astype(int))
    actual = data.y[origins[:, None] + np.arange(HORIZON)]
    rivals = {k: error(v, actual) for k, v in _baselines(np.array(data.y), cut, origins).items()}
    fit, best = fitted(data.heads(cut), options), min(rivals, key=rivals.__getitem__)
    found = [engine.forecast(fit, data, horizon=HORIZON, start=int(origin)) for origin in origins]
    mean, lower, upper = (
        np.concatenate([getattr(f, part) for f in found]) for part in ("mean", "lower", "upper")
    )
    coverage = ((lower <= actual) & (actual <= upper)).sum() / np.isfinite(actual).sum()
    return error(mean, actual) / rivals[best], float(coverage), best, fit


def _baselines(y: np.ndarray, cut: int, origins: np.ndarray) -> dict[str, np.ndarray]:
    """Kept on disk, under a digest of the data and of the baselines' code."""
    digest = hashlib.sha256(y.tobytes() + origins.tobytes() + Path(baselines.__file__).read_bytes())
    path = CACHE / f"{digest.hexdigest()[:32]}.npz"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, **baselines.forecasts(y, cut, origins, HORIZON))
    return dict(np.load(path))


def records(options: Options, names: list[str]) -> Iterator[str]:
    sets = {"development": DEVELOPMENT, "reporting": REPORTING, "all": RECORDS}
    ratios, coverages = [], []
    for name in [each for given in names or ["development"] for each in sets.get(given, [given])]:
        try:
            ratio, coverage, best, fit = on_record(name, options)
        except (engine.InputError, engine.FitError) as problem:
            ratio, coverage = np.inf, 0.0
            yield f"{name:<11} failed: {problem}"
        else:
            chosen = fit.options.model_dump()
            shown = ", ".join(f"{key} {chosen[key]}" for key in ("lags", "window", "states") if key in chosen)
            yield f"{name:<11} {ratio:6.3f} of {best:<10} covers {coverage:4.0%}  {shown}"
        ratios.append(ratio)
        coverages.append(coverage)
    yield (
        f"geometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}, "
        f"coverage {min(coverages):.0%} to {max(coverages):.0%}"
    )


def etth1(options: Options, names: list[str]) -> Iterator[str]:
    """96 steps ahead from every 7th origin, or from each with `-r all`. `-r development` scores the validation rows."""
    data = Record("ETTh1.csv").load()
    fit, spread = fitted(data.heads(8640), options), data.y[:8640].std(axis=0)
    first = 8640 if "development" in names else 11520
    origins, squares = range(first, first + 2880 - 95, 1 if "all" in names else 7), []
    for origin in origins:
        mean = engine.forecast(fit, data.heads(origin).from_step(origin - 2000), horizon=96).mean[0]
        squares.append(np.mean(((mean - data.y[origin : origin + 96]) / spread) ** 2))
    yield f"MSE {np.mean(squares):.4f} over {len(origins)} origins"


def panels(options: Options, names: list[str]) -> Iterator[str]:
    """Every fourth series is held out."""
    for name in names or ["air quality", "T-cell", "Hangzhou", "EEG"]:
        x = real_data.load(name)
        errors = real_data.held_out_errors(x[:, :, ::4] if name == "EEG" else x, **options)
        yield f"{name:<12}" + ", ".join(f"{key} {value:.4g}" for key, value in errors.items())


def simulated(options: Options, names: list[str]) -> Iterator[str]:
    from benchmarks.coverage import sweep

    return sweep(options, names)


def main() -> None:
    protocols = {each.__name__: each for each in (records, etth1, panels, simulated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", nargs="?", default="records", choices=protocols)
    parser.add_argument("-m", "--methods", nargs="+", default=["st-lds"])
    parser.add_argument("-r", "--records", nargs="+", default=[], help="names; development, reporting or all")
    parser.add_argument("-o", "--options", type=json.loads, default={}, help="further options, as JSON")
    arguments = parser.parse_args()
    for method in arguments.methods:
        print(f"## {method}")
        for line in protocols[arguments.protocol]({"method": method, **arguments.options}, arguments.records):
            print(line, flush=True)


if __name__ == "__main__":
    main()
