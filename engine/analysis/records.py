"""What the analyses return. Nothing here loads a kernel, so a server can describe its replies cheaply."""

from dataclasses import dataclass

from engine.data.series import Array, Indices
from engine.data.time import Times
from engine.result import Notice, Poles, Residuals, Stability
from engine.scores import Accuracy, AccuracyAhead, Baselines


@dataclass(frozen=True, kw_only=True)
class Forecast:
    variables: tuple[str, ...]
    origin: int  # the step of the fitted record at which the data begin; other steps count from there
    starts: Indices  # (N,) the first step that is forecast in each series
    times: Times | None  # (N, horizon); None if the data have no stamps
    level: float
    mean: Array  # (N, horizon, n)
    lower: Array
    upper: Array
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One series beside its one-step predictions, which are NaN in its first steps."""

    variables: tuple[str, ...]
    origin: int
    steps: Indices
    times: Times | None  # (1, steps)
    level: float
    values: Array  # (steps, variables)
    mean: Array
    lower: Array
    upper: Array
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class Score:
    variables: tuple[str, ...]
    origin: int
    log_likelihood: float
    skipped_steps: int  # at the start of each series, which come before `start` or go to finding its state
    one_step: Accuracy
    k_step: tuple[AccuracyAhead, ...]
    simulation: Accuracy  # a free run, from the first state and the inputs alone
    baselines: Baselines
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class Smoothed:
    """Arrays are (N, T, …), with NaN after each series' end. A time-variant model has no latent states."""

    variables: tuple[str, ...]
    origin: int
    lengths: Indices  # (N,)
    steps: Indices  # those along the second axis: all, unless `max_steps` thinned them
    times: Times | None  # (N, T)
    values: Array  # the data, with each missing cell at its mean
    variances: Array  # 0 where a cell is not missing
    states: Array | None
    state_variances: Array | None
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class Simulation:
    variables: tuple[str, ...]
    values: Array  # (series, steps, n)
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class ImpulseResponse:
    variables: tuple[str, ...]
    sources: tuple[str, ...]
    start: int
    # (horizon + 1, n, sources): the change at step start + h, from 1 more in a source at start
    response: Array
    ordering: tuple[str, ...] | None  # of orthogonal shocks
    level: float | None
    lower: Array | None
    upper: Array | None
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class VarianceDecomposition:
    variables: tuple[str, ...]
    shocks: tuple[str, ...]
    ordering: tuple[str, ...]
    start: int  # the first step that is forecast
    shares: Array  # (horizon, n, shocks), 1 … horizon steps ahead; those of a variable add up to 1
    variance: Array  # (horizon, n) of the forecast's error
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class Granger:
    """`from_` is `from` in JSON."""

    from_: tuple[str, ...]
    to: tuple[str, ...]
    statistic: float  # Wald's; over `df`, it is F
    df: int  # the coefficients that are tested
    p: float  # allowing for the number of rows
    asymptotic_p: float  # from χ²
    lags: int
    rows: int
    residual_df: int
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class NowcastItem:
    variable: str
    step: int
    time: str | float | None
    mean: float
    lower: float
    upper: float


@dataclass(frozen=True, kw_only=True)
class Nowcast:
    origin: int
    level: float
    items: tuple[NowcastItem, ...]
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class NewsItem:
    """One cell. Where very many were revised, it is a column from `step` on, with an `impact` alone."""

    variable: str
    step: int
    time: str | float | None
    kind: str  # "release" of a cell that was blank, "revision" of one that was not, or "input"
    value: float | None
    expected: float | None  # by the model, once the revisions are known; or the value that was revised
    surprise: float | None  # `value` less `expected`
    impact: float


@dataclass(frozen=True, kw_only=True)
class News:
    variable: str
    origin: int
    step: int
    time: str | float | None
    before: float
    after: float
    items: tuple[NewsItem, ...]  # the largest impact first; the impacts add up to `after` less `before`
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Portmanteau:
    """The joint test that no variable's error foretells any other's, adjusted for a small sample."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    origin: int
    residuals: Residuals
    portmanteau: Portmanteau | None
    spectral_radius: float
    poles: Poles | None
    stability: Stability | None
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Coupling:
    """`from_` is `from` in JSON."""

    step: int | None  # the first that the weight acts on; None for a state-space model
    from_: str
    to: str
    weight: float  # the entry of A, in the data's units
    lag: int  # how many steps the effect takes
    strength: float  # |weight| in the units of the fit, which make pairs comparable
    time: str | float | None = None  # the stamp of `step`


@dataclass(frozen=True)
class Couplings:
    items: tuple[Coupling, ...]  # the strongest first


@dataclass(frozen=True, kw_only=True)
class NaturalParameters:
    """A time-variant model as an exponential family. For the centred x = x[t+1] and its regressors r,

    log p(x | r) = ⟨quadratic, x xᵀ⟩ + ⟨cross[k], x rᵀ⟩ + ⟨past[k], r rᵀ⟩ − log_partition.

    r is (x[t], x[t-1], …, u[t], 1), and W[k] = (A[k], any memory as diagonal blocks, B[k], intercept[k]) acts on it.
    """

    variables: tuple[str, ...]
    inputs: tuple[str, ...]
    quadratic: Array  # (n, n) −½ precision
    cross: Array  # (K, n, regressors) precision · W
    past: Array  # (K, regressors, regressors) −½ Wᵀ · precision · W
    log_partition: float  # of one step
    starts: Indices
    mean: Array
    input_mean: Array | None
    first_step: str  # "noise": each of the first `lags` steps has the density above, with r = 0
    lags: tuple[int, ...] = (1,)  # of the variables in r, block by block
    input_lags: tuple[int, ...] = (1,)  # likewise
