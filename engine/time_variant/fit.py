"""Fitting `lds`, `l1-lds` and `st-lds`: data → sums → noise → λ → estimate → model."""

from dataclasses import replace

import numpy as np

from engine.errors import InputError
from engine.lasso.decay import Decay
from engine.lasso.direct import least_squares
from engine.models import TimeVariantModel
from engine.progress import Monitor
from engine.result import Fit
from engine.scaling import measure_data
from engine.series import Array, Data
from engine.time_variant import report, tuning
from engine.time_variant.design import Design, is_unpenalised, plan, without_blank_ends
from engine.time_variant.estimate import Estimator, Limits
from engine.time_variant.folds import FOLDS, Folds, make_folds, require_folds
from engine.time_variant.generator import generate
from engine.time_variant.noise import VARIANCE_FLOOR, Noise, choose_delta, given_precision
from engine.time_variant.options import (
    L1LdsOptions,
    LdsOptions,
    PenalisedOptions,
    StLdsOptions,
    TimeVariantOptions,
)
from engine.time_variant.penalty import Penalty
from engine.time_variant.pilot import first_expected_sums, held_out_residuals
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression


def check(data: Data, options: TimeVariantOptions) -> None:
    data = without_blank_ends(data)
    design = plan(data, options)
    given_precision(options.precision, len(data.variables))
    if options.precision != "full" and options.delta not in ("auto", 0):
        raise InputError('`delta` weighs an estimated full precision. Set `precision` to "full", or drop it.')
    if _needs_folds(design, options):
        require_folds(data, design)


def memory_needed(data: Data, options: TimeVariantOptions) -> int:
    design, n = plan(without_blank_ends(data), options), len(data.variables)
    count, copies = len(design.counts) + 1, 1 + FOLDS * _needs_folds(design, options)
    cells = count * (3 * (design.width + n + 1) ** 2 + 16 * n * design.width) * copies
    if missing := int(data.missing_y.sum()):
        by_row = np.isnan(data.y).sum(axis=1)
        cells += 5 * data.y.size + 6 * missing + 2 * (design.lags + 1) * int(by_row @ by_row)
        cells += 50 * count * n * design.width
    return 8 * cells


def fit(data: Data, options: TimeVariantOptions, monitor: Monitor) -> Fit[TimeVariantModel]:
    monitor.report("reading the data")
    data = without_blank_ends(data)
    design = plan(data, options)
    y, u = measure_data(data, design.center, options.standardize)
    sample = Sample(data, design, y, u)
    floor = VARIANCE_FLOOR * sample.spread**2
    sums = first_expected_sums(sample, floor) if sample.has_gaps else sample.sums()
    regression = Regression(sums, design, sample.steps)

    folds = make_folds(sample, sums, options.seed) if _needs_folds(design, options) else None
    noise, held_out_precision = _noise(options, design, regression, folds, y.scale, floor)
    # λ_max is taken at Δ = 0, where a joint precision is that of the data themselves.
    resting = noise.precision
    if noise.joint:
        resting = noise.best_for(
            sums, regression.with_intercepts(np.zeros_like(regression.cross)), sample.steps
        )
    tops = [
        replace(each, weight=each.largest_weight(regression, resting)) for each in _penalties(design, options)
    ]

    choice, weights = None, _weights(options)
    if folds is not None and _is_tuned(design, options):
        choice = tuning.choose(folds, tops, weights, held_out_precision, monitor)
    penalty = choice.trial.penalty if choice else replace(tops[0], weight=(weights or [0.0])[0])
    lambda_max = next(top.weight for top in tops if top.decay is penalty.decay)
    if penalty.weight >= lambda_max:
        noise = replace(noise, precision=resting)
    del folds

    most = (
        options.max_iterations if options.max_iterations != "auto" else 2000 if sample.has_gaps else 100_000
    )
    limits = Limits(options.tolerance, most, options.solver == "palm")
    estimate = Estimator(sample, regression, noise, penalty, limits, monitor).run()
    return report.Report(sample, y, u, options, noise, penalty, limits, choice, estimate).fit(
        sums, lambda_max
    )


