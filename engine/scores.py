"""How well some rows were predicted: the records that a score, a validation and a backtest share."""

from dataclasses import dataclass

from engine.data.series import Array, Indices


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """Each array is (n,), over the cells that are not missing, and NaN where there are none."""

    rmse: Array
    fit_percent: Array  # 100 (1 − ‖y − ŷ‖ / ‖y − mean y‖)
    coverage: Array  # the share of cells inside their 90% interval
    cells: Indices


@dataclass(frozen=True, kw_only=True)
class AccuracyAhead(Accuracy):
    horizon: int


@dataclass(frozen=True)
class Baselines:
    """On the cells of `one_step`. Their intervals are Gaussian, with their own `rmse` for a spread."""

    mean: Accuracy  # the model's `mean`
    last_value: Accuracy  # the latest value that is not missing
    own_ar: Accuracy  # each variable's own autoregression


@dataclass(frozen=True, kw_only=True)
class Validation:
    """A score on rows that the scored model was not fitted to."""

    rows: int
    held_out: str  # which rows, in words
    one_step: Accuracy
    k_step: tuple[AccuracyAhead, ...]
    simulation: Accuracy
    baselines: Baselines
    best_baseline: str
    relative_error: float  # one-step RMSE over that baseline's, as a geometric mean over the variables
    steps: int | None = None  # of the data when they were split; an update may keep an earlier validation
