"""Granger's test: whether the past of some columns helps to predict others, given the past of the rest.

It is least squares with no penalty, whatever the fit's. With no data given, it runs on the sums that a
time-variant model keeps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from engine.analysis.applied import Applied, apply
from engine.analysis.arguments import Fitted, ensure_room, model_of, positions, whole
from engine.analysis.coefficients import Coefficients, inverse_root
from engine.analysis.records import Granger
from engine.data.lags import Lags
from engine.data.series import Array, Indices, listed, row_steps
from engine.errors import InputError
from engine.models import Model, TimeVariantModel, mean_at
from engine.prepare.filters import spacings
from engine.result import Notice

# Filled cells count as observed in the sums. Up to this share of them, that moves no verdict.
_FILLED = 0.02
_MOST_LAGS, _ROWS_FOR_A_REGRESSOR = 12, 3
_SPARE_ROWS = 5
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True)
class _Question:
    """Inputs are numbered after the variables."""

    sources: Indices
    targets: Indices
    controls: Indices | None

    def columns(self, model: Model, layout: Lags, lags: int) -> tuple[Indices, np.ndarray]:
        """Those of [A | B] that enter, and whether each is tested."""
        source, lag = layout.columns(len(model.variables), len(model.inputs))
        used = (lag <= lags) | (source >= len(model.variables))
        if self.controls is not None:
            used &= np.isin(source, np.concatenate([self.sources, self.targets, self.controls]))
        return np.flatnonzero(used), np.isin(source[used], self.sources)


@dataclass(frozen=True)
class _Regression:
    moments: Array  # of (regressors, 1, targets)
    tested: np.ndarray  # (regressors,)
    lags: int
    means: int = 1  # that were taken off, and so cost a degree of freedom each


@np.errstate(all="ignore")
def granger(
    fit: Fitted,
    x: Any = None,
    u: Any = None,
    *,
    from_: Sequence[str],
    to: Sequence[str],
    controls: Sequence[str] | None = None,
    lags: int | None = None,
    step: int | None = None,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Granger:
    """Test that no lag of `from_` enters the equation of any of `to`, over all steps or in the regime of `step`.

    A time-variant fit needs no data, unless many of its cells were missing or `lags` exceeds its own.
    """
    model = model_of(fit)
    question = _question(model, from_, to, controls)
    lags = None if lags is None else whole("lags", lags, 1, 10_000)
    step = None if step is None else whole("step", step, 0)
    notices: list[Notice] = []
    if x is None:
        regression = _from_sums(model, question, lags, step)
    else:
        regression = _from_rows(apply(fit, x, u, origin), question, lags, step, notices, memory_limit)
    statistic, df, freedom = _wald(regression, len(question.targets))
    names = (*model.variables, *model.inputs)
    return Granger(
        from_=tuple(names[index] for index in question.sources),
        to=tuple(names[index] for index in question.targets),
        statistic=statistic,
        df=df * len(question.targets),
        p=_trace_p(statistic / freedom, df, len(question.targets), freedom),
        asymptotic_p=float(special.chdtrc(df * len(question.targets), statistic)),
        lags=regression.lags,
        rows=round(regression.moments[len(regression.tested), len(regression.tested)]),
        residual_df=round(freedom),
        warnings=tuple(notices),
    )


def _question(
    model: Model, from_: Sequence[str], to: Sequence[str], controls: Sequence[str] | None
) -> _Question:
    names = (*model.variables, *model.inputs)
    sources, targets = positions("from", from_ or [], names), positions("to", to or [], model.variables)
    if len(both := np.intersect1d(sources, targets)):
        raise InputError(
            f"{listed([names[index] for index in both])} is in both `from` and `to`. Keep it in one."
        )
    kept = None if controls is None else positions("controls", controls, names) if controls else sources[:0]
    return _Question(sources, targets, kept)


def _from_sums(model: Model, question: _Question, lags: int | None, step: int | None) -> _Regression:
    if not isinstance(model, TimeVariantModel) or (sums := model.sums) is None:
        raise InputError("This model keeps no sums of its rows. Give the data too.")
    if sums.observed.min() < (1 - _FILLED) * sums.rows:
        raise InputError(
            "Many of the fitted cells were missing, and only observed ones count. Give the data too."
        )
    if (lags := lags or model.lags) > model.lags:
        raise InputError(f"`lags` is above the model's {model.lags}. Give the data too.")
    coefficients, (columns, tested) = Coefficients(model, sums), question.columns(model, model.layout, lags)
    moments = (
        sums.moments.sum(axis=0)
        if step is None
        else coefficients.moments_of(int(coefficients.regimes[model.in_force(np.array(step))]))
    )
    kept = np.concatenate([columns, [sums.width], sums.width + 1 + question.targets])
    (first, end), lead = _span(model, step), model.preparation.lead if model.preparation else 0
    steps = min(end, (model.steps or 0) - 1) - max(first, int(model.starts[0]) + lead)
    return _Regression(moments[np.ix_(kept, kept)], tested, lags, steps if model.mean.ndim == 2 else 1)


def _span(model: Model, step: int | None) -> tuple[int, int]:
    """The steps on which the matrix that is in force at `step` acts."""
    if step is None or not isinstance(model, TimeVariantModel):
        return -(2**62), 2**62
    same = (model.A[k := int(model.in_force(np.array(step)))] == model.A).all(axis=(1, 2))
    before, after = np.flatnonzero(~same[:k]), k + np.flatnonzero(~same[k:])
    return (
        int(model.starts[before[-1] + 1]) if len(before) else -(2**62),
        int(model.starts[after[0]]) if len(after) else 2**62,
    )


def _from_rows(
    applied: Applied,
    question: _Question,
    lags: int | None,
    step: int | None,
    notices: list[Notice],
    limit: int | None,
) -> _Regression:
    """Over the rows that are complete in all that enters."""
    model, data = applied.inner
    steps, n = row_steps(data.lengths), len(model.variables)
    y, u = data.y - mean_at(model.mean, steps), data.u - (0 if model.input_mean is None else model.input_mean)
    held = _latest_known(y, spacings(data), steps)
    own = model.own_weights[question.targets] if isinstance(model, TimeVariantModel) else None
    layout = model.layout if isinstance(model, TimeVariantModel) else Lags(0, given=0)
    if question.controls is None:
        patchy = np.append(np.isnan(held).sum(axis=0), data.missing_u) > len(y) / 2
        patchy[question.sources] = patchy[question.targets] = False
        if patchy.any():
            question = replace(question, controls=np.flatnonzero(~patchy))
            names = listed([(*model.variables, *model.inputs)[index] for index in np.flatnonzero(patchy)])
            notices.append(
                Notice("controls_left_out", f"{names} is mostly blank, and was not controlled for.")
            )
    first, end = (each - applied.origin - applied.lead for each in _span(applied.fitted, step))

    def regression(order: int) -> _Regression:
        asked = replace(layout, coupled=order, given=max(order, layout.given))
        columns, tested = question.columns(model, asked, order)
        width = len(columns) + 1 + len(question.targets)
        ensure_room(6 * width**2 + 4 * _BLOCK_CELLS, 0, limit, "Lower `lags`, or name fewer `controls`.")
        rows = np.flatnonzero((steps >= asked.given) & (steps > first) & (steps <= end))
        moments, met = np.zeros((width, width)), np.zeros(data.steps, dtype=bool)
        for block in np.array_split(rows, 1 + len(rows) * n * (order + len(asked.own)) // _BLOCK_CELLS):
            z, past = asked.regressors(held, u, block, steps[block])
            targets = y[block][:, question.targets]
            if own is not None and own.size:
                targets = targets - np.where(own.T != 0, past[:, :, question.targets] * own.T, 0).sum(axis=1)
            v = np.hstack([z[:, columns], np.ones((len(block), 1)), targets])
            complete = ~np.isnan(v).any(axis=1)
            moments += v[complete].T @ v[complete]
            met[steps[block][complete]] = True
        return _Regression(moments, tested, order, int(met.sum()) if model.mean.ndim == 2 else 1)

    if lags or layout.coupled:
        return regression(lags or layout.coupled)
    # Latent states imply no number of lags. Too few would bias the test, so AIC chooses, under the hypothesis.
    per_lag = len((shortest := regression(1)).tested)
    rows = int(shortest.moments[per_lag, per_lag])
    most = int(np.clip(min(rows // (_ROWS_FOR_A_REGRESSOR * per_lag), data.steps // 3), 1, _MOST_LAGS))
    longest = regression(most)
    lag = Lags(most).columns(n, len(model.inputs))[1][question.columns(model, Lags(most), most)[0]]
    scores = [_aic(longest, (lag <= order) & ~longest.tested) for order in range(1, most + 1)]
    return regression(1 + int(np.argmin(scores)))


def _latest_known(y: Array, spacing: Indices, steps: Indices) -> Array:
    """As a regressor, a quarterly value stands until the next is due."""
    held = y.copy() if spacing.max() > 1 else y
    for column in np.flatnonzero(spacing > 1):
        seen = np.flatnonzero(~np.isnan(y[:, column]))
        for lag in range(1, spacing[column]):
            rows = seen[seen + lag < len(y)]
            rows = rows[steps[rows + lag] == steps[rows] + lag]
            held[rows + lag, column] = y[rows, column]
    return held


def _residual_products(regression: _Regression, used: np.ndarray) -> tuple[Array, int]:
    """Of the targets on the `used` regressors and a constant, and the rank of those."""
    kept, split = np.flatnonzero(np.append(used, True)), len(used) + 1
    root = inverse_root(regression.moments[np.ix_(kept, kept)])
    explained = regression.moments[split:, kept] @ root
    return regression.moments[split:, split:] - explained @ explained.T, root.shape[1]


def _aic(regression: _Regression, used: np.ndarray) -> float:
    (products, rank), rows = _residual_products(regression, used), regression.moments[len(used), len(used)]
    score = rows * np.linalg.slogdet(products)[1] + 2 * rank * len(products)
    return float(score) if rows > rank + _SPARE_ROWS else np.inf


def _wald(regression: _Regression, targets: int) -> tuple[float, int, float]:
    """The statistic, the restrictions on each equation, and the residuals' degrees of freedom."""
    tested = regression.tested
    rows, needed = regression.moments[len(tested), len(tested)], len(tested) + regression.means + targets
    if rows < needed + _SPARE_ROWS:
        raise InputError(
            f"Too few rows for this test: {rows:,.0f} are complete, and {len(tested):,} regressors need at least "
            f"{needed + _SPARE_ROWS:,}. Lower `lags`, name fewer `controls`, or give more data."
        )
    errors, rank = _residual_products(regression, np.ones_like(tested))
    without, lower_rank = _residual_products(regression, ~tested)
    if rank == lower_rank:
        raise InputError(
            "The columns in `from` are constant, or follow from the others. Name fewer `controls`."
        )
    size = np.sqrt(regression.moments.diagonal()[-targets:])
    if not np.linalg.eigvalsh(np.nan_to_num(errors / np.outer(size, size)))[0] > 1e-13:
        raise InputError("A column in `to` is predicted exactly, so there is no error to test against.")
    freedom = rows - rank - (regression.means - 1)
    trace = np.trace(np.linalg.solve(errors, without - errors))
    return float(freedom * max(trace, 0)), rank - lower_rank, float(freedom)


def _trace_p(trace: float, df: int, targets: int, freedom: float) -> float:
    """Of the Lawley-Hotelling trace, by McKeon's F. It is exact for one target, and for one restriction on each."""
    a, spare = targets * df, freedom - targets
    b = 4 + (a + 2) / ((freedom + df - targets - 1) * (freedom - 1) / ((spare - 3) * spare) - 1)
    return float(special.fdtrc(a, b, trace * b * (spare - 1) / (a * (b - 2))))
