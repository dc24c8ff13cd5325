"""The table of methods, and the one path from data and options to a fit: prepare → family → validate."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import numpy as np
from pydantic import ValidationError

from engine.data.kept import Kept
from engine.data.series import Data, Series, as_series, listed, units_of
from engine.em.options import EmOptions
from engine.errors import InputError
from engine.n4sid.options import N4sidOptions
from engine.numerics import threads
from engine.options import FitOptions, LatentOptions, Options
from engine.progress import Monitor, Progress
from engine.time_variant.options import L1LdsOptions, LdsOptions, StLdsOptions

if TYPE_CHECKING:
    from engine.models import Model
    from engine.prepare import Prepared
    from engine.result import Fit
    from engine.validate.precedent import Precedent
    from engine.validate.splits import Split

Listener = Callable[[Progress], None]
Parsed = TypeVar("Parsed", bound=Options)


class Family(Protocol):
    """What a method's module provides. Its `options` are of the class in the method's row."""

    def check(self, data: Data, options: Any) -> None:
        """Raise InputError for whatever can be refused without fitting."""

    def memory_needed(self, data: Data, options: Any) -> int:
        """Estimate the peak bytes beyond the data."""

    def fit(
        self, prepared: "Prepared", options: Any, monitor: Monitor, start: "Model | None" = None
    ) -> "Fit":
        """Where the fit iterates, it sets out from `start`, unless that model's shape does not suit."""

    def warm_up(self) -> list[tuple[Data, "Fit"]]:
        """Run tiny fits that reach each of the family's kernels."""


@dataclass(frozen=True)
class Method:
    options: type[FitOptions]
    module: str  # imported on first use, so that the table is quick to load
    title: str

    @property
    def family(self) -> Family:
        return cast(Family, import_module(self.module))


METHODS = {
    "st-lds": Method(StLdsOptions, "engine.time_variant.fit", "Time-variant, with sparse changes"),
    "l1-lds": Method(L1LdsOptions, "engine.time_variant.fit", "Time-variant, with sparse matrices"),
    "lds": Method(LdsOptions, "engine.time_variant.fit", "Time-variant, by least squares"),
    "em": Method(EmOptions, "engine.em.fit", "Latent states with sparse dynamics"),
    "n4sid": Method(N4sidOptions, "engine.n4sid.fit", "Input-output system, by subspace identification"),
}


def fit(
    x: Any, u: Any = None, *, progress: Listener | None = None, like: "Fit[Any] | None" = None, **options: Any
) -> "Fit[Any]":
    """Fit `method` to x, which is (N, T, n), (T, n), a list of (T_i, n), a data frame or a list of frames.

    NaN is a missing cell. A frame is read as its upload would be; `read_frame` takes the options for that.
    The inputs u have the same steps as x. Unnamed columns are x1, x2, … and u1, u2, …
    The option `lambda` is spelt `lambda_`. `like` is an earlier fit, whose settled options are taken
    where no other is given, and whose model is the start.
    """
    from engine.validate.precedent import Precedent

    parsed = options_for(options, like)
    series = as_series(x, measured=[*(parsed.variables or ()), *parsed.inputs])
    data = data_to_fit(series, u, parsed)
    result = run(data, parsed, progress, like=None if like is None else Precedent.of(like))
    if not series.notices:
        return result
    warnings = series.notices + result.diagnostics.warnings  # what an upload would have said of the frame
    return replace(result, diagnostics=replace(result.diagnostics, warnings=warnings))


def options_for(given: Mapping[str, Any], like: "Fit[Any] | None") -> FitOptions:
    from engine.result import Fit

    if like is not None and not isinstance(like, Fit):
        raise InputError(f"`like` must be an earlier fit, with its options, not {type(like).__name__}.")
    return parse_options(given) if like is None else options_like(like.options.model_dump(), given)


