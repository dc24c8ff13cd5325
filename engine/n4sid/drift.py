"""A random walk on each output, which the inputs cannot move, so that it never reaches the gain.

The filter (1 − q⁻¹) / (1 − α q⁻¹) takes the walk out of u and y alike, and leaves the plant between them as it was.
With α = 0 that is a plain difference, in which measurement noise drowns a slow plant. The filter's inverse then
joins the model of the noise: z[t+1] = z[t] + (1 − α) e[t], and z + e stands where e did.
"""

from dataclasses import replace

import numpy as np

from engine.data.series import read_only
from engine.n4sid.record import Record, Source
from engine.n4sid.system import LARGEST_MOVED_POLE, System, in_innovation_form, with_floor
from engine.numerics.kalman.predictor import propagate

MEMORY = 0.7  # α
# Just under 1, so that I − A has an inverse and any tool finds the gain.
WALK_POLE = 1 - 1e-7
STATE_ROWS = 4096


def without_drift(record: Record) -> Record:
    m, width, stretches = record.inputs, record.inputs + record.outputs, record.stretches
    rows, filtered = record.rows(stretches), np.zeros((len(record.source.y), width))
    first = 0
    for row, length in zip(stretches.rows.tolist(), stretches.lengths.tolist(), strict=True):
        changes = np.diff(rows[first : first + length], axis=0)
        filtered[row : row + length] = propagate(MEMORY * np.eye(width), changes, np.zeros(width))
        first += length
    source = Source(
        read_only(filtered[:, :m]), read_only(filtered[:, m:]), np.zeros((1, width)), np.ones(width)
    )
    return replace(record, source=source, centred=True)


def with_drift(system: System, record: Record, stable: bool) -> System:
    """From a system of the filtered rows to one of the `record`'s own."""
    (p, d), K, identity = system.C.shape, system.steady.K, np.eye(record.outputs)
    pole = LARGEST_MOVED_POLE if stable else WALK_POLE
    larger = replace(
        system,
        A=np.block([[system.A, K], [np.zeros((p, d)), pole * identity]]),
        B=np.concatenate([system.B, np.zeros((p, record.inputs))]),
        C=np.hstack([system.C, identity]),
        intercept=np.zeros(d + p),
        offset=np.zeros(p),
        steady=replace(system.steady, K=np.concatenate([K, (1 - MEMORY) * identity])),
        drifting=p,
    )
    larger = in_innovation_form(larger, system.steady.root @ system.steady.root.T, record.output_sizes)
    predictor, rows = (
        larger.predictor()[: d + p],
        record.rows(record.spread(record.stretches, STATE_ROWS, 512)),
    )
    states = propagate(predictor[:, : d + p], rows @ predictor[:, d + p : -1].T, np.zeros(d + p))
    ranges = states.T @ states / len(states)
    ranges[d:, d:] += np.diag(record.output_sizes**2)  # on other data, the walk may be anywhere
    return replace(larger, state_covariance=with_floor(ranges, np.ones(d + p)))
