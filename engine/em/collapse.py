"""Very wide data collapsed to one score for each state, so that trying a λ need not read them again.

While R and the span of C are held, the scores carry all that the data say of the states (Jungbacker and Koopman).
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.em.expectation import run_filter
from engine.em.iterate import solve
from engine.em.panel import COPY_CELLS, Panel
from engine.em.parameters import Layout, Parameters, Penalty
from engine.numerics.kalman.schedule import plan

_CHANNELS_FOR_A_STATE = 100


@dataclass(frozen=True)
class Collapsed:
    panel: Panel  # of the scores, whose noise is N(0, I)
    projection: Array  # (p, d) from the channels to the scores
    rest: float  # the log-likelihood of all that the scores leave

    def refitted(
        self, first: Parameters, penalty: Penalty, tolerance: float, most: int
    ) -> tuple[Parameters, float]:
        """`first` with its dynamics fitted to the scores, and its log-likelihood. Only A is fit for further use."""
        d = len(first.A)
        held = Penalty(penalty.l1, None, np.zeros(d), penalty.first_state)
        end = solve(
            self.panel, held, _on_scores(first, self.projection), tolerance, most, lambda *_: None
        ).point
        found = Parameters(first.layout, first.vector.copy())
        found.reported_A = end.parameters.reported_A
        return found, self.rest + end.forward.log_likelihood


def collapsed(panel: Panel, pilot: Parameters) -> Collapsed | None:
    """None unless the data are large, wide and complete, with no inputs or weights."""
    d, plain = len(pilot.A), not (len(panel.schedule.gappy) or panel.u.size or panel.weights)
    if not (plain and panel.values.size > COPY_CELLS and panel.channels >= _CHANNELS_FOR_A_STATE * d):
        return None
    root = np.exp(-pilot.log_noise / 2)
    basis = np.linalg.qr(pilot.C * root[:, None]).Q
    projection, scores = basis * root[:, None], panel.times(basis, root)
    schedule = plan(scores, np.diff(panel.offsets), complete=True)
    shared = panel.u, panel.mixing, panel.offsets, schedule, panel.rows, panel.state_rows
    small = Panel(scores, None, None, (scores**2).sum(axis=0), *shared)
    whole, part = run_filter(panel, pilot), run_filter(small, _on_scores(pilot, projection))
    return Collapsed(small, projection, whole.log_likelihood - part.log_likelihood)


def _on_scores(wide: Parameters, projection: Array) -> Parameters:
    layout = Layout(len(wide.A), len(wide.A), 0)
    found = Parameters(layout, np.zeros(layout.size))
    found.A[:], found.L[:], found.U[:], found.initial[:] = wide.A, wide.L, wide.U, wide.initial
    found.C[:] = projection.T @ wide.C
    return found
