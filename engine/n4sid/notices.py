"""What a user should know about an N4SID fit."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from engine.data.series import Data, listed
from engine.n4sid.hankel import Factor
from engine.n4sid.limits import advice_on_gaps, windows_needed
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import Record, has_gaps
from engine.n4sid.system import System
from engine.result import Notice

# An input is no news where less than this share of its variance is left after the inputs before it.
FAINT = 1e-6
FEEDBACK = 0.02  # the share of an input's surprise that the last outputs must explain


def data_notices(data: Data, record: Record, factor: Factor, options: N4sidOptions) -> Iterator[Notice]:
    i, stretches = factor.block_rows, record.stretches
    if unused := len(data.y) - int(stretches.lengths[stretches.lengths >= 2 * i].sum()):
        advice = advice_on_gaps(data) if has_gaps(data) else "Fewer `block_rows` would use more of them."
        yield Notice(
            "rows_left_out",
            f"{unused} of {len(data.y)} rows were left out of the identification: they have a missing cell, "
            f"or lie in an unbroken stretch of fewer than {2 * i} steps. {advice}",
        )
    if factor.windows < 2 * windows_needed(i, record.inputs, record.outputs):
        yield Notice(
            "short_record",
            f"The record has only {factor.windows} windows for {i} block rows, so the model partly fits its "
            "noise. Use more data, or fewer `block_rows` or `states`.",
        )
    if record.inputs:
        yield from _input_notices(data, record, factor)
        if options.feedthrough or not options.refine:
            yield from _feedback_notices(data, factor)


def system_notices(system: System) -> Iterator[Notice]:
    if not system.active:
        yield Notice(
            "no_dynamics",
            "The past does not help to predict the outputs, so A is 0 and the model's state is idle.",
        )
    elif system.active < len(system.A):
        yield Notice(
            "too_many_states",
            f"The data show only {system.active} of the {len(system.A)} states, so the others are idle, with "
            f"poles at 0. Use `states: {system.active}`.",
        )
    if system.moved_radius is not None:
        yield Notice(
            "poles_moved",
            f"The data gave a pole of size {system.moved_radius:.6g}. As `stable` asks, every unstable pole "
            "was reflected into the unit circle, and B, D and the noise were fitted to the result.",
        )


def refine_notices(stop_reason: str) -> Iterator[Notice]:
    if stop_reason == "max_iterations":
        message = "`refine` was still improving the model when it reached `max_iterations`. Raise that limit."
        yield Notice("not_converged", message)
    elif stop_reason == "stalled":
        yield Notice(
            "not_converged",
            "`refine` found no further step that lowers the error, as happens when a pole of the model or of "
            "its predictor reaches the unit circle. The best model so far is returned. Try other `states`.",
        )


def _input_notices(data: Data, record: Record, factor: Factor) -> Iterator[Notice]:
    m, span = record.inputs, 2 * factor.block_rows
    faint = (factor.L.diagonal()[: span * m].reshape(span, m) ** 2 < FAINT) & (record.source.gain[:m] != 0)
    if not faint.any():
        return
    if collinear := [data.inputs[index] for index in np.flatnonzero(faint[0])]:
        yield Notice(
            "collinear_inputs",
            f"The input {listed(collinear)} is a combination of the inputs before it, so their columns of B "
            "and D cannot be told apart. Leave it out of `inputs`, or vary the inputs independently.",
        )
    if poor := [data.inputs[index] for index in np.flatnonzero(faint.any(axis=0) & ~faint[0])]:
        yield Notice(
            "poor_excitation",
            f"The input {listed(poor)} excites too little: within {span} steps, it follows almost exactly "
            "from the other input values. Trust the model only at the frequencies that it holds, or record "
            "with a richer input, such as random steps.",
        )


def _feedback_notices(data: Data, factor: Factor) -> Iterator[Notice]:
    """In open loop, what is new in the latest outputs tells nothing of the next inputs."""
    m, p, past = factor.inputs, factor.outputs, factor.past
    known = factor.L[past, : past.stop]
    lower, failed = lapack.dpotrf(known @ known.T, lower=1)
    if failed or factor.by_qr:  # where there is no noise, none is fed back
        return
    upcoming = factor.L[:m, :m]
    explained = lapack.dtrtrs(lower, known[:, :m] @ upcoming.T, lower=1)[0] ** 2
    surprise = (upcoming**2).sum(axis=1) - explained[:-p].sum(axis=0)
    by_chance = (30 + 2 * p) / (factor.windows - len(known))
    fed = (explained[-p:].sum(axis=0) > max(FEEDBACK, by_chance) * surprise) & (surprise > FAINT)
    if fed.any():
        yield Notice(
            "feedback",
            f"The input {listed([data.inputs[index] for index in np.flatnonzero(fed)])} seems to react to the "
            "outputs, as in a control loop. That biases the response that subspace algorithms find. "
            "`refine: true` with `feedthrough: false` corrects it.",
        )
