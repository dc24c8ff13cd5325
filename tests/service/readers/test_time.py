"""Dates, grids and the alignment of series."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from service.readers import ReadError


def timed(times, name="time"):
    """A table whose one variable tells each row's place in the file."""
    return f"{name},a\n" + "".join(f'"{time}",{index**2}\n' for index, time in enumerate(times))


def steps_with_rows(table):
    return np.flatnonzero(~np.isnan(table.series.values[:, 0])).tolist()


def codes(table):
    return [warning.code for warning in table.warnings]


@pytest.mark.parametrize(
    ("frequency", "spelling", "step"),
    [
        *(
            ("D", spelling, "1 day")
            for spelling in (
                *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y"),
                *("%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"),
            )
        ),
        ("h", "%Y-%m-%dT%H:%M:%SZ", "1 hour"),
        ("h", "%m/%d/%Y %I:%M %p", "1 hour"),
        ("15min", "%d/%m/%Y %H.%M.%S", "15 minutes"),
        ("250ms", "%Y-%m-%d %H:%M:%S.%f", "0.25 seconds"),
        ("min", "%H:%M", "1 minute"),
        ("B", "%Y-%m-%d", "1 business day"),
        ("W", "%Y-%m-%d", "1 week"),
        ("W", "%G-W%V", "1 week"),
        *(("MS", spelling, "1 month") for spelling in ("%Y-%m", "%Y%m", "%b-%y", "%m/%d/%Y", "%d/%m/%Y")),
        ("ME", "%Y-%m-%d", "1 month"),
        ("BME", "%Y-%m-%d", "1 month"),
        ("QE", "%Y-%m-%d", "3 months"),
        ("YS", "%Y-%m-%d", "1 year"),
    ],
)
def test_absent_rows_become_missing_steps_on_any_grid(parse, frequency, spelling, step):
    kept = [index for index in range(30) if index not in (7, 20, 21)]
    table = parse(timed(pd.date_range("2024-01-20", periods=30, freq=frequency)[kept].strftime(spelling)))
    assert steps_with_rows(table) == kept
    assert_array_equal(table.series.values[kept, 0], np.arange(27) ** 2)
    assert (table.layout.step, table.layout.inserted_steps, codes(table)) == (step, 3, ["absent_rows"])


@pytest.mark.parametrize(
    ("times", "steps"),
    [
        ([0.1, 0.2, 0.30000000000000004, 0.5], [0, 1, 2, 4]),
        ([1_700_000_000_000_000_001 + k for k in (0, 1, 2, 4)], [0, 1, 2, 4]),
        (["2020Q3", "2020Q4", "2021Q1", "2021Q3"], [0, 1, 2, 4]),
        (["23:58", "23:59", "00:00", "00:02"], [0, 1, 2, 4]),
        (["2024-10-27T01:00+02:00", "2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00"], [0, 1, 2]),
        (["2024-03-30T00:00+01:00", "2024-03-31T00:00+01:00", "2024-04-01T00:00+02:00"], [0, 1, 2]),
        ([f"{k / 256:.3f}" for k in range(60) if k != 9], [k for k in range(60) if k != 9]),
    ],
)
def test_rounding_midnight_and_summer_time_keep_the_grid(parse, times, steps):
    table = parse(timed(times))
    assert steps_with_rows(table) == steps
    assert_array_equal(table.series.values[steps, 0], np.arange(len(steps)) ** 2)
    assert table.layout.step


@pytest.mark.parametrize(
    "content",
    [
        "Year,Month,a\n1999,11,1\n1999,12,2\n2000,2,4\n",
        "Year,Month,a\n1999,Nov,1\n1999,Dec,2\n2000,Feb,4\n",
        "year,month,day,hour,a\n2024,2,29,22,1\n2024,2,29,23,2\n2024,3,1,1,4\n",
        "Date,Time,a\n29/02/2024,22:00,1\n29/02/2024,23:00,2\n01/03/2024,01:00,4\n",
        "time a\n2024-02-29 22:00 1\n2024-02-29 23:00 2\n2024-03-01 01:00 4\n",
        ",a\n0.5,1\n1.0,2\n2.0,4\n",
    ],
)
def test_the_time_is_found_in_one_column_or_several(parse, content):
    series = parse(content).series
    assert series.variables == ("a",)
    assert_array_equal(series.values[:, 0], [1, 2, nan, 4])


