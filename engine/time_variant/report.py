"""The loss, the diagnostics and the settled options of a time-variant fit."""

from dataclasses import replace

import numpy as np

from engine.data.fitted_sums import FittedSums
from engine.data.series import Array
from engine.models import TimeVariantModel
from engine.result import Diagnostics, Fit, Loss, TimeVariantDetails
from engine.time_variant.notices import choices, notices
from engine.time_variant.options import TimeVariantOptions
from engine.time_variant.outcome import Outcome
from engine.time_variant.units import as_model


def report(outcome: Outcome) -> Fit[TimeVariantModel]:
    sample, estimate, choice, found = (
        outcome.sample,
        outcome.estimate,
        outcome.choice,
        outcome.estimate.parameters,
    )
    estimated, log_scale = outcome.options.precision_is_estimated, np.log(sample.prepared.y.scale)
    model = as_model(outcome, _misfit(outcome) if estimated else np.ones(len(log_scale)))
    jacobian = float(sample.cells @ log_scale)
    loss = Loss.of(estimate.log_likelihood - jacobian, sample.steps, estimate.penalty, by_step=True)
    penalised = model.A if model.Delta is None else model.Delta
    nonzeros = int(np.count_nonzero(penalised))
    direct = outcome.penalty.weight == 0 and not (outcome.limits.palm or sample.has_gaps)
    diagnostics = Diagnostics(
        converged=estimate.stop_reason == "optimal",
        stop_reason="direct" if direct and estimate.stop_reason == "optimal" else estimate.stop_reason,
        iterations=len(estimate.trace),
        trace=np.array(estimate.trace) + jacobian / sample.steps,
        nonzeros=nonzeros,
        sparsity=1 - nonzeros / penalised.size,
        warnings=tuple(notices(outcome)),
        choices=tuple(choices(outcome)),
        free_parameters=int(_degrees(outcome).sum() + estimated * np.count_nonzero(np.triu(found.precision))),
        parameter_share=_degrees(outcome) / sample.cells if estimated else None,
        details=TimeVariantDetails(
            optimality=estimate.optimality,
            lambda_max=outcome.lambda_max,
        ),
    )
    if choice is not None:
        path = tuple(replace(row, loss=row.loss + float(log_scale.sum())) for row in choice.path)
        diagnostics = replace(diagnostics, criterion=choice.criterion, path=path)
    return Fit(replace(model, sums=_kept_sums(outcome)), loss, diagnostics, _settled_options(outcome))


def _kept_sums(outcome: Outcome) -> FittedSums:
    moments, sample = outcome.estimate.sums.moments[:-1], outcome.sample
    if (own := sample.own_part).any():  # the model has this part of the memory in A
        change = np.eye(moments.shape[1])
        change[-len(own) :, : sample.design.width] = own
        moments = change @ moments @ change.T
    return FittedSums(
        moments=moments,
        units=outcome.sample.units,
        observed=outcome.sample.design.observed,
        parameters=_degrees(outcome),
        penalised=outcome.penalty.weight > 0,
        noise_is_given=not outcome.options.precision_is_estimated,
    )


def _degrees(outcome: Outcome) -> Array:
    """(n,) parameters in each variable's equation. For a lasso, the non-zeros are its degrees of freedom."""
    design, delta = outcome.sample.design, outcome.estimate.parameters.delta
    by_step = design.center == "step" and len(outcome.sample.data.lengths) > 1
    means = design.edges[-1] - design.edges[0] if by_step else 0
    free, own = outcome.penalty.free, np.count_nonzero(outcome.sample.memory.weights, axis=1)
    own = own if free is None else own - np.count_nonzero(delta[0] * free, axis=1)
    return np.count_nonzero(delta, axis=(0, 2)) + own + float(max(design.intercepts, means))


def _misfit(outcome: Outcome) -> Array:
    """(n,) the variance of the fitted errors over the noise's."""
    found, sums = outcome.estimate.parameters, outcome.estimate.sums
    variances = np.maximum(sums.residual_squares(found.weights) / sums.rows, outcome.noise.floor)
    return variances / np.linalg.inv(found.precision).diagonal()


def _settled_options(outcome: Outcome) -> TimeVariantOptions:
    design, options = outcome.sample.design, outcome.options
    settled = {
        "window": design.window if options.window == "auto" else options.window,
        "precision": options.precision
        if options.precision != "auto"
        else "diagonal"
        if outcome.noise.delta is None
        else "full",
        "adaptive": outcome.penalty.adaptive,
        "estimator": "staged" if options.staged else "joint",
        "solver": "palm" if outcome.limits.palm else "hybrid",
        "delta": outcome.noise.delta or 0.0,
        "max_iterations": outcome.limits.max_iterations,
        "lambda_": outcome.penalty.weight,
        "decay": outcome.penalty.decay.name,
    }
    return options.model_copy(
        update={name: value for name, value in settled.items() if hasattr(options, name)}
    )
