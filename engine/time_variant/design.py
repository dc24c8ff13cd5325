"""The shape of a time-variant fit: which steps share a matrix, and which intercepts there are."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps
from engine.data.weights import Weights
from engine.errors import InputError
from engine.prepare.prepared import center_for, series_count
from engine.prepare.scaling import FEW_SERIES
from engine.time_variant.options import TimeVariantOptions

# An automatic window gives at most this many matrices.
_MOST_WINDOWS = 50
# Noise is estimated together with A while least squares would use at most this share of the transitions.
_JOINT_SHARE = 0.75


@dataclass(frozen=True)
class Design:
    lags: int
    window: int
    center: str
    first_is_noise: bool
    width: int  # m: the lagged variables, then the inputs
    edges: Indices  # (K + 1,) matrix k acts on steps edges[k] … edges[k + 1] − 1
    counts: Array  # (K,) usable transitions, by weight
    observed: Array  # (n,) usable transitions that end in an observed cell

    @property
    def starts(self) -> Indices:
        return self.edges[:-1]

    @property
    def shared_intercept(self) -> bool:
        return self.center == "global" and len(self.counts) > 1

    @property
    def own_intercept(self) -> np.ndarray:
        """(K,) A matrix with few transitions gets none: it would only reproduce their noise."""
        if self.center == "none" or self.shared_intercept:
            return np.zeros(len(self.counts), dtype=bool)
        return self.counts >= np.clip(self.counts.max(), 2, FEW_SERIES)

    @property
    def intercepts(self) -> int:
        return 1 if self.shared_intercept else int(self.own_intercept.sum())

    @property
    def needed(self) -> int:
        """Transitions that each matrix needs to be determined without a penalty."""
        return self.width + (self.center != "none")

    @property
    def needs_penalty(self) -> bool:
        return bool(self.counts.min() < self.needed)

    @property
    def scarce(self) -> bool:
        """Whether A could come so close to the data that its own residuals would say little of the noise."""
        return bool(np.minimum(self.counts, self.needed).sum() > _JOINT_SHARE * self.observed.min())


def plan(data: Data, options: TimeVariantOptions, weights: Weights | None = None) -> Design:
    """Settle `window`, or raise InputError where the data are too few for it."""
    lags, many = options.lags, options.follows_steps(series_count(data, weights))
    if data.steps <= lags:
        raise InputError(
            f"`lags` is {lags}, so a series needs at least {lags + 1} steps, but the longest has {data.steps}. "
            "Lower `lags`, or check how the file was read."
        )
    per_step, observed = _usable_transitions(data, lags, weights)
    center = center_for(data, options, weights)
    width = len(data.variables) * lags + len(data.inputs)

    def with_window(window: int) -> Design:
        # A remainder under half a window joins the last whole one.
        count = max(1, (2 * len(per_step) + window) // (2 * window))
        edges = np.append(np.arange(count) * window, len(per_step))
        counts = np.add.reduceat(per_step, edges[:-1])
        noise = options.first_step == "noise"
        return Design(lags, window, center, noise, width, edges + lags - 1, counts, observed)

    if options.window == "auto":
        # Changes borrow strength from their neighbours, so st-lds needs fewer transitions for each matrix.
        wanted = (2 if options.method == "st-lds" else 5) * (width + 1) * len(per_step) / per_step.sum()
        window = 1 if many else int(np.ceil(max(wanted, len(per_step) / _MOST_WINDOWS)))
        design = with_window(min(window, len(per_step)))
        while not many and options.unpenalised and len(design.counts) > 1 and design.needs_penalty:
            design = with_window(min(design.window * 5 // 4 + 1, len(per_step)))
    else:
        design = with_window(len(per_step) if options.window == "all" else min(options.window, len(per_step)))
    if options.unpenalised and design.needs_penalty:
        raise InputError(_too_few_message(design, data))
    return design


def _usable_transitions(data: Data, lags: int, weights: Weights | None) -> tuple[Array, Array]:
    """Their number from each step, and their number that end in an observed cell."""
    per_step = np.cumsum(np.bincount(data.lengths)[::-1])[::-1][lags + 1 :].astype(np.float64)
    if not (weights or data.missing_y.any() or data.missing_u.any()):
        return per_step, np.full(len(data.variables), per_step.sum())
    steps = row_steps(data.lengths)
    ends = (steps >= lags) & ~np.roll(np.isnan(data.u).any(axis=1), 1)
    counted = ends * (1.0 if weights is None else weights.rows)
    observed = np.einsum("t,ti->i", counted, ~np.isnan(data.y))
    if not observed.all():
        raise InputError(
            f"Column {data.variables[observed.argmin()]!r} has no value that follows {lags} earlier step(s) and "
            "a complete row of inputs, so nothing can predict it. Leave it out of `variables`."
        )
    return np.bincount(steps, counted)[lags:].astype(np.float64), observed


def _too_few_message(design: Design, data: Data) -> str:
    k = int(np.argmax(design.counts < design.needed))
    unit = "series" if design.window == 1 else "transitions"
    wider = "fewer `variables` or `lags`" if len(design.counts) == 1 else 'a wider `window` (or "all")'
    return (
        f"A fit with no penalty needs at least {design.needed} {unit} for each matrix ({len(data.variables)} "
        f"variables, {design.lags} lag(s), {len(data.inputs)} inputs), but the one from step {design.starts[k]} "
        f"has {design.counts[k]:.15g}. Use a penalty (`l1-lds` or `st-lds` with `lambda` above 0), or {wider}."
    )
