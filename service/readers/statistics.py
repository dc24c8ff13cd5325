"""Stata, SPSS and R files. Each library is imported when its first file comes."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from engine.data.frames.reading import Reading, Table
from service.readers.containers import Entry, from_value, read_entries


def read_stata_or_spss(path: Path, reading: Reading) -> Table:
    import pyreadstat

    read: Any = pyreadstat.read_dta if reading.layout.format == "dta" else pyreadstat.read_sav
    options = {"output_format": "polars", "encoding": reading.options.encoding}
    about = read(path, metadataonly=True, **options)[1]
    reading.allow_cells((about.number_rows or 0) * about.number_columns)
    reading.allow_unpacked(8 * (about.number_rows or 0) * about.number_columns)
    # SPSS need not state its rows.
    most = 0 if about.number_rows else reading.limits.max_cells // max(1, about.number_columns) + 1
    frame = read(path, row_limit=most, **options)[0]
    reading.allow_cells(frame.height * frame.width)
    return from_value(frame, reading)


def read_r(path: Path, reading: Reading) -> Table:
    import rdata

    def sequence(build: Any, state: Any) -> Any:
        """R stores 1:n as three numbers."""
        reading.allow_cells(count := int(state.value[0]))
        reading.allow_unpacked(8 * count)
        return build(state)

    compact = dict(rdata.parser.DEFAULT_ALTREP_MAP)
    compact |= {name: partial(sequence, compact[name]) for name in (b"compact_intseq", b"compact_realseq")}
    known = {"Date": _days, "POSIXct": _instants, "ts": _series, "mts": _series, "zoo": _indexed}
    with warnings.catch_warnings(
        action="ignore"
    ):  # of each class that it reads as its parent, such as a tibble
        parsed = rdata.parser.parse_file(path, altrep_constructor_dict=compact)
        value = rdata.conversion.convert(parsed, {**rdata.conversion.DEFAULT_CLASS_MAP, **known})
    return read_entries(dict(_entries(value, "")), reading)


def _entries(value: Any, key: str) -> Iterator[tuple[str, Entry]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _entries(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        if value and all(isinstance(item, np.ndarray) and item.dtype.kind in "fiub" for item in value):
            yield key, Entry.of([_numbers(item) for item in value])
        else:
            yield from _entries(dict(enumerate(value, 1)), key)
    elif hasattr(value, "dims") and value.ndim == 2 and value.dims[1] in value.coords:  # a matrix with names
        yield key, Entry.of(value.to_pandas().rename_axis(None))
    elif hasattr(value, "columns"):
        yield key, Entry.of(value)
    elif getattr(getattr(value, "dtype", None), "kind", "O") in "fiub":
        yield key, Entry.of(_numbers(value))


def _numbers(value: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(getattr(value, "values", value), float), np.nan)


def _days(value: Any, attributes: Any) -> Any:
    return _instants(_numbers(value) * 86_400, {})


def _instants(value: Any, attributes: Any) -> Any:
    import pandas as pd

    instants, zone = (
        pd.to_datetime(_numbers(value), unit="s").round("us"),
        str(attributes.get("tzone", [""])[0]),
    )
    return instants.tz_localize("UTC").tz_convert(zone) if zone else instants


def _series(value: Any, attributes: Any) -> Any:
    """A `ts` counts in years, or in any other cycle."""
    start, _, frequency = attributes["tsp"]
    times = start + np.arange(len(value)) / frequency
    if frequency in (4, 12) and start > 1000:
        times = np.rint((times - 1970) * 12).astype(np.int64).astype("M8[M]").astype("M8[s]")
    return _timed(value, times)


def _indexed(value: Any, attributes: Any) -> Any:
    times = attributes["index"]
    return _timed(value, _instants(times, {}) if "xts" in attributes["class"] else times)


def _timed(value: Any, times: Any) -> Any:
    import pandas as pd

    cells = _numbers(value).reshape(len(times), -1)
    named = hasattr(value, "dims") and value.ndim == 2 and value.dims[1] in value.coords
    names = value[value.dims[1]].values if named else [f"x{j + 1}" for j in range(cells.shape[1])]
    return pd.DataFrame(cells, pd.Index(times, name="time"), names)
