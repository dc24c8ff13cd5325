"""The unknowns of the latent model, and the penalty on them.

While it iterates, EM lets the state noise be Q = L Lᵀ, with L triangular. Scaling the states then changes the
small L and leaves the large C alone, and a state with little noise of its own is no extreme of the parameters.
The model that is reported, and penalised, has the state (L U)⁻¹x, for which Q = I. The rotation U matters only
to the l1 penalty.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.data.series import Array


@dataclass(frozen=True)
class Layout:
    channels: int
    states: int
    inputs: int

    @property
    def size(self) -> int:
        return (self.channels + self.states) * (self.states + self.inputs + 1) + 2 * self.states**2


class Parameters:
    """Named views of one flat vector, so that a step or a gradient is a vector too. Units are the panel's."""

    def __init__(self, layout: Layout, vector: Array | None = None):
        p, d = layout.channels, layout.states
        self.layout = layout
        self.vector = np.empty(layout.size) if vector is None else vector
        self.log_noise = self.vector[:p]  # log diag R
        self.initial = self.vector[p : p + d]  # the mean of the first state
        squares = self.vector[p + d : p + d + 3 * d * d].reshape(3, d, d)
        self.A, self.L, self.U = squares[0], squares[1], squares[2]
        rest = self.vector[p + d + 3 * d * d :]
        self.B = rest[: d * layout.inputs].reshape(d, layout.inputs)
        self.loadings = rest[d * layout.inputs :].reshape(p, d + layout.inputs)
        self.C, self.D = self.loadings[:, :d], self.loadings[:, d:]

    @cached_property
    def L_inverse(self) -> Array:
        return np.linalg.inv(self.L)

    @cached_property
    def frame(self) -> Array:
        """From the reported state to x."""
        return self.L @ self.U

    @cached_property
    def frame_inverse(self) -> Array:
        return self.U.T @ self.L_inverse

    @cached_property
    def reported_A(self) -> Array:
        """The lasso sets this itself, so that its zeros are exact."""
        return self.frame_inverse @ self.A @ self.frame

    @property
    def nonzeros(self) -> int:
        return int(np.count_nonzero(self.reported_A))

    @property
    def free_in_A(self) -> int:
        """A rotation of the states can make d(d − 1)/2 entries zero at no cost, so those never count."""
        return min(self.nonzeros, self.layout.states * (self.layout.states + 1) // 2)


@dataclass(frozen=True)
class Penalty:
    l1: float  # λ₁
    ridge: Array | None  # (p,) λ₂ in the panel's units; None where it is 0
    log_floor: Array  # (p,) the least `log_noise`, without which the likelihood may have no maximum
    # The priors, as made-up observations: this share of a series that starts at 0, and one more squared error.
    first_state: float = 0.0
    squares: Array | float = 0.0  # (p,)

    def of(self, parameters: Parameters) -> float:
        value = self.l1 * np.abs(parameters.reported_A).sum() if self.l1 else 0.0
        if self.ridge is not None:
            C = parameters.C @ parameters.L
            value += self.ridge @ np.einsum("ij,ij->i", C, C)
        if self.first_state:
            first = parameters.L_inverse @ parameters.initial
            value += (
                self.first_state * first @ first + np.sum(self.squares / np.exp(parameters.log_noise))
            ) / 2
        return float(value)

    def ridge_form(self, C: Array) -> Array | None:
        """K, for which the ridge term is tr(Lᵀ K L)."""
        return None if self.ridge is None else C.T @ (self.ridge[:, None] * C)
