"""Parquet and Arrow."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from engine.data.frames.columns import Columns, from_frame
from engine.data.frames.conversion import from_arrow
from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading
from engine.data.series import listed

_PERIOD_MONTHS = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_PERIOD_SECONDS = {"s": 1, "min": 60, "h": 3600, "D": 86_400, "W": 7 * 86_400}


def read_columnar(path: Path, reading: Reading) -> Columns:
    """polars is much the quicker on wide tables, but lacks some types and encodings that pyarrow writes."""
    with path.open("rb") as file:
        is_stream = file.read(4) == b"\xff" * 4
    try:
        if reading.layout.format == "parquet":
            return _collect(pl.scan_parquet(path, glob=False, hive_partitioning=False), reading)
        if not is_stream:
            return _collect(pl.scan_ipc(path, glob=False, hive_partitioning=False), reading)
        # A stream does not state its length, so it is read only as far as the limit.
        most_rows = reading.limits.max_cells // pl.read_ipc_stream(path, n_rows=0).width + 1
        return _collect(pl.read_ipc_stream(path, n_rows=most_rows).lazy(), reading)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        reading.warnings, reading.layout.dropped = [], []
    import pyarrow as pa
    import pyarrow.dataset as ds

    source = pa.ipc.open_stream(path) if is_stream else ds.dataset(path, format=reading.layout.format)
    batches, cells, size = [], 0, 0
    for batch in source if is_stream else source.to_batches():
        reading.allow_cells(cells := cells + batch.num_rows * batch.num_columns, "The file holds at least")
        reading.allow_unpacked(size := size + batch.nbytes)
        batches.append(batch)
    return _collect(from_arrow(pa.Table.from_batches(batches, source.schema)).lazy(), reading)


def _collect(table: pl.LazyFrame, reading: Reading) -> Columns:
    schema = table.collect_schema()
    if nested := [name for name, dtype in schema.items() if _is_no_number(dtype)]:
        if len(nested) == len(schema):
            raise ReadError(
                f"The columns {listed(nested)} hold lists, bytes or JSON. Save one number in each cell."
            )
        reading.warn(
            "dropped_columns", f"The columns {listed(nested)} hold lists, bytes or JSON, and were left out."
        )
        reading.drop_columns(nested)
        table = table.drop(pl.selectors.by_name(nested))
    cells = table.select(pl.len()).collect().item() * (len(schema) - len(nested))
    reading.allow_cells(cells)
    reading.allow_unpacked(8 * cells)
    periods = [_period_dates(name, dtype) for name, dtype in schema.items() if _is_period(dtype)]
    frame = table.with_columns(periods).collect()
    # pandas writes its index last. One that it read from a CSV file stands first.
    position = 0 if frame.columns[0] == "Unnamed: 0" else -1
    return replace(from_frame(frame, frame.columns, reading), index_position=position)


def _is_no_number(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.BaseExtension):  # such as JSON
        return not _is_period(dtype)
    return dtype.is_nested() or dtype == pl.Binary


def _is_period(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.period"


def _period_dates(name: str, dtype: Any) -> pl.Expr:
    """A time for each period, which pandas stores as a count of its units since 1970."""
    unit = re.sub(r"^\d+|-.*", "", json.loads(dtype.ext_metadata())["freq"])
    count = pl.selectors.by_name(name).as_expr().ext.storage()
    if unit == "B":
        return ((count + 3) // 5 * 7 + (count + 3) % 5 - 3).cast(pl.Date)
    if unit in _PERIOD_MONTHS:
        months = count * _PERIOD_MONTHS[unit]
        return pl.date(1970 + months // 12, 1 + months % 12, 1).alias(name)
    if unit not in _PERIOD_SECONDS:
        raise ReadError(f"Column {name!r} holds periods of {unit!r}. Save them with `to_timestamp()`.")
    return ((count - (unit == "W")) * _PERIOD_SECONDS[unit] * 1000).cast(pl.Datetime("ms"))
