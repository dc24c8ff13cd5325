"""What the studies return. Nothing here loads a kernel."""

from dataclasses import dataclass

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
