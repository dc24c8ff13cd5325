"""Zones and labels, and the options in force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from engine.data.placement import times_at, times_of
from tests.service.readers.test_time import codes, timed


@pytest.mark.parametrize(
    ("zone", "offset"),
    [
        ("CEST", "+02:00"),
        ("CET", "+01:00"),
        ("EDT", "-04:00"),
        ("PST", "-08:00"),
        ("EEST", "+03:00"),
        ("ACST", "+09:30"),
        ("UTC", "+00:00"),
        ("+0545", "+05:45"),
        ("GMT-03", "-03:00"),
    ],
)
@pytest.mark.parametrize("row", ["time,a\n2024-07-01 {}:00 {},1\n", "date,time,a\n2024-07-01,{}:00 {},1\n"])
def test_a_stamp_is_the_time_that_it_says(parse, row, zone, offset):
    if "date" in row and not zone.isalpha():
        row = row.replace(":00 {}", ":00:00" + offset)
    header, line = row.splitlines(keepends=True)
    table = parse(header + line.format(12, zone) + line.format(13, zone))
    expected = [f"2024-07-01T{hour}:00:00{offset}" for hour in (12, 13)]
    assert times_of(table.series).tolist() == [expected] == [list(table.layout.times.values())]


def test_a_time_of_day_keeps_its_zone(parse):
    assert times_of(parse(timed(["12:00 EDT", "12:30 EDT"])).series)[0, 1] == "12:30:00-04:00"


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago", "Europe/London", "Australia/Sydney"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M %Z", "%a %b %d %H:%M:%S %Z %Y"])
def test_named_zones_cross_summer_time_and_know_the_next_change(parse, zone, spelling):
    hours = pd.date_range("2024-03-01", "2024-11-10", freq="h", tz=zone)
    table = parse(timed(hours[:1000].strftime(spelling)))
    found = [*times_of(table.series)[0], *times_at(table.series, np.arange(1000, len(hours))[None])[0]]
    assert (found, codes(table)) == ([hour.isoformat() for hour in hours], [])


def test_a_name_that_several_zones_share_is_settled_by_its_neighbours_or_reported(parse):
    alone = parse(timed(["2024-07-01 12:00 IST", "2024-07-01 13:00 IST"]))
    assert (alone.layout.times[0], codes(alone)) == ("2024-07-01T12:00:00+05:30", ["zone_assumed"])
    irish = parse(timed(["2024-03-31 00:00 GMT", "2024-03-31 02:00 IST", "2024-03-31 03:00 IST"]))
    assert (irish.layout.times[1], codes(irish)) == ("2024-03-31T02:00:00+01:00", [])


def test_columns_that_only_order_the_rows_give_no_stamps(parse):
    assert parse("p,q,a\n1,1,5\n1,2,3\n2,1,4\n", time=["p", "q"]).series.axis is None


def test_labels_are_the_columns_that_are_constant_within_each_series(parse):
    rows = [
        f"{subject},{trial},{step},{group},{age},{'ab'[step == 13 and trial == 2]},0,{step * age % 7}"
        for step in range(20)
        for subject, group, age in (("s10", "ill", 31), ("s2", "well", 45))
        for trial in (1, 2)
    ]
    content = "\n".join(["subject,trial,step,group,age,phase,dead,y", *rows])
    expected = {
        "subject": ("s2", "s2", "s10", "s10"),
        "trial": ("1", "2", "1", "2"),
        "group": ("well", "well", "ill", "ill"),
        "age": ("45", "45", "31", "31"),
    }
    assert parse(content).series.labels == parse(content, columns=["y"]).series.labels == expected


def test_the_options_in_force_read_a_later_file_that_is_unclear_alone(parse):
    first = parse("Date;a\n30/01/2024;1,5\n31/01/2024;-200\n", missing=["-200"])
    later = parse("Date;a\n01/02/2024;1.250\n02/02/2024;-200\n", **first.layout.options)
    assert times_of(later.series).tolist() == [["2024-02-01", "2024-02-02"]]
    assert_array_equal(later.series.values[:, 0], [1250, float("nan")])


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("1,5\n7,2\n3,3\n", False),
        ("[[1,5],[7,2]]", False),
        ("x1,x2\n1,5\n7,2\n", True),
        ('{"variables":["x1","x2"],"values":[[1,5],[7,2]]}', True),
    ],
)
def test_a_series_knows_whether_its_names_were_invented(parse, content, named):
    series = parse(content).series
    assert (series.variables, series.named) == (("x1", "x2"), named)