def test_uneven_times_are_consecutive_steps_with_a_warning(parse):
    table = parse(timed([0, 2, 4, 8, 24, 72]))
    assert (steps_with_rows(table), codes(table)) == (list(range(6)), ["uneven_steps"])


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        (
            timed(["01/02/2024", "02/02/2024", "04/02/2024"]),
            "Row 2, column 'time'.*2024-02-01 or 2024-01-02.*`dates=dmy`",
            {"dates": "dmy"},
            [0, 1, nan, 4],
        ),
        (timed(["24/01/30", "24/01/31", "24/02/01"]), "`dates=ymd`", {"dates": "ymd"}, [0, 1, 4]),
        (timed([0, 1, 1, 2]), "Rows 3 and 4.*column 'a'.*`time=none`", {"time": ["none"]}, [0, 1, 4, 9]),
        (timed([0, 1, "", 3]), "Row 4, column 'time' is empty", {"time": ["none"]}, [0, 1, 4, 9]),
        (timed([3.2, 1.7, 9.4, 2.2]), "`time=time`", {"time": ["time"]}, [1, 9, 0, 4]),
        (timed([3, 4, 5, 1, 2], "day"), "starts again", {"time": ["none"]}, [0, 1, 4, 9, 16]),
        (timed([0, 1, 2, 3, 10**5]), "from 3 to 100000.*`gaps=ignore`", {"gaps": "ignore"}, [0, 1, 4, 9, 16]),
        (
            "city,time,a\nA,0,1\nA,1,2\nB,0,3\nB,1,4\n",
            "Rows 2 and 4.*differ in 'city'.*`series=",
            {"series": ["city"]},
            [1, 2, 3, 4],
        ),
        (
            "series,time,a\nA,0,1\nA,10,2\nA,20,3\nB,3,4\nB,13,5\nB,23,6\n",
            "`align=position`",
            {"align": "position"},
            [1, 2, 3, 4, 5, 6],
        ),
        (
            "time,run,a\n0,0,1\n1,0,2\n2,1,3\n3,1,4\n4,0,5\n",
            "`series=none`",
            {"series": ["none"]},
            [1, 2, 3, 4, 5],
        ),
    ],
)
def test_unclear_times_are_refused_until_an_option_settles_them(parse, content, message, options, values):
    with pytest.raises(ReadError, match=message):
        parse(content)
    assert_array_equal(parse(content, **options).series.values[:, -1], values)


def test_an_impossible_date_names_its_row(parse):
    with pytest.raises(ReadError, match="Row 4, column 'time' holds '2024-02-30'"):
        parse(timed(["2024-02-28", "2024-02-29", "2024-02-30"]))


def test_identical_rows_are_merged(parse):
    table = parse("time,a,b\n0,1,\n1,2,3\n0,1,\n")
    assert_array_equal(table.series.values, [[1, nan], [2, 3]])
    assert (table.layout.merged_rows, codes(table)) == (1, ["duplicate_rows"])


def test_series_on_one_grid_line_up_by_time(parse):
    content = "unique_id,ds,y\nA,1,1\nA,2,2\nA,3,3\nB,2,4\nB,3,5\n"
    assert_array_equal(parse(content).series.padded()[..., 0], [[1, 2, 3], [nan, 4, 5]])
    assert_array_equal(parse(content, align="position").series.padded()[..., 0], [[1, 2, 3], [4, 5, nan]])


def test_disjoint_series_line_up_by_position(parse):
    table = parse("trial,time,y\n1,0,1\n1,1,2\n1,3,3\n2,50,4\n2,51,5\n")
    assert_array_equal(table.series.padded()[..., 0], [[1, 2, nan, 3], [4, 5, nan, nan]])
    assert (table.layout.align, table.layout.series_starts) == ("position", ["0", "50"])


@pytest.mark.parametrize(
    ("labels", "found"),
    [
        (["s10", "s10", "s2", "s2"], ["s2", "s10"]),
        (["NA", "NA", "EU", "EU"], ["EU", "NA"]),
        (["1.1", "1.1", "1.10", "1.10"], ["1.1", "1.10"]),
        (["north", "North ", "south", "south."], ["North", "south"]),
        (["a", "a", "A", "A"], ["A", "a"]),
    ],
)
def test_labels_are_merged_only_where_they_are_one_series(parse, labels, found):
    rows = "".join(f"{label},{index % 2},{index}\n" for index, label in enumerate(labels))
    assert parse("series,time,y\n" + rows, series=["series"]).layout.series_labels == found


def test_period_cuts_after_the_gaps_are_filled(parse):
    table = parse(timed([0, 1, 3, 4, 5, 6]), period=3)
    assert_array_equal(table.series.padded()[..., 0], [[0, 1, nan], [4, 9, 16], [25, nan, nan]])
    assert "partial_period" in codes(table)
