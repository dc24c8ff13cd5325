"""How often each coupling survives a refit to reweighted data, and how far its weight moves.

Each unit, or each block of time where units are few, gets a random weight (Rubin's Bayesian bootstrap). Unlike
drawing with replacement, that leaves out no step, so every refit has the fit's windows and no new gaps.
"""

from collections.abc import Sequence

import numpy as np

from engine.analysis.evidence import mean_matrix
from engine.analysis.network import require_units
from engine.data.series import Array, Indices, units_of
from engine.errors import InputError
from engine.methods import Listener, refit
from engine.models import Model, StateSpaceModel, TimeVariantModel, state_names
from engine.numerics.alignment import aligned
from engine.progress import Monitor
from engine.result import Notice
from engine.studies.records import Bootstrap, Resampled
from engine.studies.requests import BootstrapArguments
from engine.studies.table import Outcome, Subject

_FEWEST_SERIES = 10
_ROW_BYTES = 1200


def check(subject: Subject, arguments: BootstrapArguments) -> None:
    model = subject.model
    if (
        isinstance(model, StateSpaceModel)
        and len(model.A) > 1
        and not subject.options.model_dump().get("lambda")
    ):
        raise InputError(
            "Any rotation of this model's states fits equally well, so the entries of its A mean nothing. Fit "
            "`em` with `lambda` above 0, or a time-variant method."
        )
    require_units(units_of(subject.data, subject.options.unit), subject.options.unit)


def memory_needed(subject: Subject, arguments: BootstrapArguments) -> int:
    return _weights(subject.model, arguments.step)[0].size * (3 * 8 * arguments.draws + _ROW_BYTES)


def plan(subject: Subject, arguments: BootstrapArguments) -> range:
    return range(arguments.draws)


def run_piece(
    subject: Subject, arguments: BootstrapArguments, piece: int, progress: Listener | None
) -> Outcome:
    groups, options = _groups(subject)[0], subject.options
    weights = np.random.default_rng([arguments.seed, piece]).exponential(size=groups.max() + 1)[groups]
    monitor = Monitor(progress, options.timeout)
    fit = refit(subject.data, options, monitor, start=subject.model, weights=weights / weights.mean())
    model = fit.model
    if isinstance(subject.model, StateSpaceModel):
        model = aligned(model, subject.model)
    return {"weights": _weights(model, arguments.step)[0], "converged": bool(fit.diagnostics.converged)}


def combine(
    subject: Subject, arguments: BootstrapArguments, pieces: Sequence[int], outcomes: list[Outcome]
) -> Bootstrap:
    model, draws = subject.model, np.array([outcome["weights"] for outcome in outcomes])
    weight, sources, lags = _weights(model, arguments.step)
    lower, upper = np.quantile(draws, [(1 - arguments.level) / 2, (1 + arguments.level) / 2], axis=0)
    frequency, names = (draws != 0).mean(axis=0), (*state_names(model), *model.inputs)
    # One sign in nearly every draw says more than being other than zero, which a lasso often is by chance.
    agreement = np.maximum((draws > 0).mean(axis=0), (draws < 0).mean(axis=0))
    listed = (frequency > 0) | (weight != 0) | (lags == 1)
    listed &= arguments.diagonal | (sources != np.arange(len(weight))[:, None])
    certainty = np.abs(draws.mean(axis=0)) / (draws.std(axis=0) + 1e-300)
    entries = sorted(
        map(tuple, np.argwhere(listed).tolist()), key=lambda at: (-agreement[at], -certainty[at])
    )
    warnings = []
    if unfinished := sum(not outcome["converged"] for outcome in outcomes):
        message = (
            f"{unfinished} of the {len(outcomes)} refits did not converge. Raise the fit's `max_iterations`."
        )
        warnings.append(Notice("not_converged", message))
    return Bootstrap(
        items=tuple(
            Resampled(
                names[sources[k]],
                names[i],
                int(lags[k]),
                *(float(each[i, k]) for each in (weight, lower, upper, frequency, agreement)),
            )
            for i, k in entries
        ),
        draws=len(draws),
        level=arguments.level,
        sample=_groups(subject)[1],
        warnings=tuple(warnings),
    )


def _weights(model: Model, step: int | None) -> tuple[Array, Indices, Indices]:
    """(n, m) at a step or over all, and (m,) each column's source and lag."""
    if not isinstance(model, TimeVariantModel):
        return model.A, np.arange(len(model.A)), np.ones(len(model.A), dtype=np.int64)
    first = int(model.starts[0])
    steps = (first, max((model.steps or 0) - 1, first + 1)) if step is None else (step, step + 1)
    return mean_matrix(model, *steps), *model.layout.columns(len(model.variables), len(model.inputs))


def _groups(subject: Subject) -> tuple[Indices, str]:
    """(rows,) the same number for rows that share a weight, and what those are in words."""
    data, unit = subject.data, subject.options.unit
    if unit is not None or len(data.lengths) >= _FEWEST_SERIES:
        units = units_of(data, unit)
        what = "series" if unit is None else f"values of {unit!r}"
        return np.repeat(units, data.lengths), f"{units.max() + 1:,} {what}"
    # A latent state ties a row to its neighbours for longer than a measured past does.
    length = max(round(len(data.y) ** (1 / 3 if isinstance(subject.model, TimeVariantModel) else 1 / 2)), 1)
    return np.arange(len(data.y)) // length, f"{-(-len(data.y) // length):,} blocks of {length} steps"
