"""Fitting `lds`, `l1-lds` and `st-lds`: data → lags → sums → window → noise → λ → estimate → model."""

from dataclasses import replace

import numpy as np

from engine.data.series import Data
from engine.errors import InputError
from engine.models import Model, TimeVariantModel
from engine.numerics import threads
from engine.prepare import Prepared, prepare
from engine.prepare.prepared import series_count
from engine.progress import Monitor
from engine.result import Fit
from engine.time_variant import staged, tuning, windows
from engine.time_variant.design import Design, own_lags, plan
from engine.time_variant.estimate import Estimator, Limits
from engine.time_variant.folds import Folds, fold_count, make_folds, require_folds
from engine.time_variant.generator import generate
from engine.time_variant.lag_choice import most_coupled_lags, settle_lags
from engine.time_variant.noise import Noise, are_correlated, choose_delta, given_precision
from engine.time_variant.options import (
    L1LdsOptions,
    LdsOptions,
    StLdsOptions,
    TimeVariantOptions,
)
from engine.time_variant.outcome import Outcome
from engine.time_variant.penalty import penalties
from engine.time_variant.pilot import guess_missing_cells, held_out_residuals
from engine.time_variant.pooled import Pooled, fit_pooled
from engine.time_variant.report import report
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression
from engine.time_variant.units import as_start


def check(data: Data, options: TimeVariantOptions) -> None:
    design = plan(data, options)
    given_precision(options.precision, len(data.variables))
    if options.precision not in ("auto", "full") and options.delta not in ("auto", 0):
        raise InputError('`delta` weighs an estimated full precision. Set `precision` to "full", or drop it.')
    if options.staged and (options.natural or not options.precision_is_estimated):
        raise InputError(
            'The `estimator` "staged" needs an estimated `precision`, and `parameters` "transition". Use "joint".'
        )
    if _needs_folds(design, options):
        require_folds(data, design)


