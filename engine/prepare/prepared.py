"""From data and options to what every family starts from: map → wild cells → levels → difference → scaling."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from engine.data.preparation import Memory, Preparation, Scaling
from engine.data.series import Array, Data, listed, row_steps
from engine.data.weights import Weights, weights_of, with_zeros_blank
from engine.errors import InputError
from engine.models import mean_at
from engine.options import FitOptions
from engine.prepare.checks import data_notices, filled_lengths, refuse_empty_columns
from engine.prepare.filters import composed, differences, filter_of, filtered, spacings
from engine.prepare.levels import has_levels, without_levels
from engine.prepare.maps import mapped, maps_of
from engine.prepare.scaling import measure, shares_a_course
from engine.prepare.transforms import drift_scores, settled_transforms
from engine.prepare.wild import without_wild_cells
from engine.result import Notice

Options = TypeVar("Options", bound=FitOptions)
_SURE_DRIFT = 2.0  # standard errors


@dataclass(frozen=True)
class Prepared:
    data: Data  # what a family fits, not yet scaled. Its step 0 is step `record.lead` of `observed`.
    weights: Weights | None
    record: Preparation
    notices: tuple[Notice, ...]
    observed: Data  # as they were given, without padding
    unfiltered: Data  # row for row with `observed`
    transforms: tuple[str, ...]  # of each variable
    standardize: bool

    @property
    def y(self) -> Scaling:
        return self.record.variables

    @property
    def u(self) -> Scaling:
        return self.record.inputs

    @property
    def rows(self) -> float:
        """The rows in all series, by weight."""
        return len(self.data.y) if self.weights is None else float(self.weights.rows.sum())

    def settle(self, options: Options) -> Options:
        """The options with the choices that were made here. To a family, `center` is the mean that series share."""
        names = dict(zip(self.data.variables, self.transforms, strict=True))
        chosen = {
            "variables": list(self.data.variables),
            "inputs": list(self.data.inputs),
            "transform": names if len(set(self.transforms)) > 1 else self.transforms[0],
            "trends": _trend_option(options),
            "center": self.record.center,
            "noise": "gaussian" if self.record.tails is None else "student",
        }
        return options.model_copy(update=chosen)

    def remembering(self, lags: Any, weights: Array) -> "Prepared":
        """With each column's own memory taken off too: `weights` (lags, n) on these `lags` of `data`."""
        used = weights.any(axis=1)
        if not used.any():
            return self
        memory, before = (np.asarray(lags, dtype=np.int64)[used], weights[used]), self.record.filter
        whole = memory if before is None else composed((before.lags, before.weights), memory)
        spacing = np.zeros(weights.shape[1], dtype=np.int64) if before is None else before.spacing
        drift = None if before is None else before.chance_drift
        own = Memory(*memory, about=np.nanmean(self.data.y, axis=0))
        data = filtered(self.data, *memory, about=own.about)
        refuse_empty_columns(data)
        by_row = _from_step(self.weights, self.data, int(memory[0][-1]), data)
        record = replace(
            self.record,
            filter=replace(filter_of(self.unfiltered, *whole, spacing), memory=own, chance_drift=drift),
            **_scalings(data, self.record.center, self.standardize, by_row),
        )
        return replace(self, data=data, weights=by_row, record=record)


def prepare(data: Data, options: FitOptions, weights: Any = None) -> Prepared:
    """`weights` has a number for each row of `data`; `engine.data.weights` says what they mean."""
    rows = len(data.y)
    observed, weights = screen(data, weights)
    lowest = _lowest(observed)
    names = settled_transforms(observed, options, lowest)
    maps, differenced = maps_of(observed, names), np.array([name.endswith("difference") for name in names])
    data = observed if maps is None else replace(observed, y=mapped(maps, observed.y))

    tails, levels, chooses = None, None, not options.follows_paper
    if options.noise == "student" or (options.noise in ("auto", None) and _finds_wild_cells(data, options)):
        data, tails = without_wild_cells(data, observed, always=options.noise == "student")
    center = center_for(data, options, weights)
    if options.center == "series" or (options.center == "auto" and chooses and len(data.lengths) > 1):
        shared = measure(data.y, data.offsets, center, False).mean
        if options.center == "series" or (not data.inputs and has_levels(data, shared, options.unit)):
            data, levels = without_levels(data, shared, options.unit, differenced)

    unfiltered, lag_filter = data, None
    if differenced.any():
        spacing = spacings(observed) * differenced
        lag_filter = filter_of(data, *differences(spacing), spacing)
        data = filtered(data, lag_filter.lags, lag_filter.weights)
        _refuse_lone_values(data)
        if _trend_option(options) == "sure" and (drift := _chance_drift(data, differenced)).any():
            lag_filter, data = replace(lag_filter, chance_drift=drift), replace(data, y=data.y - drift)
        weights = _from_step(weights, unfiltered, int(lag_filter.lags[-1]), data)
    record = Preparation(
        padding=rows - len(observed.y),
        non_negative=lowest >= 0 if (lowest >= 0).any() else None,
        maps=maps,
        tails=tails,
        levels=levels,
        filter=lag_filter,
        center=center,
        **_scalings(data, center, options.standardize, weights),
    )
    notices = tuple(data_notices(observed, record))
    return Prepared(data, weights, record, notices, observed, unfiltered, tuple(names), options.standardize)


