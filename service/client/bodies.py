"""Paths, data frames and arrays as the body of an upload."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson

from engine import InputError, Series, as_series
from engine.data.series import count_missing


@contextmanager
def body_of(
    data: Any, variables: Sequence[str] | None, options: dict[str, Any]
) -> Iterator[tuple[BinaryIO, dict[str, Any]]]:
    """A file that the service reads without loss, and `options` with those that it needs.

    A path is streamed, never held in memory.
    """
    is_path, is_frame = isinstance(data, str | os.PathLike), hasattr(type(data), "columns")
    if variables is not None and (is_path or is_frame):
        raise InputError("`variables` names the columns of an array. To keep some columns, use `columns`.")
    if is_path:
        with Path(data).open("rb") as file:
            yield file, options
        return
    buffer = io.BytesIO()
    if variables is None and isinstance(data, np.ndarray) and not np.ma.isMaskedArray(data):
        np.save(buffer, data, allow_pickle=False)
    elif is_frame:
        options = _write_table(data, buffer, options)
    elif (series := as_series(data, variables)).axis or series.labels:
        options = _write_table(series, buffer, options)
    else:
        buffer.write(_as_json(series))
    yield buffer, options


def _write_table(data: Any, buffer: BinaryIO, given: dict[str, Any]) -> dict[str, Any]:
    from engine.data.frames.conversion import long_table, table_of  # polars is slow to import

    table, options = long_table(data) if isinstance(data, Series) else table_of(data, given)
    table.write_parquet(buffer)
    return options | given


def _as_json(series: Series) -> bytes:
    """NPY holds neither names nor series of unequal length."""
    count_missing(series.values, series.lengths, series.variables)  # refuses infinity, which JSON would lose
    parts = np.split(series.values, np.cumsum(series.lengths)[:-1])
    names = {"variables": series.variables} if series.named else {}
    return orjson.dumps({**names, "values": parts}, option=orjson.OPT_SERIALIZE_NUMPY)