def memory_needed(data: Data, options: TimeVariantOptions) -> int:
    design, n = plan(data, options), len(data.variables)
    if (lags := most_coupled_lags(data, options, options.follows_steps(len(data.lengths)))) > design.lags:
        design = plan(data, options.model_copy(update={"lags": lags}))
    count, copies = len(design.counts) + 1, 1 + fold_count(design) * _needs_folds(design, options)
    cells = count * (3 * (design.width + n + 1) ** 2 + 16 * n * design.width) * copies
    if options.chooses_weight or design.layout.own:  # the memory: its search, and the data less it
        cells += 4 * data.y.size + 3 * min(len(data.y), 1 << 15) * (design.width + 64)
    if missing := int(data.missing_y.sum()):
        by_row = np.isnan(data.y).sum(axis=1)
        cells += 5 * data.y.size + 6 * missing + 2 * (design.lags + 1) * int(by_row @ by_row)
        cells += 50 * count * n * design.width
    # The test for changes comes after the fit has let go of the rest.
    rows = len(data.y) * (design.width + n)
    return 8 * max(cells, 10 * min(rows, max(rows // 16, 1 << (22 if options.chooses_weight else 17))))


def fit(
    prepared: Prepared, options: TimeVariantOptions, monitor: Monitor, start: Model | None = None
) -> Fit[TimeVariantModel]:
    monitor.report("reading the data")
    design = plan(prepared.data, options, prepared.weights)
    with threads.threaded_blas(design.width >= threads.LARGE_MATRIX):
        return _fit(_settle(prepared, options, monitor), monitor, start)


def _sample(
    prepared: Prepared, design: Design, options: TimeVariantOptions, pooled: Pooled | None = None
) -> Sample:
    """With any missing cells expected under one matrix for all steps."""
    if pooled is None and (options.staged or design.layout.own):
        pooled = fit_pooled(prepared, design.layout, own_lags(options, prepared.data.variables))
    sample = Sample(prepared, design, pooled)
    if sample.has_gaps:
        (staged.expect_under_pooled if options.staged else guess_missing_cells)(sample)
    return sample


def _read(prepared: Prepared, options: TimeVariantOptions, pooled: Pooled | None = None) -> windows.Entrant:
    sample = _sample(prepared, plan(prepared.data, options, prepared.weights), options, pooled)
    return windows.Entrant(options, sample, sample.whole())


def _entrants(read: windows.Entrant, asked: TimeVariantOptions) -> list[windows.Entrant]:
    """What was read, and before it the same with one lag, where `auto` chose more. They share their rows."""
    options, prepared, design = read.options, read.sample.prepared, read.sample.design
    if asked.lags != "auto" or design.layout.reach == 1:
        return [read]
    memory = options.memory
    if asked.memory == "auto":
        memory = [1]
    elif design.lags == 1:
        return [read]
    options = options.model_copy(update={"lags": 1, "memory": memory})
    plain = plan(prepared.data, options, prepared.weights).layout
    layout = replace(plain, given=design.layout.given)
    width = layout.width(len(prepared.data.variables), len(prepared.data.inputs))
    sample = _sample(prepared, replace(design, layout=layout, width=width), options)
    return [windows.Entrant(options, sample, sample.sums()), read]


def _settle(prepared: Prepared, asked: TimeVariantOptions, monitor: Monitor) -> windows.Entrant:
    """The sums, once the lags and the window are chosen."""
    read = _read(prepared, settle_lags(prepared, asked))
    sample, design, floor = read.sample, read.sample.design, read.sample.floor
    count, options, size, near = len(design.counts), read.options, 1, None
    if count > 1 and asked.chooses_weight:
        entrants = _entrants(read, asked)
        if asked.window == "auto" or len(entrants) > 1:
            regression = Regression(read.sums, design, sample.steps)
            folds = make_folds(sample, read.sums, asked.seed) if _noise_needs_folds(design, options) else None
            winner, size = windows.by_held_out_rows(
                entrants, _noise(options, sample, regression, folds), monitor
            )
            options, near = winner.options, winner.near
    elif (
        count > 1
        and asked.window == "auto"
        and not asked.follows_steps(series_count(prepared.data, prepared.weights))
    ):
        size = windows.by_least_squares(read.sums, design, floor)
        # A penalty tempers narrow windows, and they place a change best.
        size = size if size == count or asked.unpenalised else 1
    if size == 1 and options is read.options:
        return replace(read, near=near)
    if size > 1:
        options = options.model_copy(update={"window": "all" if size == count else size * design.window})
    same = options.memory == read.options.memory and options.lags == read.options.lags
    read = _read(prepared, options, sample.pooled if same else None)
    return replace(read, near=near)


def _fit(read: windows.Entrant, monitor: Monitor, start: Model | None) -> Fit[TimeVariantModel]:
    sample, sums, design = read.sample, read.sums, read.sample.design
    regression = Regression(sums, design, sample.steps)
    options = _with_precision(read.options, sample, regression)

    folds = make_folds(sample, sums, options.seed) if _needs_folds(design, options) else None
    noise = _noise(options, sample, regression, folds)
    resting = noise.at_zero(regression)
    tops = [
        replace(each, weight=each.largest_weight(regression, resting))
        for each in penalties(design, options, sample.pooled)
    ]
    choice = None
    if folds is not None and _is_tuned(design, options):
        offered = options.weights and [each for each in options.weights if each or not design.needs_penalty]
        choice = tuning.choose(
            sample, folds, tops, offered, noise, monitor, len(options.reweightings) > 1, read.near
        )
    del folds
    penalty = choice.trial.penalty if choice else replace(tops[0], weight=(options.weights or [0.0])[0])
    lambda_max = next(top.weight for top in tops if top.decay is penalty.decay)
    if penalty.weight >= lambda_max:
        noise = replace(noise, precision=resting)

    most = 2000 if sample.has_gaps and not options.staged else 100_000
    most = most if options.max_iterations == "auto" else options.max_iterations
    limits = Limits(options.tolerance, most, options.solver == "palm")
    # From λ_max up the answer is zero, and with no penalty it has a closed form.
    searches = penalty.weight < lambda_max and (penalty.weight > 0 or sample.has_gaps or limits.palm)
    first = as_start(start, sample, regression, penalty, noise) if searches else None
    if options.staged:
        estimate, noise = staged.estimate_in_stages(
            sample, regression, noise, penalty, limits, options, monitor, first
        )
    else:
        estimate = Estimator(sample, regression, noise, penalty, limits, monitor).run(first)
    return report(Outcome(sample, options, noise, penalty, limits, choice, estimate, lambda_max))


def warm_up() -> list[tuple[Data, Fit[TimeVariantModel]]]:
    series, _ = generate(0, series=60, steps=6, variables=3, regime="stepwise")
    holed = series.values.copy()
    holed[::7, 0] = np.nan
    record, _ = generate(0, series=1, steps=400, variables=3, regime="invariant")
    cases: list[tuple[Data, TimeVariantOptions]] = [
        (series.split(), StLdsOptions(center="global")),
        (record.split(), StLdsOptions(memory=[1, 30], window="all", transform="none")),
        (series.split(), L1LdsOptions(lambda_=1e-3)),
        (series.split(), StLdsOptions(lambda_=1e-3, precision="full", delta=1e-3)),
        (replace(series, values=holed).split(inputs=["x3"]), LdsOptions(window=2, tolerance=0.1)),
        (replace(series, values=holed).split(), StLdsOptions(memory=[1, 2], window=1, tolerance=0.1)),
    ]
    return [(data, fit(prepare(data, options), options, Monitor())) for data, options in cases]


def _is_ample(design: Design) -> bool:
    """Whether least squares leaves enough residuals for a full precision with no penalty."""
    left = design.counts.sum() - len(design.counts) * design.needed
    return bool(left > 2 * len(design.observed)) and not design.scarce


def _with_precision(
    options: TimeVariantOptions, sample: Sample, regression: Regression
) -> TimeVariantOptions:
    """Settle an `auto` precision that is part of the objective, by the residuals of least squares."""
    if options.precision != "auto" or options.staged:
        return options
    design, sums, full = sample.design, regression.sums, options.delta not in ("auto", 0)
    if not full and _is_ample(design) and not design.needs_penalty and not options.natural:
        products = sums.residual_products(regression.with_intercepts(regression.least_squares))
        full = are_correlated(products, sums.rows - len(design.counts) * design.needed, sample.floor)
    delta = 0.0 if options.delta == "auto" else options.delta
    return options.model_copy(update={"precision": "full" if full else "diagonal", "delta": delta})


def _is_tuned(design: Design, options: TimeVariantOptions) -> bool:
    return options.chooses_weight or (
        len(options.decays) > 1 and len(design.counts) > 1 and not options.unpenalised
    )


def _is_frozen(design: Design, options: TimeVariantOptions) -> bool:
    """Whether an estimated precision comes from held-out residuals rather than from the objective."""
    coupled = options.natural and options.precision == "full" and not options.unpenalised
    return options.precision_is_estimated and (design.scarce or coupled)


def _delta_is_tuned(design: Design, options: TimeVariantOptions) -> bool:
    """Plain `lds` keeps the maximum-likelihood precision where there is one."""
    plain = options.method == "lds" and _is_ample(design)
    return options.precision == "full" and options.delta == "auto" and not plain


def _noise_needs_folds(design: Design, options: TimeVariantOptions) -> bool:
    return not options.staged and (_is_frozen(design, options) or _delta_is_tuned(design, options))


def _needs_folds(design: Design, options: TimeVariantOptions) -> bool:
    return _is_tuned(design, options) or _noise_needs_folds(design, options)


def _noise(options: TimeVariantOptions, sample: Sample, regression: Regression, folds: Folds | None) -> Noise:
    design, scale, floor = sample.design, sample.prepared.y.scale, sample.floor
    if options.staged and sample.pooled is not None:
        return Noise(np.diag(1 / sample.pooled.variances), estimated=True, floor=floor)
    if (given := given_precision(options.precision, len(scale))) is not None:
        return Noise(given * np.outer(scale, scale))
    sums, frozen = regression.sums, _is_frozen(design, options)
    delta = None if options.precision != "full" else 0.0 if options.delta == "auto" else options.delta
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
