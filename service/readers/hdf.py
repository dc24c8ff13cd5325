"""HDF5, and so NetCDF 4. Nothing outside the file is ever opened."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading, Table
from service.readers.containers import Entry, read_entries

_OUTSIDE = (
    "{!r} points to data in another file, which is never opened. Save a copy that holds the data itself."
)


def read_hdf5(path: Path, reading: Reading) -> Table:
    with h5py.File(path, "r", locking=False) as file:
        entries = {
            data.name[1:].replace("/", "."): Entry(
                data.shape, partial(_values, data, reading), bool(data.dtype.names)
            )
            for data in own_datasets(file, reading)
            if data.name and data.shape and (data.dtype.kind in "fiub" or data.dtype.names)
        }
        return read_entries(entries, reading)


def own_datasets(file: h5py.File, reading: Reading) -> list[h5py.Dataset]:
    """Every dataset that a name or a reference leads to. Refuses a file in which any path leads outside."""
    found, seen, waiting = [], set(), [file["/"]]
    while waiting:
        if (item := waiting.pop()).id in seen:
            continue
        seen.add(item.id)
        for name in item.attrs:
            if h5py.check_ref_dtype(item.attrs.get_id(name).dtype):
                waiting += [file[reference] for reference in np.ravel(item.attrs[name]) if reference]
        if isinstance(item, h5py.Group):
            for name in reversed(list(item)):
                link = item.get(name, getlink=True)
                if isinstance(link, h5py.HardLink):
                    waiting.append(item[name])
                elif not isinstance(link, h5py.SoftLink):  # a soft link only names one of these again
                    raise ReadError(_OUTSIDE.format(name))
        elif isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise ReadError(_OUTSIDE.format(item.name))
            found.append(item)
            if h5py.check_ref_dtype(item.dtype) and item.id.get_storage_size():
                reading.allow_unpacked(item.nbytes)
                waiting += [file[reference] for reference in np.ravel(item[()]) if reference]
    return found


def _values(data: h5py.Dataset, reading: Reading) -> Any:
    """With NetCDF's conventions for missing and packed values."""
    reading.allow_unpacked(data.nbytes)
    reading.allow_cells(data.size * len(data.dtype.names or "x"))
    values, attributes = data[()], data.attrs
    if data.dtype.names:
        return values
    for name in {"_FillValue", "missing_value"} & set(attributes):
        values = np.where(np.isin(values, attributes[name]), np.nan, values)
    if {"scale_factor", "add_offset"} & set(attributes):
        values = values * np.float64(attributes.get("scale_factor", 1)) + np.float64(
            attributes.get("add_offset", 0)
        )
    return values
