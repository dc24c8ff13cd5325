"""What the studies return. Nothing here loads a kernel."""

from dataclasses import dataclass

from engine.analysis.links import Link
from engine.data.series import Array, Indices
from engine.data.time import Times
from engine.result import Notice


@dataclass(frozen=True, kw_only=True)
class Errors:
    """Each array is (horizon, n), over all origins and series, and NaN where no cell could be scored."""

    rmse: Array
    mae: Array
    bias: Array  # the mean of the forecast less the actual value


@dataclass(frozen=True, kw_only=True)
class BaselineErrors:
    """On the model's cells, each fitted to the model's rows."""

    mean: Errors
    last_value: Errors
    own_ar: Errors


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    """Each array is (origins, N, horizon, n), and NaN for a series that ends before the origin."""

    times: Times | None  # (origins, N, horizon)
    mean: Array
    lower: Array
    upper: Array
    actual: Array  # NaN where missing


@dataclass(frozen=True, kw_only=True)
class Scores(Errors):
    horizons: Indices  # 1 … horizon; in a nowcast they rise to 0, which is the last row before the origin
    coverage: Array  # (horizon, n) the share of cells inside their interval
    cells: Indices  # (horizon, n)
    baselines: BaselineErrors
    forecasts: Forecasts


@dataclass(frozen=True, kw_only=True)
class Backtest(Scores):
    variables: tuple[str, ...]
    origins: Indices  # the first step of each forecast
    times: Times | None  # (N, origins) their stamps
    fitted_steps: Indices  # (origins,) how many steps the model of each was fitted to
    level: float
    delays: Indices  # (n,) the steps before each origin that were hidden
    nowcast: Scores | None  # of those cells; None if there are none
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Resampled:
    """`from_` is `from` in JSON."""

    from_: str
    to: str
    lag: int
    weight: float  # the fit's own, so shrunk as it is
    lower: float
    upper: float
    frequency: float  # the share of refits in which it is not zero
    stability: float  # the share in which it has its commoner sign


@dataclass(frozen=True, kw_only=True)
class Bootstrap:
    items: tuple[Resampled, ...]  # the most stable first
    draws: int
    level: float
    sample: str  # what was reweighted, in words
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Group:
    name: str
    units: int


@dataclass(frozen=True, kw_only=True)
class Difference(Link):
    """Its `weight` is that in `group` less that in the reference group."""

    group: str
    group_weight: float
    reference_weight: float


@dataclass(frozen=True, kw_only=True)
class Contrast:
    by: str
    unit: str | None
    groups: tuple[Group, ...]  # the reference first
    p: float  # of no difference in any weight
    items: tuple[Difference, ...]  # the strongest first
    tested: int
    fdr: float
    level: float
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class Weights:
    """With the columns of the fit's own A and B."""

    A: Array
    B: Array | None


@dataclass(frozen=True, kw_only=True)
class Each(Weights):
    """A is (units, n, n·lags), and acts about each unit's own level."""

    variables: tuple[str, ...]
    inputs: tuple[str, ...]
    unit: str | None
    units: tuple[str, ...]
    rows: Indices  # (units,) transitions
    mean: Array  # (units, n) in the data's units
    error: Weights  # the posterior standard deviation of each unit's weights
    pooled: Weights  # (n, …) their mean over units, which they are drawn towards
    spread: Weights  # (n, …) the standard deviation of the true weights over units
    warnings: tuple[Notice, ...]
