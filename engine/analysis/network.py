"""Which couplings are real: a test for each ordered pair, at a false discovery rate."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np

from engine.analysis.applied import apply
from engine.analysis.arguments import Fitted, ensure_room, model_of, probability
from engine.analysis.evidence import Evidence, evidence_for
from engine.analysis.links import Link, Network, Span
from engine.analysis.matching import given_or_fitted
from engine.data.placement import origin_of
from engine.data.series import Array, Data, Indices, units_of
from engine.em.options import EmOptions
from engine.em.stability import entries
from engine.errors import InputError
from engine.inference.changes import away_from
from engine.inference.regression import Estimates, estimate, q_values, simes
from engine.models import LatentPenalty, Model, StateSpaceModel, state_names
from engine.options import FitOptions
from engine.result import Fit, Notice

FEWEST_UNITS = 4
_ACTS = 0.01  # the p, allowing for their number, from which a changing weight acts in a stretch
_ROW_SIZE = 150  # the room of a row of Python objects, in numbers
_STABLE = 0.8


def network(
    fit: Fitted,
    x: Any = None,
    u: Any = None,
    *,
    fdr: float = 0.05,
    level: float = 0.95,
    unit: str | None = None,
    inputs: bool = False,
    diagonal: bool = False,
    origin: int | None = None,
    options: FitOptions | None = None,
    memory_limit: int | None = None,
) -> Network:
    """The pairs whose `q` is at most `fdr`, on the data that were fitted or on x and u.

    `options` are the fit's, and are needed only beside a bare model.
    """
    model, level = model_of(fit), probability("level", level)
    if isinstance(fdr, bool) or not isinstance(fdr, Real) or not 0 < float(fdr) <= 1:
        raise InputError(f"`fdr` cannot be {fdr!r:.60}. Give a number above 0 and up to 1, such as 0.05.")
    if not isinstance(options := fit.options if isinstance(fit, Fit) else options, FitOptions):
        raise InputError("A network needs the fit's options. Give the whole fit, and not only its model.")
    data = given_or_fitted(fit, x, u)
    options = options if unit is None else options.model_copy(update={"unit": unit})
    origin = origin_of(model.timeline, data, origin)
    if isinstance(model, StateSpaceModel):
        return _of_states(model, data, options, fdr, level, diagonal, origin)

    n, m = len(model.variables), model.layout.width(len(model.variables), len(model.inputs))
    by_unit = 0 if options.unit is None else (int(units_of(data, options.unit).max()) + 1) * 3 * m * (m + n)
    ensure_room(
        8 * (len(data.y) + m) * (m + n) + by_unit, 0, memory_limit, "Fit fewer `variables` or `lags`."
    )
    evidence = evidence_for(model, data, options)
    require_units(evidence.units, options.unit)
    rows = evidence.rows()
    changes, shifts = evidence.changes(rows)
    jumps: dict[tuple[int, int], list[int]] = {}
    for cut in changes:
        for i, k in np.argwhere(cut.moved).tolist():
            jumps.setdefault((i, int(evidence.scanned[k])), []).append(cut.step)
    moves = [cut.step for cut in shifts + (changes if evidence.center == "global" else [])]
    found, stretches = estimate(away_from(rows, shifts), evidence.by_unit, jumps, sorted(moves))
    p = found.p
    for entry, each in stretches.items():
        p[entry], clearest = simes(each.p), each[each.p.argmin()]
        found.weight[entry], found.error[entry] = clearest.weight, clearest.error
        found.degrees[entry] = clearest.degrees
    pairs = Pairs(evidence, found, p, inputs, diagonal)
    listed = pairs.up_to(fdr)
    ensure_room(_ROW_SIZE * len(listed), 16 * len(listed), memory_limit, "Lower `fdr`.")
    ends = (int(rows.steps[0]), int(rows.steps[-1])) if len(rows.steps) else (0, 0)
    spans = _Spans(evidence, origin + evidence.lead, ends, jumps, stretches, level)
    return Network(
        items=tuple(replace(link, spans=spans.of(link, entry)) for link, entry in pairs.links(listed, level)),
        tested=len(pairs.p),
        fdr=float(fdr),
        level=level,
        sample=_counted(evidence.units, options.unit) if evidence.by_unit else f"{len(rows.y):,} transitions",
        warnings=(*evidence.notices, *pairs.notices, *_unused_unit(data, options.unit)),
    )


def require_units(units: Indices, unit: str | None) -> None:
    if unit is not None and units.max() + 1 < FEWEST_UNITS:
        raise InputError(
            f"With `unit`, the units are the sample, and the data have {_counted(units, unit)}. A test needs at "
            f"least {FEWEST_UNITS}. Add more, or fit with no `unit` to test these series alone."
        )


def outer_label(data: Data, besides: str | None = None) -> str | None:
    """The first label, such as `subject`, whose values each hold several of the series."""
    for name, values in data.labels.items():
        if name != besides and FEWEST_UNITS <= len(set(values)) < len(values):
            return name
    return None


def _unused_unit(data: Data, unit: str | None) -> Iterator[Notice]:
    if unit is None and (outer := outer_label(data)):
        yield Notice(
            "no_unit",
            f"Several series share each {outer!r}, and every step counts as a new observation. These tests speak of "
            f"the fitted series alone. To speak of others like them, set `unit` to {outer!r}.",
        )


def _counted(units: Indices, unit: str | None) -> str:
    return f"{units.max() + 1:,} value{'s' if units.max() else ''} of {unit!r}"


class Pairs:
    """One test for each ordered pair, over its lags, with the clearest of them to show."""

    def __init__(self, evidence: Evidence, found: Estimates, p: Array, inputs: bool, diagonal: bool):
        self._evidence, self._found = evidence, found
        sources, (n, _) = evidence.columns[0], p.shape
        tested = [np.flatnonzero(sources == j) for j in range(sources.max() + 1 if inputs else n)]
        wanted = np.ones((n, len(tested)), dtype=bool) if diagonal else ~np.eye(n, len(tested), dtype=bool)
        self._targets = np.nonzero(wanted)[0]
        self._columns = np.array([each[p[:, each].argmin(axis=1)] for each in tested]).T[wanted]
        self.p = np.array([simes(p[:, each].T) for each in tested]).T[wanted]
        self.q = q_values(self.p)

    def up_to(self, fdr: float) -> Indices:
        """Those to list, the strongest first."""
        listed = np.flatnonzero(self.q <= fdr)
        strength = np.abs(self._found.weight[self._targets[listed], self._columns[listed]])
        return listed[np.argsort(-strength, kind="stable")]

    def links(self, listed: Indices, level: float) -> Iterator[tuple[Link, tuple[int, int]]]:
        """Each with no spans yet, and with its entry of [A | B]."""
        evidence, at = self._evidence, (self._targets[listed], self._columns[listed])
        names, (sources, lags) = (*evidence.data.variables, *evidence.data.inputs), evidence.columns
        found, gain = self._found[at], evidence.to_data[at]
        columns = *at, *_bounded(found, gain, level), self.p[listed], self.q[listed], np.abs(found.weight)
        for i, k, weight, lower, upper, p, q, strength in zip(
            *(each.tolist() for each in columns), strict=True
        ):
            link = Link(
                from_=names[sources[k]],
                to=names[i],
                weight=weight,
                lower=lower,
                upper=upper,
                p=p,
                q=q,
                lag=int(lags[k]),
                spans=(),
                strength=strength,
            )
            yield link, (i, k)

    @property
    def notices(self) -> Iterator[Notice]:
        if unknown := int(np.isinf(self._found.error[self._targets, self._columns]).sum()):
            yield Notice(
                "untestable_pairs",
                f"{unknown:,} of the {len(self.p):,} pairs cannot be tested, and have a p of 1: there are too few "
                "rows, or the source is constant or an exact combination of other columns. If so, leave one out.",
            )


def _bounded(found: Estimates, gain: Array | float, level: float) -> tuple[Array, Array, Array]:
    weight, margin = found.weight * gain, found.margin(level) * gain
    return weight, weight - margin, weight + margin


class _Spans:
    def __init__(
        self,
        evidence: Evidence,
        origin: int,
        ends: tuple[int, int],
        jumps: Mapping[tuple[int, int], list[int]],
        stretches: Mapping[tuple[int, int], Estimates],
        level: float,
    ):
        self._gain, self._origin, self._ends, self._level = evidence.to_data, origin, ends, level
        self._jumps, self._stretches = jumps, stretches
        cuts = {step - before for steps in jumps.values() for step in steps for before in (0, 1)}
        self._times = {step: _time(evidence.model, step + origin) for step in (*ends, *cuts)}

    def of(self, link: Link, entry: tuple[int, int]) -> tuple[Span, ...]:
        if (each := self._stretches.get(entry)) is None:
            return (self._span(*self._ends, link.weight, link.lower, link.upper),)
        steps, p = self._jumps[entry], each.p
        starts, ends = [self._ends[0], *steps], [*(step - 1 for step in steps), self._ends[1]]
        bounded = np.transpose(_bounded(each, self._gain[entry], self._level)).tolist()
        acts = np.flatnonzero(p <= max(_ACTS / len(p), p.min()))
        return tuple(self._span(starts[k], ends[k], *bounded[k]) for k in acts)

    def _span(self, start: int, end: int, weight: float, lower: float, upper: float) -> Span:
        times = self._times[start], self._times[end]
        return Span(start + self._origin, end + self._origin, weight, lower, upper, *times)


def _time(model: Model, step: int) -> str | float | None:
    return None if model.timeline is None else model.timeline.time(step)


def _of_states(
    model: StateSpaceModel,
    data: Data,
    options: FitOptions,
    fdr: float,
    level: float,
    diagonal: bool,
    origin: int,
) -> Network:
    applied = apply(model, data, origin=origin)
    units = units_of(applied.observed, options.unit)
    require_units(units, options.unit)
    inner, prepared = applied.inner
    assert isinstance(inner, StateSpaceModel)
    if inner.penalty is None and isinstance(options, EmOptions):  # an earlier release kept it only there
        inner = replace(inner, penalty=LatentPenalty(cast(float, options.lambda_), options.lambda_c, False))
    found = entries(inner, prepared, units)
    names, d = state_names(model), len(model.A)
    pairs = np.nonzero(np.ones((d, d)) - (not diagonal) * np.eye(d))
    weight, margin, p, stability = (
        each[pairs].tolist() for each in (found.weight, found.margin(level), found.p, found.stability)
    )
    q, ends = q_values(np.array(p)).tolist(), (origin, origin + max(applied.observed.steps - 2, 0))
    times, items = [_time(model, step) for step in ends], []
    for k in sorted((k for k in range(len(q)) if q[k] <= fdr), key=lambda k: -abs(weight[k])):
        lower, upper = weight[k] - margin[k], weight[k] + margin[k]
        items.append(
            Link(
                from_=names[pairs[1][k]],
                to=names[pairs[0][k]],
                weight=weight[k],
                lower=lower,
                upper=upper,
                p=p[k],
                q=q[k],
                lag=1,
                spans=(Span(*ends, weight[k], lower, upper, *times),),
                strength=abs(weight[k]),
                stability=stability[k],
            )
        )
    held, warnings = found.stability[(model.A != 0) & ~np.eye(d, dtype=bool)], []
    if 2 * (stable := int((held >= _STABLE).sum())) < len(held):
        message = (
            f"Only {stable} of the {len(held)} couplings in A come back in {_STABLE:.0%} of refits to halves of the "
            "data, so these data do not settle A. Fit fewer `states`, or read the poles and the loadings."
        )
        warnings.append(Notice("unsettled_couplings", message))
    return Network(
        items=tuple(items),
        tested=len(p),
        fdr=float(fdr),
        level=level,
        sample="refits to halves of the data",
        warnings=tuple(warnings),
    )
