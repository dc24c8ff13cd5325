"""Section 4 of the ST-LDS paper, run again: redraws its six figures and prints the numbers behind its claims."""

import itertools
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import engine
from benchmarks.time_variant import PLAIN
from engine.time_variant.generator import random_precision

IMAGES = Path(__file__).parents[1] / "docs" / "images"
REGIMES = {"variant": "fully time-variant", "stepwise": "step-wise", "invariant": "time-invariant"}
STEPS, SIZES, DRAWS, SERIES = (4, 8), range(2, 17, 2), 10, 10_000
COLOURS = {1e-2: "#d55e00", 1e-3: "#e69f00", 1e-4: "#009e73", 1e-5: "#0072b2", 0.0: "black"}
MODELS = [("lds", 0.0), *itertools.product(["l1-lds", "st-lds"], [1e-2, 1e-3, 1e-4, 1e-5])]
PANELS = {
    3: ("loss", "negative log-likelihood / n"),
    4: ("sparsity", "share of zeros"),
    5: ("frobenius", "Frobenius error"),
    6: ("maximum", "largest error"),
}


def experiment() -> pl.DataFrame:
    rows = []
    for seed, (regime, steps, n, _) in enumerate(itertools.product(REGIMES, STEPS, SIZES, range(DRAWS))):
        shape = {"series": SERIES, "steps": steps, "variables": n}
        data, truth = engine.generate(
            engine.SyntheticOptions(generator="st-lds", seed=seed, regime=regime, **shape)
        )
        for method, weight in MODELS:
            penalty = {"lambda_": weight} if weight else {}
            fit = engine.fit(data, method=method, precision=truth.precision, **penalty, **PLAIN)
            assert fit.diagnostics.converged
            error = fit.model.A - truth.A
            found = fit.loss.nll / n, fit.diagnostics.sparsity, np.linalg.norm(error), np.abs(error).max()
            rows.append((seed, regime, steps, n, method, weight, *found))
    names = ["seed", "regime", "steps", "n", "method", "weight", "loss", "sparsity", "frobenius", "maximum"]
    return pl.DataFrame(rows, schema=names, orient="row")


def compression() -> pl.DataFrame:
    """Beyond the paper's grid: its method at the λ of least error, beside the fit that tunes itself."""
    shape = {"series": SERIES, "steps": 32, "variables": 16}
    data, truth = engine.generate(engine.SyntheticOptions(generator="st-lds", regime="stepwise", **shape))

    def error(fit: engine.Fit) -> float:
        return float(np.linalg.norm(fit.model.A - truth.A))

    harmonic = (engine.fit(data, method="st-lds", lambda_=weight) for weight in np.logspace(-5, -3, 17))
    fits = {
        "lds": engine.fit(data, method="lds"),
        "harmonic, best λ": min(harmonic, key=error),
        "defaults, not adaptive": engine.fit(data, method="st-lds", adaptive=False),
        "defaults": engine.fit(data, method="st-lds"),
    }
    rows = [
        (name, fit.diagnostics.nonzeros, error(fit), [point.step for point in fit.diagnostics.change_points])
        for name, fit in fits.items()
    ]
    return pl.DataFrame(rows, schema=["fit", "non-zeros", "error", "change points"], orient="row")


def draw_precision_sparsity() -> None:
    random, densities = np.random.default_rng(0), np.linspace(0, 1, 21)
    figure, axes = plt.subplots(figsize=(5, 3.2), layout="constrained")
    for n in 4, 8, 16:
        shares = [np.mean([random_precision(random, n, p) == 0 for _ in range(200)]) for p in densities]
        axes.plot(densities, shares, label=f"n = {n}")
    axes.set(xlabel="p, the chance of a non-zero in the factor", ylabel="share of zeros in Σ⁻¹")
    axes.legend()
    save(figure, 1)


def draw_trade_off(runs: pl.DataFrame) -> None:
    figure, row = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    for axes, (regime, title) in zip(row, REGIMES.items(), strict=True):
        for method, colour in ("l1-lds", "#e69f00"), ("st-lds", "#0072b2"), ("lds", "black"):
            own = runs.filter(regime=regime, method=method)
            axes.scatter(
                own["sparsity"], own["frobenius"], s=5, c=colour, alpha=0.6, linewidths=0, label=method
            )
        axes.set(title=title, xlabel="share of zeros")
    row[0].set(ylabel="Frobenius error")
    row[0].legend(markerscale=3)
    save(figure, 2)


def draw_by_size(means: pl.DataFrame, number: int) -> None:
    column, label = PANELS[number]
    figure, grid = plt.subplots(3, 2, figsize=(9, 7.5), sharex=True, layout="constrained")
    for axes, (regime, steps) in zip(grid.flat, itertools.product(REGIMES, STEPS), strict=True):
        for method, weight in MODELS:
            own = means.filter(regime=regime, steps=steps, method=method, weight=weight)
            name = f"{method}, λ = {weight:.0e}" if weight else method
            axes.plot(
                own["n"], own[column], "--" if method == "l1-lds" else "-", c=COLOURS[weight], label=name
            )
        axes.set(title=f"{REGIMES[regime]}, T = {steps}", xticks=SIZES)
    figure.supxlabel("variables n")
    figure.supylabel(label)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    save(figure, number)


def save(figure: plt.Figure, number: int) -> None:
    IMAGES.mkdir(parents=True, exist_ok=True)
    figure.savefig(IMAGES / f"paper-{number}.png", dpi=80)
    plt.close(figure)


def main() -> None:
    started, runs = time.perf_counter(), experiment()
    keys = ["regime", "steps", "n", "method", "weight"]
    means = runs.drop("seed").group_by(keys).mean().sort(keys)
    draw_precision_sparsity()
    draw_trade_off(runs)
    for number in PANELS:
        draw_by_size(means, number)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=5, tbl_formatting="MARKDOWN"):
        print(means.filter(pl.col("n").is_in([4, 16]), steps=8))
        print(compression())
    print(f"{len(runs)} fits and 6 figures in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
