"""Offsets from UTC, as stamps spell them and as columns hold them."""

from dataclasses import replace

import numpy as np
import polars as pl

from engine.data.frames.reading import Reading
from engine.data.grid import Ticks
from engine.data.series import Indices
from engine.data.time import TimeAxis

# Hours east of UTC.
HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2},
    **{
        "eet": 2,
        "eest": 3,
        "msk": 3,
        "sast": 2,
        "idt": 3,
        "ist": 5.5,
        "hkt": 8,
        "sgt": 8,
        "jst": 9,
        "kst": 9,
    },
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "hst": -10},
    **{"akst": -9, "akdt": -8, "pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cst": -6, "cdt": -5},
    **{"est": -5, "edt": -4, "ast": -4, "adt": -3, "nst": -3.5, "ndt": -2.5},
}
# Whose calendar each summer time follows, which tells the offsets of later stamps.
_CALENDARS = {
    **{"west": "Europe/Lisbon", "bst": "Europe/London", "cest": "Europe/Berlin", "mesz": "Europe/Berlin"},
    **{"eest": "Europe/Helsinki", "acdt": "Australia/Adelaide", "aedt": "Australia/Sydney"},
    **{"nzdt": "Pacific/Auckland", "akdt": "America/Anchorage", "pdt": "America/Los_Angeles"},
    **{
        "mdt": "America/Denver",
        "cdt": "America/Chicago",
        "edt": "America/New_York",
        "adt": "America/Halifax",
    },
}
# Names that several countries use: the one that is assumed, and the hours beside each telling name.
_SHARED = {"ist": ("India", {"gmt": 1, "idt": 2}), "cst": ("North America", {"cdt": -6})}


def with_offsets(wall: Ticks, parts: pl.DataFrame, reading: Reading) -> TimeAxis:
    """Clock readings as instants, by the `zone`, `sign`, `zone_hour` and `zone_minute` that stood beside them."""
    if not parts["zone"].count() and not parts["sign"].count():
        return TimeAxis(wall)
    names = set(parts["zone"].drop_nulls().unique())
    stated = pl.col("zone_hour").cast(float) + pl.col("zone_minute").cast(float).fill_null(0) / 60
    hours = pl.coalesce(
        pl.when(pl.col("sign") == "-").then(-stated).otherwise(stated),
        pl.col("zone").replace_strict(_hours_of(names, reading), default=None, return_dtype=pl.Float64),
    )
    seconds = (hours.forward_fill().backward_fill() * 3600).round().cast(pl.Int64)
    offsets = parts.select(seconds).to_series().to_numpy()
    axis = TimeAxis(wall - offsets.astype("m8[s]"), offsets=offsets)
    zone = next((_CALENDARS[name] for name in sorted(names) if name in _CALENDARS), None)
    if zone and axis.kind == "dates" and np.array_equal(_offsets_in(zone, axis.stamps), offsets):
        return replace(axis, zone=zone)
    return axis


def in_zone(instants: Ticks, zone: str | None) -> TimeAxis:
    return TimeAxis(instants, zone, _offsets_in(zone, instants) if zone else None)


def _offsets_in(zone: str, instants: Ticks) -> Indices:
    wall = pl.Series(instants).dt.convert_time_zone(zone).dt.replace_time_zone(None).to_numpy()
    return (wall - instants).astype("m8[s]").view(np.int64)


def _hours_of(names: set[str], reading: Reading) -> dict[str, float]:
    hours = {name: float(value) for name, value in HOURS.items()}
    for name in sorted(names & _SHARED.keys()):
        usual, beside = _SHARED[name]
        if telling := sorted(names & beside.keys()):
            hours[name] = beside[telling[0]]
        else:
            reading.warn(
                "zone_assumed",
                f"{name.upper()} names several zones, and was taken for that of {usual}, UTC{hours[name]:+g}. "
                "For another, write its offset in the stamps.",
            )
    return hours
