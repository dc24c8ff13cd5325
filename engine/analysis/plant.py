"""A fit in an engineer's terms: gain, modes, zeros and equilibrium, and the step and frequency responses."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from engine.analysis.applied import unit_impulses
from engine.analysis.arguments import Fitted, ensure_room, probability, refuse_overflow, whole
from engine.analysis.delayed import postponed
from engine.analysis.moments import quantile
from engine.analysis.plant_records import (
    MOST_FREQUENCIES,
    Continuous,
    Discrete,
    Equilibrium,
    FrequencyResponse,
    Mode,
    StepResponse,
    System,
)
from engine.analysis.transfer import Plant, Transfer
from engine.analysis.uncertainty import NO_BOUNDS
from engine.data.series import Array
from engine.errors import InputError
from engine.models import TimeVariantModel
from engine.numerics.dead_time import with_delay_lines
from engine.prepare.maps import unmapped
from engine.result import Notice, Poles

_ROUNDING = 1e-8  # of a pole
_SURE = 3.0  # standard errors
_LONGEST_STEP = 2000


@np.errstate(all="ignore")
def system(
    fit: Fitted, *, level: float = 0.9, step: int | None = None, memory_limit: int | None = None
) -> System:
    """The way from the inputs to the outputs. What it lacks is None, and a warning says why."""
    plant, width = Plant(fit, step, memory_limit), quantile(probability("level", level))
    transfer, (p, m) = plant.transfer, plant.transfer.D.shape
    size = len(transfer.A) + int(plant.delay.sum())
    ensure_room(30 * len(transfer.A) ** 2, 2 * (size + p) * (size + m), memory_limit, "Fit a smaller model.")
    poles = np.linalg.eigvals(transfer.A).astype(complex)
    poles = poles[(poles.imag >= 0) & (np.abs(poles) > _ROUNDING)]
    poles = poles[np.argsort(-np.abs(poles), kind="stable")]
    singular = bool((np.abs(poles - 1) < _ROUNDING).any())

    def measures(moved: Transfer) -> Array:
        near = np.linalg.eigvals(moved.A).astype(complex)
        gain = np.zeros((p, m)) if singular else moved.gain
        return np.append(gain, _measures(near[np.abs(near - poles[:, None]).argmin(axis=1)]))

    errors = plant.errors(measures, level)
    margins = np.full((3, len(poles)), np.nan) if errors is None else errors[p * m :].reshape(3, -1)
    # A pole that the record is too short to tell from 1 leaves the gain unbounded.
    distances = np.abs(poles - 1)
    integrates = singular or bool(((distances < _SURE * margins[2]) & (distances * plant.rows < 2)).any())
    notices = [NO_BOUNDS] * (errors is None)
    gain = None
    if integrates or (np.abs(poles) >= 1).any():
        cause = "integrates, as far as the record can tell" if integrates else "is unstable"
        notices.append(
            Notice("no_gain", f"The plant {cause}: after a step it never settles, so `gain` is null.")
        )
    else:
        gain = transfer.gain
    lower, upper = _bounds(gain, None if errors is None else width * errors[: p * m].reshape(p, m))
    equilibrium, continuous = _equilibrium(plant, integrates), _continuous(transfer, plant.sample_time)
    notices += [each for each in (equilibrium, continuous) if isinstance(each, Notice)]
    return System(
        **_common(plant, level, notices),
        gain=gain,
        gain_lower=lower,
        gain_upper=upper,
        delay=plant.delay,
        dead_time=plant.delay * plant.sample_time,
        modes=tuple(_mode(*each, plant.sample_time) for each in zip(poles, width * margins.T, strict=True)),
        zeros=_zeros(transfer),
        equilibrium=None if isinstance(equilibrium, Notice) else equilibrium,
        discrete=Discrete(*with_delay_lines(transfer.A, transfer.B, transfer.C, transfer.D, plant.delay)),
        continuous=None if isinstance(continuous, Notice) else continuous,
    )


@np.errstate(all="ignore")
def frequency_response(
    fit: Fitted,
    *,
    frequencies: Sequence[float] | Array | None = None,
    points: int = 200,
    level: float = 0.9,
    step: int | None = None,
    memory_limit: int | None = None,
) -> FrequencyResponse:
    """At `frequencies` in cycles for each unit of `sample_time`, or else at so many `points`."""
    plant, width = Plant(fit, step, memory_limit), quantile(probability("level", level))
    transfer, points = plant.transfer, whole("points", points, 2, MOST_FREQUENCIES)
    lowest = float(np.clip(_slowest_rate(transfer) / (20 * np.pi), 1e-5, 5e-3))
    asked: Array = np.geomspace(lowest, 0.5, points) / plant.sample_time
    asked = asked if frequencies is None else _frequencies(frequencies, plant.sample_time)
    cycles, (p, m) = asked * plant.sample_time, transfer.D.shape
    # The phase is unwrapped along a grid of its own, so that it does not depend on which frequencies are asked for.
    grid = np.concatenate([cycles, np.geomspace(lowest, 0.5, 200), np.linspace(0.01, 0.5, 100)])
    ensure_room(
        8 * len(grid) * (p + len(transfer.A)) * m, 6 * len(asked) * p * m, memory_limit, "Lower `points`."
    )
    order, whole_grid = np.argsort(grid), transfer.at(grid)
    angles, response = np.empty(whole_grid.shape), whole_grid[: len(asked)]
    angles[order] = np.unwrap(np.nan_to_num(np.angle(whole_grid[order])), axis=0)
    phase = np.degrees(angles[: len(asked)]) - 360 * cycles[:, None, None] * plant.delay.astype(float)
    magnitude, direction = np.abs(response), np.exp(-1j * np.angle(response))

    def along_and_across(moved: Transfer) -> Array:
        turned = moved.at(cycles) * direction
        return np.stack([turned.real, turned.imag])

    errors = plant.errors(along_and_across, level)
    lower, upper = _bounds(magnitude, None if errors is None else width * errors[0])
    early, late = _bounds(
        phase, None if errors is None else np.fmin(np.degrees(width * errors[1] / magnitude), 180)
    )
    return FrequencyResponse(
        **_common(plant, level, [NO_BOUNDS] * (errors is None)),
        frequencies=asked,
        magnitude=magnitude,
        magnitude_lower=None if lower is None else np.maximum(lower, 0),
        magnitude_upper=upper,
        phase=phase,
        phase_lower=early,
        phase_upper=late,
    )


@np.errstate(all="ignore")
def step_response(
    fit: Fitted,
    *,
    horizon: int | None = None,
    level: float = 0.9,
    step: int | None = None,
    memory_limit: int | None = None,
) -> StepResponse:
    """The change in each output after each input rises by one unit at step 0, and stays there."""
    plant, width = Plant(fit, step, memory_limit), quantile(probability("level", level))
    transfer, (p, m) = plant.transfer, plant.transfer.D.shape
    settled = int(
        np.clip(5 / max(_slowest_rate(transfer), 1e-9), 20, min(plant.rows or 200, _LONGEST_STEP) + 20)
    )
    steps = settled + int(plant.delay.max()) if horizon is None else whole("horizon", horizon, 1)
    ensure_room(4 * steps * (p + len(transfer.A)) * m, 3 * steps * p * m, memory_limit, "Lower `horizon`.")
    response = postponed(transfer.step(steps), plant.delay)
    refuse_overflow(response[None, 1:], "horizon")
    errors = plant.errors(lambda moved: moved.step(steps), level)
    lower, upper = _bounds(response, None if errors is None else width * postponed(errors, plant.delay))
    return StepResponse(
        **_common(plant, level, [NO_BOUNDS] * (errors is None)),
        elapsed=np.arange(steps + 1) * plant.sample_time,
        response=response,
        lower=lower,
        upper=upper,
    )


def _common(plant: Plant, level: float, notices: list[Notice]) -> dict[str, Any]:
    model = plant.model
    if isinstance(model, TimeVariantModel) and (model.A[0] != model.A).any():
        message = f"The model changes over time. This is the system if the matrices of step {plant.step} held for ever."
        notices = [*notices, Notice("frozen", message)]
    if model.preparation and model.preparation.maps:
        message = (
            "The model is of a log or a root, so this holds for small changes about the latest fitted values."
        )
        notices = [*notices, Notice("linearised", message)]
    names = {"variables": model.variables, "inputs": model.inputs, "warnings": tuple(notices)}
    return {**names, "sample_time": plant.sample_time, "step": plant.step, "level": float(level)}


def _bounds(values: Array | None, margins: Array | None) -> tuple[Array | None, Array | None]:
    return (None, None) if values is None or margins is None else (values - margins, values + margins)


def _frequencies(given: Any, sample_time: float) -> Array:
    try:
        values = np.array(given, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    within = (values >= 0) & (values * sample_time <= 0.5 * (1 + 1e-9))
    if values.ndim > 1 or not 0 < len(values) <= MOST_FREQUENCIES or not within.all():
        raise InputError(
            f"`frequencies` must be 1 to {MOST_FREQUENCIES:,} numbers from 0 to {0.5 / sample_time:.6g}, which is half "
            "the sampling rate, in cycles for each unit of `sample_time`."
        )
    return values


def _slowest_rate(transfer: Transfer) -> float:
    """At which a mode decays or grows, for each step."""
    rates = np.log(np.abs(np.linalg.eigvals(transfer.A)).clip(1e-3))
    return float(abs(rates.max()))


def _measures(poles: Any) -> Array:
    """The natural frequency, the damping and the rate of decay, each for one step."""
    s = np.log(poles)
    return np.array([np.abs(s) / (2 * np.pi), -s.real / np.maximum(np.abs(s), 1e-300), -s.real])


def _mode(pole: complex, margins: Array, sample_time: float) -> Mode:
    value = _measures(pole)
    spans = np.array([value, value - margins, value + margins]).T
    rates = spans[2, [0, 2, 1]]
    found = {
        "frequency": spans[0].clip(0) / sample_time,
        "damping": spans[1].clip(-1, 1),
        "time_constant": np.where(rates > _ROUNDING, sample_time / rates, np.nan),
    }
    fields: dict[str, Any] = {
        name + suffix: None if np.isnan(number) else float(number)
        for name, numbers in found.items()
        for suffix, number in zip(("", "_lower", "_upper"), numbers, strict=True)
    }
    return Mode(real=float(pole.real), imag=float(pole.imag), **fields)


def _zeros(transfer: Transfer) -> Poles:
    """Where the system matrix loses rank. One that is not square is squared in two ways, which share only those."""
    (p, m), d = transfer.D.shape, len(transfer.A)
    B = np.linalg.norm(transfer.B, axis=0, keepdims=True) + 1e-300
    C = np.linalg.norm(transfer.C, axis=1, keepdims=True) + 1e-300
    random, size = np.random.default_rng(0), min(p, m)

    def squared() -> Any:
        left, right = random.normal(size=(size, p)) / C.T, random.normal(size=(m, size)) / B.T
        matrix = np.block([[transfer.A, transfer.B @ right], [left @ transfer.C, left @ transfer.D @ right]])
        if not np.isfinite(matrix).all():
            return np.empty(0, dtype=complex)
        values = linalg.eigvals(matrix, np.diag(np.arange(d + size) < d).astype(float))
        return values[np.abs(values) < 1 / _ROUNDING**0.75]

    first, second = squared(), squared()
    shared = np.abs(first[:, None] - second).min(axis=1, initial=np.inf) < 1e-6 * (1 + np.abs(first))
    zeros = np.sort_complex(first[shared])
    return Poles(zeros.real.copy(), zeros.imag.copy())


def _equilibrium(plant: Plant, integrates: bool) -> Equilibrium | Notice:
    """At the mean input. An integrator rests anywhere, so it is put at the mean output, by the input that holds it."""
    model, transfer, record = plant.model, plant.transfer, plant.model.preparation
    if model.mean.ndim == 2 or (record and record.filter):
        cause = "is of differences" if model.mean.ndim == 1 else "has a mean for each step"
        return Notice(
            "no_equilibrium", f"The model {cause}, so it has no level to rest at: `equilibrium` is null."
        )
    d, m = transfer.B.shape
    balance, change = np.hstack([np.eye(d) - transfer.A, -transfer.B]), np.zeros(m)
    if not integrates:
        state = np.linalg.solve(balance[:, :d], transfer.intercept)
    else:
        units = np.append(np.ones(d), 1 / (np.linalg.norm(transfer.B, axis=0) + 1e-150))
        point, free = (
            np.linalg.lstsq(balance * units, transfer.intercept)[0],
            linalg.null_space(balance * units),
        )
        seen = np.hstack([transfer.C, transfer.D]) * units / model.scale[:, None]
        state, change = np.split(units * (point - free @ np.linalg.lstsq(seen @ free, seen @ point)[0]), [d])
        if (
            np.abs(balance @ np.append(state, change) - transfer.intercept).max()
            > 1e-6 * np.abs(transfer.intercept).max() + 1e-12
        ):
            return Notice(
                "no_equilibrium", "No constant input holds the plant still, so `equilibrium` is null."
            )
    departure = transfer.C @ state + transfer.D @ change
    if record and record.maps:
        outputs = unmapped(record.maps, model.mean + departure * unit_impulses(model))
    else:
        outputs = model.mean + departure
    return Equilibrium(change if model.input_mean is None else model.input_mean + change, outputs)


def _continuous(transfer: Transfer, sample_time: float) -> Continuous | Notice:
    """The inverse of sampling with a zero-order hold."""
    (d, m), poles = transfer.B.shape, np.linalg.eigvals(transfer.A)
    if len(fast := poles[((poles.imag == 0) & (poles.real < 0)) | (np.abs(poles) < _ROUNDING)]):
        return Notice(
            "no_continuous_form",
            f"The model has a pole at {fast[0].real:.3g}, which sampling a continuous system cannot give, so "
            "`continuous` is null. It stands for dynamics faster than a step: try fewer `states` or a `delay`.",
        )
    sizes = np.linalg.norm(transfer.B, axis=0) + 1e-300
    held = np.block([[transfer.A, transfer.B / sizes], [np.zeros((m, d)), np.eye(m)]])
    with warnings.catch_warnings(action="ignore"):  # its accuracy is checked below
        rates = np.real(linalg.logm(held))
    if not np.allclose(linalg.expm(rates), held, atol=1e-7 * np.abs(held).max()):
        return Notice("no_continuous_form", "A has no accurate real logarithm, so `continuous` is null.")
    return Continuous(
        rates[:d, :d] / sample_time, rates[:d, d:] * sizes / sample_time, transfer.C, transfer.D
    )
