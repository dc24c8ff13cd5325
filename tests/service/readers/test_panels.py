"""What the engine needs beyond the values: advised transforms, nights, and mixed frequencies."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import engine
from service.storage.files import DatasetFiles

FRED = "sasdate,RPI,RATE,CPI\nTransform:,5,2,6\n" + "".join(
    f"{month % 12 + 1}/1/{1959 + month // 12},{100 + month**2},{month % 3}.5,{30 + month % 4}\n"
    for month in range(24)
)
ADVISED = {"RPI": "log-difference", "RATE": "difference", "CPI": "second-log-difference"}


def test_advised_transforms_reach_the_fit_through_storage(parse, tmp_path):
    files = DatasetFiles(tmp_path / "values", tmp_path / "about")
    files.save(parse(FRED).series)
    assert files.load().split().heads(5).transforms == ADVISED
    assert parse(FRED, columns=["RATE"]).layout.transforms == {"RATE": "difference"}


@pytest.mark.parametrize("index", [None, 0])
def test_a_frame_with_a_row_of_transforms_reads_as_its_file(parse, index):
    series, uploaded = engine.as_series(pd.read_csv(io.StringIO(FRED), index_col=index)), parse(FRED).series
    assert (series.variables, series.transforms) == (uploaded.variables, ADVISED)
    assert_array_equal(series.values, uploaded.values)
    assert_array_equal(series.axis.stamps, uploaded.axis.stamps)


@pytest.mark.parametrize("options", [{}, {"series": ["id"]}, {"series": ["id", "day"]}])
def test_each_day_of_a_diary_is_a_series_labelled_with_its_person(parse, options):
    rows = [(who, day, beep) for who in (7, 8) for day in (1, 2) for beep in (1, 2, 3)]
    del rows[4]
    text = "id,day,beep,mood\n" + "".join(f"{a},{b},{c},{a}{b}{c}\n" for a, b, c in rows)
    series = parse(text, **options).series
    assert series.labels == {"id": ("7", "7", "8", "8"), "day": ("1", "2", "1", "2")}
    assert_array_equal(series.padded()[:2, :, 0], [[711, 712, 713], [721, nan, 723]])


@pytest.mark.parametrize("melted", [False, True])
def test_a_quarterly_column_stays_on_the_monthly_grid(parse, melted):
    gdp = np.where(np.arange(24) % 3 == 2, np.arange(24.0) ** 2, nan)
    frame = pd.DataFrame({"date": pd.date_range("2020-01", periods=24, freq="MS"), "gdp": gdp, "jobs": 1.5})
    text = (frame.melt("date").dropna() if melted else frame).to_csv(index=False)
    for options in [{}] if melted else [{}, {"columns": ["gdp"]}]:
        table = parse(text, **options)
        assert table.layout.step == "1 month"
        assert_array_equal(table.series.values[:, 0], gdp)
