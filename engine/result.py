"""What a fit returns."""

from dataclasses import InitVar, dataclass
from typing import Any, ClassVar, Generic, TypeVar

from engine.data.kept import Kept
from engine.data.notice import Notice as Notice
from engine.data.series import Array
from engine.models import StateSpaceModel, TimeVariantModel
from engine.options import FitOptions
from engine.scores import Validation

ModelKind = TypeVar("ModelKind", bound=TimeVariantModel | StateSpaceModel, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Loss:
    log_likelihood: float
    nll: float  # −log_likelihood over the steps in all series
    penalty: float
    objective: float  # penalty + nll (time-variant), or penalty − log_likelihood (state-space)

    @staticmethod
    def of(log_likelihood: float, steps: float, penalty: float = 0.0, by_step: bool = False) -> "Loss":
        nll = -log_likelihood / steps
        objective = penalty + nll if by_step else penalty - log_likelihood
        return Loss(log_likelihood=log_likelihood, nll=nll, penalty=penalty, objective=objective)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One row of the table from which an `auto` option was chosen. `lambda_` is `lambda` in JSON."""

    loss: float  # by `Diagnostics.criterion`; lower is better
    chosen: bool = False
    lambda_: float | None = None
    decay: str | float | None = None
    adaptive: bool | None = None
    states: int | None = None
    block_rows: int | None = None
    algorithm: str | None = None
    feedthrough: bool | None = None
    delay: tuple[int, ...] | None = None
    drift: bool | None = None
    focus: str | None = None  # of `refine`; None where the candidate was not refined
    nonzeros: int | None = None
    one_step_fit: float | None = None  # per cent
    simulation_fit: float | None = None  # per cent
    held_out_one_step_fit: float | None = None  # likewise, by a fit to the other rows
    held_out_simulation_fit: float | None = None


@dataclass(frozen=True)
class PairChange:
    """`from_` is `from` in JSON."""

    from_: str
    to: str
    change: float  # in the data's units, measured as its change point says
    before: float  # unshrunk, by least squares on the stretch since the last change
    after: float
    p: float  # allowing for the number of pairs, but not for the choice of the step


@dataclass(frozen=True, kw_only=True)
class ChangePoint:
    step: int  # the first step that the new dynamics act on
    size: float  # Frobenius norm of the change in A and B, in the data's units
    strength: float  # the same with each column in spreads, which makes changes comparable
    measured_on: str  # "matrices": between their means on the two sides; "data", where they do not follow it
    pairs: tuple[PairChange, ...]  # those that clearly change, the strongest first
    p: float  # allowing for the search over pairs, steps and lengths
    earliest: int  # a 95% range for `step`
    latest: int
    time: str | float | None = None  # the stamp of `step`


@dataclass(frozen=True)
class LevelChange:
    variable: str
    change: float  # of its mean, in the data's units after any transform


@dataclass(frozen=True, kw_only=True)
class LevelShift:
    step: int  # the first at the new level
    variables: tuple[LevelChange, ...]  # those that clearly move, the strongest first
    p: float
    earliest: int
    latest: int
    time: str | float | None = None


@dataclass(frozen=True)
class Poles:
    real: Array
    imag: Array


@dataclass(frozen=True, kw_only=True)
class Stability:
    """How a time-variant model grows or decays. Below 1, a disturbance dies away."""

    radii: Array | None  # (K,) each matrix's spectral radius; None where left to `diagnose` for its cost
    product: float  # the spectral radius of the product of all steps' matrices, as a rate for one step


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """Checks of the one-step errors. Arrays follow `variables`, with NaN where too little is known."""

    variables: tuple[str, ...]  # those examined: an even spread of them where there are very many
    steps: int  # how many steps were examined, over all series
    sampled: bool  # true where that is only part of the data
    lags: int  # of the whiteness tests
    r_squared: Array  # the share of the variance about the model's `mean` that is predicted
    rmse: Array
    autocorrelation: Array  # (lags, variables) from lag 1
    whiteness_p: Array  # Ljung-Box; small where the errors follow a pattern in time
    skewness: Array
    excess_kurtosis: Array
    normality_p: Array  # Jarque-Bera; small where the errors are not Gaussian
    # (variables, inputs), and None without inputs:
    input_correlation: Array | None = (
        None  # the strongest between an error and an input at or before its step
    )
    input_lag: Array | None = None  # in steps, at which that is
    input_p: Array | None = None  # small where the model misses some of the input's effect


@dataclass(frozen=True, kw_only=True)
class EstimationError:
    """The distance from a true model, in the data's units."""

    of: str  # what is compared: "A" at every step, or the "poles", which no change of state basis moves
    frobenius: float
    maximum: float
    relative: float | None  # `frobenius` over the size of the truth, unless that is 0
    frobenius_by_step: Array | None = None  # time-variant: from the model's `starts[0]`
    subspace_angle: float | None = None  # state-space: the largest between the two ranges of C, in radians


@dataclass(frozen=True)
class Details:
    """The diagnostics that only one family has."""


@dataclass(frozen=True, kw_only=True)
class TimeVariantDetails(Details):
    optimality: float  # the residual of the optimality conditions, relative to λ
    lambda_max: float
    change_points: tuple[ChangePoint, ...] = ()
    level_shifts: tuple[LevelShift, ...] = ()


@dataclass(frozen=True, kw_only=True)
class EmDetails(Details):
    optimality: float | None  # the estimated distance to the optimum, in nats
    lambda_max: float
    explained_share: Array  # (d,) of the variance, by state
    agreement: float | None = None  # from 0 to 1, of the data's halves on A's couplings
    restart_objectives: Array | None = None  # where each start ended, the usual one first


@dataclass(frozen=True, kw_only=True)
class N4sidDetails(Details):
    singular_values: Array
    feedback: tuple[str, ...] = ()  # the inputs that react to the outputs


class _Detail:
    """An attribute that reads its namesake in `details`, and is None for a family that has none."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, diagnostics: "Diagnostics", owner: type) -> Any:
        return getattr(diagnostics.details, self._name, None) if diagnostics else self


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    # The field whose own fields travel beside the others, with nulls for those of the other families.
    INLINE: ClassVar[dict[str, tuple[type, ...]]] = {"details": (TimeVariantDetails, EmDetails, N4sidDetails)}
    optimality, lambda_max, change_points = _Detail(), _Detail(), _Detail()
    explained_share, singular_values, feedback = _Detail(), _Detail(), _Detail()
    agreement, restart_objectives, level_shifts = _Detail(), _Detail(), _Detail()

    # Set by the family.
    converged: bool
    stop_reason: str  # "optimal", "direct", "held_out", "max_iterations" or "stalled"
    iterations: int
    trace: Array  # the objective by iteration
    nonzeros: int  # in the penalised array: `Delta` for st-lds, else `A`
    sparsity: float  # its share of zeros
    warnings: tuple[Notice, ...] = ()
    choices: tuple[str, ...] = ()  # what was chosen, as sentences; the preparation adds its own
    free_parameters: int | None = None  # None where AIC and BIC would mean nothing
    parameter_share: Array | None = None  # (n,) parameters for each fitted value; None where noise is given
    criterion: str | None = None  # what `path` measures, in words
    path: tuple[Candidate, ...] | None = None
    details: Details | None = None
    # Set for every family alike.
    seconds: float = 0.0
    spectral_radius: float | None = None
    poles: Poles | None = None  # where one matrix acts throughout, unless left to `diagnose` for their cost
    stability: Stability | None = None
    residuals: Residuals | None = None
    validation: Validation | None = None
    held_out_factor: Array | None = None  # (n,) the part of `inflation` that the validation set
    aic: float | None = None
    bic: float | None = None
    error: EstimationError | None = None  # against a synthetic set's true model


@dataclass(frozen=True)
class Fit(Generic[ModelKind]):
    model: ModelKind
    loss: Loss
    diagnostics: Diagnostics
    options: FitOptions  # with each "auto" replaced by what was chosen
    # No field, so that it is neither stored nor exported.
    kept: InitVar[Kept | None] = None

    def __post_init__(self, kept: Kept | None) -> None:
        object.__setattr__(self, "kept", kept)