def prepared_alike(record: Preparation | None, mapped_data: Data, origin: int) -> Data:
    """Data that begin at step `origin`, and are mapped already, after the other steps that a fit's own data took."""
    data = mapped_data
    if record is None:
        return data
    if record.tails is not None:
        data = without_wild_cells(data, data, always=True)[0]
    if (levels := record.levels) is not None:
        shared = mean_at(levels.mean, origin + np.arange(data.steps))
        kept = (
            np.zeros(len(data.variables), dtype=bool) if record.filter is None else record.filter.spacing > 0
        )
        data = without_levels(data, shared, levels.unit if levels.unit in data.labels else None, kept)[0]
    if (lag_filter := record.filter) is None:
        return data
    if lag_filter.spacing.any():
        data = filtered(data, *differences(lag_filter.spacing))
    if lag_filter.chance_drift is not None:
        data = replace(data, y=data.y - lag_filter.chance_drift)
    if lag_filter.memory is not None:
        data = filtered(data, lag_filter.memory.lags, lag_filter.memory.weights, lag_filter.memory.about)
    return data


def screen(data: Data, weights: Any = None) -> tuple[Data, Weights | None]:
    """The part of `prepare` that refuses and cuts, and measures nothing. A wholly blank series is dropped."""
    if weights is not None:
        data, weights = with_zeros_blank(data, weights)
    refuse_empty_columns(data)
    if (lengths := filled_lengths(data)) is not data.lengths:
        if weights is not None:
            weights = weights[row_steps(data.lengths) < np.repeat(lengths, data.lengths)]
        data = data if lengths.all() else data.take_series(np.flatnonzero(lengths))
        data = data.heads(lengths[lengths > 0])
        refuse_empty_columns(data)
    return data, None if weights is None else weights_of(data, weights)


def series_count(data: Data, weights: Weights | None) -> float:
    return len(data.lengths) if weights is None else float(weights.peaks[data.offsets[:-1]].sum())


def center_for(data: Data, options: FitOptions, weights: Weights | None = None) -> str:
    """The mean that all series share."""
    if options.center not in ("auto", "series"):
        return options.center
    if data.inputs:  # a course that inputs drive is theirs to explain
        return "global"
    if options.center == "auto" and options.follows_paper:
        return "step" if options.follows_steps(series_count(data, weights)) else "global"
    return "step" if shares_a_course(data, None if weights is None else weights.rows) else "global"


def _trend_option(options: FitOptions) -> str:
    chosen = options.transform == "auto" or (options.transform is None and not options.follows_paper)
    return options.trends or ("sure" if chosen else "all")


@np.errstate(all="ignore")
def _chance_drift(changes: Data, differenced: np.ndarray) -> Array:
    by_chance = differenced & (np.abs(drift_scores(changes.y)) < _SURE_DRIFT)
    return np.where(by_chance, np.nanmean(changes.y, axis=0), 0.0)


def _finds_wild_cells(data: Data, options: FitOptions) -> bool:
    """A leap that an input caused would pass for a wild cell."""
    return not data.inputs and (options.noise == "auto" or not options.follows_paper)


def _lowest(data: Data) -> Array:
    """(n,) each column's least value, or any that is below 0. Most data show one in their first rows."""
    lowest = np.fmin.reduce(data.y[:64], axis=0)
    return lowest if (lowest < 0).all() else np.fmin.reduce(data.y, axis=0)


def _scalings(data: Data, center: str, standardize: bool, weights: Weights | None) -> dict[str, Any]:
    by_row = None if weights is None else weights.rows
    # Inputs are never centred by step: an input that every series shares would vanish.
    input_center = "none" if center == "none" else "global"
    return {
        "variables": measure(data.y, data.offsets, center, standardize, by_row),
        "inputs": measure(data.u, data.offsets, input_center, standardize, by_row),
    }


def _from_step(weights: Weights | None, data: Data, step: int, rest: Data) -> Weights | None:
    return None if weights is None else weights_of(rest, weights.rows[row_steps(data.lengths) >= step])


def _refuse_lone_values(differenced: Data) -> None:
    if empty := [
        differenced.variables[i] for i in np.flatnonzero(differenced.missing_y == len(differenced.y))
    ]:
        raise InputError(
            f"`transform`: no two values of {listed(empty)} adjoin, so it has no differences. Use `none`."
        )