def data_to_fit(series: Series, u: Any, options: FitOptions) -> Data:
    if u is None:
        return series.split(options.variables, options.inputs)
    inputs = as_series(u, prefix="u", measured=options.inputs).beside(series)
    return _with_inputs(series.split(options.variables), inputs, options.inputs)


def run(
    data: Data,
    options: FitOptions,
    progress: Listener | None = None,
    *,
    start: "Model | None" = None,
    weights: Any = None,
    like: "Precedent | None" = None,
) -> "Fit[Any]":
    """`fit`, for data and options that are already parsed. `start` and `weights` are as in `refit`."""
    from engine.analysis.change_points import with_changes
    from engine.models import latest_rows
    from engine.validate.held_out import scored_on, validated

    monitor, start = Monitor(progress, options.timeout), like.model if like else start

    def again(part: Data) -> "Fit[Any]":
        # Where the optimum is not unique, a start that has seen the held-out rows would flatter the refit.
        first = found.model if found.model.kind == "time-variant" else None
        settled = found.options
        if isinstance(settled, EmOptions):
            settled = settled.for_validation(len(part.variables))
        return _prepare_and_fit(part, settled, monitor.within("validating"), first, None)[1]

    with threads.blas(threaded=False):
        if weights is not None and options.holdout:
            raise InputError("`weights` cannot be combined with `holdout`.")
        split = _holdout(data, options)
        prepared, found = _prepare_and_fit(
            split.training if split else data, options, monitor, start, weights
        )
        result = validated(with_changes(found, prepared), prepared, again if weights is None else None, like)
        result = scored_on(result, split) if split else result
    model = replace(result.model, latest=latest_rows(split.training if split else data, result.model))
    diagnostics = replace(result.diagnostics, seconds=monitor.seconds)
    return replace(result, model=model, diagnostics=diagnostics, kept=Kept.of(data))


def refit(
    data: Data,
    options: FitOptions,
    monitor: Monitor | None = None,
    *,
    start: "Model | None" = None,
    weights: Any = None,
) -> "Fit[Any]":
    """A bare fit, of all these rows, with no tests of change, checks of its errors, calibration or validation.

    `start` is a model to set out from, which may have been fitted to other rows. `weights` has a number for
    each row of the data: 2 counts it twice, and 0 makes it a blank row.
    """
    with threads.blas(threaded=False):
        return _prepare_and_fit(data, options, monitor or Monitor(None, options.timeout), start, weights)[1]


def _prepare_and_fit(
    data: Data, options: FitOptions, monitor: Monitor, start: "Model | None", weights: Any
) -> tuple["Prepared", "Fit[Any]"]:
    from engine.prepare import prepare
    from engine.prepare.memory import with_memory
    from engine.prepare.returning import as_family_start, in_record_terms

    family, prepared = METHODS[options.method].family, prepare(data, options, weights)
    settled = prepared.settle(options)
    # Some refusals spare the columns that were asked for by name, which after settling is all of them.
    family.check(prepared.data, settled.model_copy(update={"variables": options.variables}))
    if isinstance(settled, LatentOptions):

        def pure(part: "Prepared", rough: LatentOptions) -> Any:
            return family.fit(part, rough, monitor.within("choosing memory")).model

        prepared, settled = with_memory(prepared, settled, family.check, pure)
    found = family.fit(prepared, settled, monitor, as_family_start(start, prepared))
    return prepared, in_record_terms(found, prepared)


def check(data: Data, options: FitOptions) -> None:
    """Raise InputError if these options cannot be fitted to these data. Costs about one pass over them."""
    from engine.prepare.memory import check_memory
    from engine.prepare.prepared import screen
    from engine.prepare.transforms import asked_transforms

    asked_transforms(data, options)
    if isinstance(options, LatentOptions):
        check_memory(data, options)
    if not _holdout(data, options):
        METHODS[options.method].family.check(screen(data)[0], options)


