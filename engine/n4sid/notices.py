"""What a user should know about an N4SID fit."""

from collections.abc import Iterator

import numpy as np

from engine.data.series import Data, listed
from engine.n4sid.feedback import FAINT, Loop
from engine.n4sid.hankel import Factor
from engine.n4sid.limits import advice_on_gaps, windows_needed
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import Record, has_gaps
from engine.n4sid.system import System
from engine.result import Notice


def data_notices(data: Data, record: Record, factor: Factor) -> Iterator[Notice]:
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


def system_notices(system: System) -> Iterator[Notice]:
    if not system.active:
        yield Notice(
            "no_dynamics",
            "The past does not help to predict the outputs, so A is 0 and the model's state is idle.",
        )
    elif system.active < (states := len(system.A) - system.drifting):
        yield Notice(
            "too_many_states",
            f"The data show only {system.active} of the {states} states, so the others are idle, with "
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
            "`refine` found no further step that lowers the error, as happens where states nearly "
            "cancel. The best model so far is returned. Try other `states`.",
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


def loop_notices(data: Data, loop: Loop, asked: N4sidOptions, settled: N4sidOptions) -> Iterator[Notice]:
    if loop.laws and asked.feedthrough is not True:
        yield Notice(
            "exact_relation",
            f"The input {listed([data.inputs[index] for index in loop.laws])} follows exactly from the outputs. That "
            "is right for a noise-free simulation with feedthrough. If a controller set the input, the model is "
            "that controller's inverse and not the plant: record again with steps in the set point.",
        )
    if not loop.closed or (asked.refine is True and asked.feedthrough is False):
        return
    if asked.feedthrough is True or (asked.algorithm not in ("auto", "pbsid") and not settled.refine):
        outcome = "That biases the model with these options. Leave `algorithm` and `feedthrough` on `auto`."
    else:
        outcome = (
            "The fit allowed for that. The model is of the plant alone, and as good as the loop's excitation."
        )
    names = listed([data.inputs[index] for index in np.flatnonzero(loop.fed_back)])
    yield Notice(
        "feedback", f"The input {names} seems to react to the outputs, as in a control loop. {outcome}"
    )
