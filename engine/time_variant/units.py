"""Between parameters in the units of the fit and a model in the data's."""

import numpy as np

from engine.data.series import Array
from engine.models import Model, TimeVariantModel
from engine.time_variant.estimate import Parameters
from engine.time_variant.noise import Noise, given_precision
from engine.time_variant.outcome import Outcome
from engine.time_variant.penalty import Penalty
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression

# A start's noise is trusted up to this multiple of the closest fit's. Far above it may lie another minimum.
_NEAR = 1.5


def as_model(outcome: Outcome, inflation: Array) -> TimeVariantModel:
    sample, options, penalty = outcome.sample, outcome.options, outcome.penalty
    data, y, found = sample.data, sample.prepared.y, outcome.estimate.parameters
    units, lagged = sample.units, len(y.scale) * sample.design.lags
    weights, delta, layout = found.weights, found.delta, sample.design.layout
    if layout.own:
        own = np.broadcast_to(sample.own_part, delta.shape)
        weights, delta = (
            weights + np.pad(own, [(0, 0), (0, 0), (0, 1)]),
            delta + penalty.changes(own, found.precision),
        )
    far = sample.memory.lags > layout.coupled
    delta_units = units / y.scale[:, None] ** 2 if penalty.natural else units
    has_changes = options.method == "st-lds" or penalty.natural
    given = given_precision(options.precision, len(y.scale))
    return TimeVariantModel(
        variables=data.variables,
        inputs=data.inputs,
        A=weights[:, :, :lagged] * units[:, :lagged],
        Delta=delta[:, :, :lagged] * delta_units[:, :lagged] if has_changes else None,
        B=weights[:, :, lagged:-1] * units[:, lagged:] if data.inputs else None,
        input_lags=layout.inputs,
        memory=sample.memory.weights[:, far] if far.any() else None,
        memory_lags=tuple(sample.memory.lags[far].tolist()),
        given_steps=layout.given if layout.given > layout.coupled else None,
        precision=found.precision / np.outer(y.scale, y.scale) if given is None else given,
        starts=np.append(layout.coupled - 1, sample.design.starts[1:]),
        mean=y.mean,
        input_mean=sample.prepared.u.mean if data.inputs else None,
        intercept=weights[:, :, -1] * y.scale,
        scale=y.scale,
        spread=y.spread,
        inflation=inflation,
        first_step=options.first_step,
        decay=penalty.decay.name if has_changes else None,
        parameters="natural" if penalty.natural else "transition",
        steps=data.steps,
    )


def as_start(
    model: Model | None, sample: Sample, regression: Regression, penalty: Penalty, noise: Noise
) -> Parameters | None:
    """The model's matrices at this fit's steps, whatever its own windows. None if its lags or kind differ."""
    layout = sample.design.layout
    if not isinstance(model, TimeVariantModel) or (model.lags, model.input_lags) != (
        layout.coupled,
        layout.inputs,
    ):
        return None
    matrices = model.A if model.B is None else np.concatenate([model.A, model.B], axis=2)
    in_force = model.in_force(sample.design.starts)
    matrices = matrices[in_force] / sample.units - sample.own_part
    precision = model.precision * np.outer(sample.prepared.y.scale, sample.prepared.y.scale)
    if not (noise.joint and (_NEAR * precision.diagonal() > noise.precision.diagonal()).all()):
        precision = noise.precision
    elif noise.delta is None:
        precision = np.diag(1 / np.maximum(np.linalg.inv(precision).diagonal(), noise.floor))
    delta = penalty.changes(matrices, precision)
    delta[np.abs(delta) < 1e-12 * np.abs(delta).max()] = 0  # what rounding made of its zeros
    weights = regression.with_intercepts(penalty.matrices(delta, precision))
    if sample.has_gaps:  # the sums are still those of a first guess at the missing cells
        weights[:, :, -1] = model.intercept[in_force] / sample.prepared.y.scale
    return Parameters(delta, weights, precision)