def warm_up() -> list[tuple[Data, Fit[TimeVariantModel]]]:
    series, _ = generate(0, series=60, steps=6, variables=3, regime="stepwise")
    holed = series.values.copy()
    holed[::7, 0] = np.nan
    cases: list[tuple[Data, TimeVariantOptions]] = [
        (series.split(), StLdsOptions(center="global")),
        (series.split(), L1LdsOptions(lambda_=1e-3)),
        (series.split(), StLdsOptions(lambda_=1e-3, precision="full", delta=1e-3)),
        (replace(series, values=holed).split(inputs=["x3"]), LdsOptions(window=2, tolerance=0.1)),
    ]
    Decay("harmonic", 2).difference_bound  # noqa: B018
    return [(data, fit(data, options, Monitor())) for data, options in cases]


def _weights(options: TimeVariantOptions) -> list[float] | None:
    """The values of λ to choose from, or None for a grid."""
    if not isinstance(options, PenalisedOptions):
        return [0.0]
    if options.lambda_ == "auto":
        return None
    return options.lambda_ if isinstance(options.lambda_, list) else [options.lambda_]


def _penalties(design: Design, options: TimeVariantOptions) -> list[Penalty]:
    """One for each decay to choose from."""
    count = len(design.counts)
    decays: list[str | float] = ["none"]
    if isinstance(options, StLdsOptions):
        decay = options.decay or ("harmonic" if isinstance(options.lambda_, float) else "auto")
        all_alike = count == 1 or is_unpenalised(options)
        decays = [decay] if decay != "auto" else ["step"] if all_alike else ["step", "harmonic", "none"]
    natural, adaptive = getattr(options, "parameters", "") == "natural", getattr(options, "adaptive", False)
    return [Penalty(0.0, Decay(decay, count), natural, adaptive) for decay in decays]


def _is_tuned(design: Design, options: TimeVariantOptions) -> bool:
    return not isinstance(getattr(options, "lambda_", 0.0), float) or len(_penalties(design, options)) > 1


def _is_frozen(design: Design, options: TimeVariantOptions) -> bool:
    """Whether an estimated precision comes from held-out residuals rather than from the objective."""
    natural = getattr(options, "parameters", "") == "natural" and not is_unpenalised(options)
    return options.precision in ("diagonal", "full") and (
        design.scarce or (natural and options.precision == "full")
    )


def _delta_is_tuned(design: Design, options: TimeVariantOptions) -> bool:
    """Plain `lds` keeps the maximum-likelihood precision where there is one."""
    ample = design.counts.sum() - len(design.counts) * design.needed > 2 * len(design.observed)
    plain = options.method == "lds" and ample and not design.scarce
    return options.precision == "full" and options.delta == "auto" and not plain


def _needs_folds(design: Design, options: TimeVariantOptions) -> bool:
    return _is_tuned(design, options) or _is_frozen(design, options) or _delta_is_tuned(design, options)


def _noise(
    options: TimeVariantOptions,
    design: Design,
    regression: Regression,
    folds: Folds | None,
    scale: Array,
    floor: Array,
) -> tuple[Noise, Array]:
    """How the fit treats the precision, and the precision under which λ is chosen."""
    if (given := given_precision(options.precision, len(scale))) is not None:
        precision = given * np.outer(scale, scale)
        return Noise(precision), precision
    sums, steps = regression.sums, round(regression.steps)
    delta = None if options.precision == "diagonal" else 0.0 if options.delta == "auto" else options.delta
    noise = Noise(np.eye(len(scale)), joint=not _is_frozen(design, options), delta=delta, floor=floor)
    if folds is not None:
        residuals = held_out_residuals(folds, floor)
        if _delta_is_tuned(design, options):
            noise = replace(noise, delta=choose_delta(residuals, floor, steps / sums.rows))
        noise = replace(noise, precision=noise.from_covariance(residuals.covariance, steps / sums.rows))
    held_out = noise.precision
    if noise.joint and not is_unpenalised(options):
        # The joint objective can have several minima. Starting from the closest fit finds the one of least noise.
        closest = regression.with_intercepts(
            least_squares(regression.gram, regression.cross, regression.shared)
        )
        noise = replace(noise, precision=noise.best_for(sums, closest, steps))
    return noise, held_out