def _holdout(data: Data, options: FitOptions) -> "Split | None":
    """The split that `holdout` asks for, once the part to fit is known to be enough."""
    from engine.prepare.prepared import screen
    from engine.validate.splits import asked_split

    if options.unit is not None:
        units_of(data, options.unit)  # refuses an unknown label
    if options.holdout is None:
        return None
    split = asked_split(screen(data)[0], options.holdout, options.unit)
    try:
        METHODS[options.method].family.check(screen(split.training)[0], options)
    except InputError as error:
        raise InputError(f"With `holdout` leaving out {split.description}: {error}") from None
    return split


def memory_needed(data: Data, options: FitOptions) -> int:
    """Estimate the fit's peak bytes, the data included."""
    from engine.prepare.prepared import screen

    cut = screen(data)[0]
    held = sum(each.y.nbytes + each.u.nbytes for each in ([data] if cut is data else [data, cut]))
    if not options.follows_paper or options.transform or options.noise or options.center == "series":
        held += 3 * cut.y.nbytes  # the preparation's copies
    return held + METHODS[options.method].family.memory_needed(cut, options)


def parse_options(given: Mapping[str, Any]) -> FitOptions:
    """Validate a method's options, or raise InputError naming each one that is wrong."""
    return parse_choice("method", {name: method.options for name, method in METHODS.items()}, given)


def options_like(settled: Mapping[str, Any], given: Mapping[str, Any]) -> FitOptions:
    """An earlier fit's `settled` options, under those `given`. Another method takes only what all of them share."""
    if given.get("method", settled["method"]) != settled["method"]:
        settled = {name: value for name, value in settled.items() if name in FitOptions.model_fields}
    return parse_options({**settled, **{name.removesuffix("_"): value for name, value in given.items()}})


def parse_choice(key: str, schemas: Mapping[str, type[Parsed]], given: Mapping[str, Any]) -> Parsed:
    """Validate by the one of `schemas` that `given[key]` names."""
    choice = given.get(key)
    if not isinstance(choice, str) or choice not in schemas:
        problem = "is required" if choice is None else f"cannot be {_brief(choice)}"
        raise InputError(f"`{key}` {problem}. Use one of {listed(list(schemas))}.")
    schema = schemas[choice]
    try:
        return schema.model_validate({name: _plain(value) for name, value in given.items()})
    except ValidationError as error:
        problems = dict.fromkeys(_explain(schema, choice, given, detail) for detail in error.errors())
        raise InputError(" ".join(list(problems)[:5])) from None


def _explain(schema: type[Options], method: str, given: Mapping[str, Any], detail: Any) -> str:
    if not detail["loc"]:
        return str(detail["msg"]).removeprefix("Value error, ")
    key = str(detail["loc"][0])
    name = key.removesuffix("_")
    fields = {field.alias or attribute: field for attribute, field in schema.model_fields.items()}
    if detail["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, fields, n=1)
        advice = f"Did you mean `{close[0]}`?" if close else f"It takes {', '.join(fields)}."
        return f"`{key[:60]}` is not an option of {method}. {advice}"
    return f"`{name}` cannot be {_brief(given.get(key))}. {fields[name].description}"


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:59] + "…"


def _plain(value: Any) -> Any:
    """numpy values and tuples as the lists and numbers that strict validation accepts."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [item.tolist() if isinstance(item, np.ndarray | np.generic) else item for item in value]
    return value


def _with_inputs(data: Data, u: Series, names: list[str]) -> Data:
    """`names` pick from the columns of u, as a fit's own options do when they are given back."""
    if foreign := [name for name in names if name not in u.variables]:
        raise InputError(
            f"`inputs`: the second argument has no column {listed(foreign)}. Give the inputs as the second "
            "argument or by name among the columns of the first, not both."
        )
    inputs = u.split(names or None)
    return replace(data, u=inputs.y, inputs=inputs.variables, input_columns=u.variables)
