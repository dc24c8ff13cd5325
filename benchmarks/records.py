"""The real records of the accuracy benchmark, split once: defaults are developed on one set alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.harness import SHARED_DATA
from engine.data.series import Data
from service.readers import ReadLimits, ReadOptions, read

_TOO_LATE = {"PPIFIS"}  # has no value in the rows that are fitted


@dataclass(frozen=True)
class Record:
    file: str
    columns: slice | Sequence[str] | None = None
    rows: slice | None = None  # of all the file's rows, series after series
    reading: dict[str, Any] | None = None

    def load(self) -> Data:
        """As one series, with its stamps where the file is one series too."""
        series = read(SHARED_DATA / self.file, ReadOptions(**self.reading or {}), ReadLimits()).series
        names = series.variables[self.columns] if isinstance(self.columns, slice) else self.columns
        data = series.split([name for name in names or series.variables if name not in _TOO_LATE])
        if len(data.lengths) > 1:
            data = replace(data, lengths=np.array([len(data.y)]), axis=None, labels={})
        first, end, _ = (self.rows or slice(None)).indices(len(data.y))
        return replace(data.heads(end).from_step(first), first_step=0)


_AIR = ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)", "T", "RH", "AH"]
_ILI = ["% WEIGHTED ILI", "AGE 0-4", "AGE 5-24", "AGE 65", "ILITOTAL", "NUM. OF PROVIDERS", "TOTAL PATIENTS"]
_PLANKTON = ["Temp", "TP", "pH", "Cryptomonas", "Diatoms", "Greens", "Unicells", "Cyclops", "Diaptomus"]
_EEG = {"series": ["subject", "trial"], "variable": "channel", "value": "voltage"}

DEVELOPMENT = {
    "fred-wide": Record("fredmd_current.csv", slice(0, None, 4), slice(720)),
    "ili": Record("ILINet.csv", _ILI, slice(260, 1160)),
    "ice-cream": Record("ice_cream_heater.csv"),
    "air": Record("AirQualityUCI.csv", _AIR, slice(3000), {"time": ["Date", "Time"], "missing": ["-200"]}),
    "fmri": Record("TC_rsfMRI_REST1_LR.mat", slice(0, None, 5), None, {"axes": "variable,time"}),
    "exchange": Record("exchange_rate.csv", None, slice(3000)),
    "ett": Record("ETTh1.csv", None, slice(4000)),
}
REPORTING = {
    "fred-rates": Record("fredmd_current.csv", ["FEDFUNDS", "TB3MS", "GS1", "GS5", "GS10"]),
    "fred-other": Record("fredmd_current.csv", slice(5, None, 8), slice(720)),
    "frbny": Record("frbny_2016-06-29.xls"),
    "plankton": Record("plankton.csv", _PLANKTON),
    "metro": Record("hangzhou_tensor.mat", slice(0, None, 8), None, {"axes": "variable,series,time"}),
    "eeg": Record("eeg.parquet", slice(0, None, 8), slice(256), _EEG),
    "furnace": Record("glassfurnace.dat", slice(-6, None)),
}
RECORDS = DEVELOPMENT | REPORTING
