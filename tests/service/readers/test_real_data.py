"""The public data sets, against readings that were written for each file."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose

from service.readers import ReadLimits, ReadOptions, read
from tests.service.readers.real_files import REAL_FILES


def by_day(frame):
    hours = frame.dropna(how="all").iloc[:, 2:15].replace(-200, np.nan).to_numpy(float)
    return np.pad(hours, [(18, 9), (0, 0)], constant_values=np.nan)


def eeg(path):
    frame = pd.read_parquet(path).astype({"subject": str, "channel": str}).drop_duplicates()
    return frame.pivot(index=["subject", "trial", "time"], columns="channel", values="voltage").sort_index()


PLAIN_READINGS = {
    "AirQualityUCI.csv": lambda path: by_day(pd.read_csv(path, sep=";", decimal=",")),
    "AirQualityUCI.xlsx": lambda path: by_day(pd.read_excel(path, engine="openpyxl")),
    "hangzhou_tensor.mat": lambda path: scipy.io.loadmat(path)["tensor"].transpose(1, 2, 0),
    "tcell.csv": lambda path: pd.read_csv(path, index_col=["replicate", "hour"]).sort_index(),
    "eeg.parquet": eeg,
    "TC_rsfMRI_REST1_LR.mat": lambda path: scipy.io.loadmat(path)["tc"].T,
    "fredmd_current.csv": lambda path: pd.read_csv(path, skiprows=[1], index_col=0),
    "frbny_2016-06-29.xls": lambda path: pd.read_excel(path, index_col=0),
    "plankton.csv": lambda path: pd.read_csv(path, index_col=[0, 1]),
    "glassfurnace.dat": lambda path: np.loadtxt(path)[:, 1:],
}


@pytest.mark.parametrize("name", REAL_FILES)
def test_every_value_is_in_its_place(shared_data, name):
    options, shape = REAL_FILES[name]
    series = read(shared_data / name, ReadOptions(**options), ReadLimits()).series
    expected = PLAIN_READINGS.get(name, np.loadtxt)(shared_data / name)
    if isinstance(expected, pd.DataFrame):
        expected = expected[list(series.variables)].to_numpy()
    assert series.padded().shape == shape
    assert_allclose(series.padded(), expected.reshape(shape), rtol=1e-12)  # pandas rounds as it parses
