"""An earlier model as the point from which `refine` sets out."""

from dataclasses import replace

import numpy as np

from engine.models import Model, StateSpaceModel, dense_noise
from engine.n4sid.estimate import Estimate, Problem
from engine.n4sid.linear import least_squares, observability, spectral_radius
from engine.n4sid.riccati import steady_filter
from engine.n4sid.system import LARGEST_MOVED_POLE, System, with_floor
from engine.numerics.dead_time import delay_of, unfolded


def resumed(problem: Problem, model: Model | None, fresh: Estimate) -> Estimate | None:
    """The model on these data, if it has the `fresh` estimate's shape, obeys the options and predicts better."""
    options, d = problem.options, len(fresh.system.A)
    if not isinstance(model, StateSpaceModel) or model.K is None or delay_of(model).tolist() != options.delay:
        return None
    model, drifting = unfolded(model), fresh.system.drifting
    if not len(model.A) == fresh.system.active + drifting == d or model.drifting != drifting:
        return None
    if model.preparation is None or model.preparation.center != options.center:
        return None
    if options.stable and spectral_radius(model.A) > LARGEST_MOVED_POLE:
        return None
    try:
        found = problem.estimate(_in_working_units(problem, model, fresh.system))
    except np.linalg.LinAlgError:
        return None
    return found if found.log_likelihood > fresh.log_likelihood and found.error <= fresh.error else None


def _in_working_units(problem: Problem, model: StateSpaceModel, fresh: System) -> System:
    record, d, m = problem.record, len(model.A), problem.record.inputs
    centre, units, (R, S) = record.source.centre, record.units[m:], dense_noise(model)
    inputs = record.units[:m] * (record.source.gain[:m] != 0)
    B = fresh.B if model.B is None else model.B * inputs
    D = fresh.D if model.D is None or not problem.options.feedthrough else model.D * inputs / units[:, None]
    C, means = model.C / units[:, None], np.atleast_2d(model.mean)[: len(centre)]
    moved = np.zeros(m) if model.input_mean is None else (centre[0, :m] - model.input_mean) / record.units[:m]
    noise = np.block([[model.Q, S / units], [(S / units).T, R / np.outer(units, units)]])
    # The state ranges as widely as the fresh one does. This takes that to the model's basis.
    seen = [
        observability(A, outputs, 2 * d).reshape(-1, d) for A, outputs in ((model.A, C), (fresh.A, fresh.C))
    ]
    basis = least_squares(*seen)
    return replace(
        fresh,
        A=model.A.copy(),
        B=B,
        C=C,
        D=D,
        intercept=B @ moved + (0.0 if model.intercept is None else model.intercept),
        offset=D @ moved + (means - centre[: len(means), m:]).mean(axis=0) / units,
        noise=noise,
        steady=steady_filter(model.A, C, noise),
        state_covariance=with_floor(basis @ fresh.state_covariance @ basis.T, np.ones(d)),
    )
