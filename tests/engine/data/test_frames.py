"""Data frames in the engine."""

import subprocess
import sys
from datetime import timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import engine
from engine.data.placement import times_of

QUICK = {"method": "lds", "window": "all"}


def frame(rows=30, seed=0, columns="ab", index=None):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(columns))), index, list(columns))


@pytest.mark.parametrize(
    ("index", "second"),
    [
        (pd.date_range("2024-01-01", periods=30), "2024-01-02"),
        (pd.date_range("2024-01-01", periods=30, freq="h", tz="Asia/Tokyo"), "2024-01-01T01:00:00+09:00"),
        (pd.date_range("2024-01-01", periods=30, freq="h", tz="UTC"), "2024-01-01T01:00:00+00:00"),
        (
            pd.date_range("2024-01-01", periods=30, tz=timezone(timedelta(hours=-3.5))),
            "2024-01-02T00:00:00-03:30",
        ),
        (pd.Index(pd.date_range("2024-01-01", periods=30).date), "2024-01-02"),
        (pd.period_range("2001Q1", periods=30, freq="Q"), "2001-04-01"),
        (pd.timedelta_range(0, periods=30, freq="10s"), "00:00:10"),
        (pd.Index(np.arange(30) / 4), 0.25),
        (pd.RangeIndex(1990, 2020, name="vintage"), 1991),
        (pd.RangeIndex(100, 130), None),
    ],
)
def test_an_index_gives_the_time_and_is_never_modelled(index, second):
    given = frame(index=index)
    for series in engine.as_series(given), engine.as_series(given["a"]):
        assert_array_equal(series.values, given.to_numpy()[:, : len(series.variables)])
    series = engine.as_series(given)
    assert (series.variables, series.axis and times_of(series)[0, 1]) == (("a", "b"), second)


def test_the_levels_of_an_index_name_the_series_whatever_they_are_called():
    days = pd.date_range("2024-01-01", periods=15)
    given = frame(index=pd.MultiIndex.from_product([days, ["Oslo", "Bern"]], names=["when", "city"]))
    series = engine.as_series(given)
    assert series.labels == {"city": ("Bern", "Oslo")}
    assert_array_equal(series.padded()[1], given.xs("Oslo", level="city"))
    joined = engine.as_series(pd.concat([frame(5), frame(7)], keys=["x", "y"]))
    assert (joined.lengths.tolist(), joined.variables) == ([5, 7], ("a", "b"))


def test_every_type_of_number_is_read():
    given = pd.DataFrame(
        {
            "a": pd.array([5, None, 2], dtype="Int64"),
            "b": [True, False, True],
            "c": [Decimal("1.5"), None, 2],
            "d": np.array([1, 0.5, nan], dtype=np.float16),
            "e": pd.Categorical([3, 1, 3]),
            "site": pd.Categorical(["n", "n", "n"]),
        }
    )
    series = engine.as_series(given)
    assert_array_equal(series.values.T, [[5, nan, 2], [1, 0, 1], [1.5, nan, 2], [1, 0.5, nan], [3, 1, 3]])
    assert series.labels == {"site": ("n",)}


def test_pandas_and_polars_read_alike_and_are_left_alone():
    path = Path(__file__).parents[3] / "examples/plant.csv"
    theirs = pl.read_csv(path).rename({"flow": " flow "})
    first, *others = map(engine.as_series, (pd.read_csv(path), theirs, theirs.lazy()))
    assert (first.variables[0], len(first.lengths), theirs.columns[2]) == ("flow", 40, " flow ")
    for other in others:
        assert (other.variables, other.labels) == (first.variables, first.labels)
        assert_array_equal(other.padded(), first.padded())


def test_a_list_of_frames_is_matched_by_name():
    first, second = frame(), frame(20, seed=1).assign(b=nan)
    series = engine.as_series([first, second[["b", "a"]]])
    assert_array_equal(series.values, np.vstack([first, second]))
    with pytest.raises(engine.InputError, match="only one of frames 0 and 1 has 'b', 'c'"):
        engine.as_series([first, frame(columns="ac")])
    with pytest.raises(engine.InputError, match="step of 1 hour and another of 1 day"):
        engine.as_series([frame(index=pd.date_range("2024", periods=30, freq=step)) for step in "Dh"])


def test_a_column_that_the_model_uses_is_never_taken_for_a_key():
    given = frame().assign(step=np.arange(30.0), run=np.arange(30) // 15)
    fit = engine.fit(given, inputs=["step", "run"], **QUICK)
    assert_array_equal(
        fit.model.B,
        engine.fit(given[["a", "b"]].to_numpy(), given[["step", "run"]].to_numpy(), **QUICK).model.B,
    )
    planned = pd.DataFrame({"step": [30.0, 32.0], "run": [1, 1]})
    ahead = engine.forecast(fit, given, horizon=2, inputs=planned)
    assert_array_equal(ahead.mean, engine.forecast(fit, given, horizon=2, inputs=planned.to_numpy()).mean)


def test_a_name_with_stray_spaces_is_found_as_it_is_spelt():
    given = frame(columns=["a ", "b  (V)"])
    fit = engine.fit(given, inputs=["b  (V)"], **QUICK)
    assert (fit.model.variables, fit.model.inputs) == (("a",), ("b  (V)",))
    assert engine.predict(fit, given).origin == 0


def test_an_index_that_is_not_wanted_as_the_time_is_left_out():
    series = engine.read_frame(frame(index=pd.Index(np.arange(30) / 4)), time="none")
    assert (series.variables, series.axis) == (("a", "b"), None)


def test_a_variable_with_no_values_can_be_smoothed():
    fit = engine.fit(frame(), **QUICK)
    assert np.isfinite(engine.smooth(fit, frame(seed=1).assign(b=nan)).values).all()


def test_separate_inputs_follow_the_rows_of_a_frame_that_was_sorted():
    whole = frame(40, columns="abu", index=pd.date_range("2024-01-01", periods=40))
    shuffled = whole.drop(whole.index[7]).sample(frac=1, random_state=0)
    expected = engine.fit(shuffled, inputs=["u"], **QUICK)
    assert "absent_rows" in [warning.code for warning in expected.diagnostics.warnings]
    for u in shuffled["u"].to_numpy(), shuffled["u"], shuffled[["u"]]:
        assert_array_equal(engine.fit(shuffled[["a", "b"]], u, **QUICK).model.B, expected.model.B)
    with pytest.raises(engine.InputError, match="row for 2024-01-02 where the data have 2024-01-01"):
        engine.fit(whole[["a", "b"]], whole[["u"]].shift(1, freq="D"), **QUICK)


def test_an_unclear_frame_says_how_to_read_it():
    given = frame(4).assign(time=[0, 1, 1, 2])
    with pytest.raises(engine.InputError, match=r"time=none.*engine\.read_frame"):
        engine.as_series(given)
    assert engine.read_frame(given, time="none", columns=["b"]).variables == ("b",)
    with pytest.raises(engine.InputError, match="`gaps`"):
        engine.read_frame(given, gaps="close")


def test_arrays_do_not_import_polars():
    code = "import sys, engine, service.client; engine.as_series([[1.0]]); sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
