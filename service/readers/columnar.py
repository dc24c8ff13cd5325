"""Parquet and Arrow."""

from pathlib import Path

import polars as pl

from engine.series import listed
from service.readers.columns import Columns, from_frame
from service.readers.errors import ReadError
from service.readers.reading import Reading


def read_parquet(path: Path, reading: Reading) -> Columns:
    return _collect(pl.scan_parquet(path, glob=False, hive_partitioning=False), reading)


def read_arrow(path: Path, reading: Reading) -> Columns:
    with path.open("rb") as file:
        is_stream = file.read(6) != b"ARROW1"
    if is_stream:  # a stream does not state its length, so it is read only as far as the limit
        most_rows = reading.limits.max_cells // pl.read_ipc_stream(path, n_rows=0).width + 1
        return _collect(pl.read_ipc_stream(path, n_rows=most_rows).lazy(), reading)
    return _collect(pl.scan_ipc(path, glob=False, hive_partitioning=False), reading)


def _collect(table: pl.LazyFrame, reading: Reading) -> Columns:
    schema = table.collect_schema()
    if nested := [name for name, dtype in schema.items() if dtype.is_nested() or dtype == pl.Binary]:
        if len(nested) == len(schema):
            raise ReadError(
                f"The columns {listed(nested)} hold lists or bytes. Save one number in each cell."
            )
        reading.warn(
            "dropped_columns", f"The columns {listed(nested)} hold lists or bytes, and were left out."
        )
        table = table.drop(pl.selectors.by_name(nested))
    cells = table.select(pl.len()).collect().item() * (len(schema) - len(nested))
    reading.allow_cells(cells)
    reading.allow_unpacked(8 * cells)
    frame = table.collect()
    return from_frame(frame, frame.columns, reading)
