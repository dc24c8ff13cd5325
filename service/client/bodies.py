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
def body_of(data: Any, variables: Sequence[str] | None) -> Iterator[BinaryIO]:
    """A file in a format that the service reads without loss. A path is streamed, never held in memory."""
    is_path, is_frame = isinstance(data, str | os.PathLike), hasattr(data, "columns")
    if variables is not None and (is_path or is_frame):
        raise InputError("`variables` names the columns of an array. To keep some columns, use `columns`.")
    if is_path:
        with Path(data).open("rb") as file:
            yield file
        return
    buffer = io.BytesIO()
    if is_frame:
        _write_frame(data, buffer)
    elif variables is None and isinstance(data, np.ndarray) and not np.ma.isMaskedArray(data):
        np.save(buffer, data, allow_pickle=False)
    else:
        buffer.write(_as_json(as_series(data, variables)))
    yield buffer


def _write_frame(frame: Any, buffer: BinaryIO) -> None:
    if hasattr(frame, "write_parquet"):  # polars
        frame.write_parquet(buffer)
        return
    if hasattr(frame.index, "to_timestamp"):  # periods, which Parquet would keep as bare counts
        frame = frame.to_timestamp()
    # An index of whole numbers with no name only numbers the rows. Any other may give the time.
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    telling = any(level.name is not None or level.dtype.kind not in "iu" for level in levels)
    frame.reset_index(drop=not telling).rename(columns=str).to_parquet(buffer, index=False)


def _as_json(series: Series) -> bytes:
    """NPY holds neither names nor series of unequal length."""
    count_missing(series.values, series.lengths, series.variables)  # refuses infinity, which JSON would lose
    parts = np.split(series.values, np.cumsum(series.lengths)[:-1])
    return orjson.dumps({"variables": series.variables, "values": parts}, option=orjson.OPT_SERIALIZE_NUMPY)
