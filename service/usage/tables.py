"""Each reply as one long table, with a row for each value and columns for its names and its date."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.analysis.table import ANALYSES
from engine.errors import InputError
from engine.studies.table import STUDIES
from service.results import columns_of_items, to_json

if TYPE_CHECKING:
    import pandas as pd

# Columns of one length, by name.
Table = dict[str, np.ndarray]


def table_of(name: str, reply: Any) -> Table:
    """`name` is that of the analysis or study that gave the reply."""
    try:
        if name in _LAYOUTS:
            return _LAYOUTS[name](reply)
        if hasattr(reply, "items"):
            return _items(name, reply.items)
    except AttributeError as error:
        raise InputError(f"A table needs the whole reply, and this one has no `{error.name}`.") from None
    return {key.removesuffix("_"): _cells([value]) for key, value in vars(reply).items() if key != "warnings"}


def frame_of(table: Table) -> "pd.DataFrame":
    import pandas as pd  # slow to import, and the command line has no use for it

    frame = pd.DataFrame(table).infer_objects()
    for name in (name for name in table if name == "time" or name.endswith("_time")):
        stamps = {stamp for stamp in table[name].tolist() if isinstance(stamp, str)}
        if stamps and all(stamp[4:5] == "-" for stamp in stamps):  # a time of day stays text
            offsets = {stamp[-6:] for stamp in stamps if "T" in stamp and stamp[-6] in "+-"}
            frame[name] = pd.to_datetime(frame[name], format="ISO8601", utc=len(offsets) > 1)
    return frame


def _long(columns: Mapping[str, Any]) -> Table:
    """The columns broadcast against each other. One that is None is left out."""
    kept = {name: np.asarray(value) for name, value in columns.items() if value is not None}
    return dict(zip(kept, (array.ravel() for array in np.broadcast_arrays(*kept.values())), strict=True))


def _along(labels: Any, axes_after: int) -> np.ndarray | None:
    """Labels that run along the axes before so many others."""
    if labels is None:
        return None
    array = np.array(labels, dtype=None if isinstance(labels, np.ndarray | range) else object)
    return array.reshape(array.shape + (1,) * axes_after)


def _fields(record: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _stacked(*tables: Table) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _cells(values: list[Any]) -> np.ndarray:
    """A field that holds more than one value is JSON in its cell."""
    flat = (v if v is None or np.isscalar(v) else to_json(_as_json(v)).decode() for v in values)
    return np.fromiter(flat, dtype=object, count=len(values))


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    return (
        {k.removesuffix("_"): _as_json(v) for k, v in vars(value).items()} if hasattr(value, "of") else value
    )


def _items(name: str, items: list[Any]) -> Table:
    reply = ANALYSES[name].reply if name in ANALYSES else STUDIES[name].result
    return {
        key.removesuffix("_"): _cells([getattr(item, key) for item in items])
        for key in columns_of_items(reply)
    }


def _by_step(steps: Any, times: Any, names: Any, values: dict[str, Any], key: str = "variable") -> Table:
    """For values (N, T, n)."""
    count = len(next(iter(values.values())))
    place = {"series": _along(range(count), 2), "step": _along(steps, 1), "time": _along(times, 1)}
    return _long({**place, key: _along(names, 0), **values})


def _forecast(reply: Any) -> Table:
    steps = reply.starts[:, None] + np.arange(reply.mean.shape[1])
    return _by_step(steps, reply.times, reply.variables, _fields(reply, "mean", "lower", "upper"))


def _predict(reply: Any) -> Table:
    values = {"value": reply.values[None], **_fields(reply, "mean", "lower", "upper")}
    table = _by_step(reply.steps, reply.times, reply.variables, values)
    del table["series"]
    return table


def _smooth(reply: Any) -> Table:
    """Any states follow the variables, as `state1`, `state2` and so on."""
    names, values, variances = reply.variables, reply.values, reply.variances
    if reply.states is not None:
        names = [*names, *(f"state{index + 1}" for index in range(reply.states.shape[2]))]
        values, variances = np.dstack([values, reply.states]), np.dstack([variances, reply.state_variances])
    table = _by_step(reply.steps, reply.times, names, {"value": values, "variance": variances})
    within = table["step"] < reply.lengths[table["series"]]
    return {name: column[within] for name, column in table.items()}


def _simulate(reply: Any) -> Table:
    return _by_step(range(reply.values.shape[1]), None, reply.variables, {"value": reply.values})


def _score(reply: Any) -> Table:
    rows = [("model", 1, reply.one_step), *(("model", each.horizon, each) for each in reply.k_step)]
    rows += [
        ("simulation", None, reply.simulation),
        *((name, 1, each) for name, each in vars(reply.baselines).items()),
    ]
    measures = "rmse", "fit_percent", "coverage", "cells"
    names = _along(reply.variables, 0)
    places = ({"by": _along([by], 0), "horizon": _along([h], 0), "variable": names} for by, h, _ in rows)
    return _stacked(
        *(_long(place | _fields(row[2], *measures)) for place, row in zip(places, rows, strict=True))
    )


def _diagnose(reply: Any) -> Table:
    measures = "r_squared", "rmse", "whiteness_p", "skewness", "excess_kurtosis", "normality_p"
    return _long({"variable": _along(reply.residuals.variables, 0), **_fields(reply.residuals, *measures)})


def _response(reply: Any) -> Table:
    place = {"horizon": _along(range(len(reply.response)), 2), "variable": _along(reply.variables, 1)}
    return _long(
        {**place, "source": _along(reply.sources, 0), **_fields(reply, "response", "lower", "upper")}
    )


def _by_input(reply: Any, axis: str, along: Any, *values: str) -> Table:
    place = {axis: _along(along, 2), "variable": _along(reply.variables, 1), "input": _along(reply.inputs, 0)}
    return _long(place | _fields(reply, *values))


def _step_response(reply: Any) -> Table:
    return _by_input(reply, "elapsed", reply.elapsed, "response", "lower", "upper")


def _frequency_response(reply: Any) -> Table:
    values = (name + bound for name in ("magnitude", "phase") for bound in ("", "_lower", "_upper"))
    return _by_input(reply, "frequency", reply.frequencies, *values)


def _decomposition(reply: Any) -> Table:
    place = {"horizon": _along(range(1, len(reply.shares) + 1), 2), "variable": _along(reply.variables, 1)}
    return _long({**place, "shock": _along(reply.shocks, 0), "share": reply.shares})


def _backtest(reply: Any) -> Table:
    def part(scores: Any) -> Table:
        place = {"horizon": _along(scores.horizons, 1), "variable": _along(reply.variables, 0)}
        baselines = {f"{name}_rmse": each.rmse for name, each in vars(scores.baselines).items()}
        return _long(place | _fields(scores, "rmse", "mae", "bias", "coverage", "cells") | baselines)

    return _stacked(*(part(scores) for scores in (reply.nowcast, reply) if scores is not None))


def _each(reply: Any) -> Table:
    """The entries of each unit's A."""
    lags = reply.A.shape[2] // len(reply.variables)
    place = {
        "unit": _along(reply.units, 2),
        "from": _along(reply.variables * lags, 0),
        "to": _along(reply.variables, 1),
    }
    lag = np.repeat(np.arange(1, lags + 1), len(reply.variables))
    return _long({**place, "lag": lag, "weight": reply.A, "error": reply.error.A, "pooled": reply.pooled.A})


_LAYOUTS: dict[str, Callable[[Any], Table]] = {
    "forecast": _forecast,
    "predict": _predict,
    "smooth": _smooth,
    "simulate": _simulate,
    "score": _score,
    "diagnose": _diagnose,
    "impulse_response": _response,
    "step_response": _step_response,
    "frequency_response": _frequency_response,
    "variance_decomposition": _decomposition,
    "backtest": _backtest,
    "each": _each,
}
