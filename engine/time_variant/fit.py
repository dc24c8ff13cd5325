"""Fitting `lds`, `l1-lds` and `st-lds`: data → sums → noise → λ → estimate → model."""

from dataclasses import replace

import numpy as np

from engine.data.series import Array, Data, Indices
from engine.errors import InputError
from engine.models import Model, TimeVariantModel
from engine.numerics import threads
from engine.numerics.lasso.decay import Decay
from engine.prepare import Prepared, prepare
from engine.progress import Monitor
from engine.result import Fit
from engine.time_variant import tuning
from engine.time_variant.change_points import significant_splits
from engine.time_variant.design import Design, plan
from engine.time_variant.estimate import Estimator, Limits
from engine.time_variant.folds import Folds, fold_count, make_folds, require_folds
from engine.time_variant.generator import generate
from engine.time_variant.noise import VARIANCE_FLOOR, Noise, choose_delta, given_precision
from engine.time_variant.options import (
    L1LdsOptions,
    LdsOptions,
    StLdsOptions,
    TimeVariantOptions,
)
from engine.time_variant.outcome import Outcome
from engine.time_variant.penalty import Penalty
from engine.time_variant.pilot import guess_missing_cells, held_out_residuals
from engine.time_variant.report import report
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression, Sums
from engine.time_variant.units import as_start


def check(data: Data, options: TimeVariantOptions) -> None:
    design = plan(data, options)
    given_precision(options.precision, len(data.variables))
    if options.precision != "full" and options.delta not in ("auto", 0):
        raise InputError('`delta` weighs an estimated full precision. Set `precision` to "full", or drop it.')
    if _needs_folds(design, options):
        require_folds(data, design)


def memory_needed(data: Data, options: TimeVariantOptions) -> int:
    design, n = plan(data, options), len(data.variables)
    count, copies = len(design.counts) + 1, 1 + fold_count(design) * _needs_folds(design, options)
    cells = count * (3 * (design.width + n + 1) ** 2 + 16 * n * design.width) * copies
    if missing := int(data.missing_y.sum()):
        by_row = np.isnan(data.y).sum(axis=1)
        cells += 5 * data.y.size + 6 * missing + 2 * (design.lags + 1) * int(by_row @ by_row)
        cells += 50 * count * n * design.width
    return 8 * cells


def fit(
    prepared: Prepared, options: TimeVariantOptions, monitor: Monitor, start: Model | None = None
) -> Fit[TimeVariantModel]:
    monitor.report("reading the data")
    design = plan(prepared.data, options, prepared.weights)
    with threads.threaded_blas(design.width >= threads.LARGE_MATRIX):
        return _fit(Sample(prepared, design), options, monitor, start)


def _fit(
    sample: Sample, options: TimeVariantOptions, monitor: Monitor, start: Model | None
) -> Fit[TimeVariantModel]:
    design, scale = sample.design, sample.prepared.y.scale
    floor = VARIANCE_FLOOR * sample.spread**2
    if sample.has_gaps:
        guess_missing_cells(sample, floor)
    sums, splits = _sums_and_splits(sample)
    regression = Regression(sums, design, sample.steps)

    folds = make_folds(sample, sums, options.seed) if _needs_folds(design, options) else None
    noise = _noise(options, design, regression, folds, scale, floor)
    resting = noise.at_zero(regression)
    tops = [
        replace(each, weight=each.largest_weight(regression, resting)) for each in _penalties(design, options)
    ]
    choice = None
    if folds is not None and _is_tuned(design, options):
        offered = options.weights and [each for each in options.weights if each or not design.needs_penalty]
        choice = tuning.choose(folds, tops, offered, noise, monitor)
    del folds
    penalty = choice.trial.penalty if choice else replace(tops[0], weight=(options.weights or [0.0])[0])
    lambda_max = next(top.weight for top in tops if top.decay is penalty.decay)
    if penalty.weight >= lambda_max:
        noise = replace(noise, precision=resting)

    most = 2000 if sample.has_gaps else 100_000
    most = most if options.max_iterations == "auto" else options.max_iterations
    limits = Limits(options.tolerance, most, options.solver == "palm")
    # From λ_max up the answer is zero, and with no penalty it has a closed form.
    searches = penalty.weight < lambda_max and (penalty.weight > 0 or sample.has_gaps or limits.palm)
    first = as_start(start, sample, regression, penalty, noise) if searches else None
    estimate = Estimator(sample, regression, noise, penalty, limits, monitor).run(first)
    return report(Outcome(sample, options, noise, penalty, limits, choice, estimate, splits, lambda_max))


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
    return [(data, fit(prepare(data, options), options, Monitor())) for data, options in cases]


def _sums_and_splits(sample: Sample) -> tuple[Sums, Indices]:
    """Changes are tested for now, while any missing cells are expected under one matrix for all steps."""
    half, other = sample.halves()
    sums = half + other
    return sums, significant_splits(sums, half, sample.design)


def _penalties(design: Design, options: TimeVariantOptions) -> list[Penalty]:
    """One for each decay to choose from."""
    count = len(design.counts)
    decays = options.decays[:1] if count == 1 or options.unpenalised else options.decays
    return [Penalty(0.0, Decay(decay, count), options.natural, options.reweighted) for decay in decays]


def _is_tuned(design: Design, options: TimeVariantOptions) -> bool:
    return options.chooses_weight or len(_penalties(design, options)) > 1


def _is_frozen(design: Design, options: TimeVariantOptions) -> bool:
    """Whether an estimated precision comes from held-out residuals rather than from the objective."""
    coupled = options.natural and options.precision == "full" and not options.unpenalised
    return options.precision_is_estimated and (design.scarce or coupled)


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
) -> Noise:
    if (given := given_precision(options.precision, len(scale))) is not None:
        return Noise(given * np.outer(scale, scale))
    sums, frozen = regression.sums, _is_frozen(design, options)
    delta = None if options.precision == "diagonal" else 0.0 if options.delta == "auto" else options.delta
    noise = Noise(np.eye(len(scale)), estimated=True, joint=not frozen, delta=delta, floor=floor)
    steps_per_row = regression.steps / sums.rows
    if folds is not None and (frozen or _delta_is_tuned(design, options)):
        residuals = held_out_residuals(folds, floor)
        if _delta_is_tuned(design, options):
            noise = replace(noise, delta=choose_delta(residuals, floor, steps_per_row))
        if frozen:
            return replace(noise, precision=noise.from_covariance(residuals.covariance, steps_per_row))
    # The joint objective can have several minima, and starting from the closest fit finds that of least noise.
    # With its degrees of freedom allowed for, that noise is near the final one, so λ is chosen under it too.
    closest = regression.with_intercepts(regression.least_squares)
    left = 1 - np.minimum(design.counts, design.needed).sum() / sums.rows
    return replace(noise, precision=left * noise.best_for(sums, closest, regression.steps))
