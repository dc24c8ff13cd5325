"""Grids and timelines, against the calendars of pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import engine
from engine.data.placement import Timeline, origin_of, times_at, times_of
from service.results import to_json

CALENDARS = [
    *((frequency, None) for frequency in ("250ms", "15min", "D", "B", "W", "2W", "MS", "ME", "BME", "BMS")),
    *((frequency, None) for frequency in ("QS", "QE", "YS", "YE")),
    *((frequency, "Europe/Berlin") for frequency in ("h", "D", "B", "MS")),
    ("30min", "Australia/Lord_Howe"),
    ("h", "Asia/Kolkata"),
]


def times_after(data, horizon):
    return times_at(data, data.lengths[:, None] + np.arange(horizon))


def stamped(index, seed=0, **options):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(len(index), 2)), columns=["a", "b"])
    return engine.read_frame(frame.assign(time=index), **options).split()


def plain(values):
    return engine.as_series(values).split()


def assert_same_stamps(texts, index):
    found = [pd.Timestamp(text) for text in texts]
    assert [(t, t.utcoffset()) for t in found] == [(t, t.utcoffset()) for t in index]


@pytest.mark.parametrize(("frequency", "zone"), CALENDARS)
def test_any_step_has_the_stamp_that_the_calendar_gives_it(frequency, zone):
    index = pd.date_range("2024-03-29 00:00", periods=90, freq=frequency, tz=zone)
    data = stamped(index[10:35].delete([4, 11]))
    timeline = Timeline.of(data)
    assert_same_stamps(times_of(data)[0], index[10:35])
    assert_same_stamps(times_after(data, 55)[0], index[35:])
    assert_same_stamps(timeline.times(np.arange(-10, 80)), index)
    for first, count in (0, 20), (13, 2), (35, 1), (35, 30), (61, 3):
        assert origin_of(timeline, stamped(index[first : first + count])) == first - 10


@pytest.mark.parametrize(
    ("frequency", "sample_time", "seasons"),
    [
        ("15min", 900, (4, 96, 672)),
        ("h", 3600, (24, 168)),
        ("D", 86_400, (7, 365)),
        ("W", 604_800, (52,)),
        ("B", 86_400, (5, 261)),
        ("QS", 3 * 2_629_746, (4,)),
        ("YS", 12 * 2_629_746, ()),
    ],
)
def test_the_stamps_imply_a_sample_time_and_seasons(frequency, sample_time, seasons):
    axis = stamped(pd.date_range("2024-01-01", periods=30, freq=frequency)).axis
    assert (axis.sample_time, axis.seasons) == (sample_time, seasons)


def test_numbers_go_on_without_rounding_noise_or_lost_digits():
    assert times_after(stamped(np.arange(1, 30) / 10), 2).tolist() == [[3.0, 3.1]]
    start = 1_700_000_000_000_000_001
    assert times_after(stamped(start + 7 * np.arange(9)), 1).tolist() == [[start + 63]]


def test_a_forecast_at_midnight_is_spelt_like_the_hours_before_it():
    hours = stamped(pd.date_range("2024-01-01", periods=24, freq="h"))
    assert times_after(hours, 1).tolist() == [["2024-01-02T00:00:00"]]


def test_closed_holidays_keep_their_stamps():
    days = pd.bdate_range("2024-01-01", periods=80).delete([9, 30, 31, 66])
    timeline = Timeline.of(stamped(days[:55], gaps="ignore"))
    assert_same_stamps(timeline.times(np.arange(58)), days[:58])
    assert [origin_of(timeline, stamped(days[k:], gaps="ignore")) for k in (5, 29, 55)] == [5, 29, 55]


def test_a_long_jittered_record_has_a_small_timeline():
    stamps = np.arange(20_000) * 0.5 + np.random.default_rng(0).uniform(-0.01, 0.01, 20_000)
    timeline = Timeline.of(stamped(stamps[:15_000]))
    assert len(to_json(timeline)) < 1500
    assert np.abs(timeline.times(np.arange(20_000)) - stamps).max() < 0.05
    assert [origin_of(timeline, stamped(stamps[k : k + 50])) for k in (777, 15_000, 19_000)] == [
        777,
        15_000,
        19_000,
    ]


def test_uneven_stamps_are_kept_and_have_no_future():
    hours = [0, 2, 4, 8, 24, 72]
    timeline = Timeline.of(data := stamped(hours))
    assert (timeline.sample_time, [timeline.time(step) for step in range(7)]) == (None, [*hours, None])
    assert times_after(data, 2).tolist() == [[None, None]]
    assert [origin_of(timeline, stamped(other)) for other in (hours[2:], [100, 130, 200])] == [2, 6]
    with pytest.raises(engine.InputError, match="1 stands where the fit has 2"):
        origin_of(timeline, stamped([0, 1, 2, 3]))


def test_periods_place_other_data_by_their_phase():
    hours = pd.date_range("2024-01-01", periods=200, freq="h")
    timeline = Timeline.of(days := stamped(hours[:96], period=24))
    assert timeline.time(3) is None
    assert_same_stamps(times_of(days)[2], hours[48:72])
    assert origin_of(timeline, stamped(hours[120:168], period=24)) == 0
    assert origin_of(timeline, stamped(hours[126:132])) == 6


def test_times_of_day_go_on_past_midnight():
    clock = pd.date_range("2024-01-01 22:00", periods=30, freq="10min").strftime("%H:%M")
    timeline = Timeline.of(stamped(clock[2:12]))
    assert [origin_of(timeline, stamped(clock[first:])) for first in (0, 12, 15)] == [-2, 10, 13]


def test_one_instant_is_one_step_in_any_zone():
    hours = pd.date_range("2024-07-01", periods=60, freq="h", tz="Europe/Berlin")
    assert (
        origin_of(Timeline.of(stamped(hours[:30])), stamped(hours[40:].tz_convert("America/New_York"))) == 40
    )


@pytest.mark.parametrize(
    ("fitted", "other", "message"),
    [
        ("h", pd.date_range("2024-03-01", periods=9, freq="D"), "step of 1 hour, but .* step of 1 day"),
        ("D", pd.date_range("2024-03-01", periods=9, freq="h"), "step of 1 day, but .* step of 1 hour"),
        (
            "D",
            pd.bdate_range("2024-03-01", periods=20),
            "1 business day: 2024-03-01 is followed by 2024-03-04",
        ),
        ("B", pd.date_range("2024-03-01", periods=20), "step of 1 business day"),
        ("MS", pd.date_range("2027-01-01", periods=9, freq="QS"), "step of 3 months"),
        ("h", pd.date_range("2024-03-01 00:30", periods=9, freq="h"), "falls between"),
        ("h", np.arange(9), "are dates, but .* are numbers"),
    ],
)
def test_another_grid_is_refused(fitted, other, message):
    timeline = Timeline.of(stamped(pd.date_range("2024-01-01", periods=30, freq=fitted)))
    with pytest.raises(engine.InputError, match=message):
        origin_of(timeline, stamped(other))


def test_without_stamps_the_opening_rows_tell_the_fitted_record():
    x = np.random.default_rng(0).normal(size=(300, 5))
    x[:6] = 0  # a plant at rest opens like any other run
    timeline, holed = Timeline.of(plain(x[:200])), np.where(np.eye(300, 5, -8), np.nan, x)
    for same in x, x[:40], holed, x.astype(np.float32):
        assert origin_of(timeline, plain(same)) == 0
    for other in x[200:], x[100:200], np.vstack([x[:6], x[200:]]):
        assert origin_of(timeline, plain(other)) == 200
    assert origin_of(timeline, plain(x).from_step(120)) == 120
    assert origin_of(timeline, plain(x), origin=7) == 7
    assert origin_of(Timeline.of(plain(x.reshape(3, 100, 5))), plain(x[50:])) == 0
    assert (origin_of(None, plain(x)), times_of(plain(x))) == (0, None)


def test_slices_keep_their_stamps():
    frame = pd.DataFrame({"trial": list("aaabb"), "time": [0, 1, 2, 10, 11], "y": [1.0, 4, 2, 8, 5]})
    data = engine.as_series(frame).split()
    assert times_of(data).tolist() == [[0, 1, 2], [10, 11, None]]
    assert_array_equal(times_after(data.from_step(1).take_series(np.array([1])), 2), [[12, 13]])
