"""Tell a file's format and hand it to its reader."""

from pathlib import Path

import numpy as np
import orjson
import polars as pl

from engine import InputError, Series, as_series
from engine.series import count_missing
from service.readers.errors import ReadError
from service.readers.layout import Layout
from service.readers.options import ReadLimits, ReadOptions
from service.readers.reading import Table


def read(path: Path, options: ReadOptions, limits: ReadLimits) -> Table:
    with path.open("rb") as file:
        head = file.readline(1 << 20)
    try:
        if head.startswith(b"\x93NUMPY"):
            format, series = "npy", as_series(np.load(path))
        elif head.lstrip().startswith((b"[", b"{")):
            document = orjson.loads(path.read_bytes())
            document = document if isinstance(document, dict) else {"values": document}
            format, series = "json", as_series(document["values"], document.get("variables"))
        else:
            format, series = "csv", _read_csv(path, b";" in head, options)
        missing = int(count_missing(series.values, series.lengths, series.variables).sum())
    except (InputError, ValueError, KeyError, pl.exceptions.PolarsError) as error:
        raise ReadError(f"The file cannot be read: {error}") from error
    return Table(series, missing, Layout(format=format, series=options.series, time=options.time), (), False)


def _read_csv(path: Path, european: bool, options: ReadOptions) -> Series:
    frame = pl.read_csv(
        path, separator=";" if european else ",", decimal_comma=european, infer_schema_length=None
    ).filter(~pl.all_horizontal(pl.all().is_null()))
    keys = [*options.series, *options.time]
    names = options.columns or [c.name for c in frame if c.name not in keys and c.dtype.is_numeric()]
    parts = frame.partition_by(options.series) if options.series else [frame]
    arrays = [part.select(names).cast(pl.Float64).to_numpy(writable=True) for part in parts]
    if options.time:
        arrays[0] = np.pad(
            arrays[0], ((max(map(len, arrays)) - len(arrays[0]), 0), (0, 0)), constant_values=np.nan
        )
    values = np.concatenate(arrays)
    values[np.isin(values, np.array(options.missing, dtype=float))] = np.nan
    return Series(values, np.array([len(array) for array in arrays]), tuple(names))
