"""The shape of a time-variant fit: which steps share a matrix, and which intercepts there are."""

from dataclasses import dataclass, replace

import numpy as np

from engine.data.lags import Lags
from engine.data.series import Array, Data, Indices, listed, row_steps
from engine.data.weights import Weights
from engine.errors import InputError
from engine.prepare.prepared import center_for, series_count
from engine.prepare.scaling import FEW_SERIES
from engine.time_variant.options import TimeVariantOptions

# Own lags beyond this many are those of a season.
SHORT = 26
# Up to this many unknowns, a search tries every candidate.
CHEAP = 50_000
# An automatic window gives at most this many matrices.
_MOST_WINDOWS = 50
# Noise is estimated together with A while least squares would use at most this share of the transitions.
_JOINT_SHARE = 0.75


@dataclass(frozen=True)
class Design:
    layout: Lags  # its `own` lags include those within A
    window: int
    center: str
    first_is_noise: bool
    width: int  # m: the lagged variables, then the inputs
    edges: Indices  # (K + 1,) matrix k acts on steps edges[k] … edges[k + 1] − 1
    counts: Array  # (K,) usable transitions, by weight
    observed: Array  # (n,) usable transitions that end in an observed cell

    def firsts(self, size: int) -> Indices:
        """The first of each run of `size` matrices."""
        return _firsts(len(self.counts), size)

    def joined(self, size: int) -> "Design":
        """With one matrix for each `size` of these."""
        firsts = self.firsts(size)
        edges, counts = np.append(self.edges[firsts], self.edges[-1]), np.add.reduceat(self.counts, firsts)
        return replace(self, window=self.window * size, edges=edges, counts=counts)

    @property
    def lags(self) -> int:
        return self.layout.coupled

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


def _firsts(count: int, size: int) -> Indices:
    """A remainder under half a run joins the last whole one."""
    return np.arange(max(1, (2 * count + size) // (2 * size))) * size


def own_lags(options: TimeVariantOptions, variables: tuple[str, ...]) -> list[list[int]]:
    """`memory` for each variable. `auto` has none yet."""
    memory = options.memory
    if not isinstance(memory, dict):
        return [[] if memory == "auto" else sorted(set(memory))] * len(variables)
    if unknown := sorted(memory.keys() - set(variables)):
        raise InputError(f"`memory` names {listed(unknown)}, but the variables are {listed(variables, 20)}.")
    return [sorted(set(memory.get(name, ()))) for name in variables]


def _layout(data: Data, options: TimeVariantOptions, many: bool) -> Lags:
    """A few long series give their first steps to the longest lag. Trials cannot spare them."""
    own = tuple(sorted({lag for lags in own_lags(options, data.variables) for lag in lags}))
    inputs = options.acting_lags if data.inputs else (1,)
    longest = {"lags": options.coupled_lags, "memory": max(own, default=0), "input_lags": inputs[-1]}
    for name, lag in longest.items():
        if data.steps <= lag:
            raise InputError(
                f"`{name}` {'is' if name == 'lags' else 'reaches'} {lag}, so a series needs at least {lag + 1} "
                f"steps, but the longest has {data.steps}. Lower `{name}`, or check how the file was read."
            )
    return Lags(longest["lags"], own, inputs, longest["lags"] if many else max(longest.values()))


def plan(data: Data, options: TimeVariantOptions, weights: Weights | None = None) -> Design:
    """Raise InputError where the data are too few. A `window` of `auto` is the narrowest that may be chosen."""
    many = options.follows_steps(series_count(data, weights))
    layout, center = _layout(data, options, many), center_for(data, options, weights)
    per_step, observed = _usable_transitions(data, layout, weights)
    width = layout.width(len(data.variables), len(data.inputs))

    def with_window(window: int) -> Design:
        edges = np.append(_firsts(len(per_step), window), len(per_step))
        counts = np.add.reduceat(per_step, edges[:-1])
        noise = options.first_step == "noise"
        return Design(layout, window, center, noise, width, edges + layout.given - 1, counts, observed)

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


def _usable_transitions(data: Data, layout: Lags, weights: Weights | None) -> tuple[Array, Array]:
    """Their number from each step, and their number that end in an observed cell."""
    lags = layout.given
    per_step = np.cumsum(np.bincount(data.lengths)[::-1])[::-1][lags + 1 :].astype(np.float64)
    if not (weights or data.missing_y.any() or data.missing_u.any()):
        return per_step, np.full(len(data.variables), per_step.sum())
    steps = row_steps(data.lengths)
    ends = (steps >= lags) & ~np.roll(np.isnan(layout.acting(data.u, data.lengths)).any(axis=1), 1)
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
