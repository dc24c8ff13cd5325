"""One request: the data as a panel, and the way back from the panel's units to the data's."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from engine.em.options import EmOptions
from engine.em.panel import Panel, prepare
from engine.em.parameters import Parameters, Penalty
from engine.models import StateSpaceModel
from engine.scaling import Scaling, measure_data
from engine.series import Array, Data


@dataclass(frozen=True)
class Problem:
    data: Data
    options: EmOptions  # with `center` settled
    y: Scaling
    u: Scaling
    panel: Panel

    @classmethod
    def of(cls, data: Data, options: EmOptions) -> "Problem":
        if options.center == "auto":
            options = options.model_copy(update={"center": "global"})
        y, u = measure_data(data, options.center, options.standardize)
        return cls(data, options, y, u, prepare(data, y, u))

    @property
    def unit_cost(self) -> float:
        """The objective in the data's units, less that in the panel's."""
        return float(self.panel.schedule.counts @ np.log(self.y.spread))

    def penalty(self, l1: float) -> Penalty:
        ridge = self.options.lambda_c
        return Penalty(l1, ridge * (self.y.spread / self.y.scale) ** 2 if ridge else None)

    def model(self, found: Parameters, inflation: Array) -> StateSpaceModel:
        """The model with Q = I. Its states are ordered by the norm of C's columns in the units of the fit."""
        spread, identity = self.y.spread, np.eye(found.layout.states)
        C = found.C @ found.L
        C *= (spread / self.y.scale)[:, None]
        turn = _canonical_order(C)
        C = C @ turn
        C *= self.y.scale[:, None]
        A, to_state = turn.T @ found.reported_A @ turn + 0.0, turn.T @ found.L_inverse
        initial, driven = to_state @ found.initial, bool(self.data.inputs)
        return StateSpaceModel(
            variables=self.data.variables,
            inputs=self.data.inputs,
            A=A,
            B=to_state @ found.B @ self.panel.mixing.T if driven else None,
            C=C,
            D=spread[:, None] * (found.D @ self.panel.mixing.T) if driven else None,
            Q=identity,
            R=sparse.diags_array(np.exp(found.log_noise) * spread**2),
            mean=self.y.mean,
            input_mean=self.u.mean if driven else None,
            scale=self.y.scale,
            initial_state=initial,
            initial_covariance=identity,
            pi0=np.linalg.lstsq(A, initial)[0],
            inflation=inflation,
        )


def _canonical_order(C: Array) -> Array:
    """The signed permutation that puts C's longest column first, and makes each one's largest entry positive."""
    signs = np.where(C.max(axis=0) < -C.min(axis=0), -1.0, 1.0)
    return np.diag(signs)[:, np.argsort(-np.einsum("ij,ij->j", C, C), kind="stable")]
