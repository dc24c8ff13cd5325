"""The two kinds of fitted model, in the data's own units.

Both act on data with `mean` taken off the variables and `input_mean` off the inputs.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from engine.data.fitted_sums import FittedSums
from engine.data.lags import Lags, Memory
from engine.data.placement import Timeline
from engine.data.preparation import Preparation
from engine.data.series import Array, Data, Indices


@dataclass(frozen=True, kw_only=True)
class TimeVariantModel:
    """x[t+1] = intercept[k] + A[k] (x[t], x[t-1], …) + B[k] u[t] + N(0, precision⁻¹), with k in force at t.

    With a `memory`, each variable adds Σ_l memory[:, l] x[t + 1 − memory_lags[l]] from its own past.
    """

    kind: ClassVar[str] = "time-variant"
    # The fields that travel as sparse arrays.
    SPARSE: ClassVar[tuple[str, ...]] = ("A", "Delta", "B", "precision")
    # Those that are stored, but never shown or exported.
    PRIVATE: ClassVar[tuple[str, ...]] = ("sums", "latest")

    variables: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    A: Array  # (K, n, n·lags); the first n columns act on x[t]
    Delta: Array | None = None  # st-lds: (K, n, n·lags), with A[k] = Σ_s w(k − s) Delta[s]
    B: Array | None = None  # (K, n, inputs·len(input_lags)), lag by lag
    input_lags: tuple[int, ...] = (1,)  # 1 is u[t] on x[t+1], and 0 is u[t+1]
    memory: Array | None = None  # (n, len(memory_lags)), the same at every step
    memory_lags: tuple[int, ...] = ()  # ascending, and all beyond A's
    given_steps: int | None = None  # the first steps of a series, which are not predicted; by default `lags`
    precision: Array  # (n, n)
    starts: Indices  # (K,) the first step t that each matrix acts on; starts[0] is lags − 1
    mean: Array  # (T, n) when centred by step, else (n,)
    input_mean: Array | None = None  # (inputs,)
    intercept: Array  # (K, n)
    scale: Array  # (n,) the units of the fit; ones unless standardised
    spread: Array  # (n,) a cell missing from the first `lags` steps is N(mean, spread²)
    # (n,) error variance on new data over the noise variance: intervals use it, the likelihood does not.
    inflation: Array
    inflation_ahead: Array | None = None  # (H,) a further factor 1 … H steps ahead; the last one holds
    first_step: str = "given"  # "noise": each of the first `lags` steps is N(mean, precision⁻¹)
    decay: str | float | None = None  # the w of `Delta`
    parameters: str = "transition"  # "natural": `Delta` sums to precision · A
    steps: int | None = None  # T of the data that it was fitted to; past it, the last matrix is only held
    preparation: Preparation | None = None  # None for a true model, and for one stored without it
    columns: tuple[str, ...] | None = None  # the order of the fitted table, and so of an array in its place
    input_columns: tuple[str, ...] | None = None  # likewise, where the inputs came as a table of their own
    timeline: Timeline | None = None  # where the fitted record lies in time
    sample_time: float | None = None  # the step, in the time column's unit, or in seconds for dates
    latest: Array | None = None  # the last fitted rows of one record, variables then inputs, for `news`
    sums: FittedSums | None = None

    @property
    def lags(self) -> int:
        return self.A.shape[2] // self.A.shape[1]

    @property
    def layout(self) -> Lags:
        return Lags(self.lags, self.memory_lags, self.input_lags, self.given_steps or self.lags)

    @property
    def own_weights(self) -> Array:
        """`memory`, with no columns where there is none."""
        return np.empty((len(self.variables), 0)) if self.memory is None else self.memory

    @property
    def own_memory(self) -> Memory:
        return Memory.of(self.memory_lags, self.own_weights)

    def in_force(self, steps: Indices) -> Indices:
        """The index k of the matrix that acts on each step. The last one holds for ever."""
        return np.maximum(np.searchsorted(self.starts, steps, side="right") - 1, 0)


@dataclass(frozen=True)
class LatentPenalty:
    """What an `em` model minimised beside its likelihood. `lambda_` is `lambda` in JSON."""

    lambda_: float
    lambda_c: float
    priors: bool


@dataclass(frozen=True)
class Experiment:
    """The fitted rows, or a sample of them, from which bounds on the parameters are worked out on request."""

    u: Array  # (rows, inputs) as they reach the plant, after any dead time
    y: Array | None  # (rows, p) less `mean`. None where a draw from the model serves as well.
    lengths: Indices
    share: float  # of the fitted rows


@dataclass(frozen=True, kw_only=True)
class StateSpaceModel:
    """x[t+1] = intercept + A x[t] + B u[t] + w,  y[t] = C x[t] + D u[t] + v,  cov(w, v) = [[Q, S], [Sᵀ, R]]."""

    kind: ClassVar[str] = "state-space"
    SPARSE: ClassVar[tuple[str, ...]] = ("A", "R")
    PRIVATE: ClassVar[tuple[str, ...]] = ("latest", "experiment")

    variables: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    A: Array  # (d, d)
    B: Array | None = None  # (d, inputs)
    C: Array  # (p, d)
    loadings: Array | None = None  # em: (p, d) C for states whose variance over the fitted data is 1
    D: Array | None = None  # (p, inputs)
    Q: Array  # (d, d)
    R: Array | sparse.dia_array  # (p, p); sparse where it is diagonal by design, as p may be huge
    S: Array | None = None  # (d, p)
    K: Array | None = None  # (d, p) the steady predictor's gain
    mean: Array  # (T, p) when centred by step, else (p,)
    input_mean: Array | None = None  # (inputs,)
    intercept: Array | None = None  # (d,)
    scale: Array  # (p,) the units of the fit; ones unless standardised
    initial_state: Array  # (d,) the mean of the state at step 0
    initial_covariance: Array  # (d, d) how far the first state of any series may lie from it
    pi0: Array | None = None  # (d,) for information: A⁺ initial_state
    penalty: LatentPenalty | None = None
    delay: Indices | None = (
        None  # (inputs,) dead times in steps. The last sum(delay) states hold past inputs.
    )
    drifting: int = 0  # how many states, just before those, are random walks that no input moves
    experiment: Experiment | None = None
    # (p,) error variance on new data over the model's own: intervals use it, the likelihood does not.
    inflation: Array
    inflation_ahead: Array | None = None  # (H,) a further factor 1 … H steps ahead; the last one holds
    preparation: Preparation | None = None  # None for a true model, and for one stored without it
    columns: tuple[str, ...] | None = None  # the order of the fitted table, and so of an array in its place
    input_columns: tuple[str, ...] | None = None  # likewise, where the inputs came as a table of their own
    timeline: Timeline | None = None  # where the fitted record lies in time
    sample_time: float | None = None  # the step, in the time column's unit, or in seconds for dates
    latest: Array | None = None  # the last fitted rows of one record, variables then inputs, for `news`


Model = TimeVariantModel | StateSpaceModel


def mean_at(mean: Array, steps: Indices) -> Array:
    """A model's `mean` at the given steps, to broadcast against (steps, n). Past either end, its mean holds."""
    return mean if mean.ndim == 1 else mean[np.clip(steps, 0, len(mean) - 1)]


def latest_rows(data: Data, model: Model) -> Array | None:
    """For `model.latest`: as far back as a statistical office usually revises, where there is one record."""
    if len(data.lengths) > 1 or model.timeline is None:
        return None
    end, rows = model.timeline.steps, min(256, (1 << 17) // len(data.variables))
    kept = slice(max(end - max(rows, 4), 0), end)
    return np.hstack([data.y[kept], data.u[kept]])


def state_names(model: Model) -> tuple[str, ...]:
    """Names for the rows of A."""
    if isinstance(model, TimeVariantModel):
        return model.variables
    return tuple(f"state{index + 1}" for index in range(len(model.A)))


def dense_noise(model: StateSpaceModel) -> tuple[Array, Array]:
    """R (p, p) and S (d, p) as plain arrays. Not for a model of very many channels."""
    R = model.R if isinstance(model.R, np.ndarray) else model.R.toarray()
    return R, np.zeros(model.C.T.shape) if model.S is None else model.S
