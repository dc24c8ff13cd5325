"""EDF and BDF, in the physical units of their signals."""

import warnings
from pathlib import Path
from typing import Any

import edfio
import numpy as np

from engine.data.frames.arrays import from_array
from engine.data.frames.columns import find_names, name_columns
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.reading import Reading, Table
from engine.data.time import TimeAxis


def read_edf(path: Path, reading: Reading) -> Table:
    # The library only warns of a file that is cut short, or of a signal that it cannot scale.
    with warnings.catch_warnings(record=True, action="always") as caught:
        read = edfio.read_edf if reading.layout.format == "edf" else edfio.read_bdf
        record = read(path, header_encoding=reading.options.encoding or "latin-1")
        if not record.is_continuous:
            raise ReadError(
                "The recording has pauses (EDF+D). Save each continuous part as a file of its own."
            )
        every: dict[str, Any] = dict(
            zip(name_columns(record.labels, reading)[0], record.signals, strict=True)
        )
        signals = {
            name: every[name] for name in find_names(reading.options.columns, list(every), "columns")
        } or every
        rates: dict[float, list[str]] = {}
        for name, signal in signals.items():
            rates.setdefault(signal.sampling_frequency, []).append(name)
        if len(rates) != 1:
            raise ReadError(
                f"A model needs one sampling rate, and the signals have {len(rates)}.",
                *(remedy(f"read those at {rate:g} Hz", columns=names) for rate, names in rates.items()),
            )
        (rate,) = rates
        reading.allow_cells(round(record.duration * rate) * len(signals))
        values = np.column_stack([signal.data for signal in signals.values()])
    for message in dict.fromkeys(str(each.message) for each in caught or ()):
        reading.warn("damaged_file", message)
    axis = TimeAxis.of(np.arange(len(values)) / rate)
    reading.layout.step = (axis.grid and str(axis.grid)) or None
    return from_array(values, reading, list(signals), axis)
