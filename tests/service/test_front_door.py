"""`import ldsfit`: one fit's methods and replies, here and on a server."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter

import engine
import ldsfit
from service.usage.fitted import plain

EXAMPLES = Path(__file__).parents[2] / "examples"
GIVEN = {"method": "l1-lds", "lambda_": 0.01, "window": "all"}
PLANT = {"method": "n4sid", "inputs": ["pump1", "pump2"], "states": 2, "block_rows": 5}
ARGUMENTS = {
    "forecast": {"horizon": 3},
    "simulate": {"steps": 4, "series": 2},
    "granger": {"from_": ["a"], "to": ["b"]},
    "impulse_response": {"horizon": 3, "level": 0.9},
    "network": {"fdr": 1},
    "news": {"variable": "a", "step": 122},
    "backtest": {"horizon": 2, "origins": 3},
    "bootstrap": {"draws": 20},
}
OF_PLANTS = {"system", "frequency_response", "step_response"}
OF_PANELS = {"contrast", "each"}


@pytest.fixture(scope="module")
def monthly(tmp_path_factory):
    values = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(121, 3)), axis=0)
    frame = pd.DataFrame(
        values, pd.date_range("2010-01-01", periods=121, freq="MS", name="month"), list("abc")
    )
    frame.iloc[-2:, 2] = np.nan
    folder = tmp_path_factory.mktemp("monthly")
    frame[:120].to_csv(folder / "old.csv")
    frame.to_csv(folder / "new.csv")
    return folder


@pytest.fixture(scope="module")
def client(server_url):
    with ldsfit.Client(server_url) as connected:
        yield connected


@pytest.fixture(scope="module")
def pairs(monthly, client):
    """Each fit here, and on the server."""
    cases = {"monthly": (monthly / "old.csv", GIVEN), "plant": (EXAMPLES / "tanks.csv", PLANT)}
    return {
        name: (ldsfit.fit(path, **options), client.fit(client.upload(path), **options))
        for name, (path, options) in cases.items()
    }


@pytest.mark.parametrize("name", sorted({*engine.ANALYSES, *engine.STUDIES} - OF_PANELS))
def test_every_reply_is_the_same_table_here_and_on_a_server(name, pairs, monthly):
    arguments = ARGUMENTS.get(name, {}) | ({"dataset": monthly / "new.csv"} if name == "news" else {})
    fits = pairs["plant" if name in OF_PLANTS else "monthly"]
    here, there = (getattr(fit, name)(**arguments).to_frame() for fit in fits)
    assert len(here)
    assert_frame_equal(here, there, check_dtype=False, rtol=1e-7)


def test_each_unit_s_weights_are_rows_with_their_names():
    found = ldsfit.fit(EXAMPLES / "plant.csv", method="lds", window="all", lags=2).each()
    frame = found.to_frame().set_index(["unit", "from", "to", "lag"])
    names = found.variables
    assert len(frame) == found.A.size
    assert frame["weight"][found.units[3], names[1], names[4], 2] == found.A[3, 4, len(names) + 1]


def test_a_forecast_s_frame_has_each_value_beside_its_name_and_date(pairs):
    forecast = pairs["monthly"][0].forecast(horizon=3)
    frame = forecast.to_frame()
    assert list(frame) == ["series", "step", "time", "variable", "mean", "lower", "upper"]
    wide = frame.pivot(index="time", columns="variable", values="upper")
    assert list(wide.index) == list(pd.date_range("2020-01-01", periods=3, freq="MS"))
    assert_allclose(wide[["a", "b", "c"]], forecast.upper[0])
    assert_frame_equal(pickle.loads(pickle.dumps(forecast)).to_frame(), frame)


def test_a_path_a_frame_and_an_array_give_one_fit(monthly, pairs):
    frame = pd.read_csv(monthly / "old.csv")
    expected = pairs["monthly"][0].model.A.toarray()
    for data in frame, frame[list("abc")].to_numpy(), str(monthly / "old.csv"):
        assert_allclose(ldsfit.fit(data, **GIVEN).model.A.toarray(), expected, atol=1e-12)
    assert ldsfit.fit(monthly / "old.csv", columns=["a", "b"], missing=-200, **GIVEN).model.variables == [
        "a",
        "b",
    ]
    assert ldsfit.fit(monthly / "new.csv", like=pairs["monthly"][0]).options["lambda"] == 0.01


def test_other_data_may_be_a_path_or_a_frame_and_leave_nothing_on_the_server(pairs, monthly, client):
    before = {dataset.id for dataset in client.datasets()}
    for fit in pairs["monthly"]:
        for data in monthly / "new.csv", str(monthly / "new.csv"), pd.read_csv(monthly / "new.csv"):
            assert fit.forecast(horizon=1, dataset=data).times == [["2020-02-01"]]
    assert {dataset.id for dataset in client.datasets()} == before


def test_the_summary_opens_with_the_verdict_and_a_notebook_gets_the_plots(monthly, pairs):
    fit = ldsfit.fit(monthly / "old.csv", holdout=24)
    assert f"{fit.diagnostics.validation.relative_error:.2f} times the one-step error of" in str(fit)
    assert "the last 24 steps" in str(fit)
    assert "&lt;main id=&quot;report&quot;&gt;" in fit._repr_html_()
    here, there = (
        [line for line in str(each).splitlines() if "converged" not in line] for each in pairs["plant"]
    )
    assert here == there


SAVED = {
    "default": ("monthly", {}),
    "one variable": ("monthly", {"variables": ["a"], "transform": {"a": "difference"}, "method": "l1-lds"}),
    "panel": ("plant.csv", {"method": "st-lds", "lambda_": 0.01, "inputs": ["flow"]}),
    "one by step": ("plant.csv", {"method": "lds", "variables": ["flow"]}),
    "levels": ("plant.csv", {"method": "lds", "center": "series", "noise": "student", "transform": "log"}),
    "one state": ("channels.csv", {"method": "em", "states": 1, "lambda_": 0.0}),
    "plant": ("tanks.csv", PLANT),
}


@pytest.mark.parametrize("case", SAVED)
def test_a_saved_fit_loads_whole_from_each_format(case, monthly, tmp_path):
    file, options = SAVED[case]
    data = monthly / "old.csv" if file == "monthly" else EXAMPLES / file
    fit = ldsfit.fit(data, **options)
    for ending in ".json", ".npz", ".mat":
        fit.save(tmp_path / f"fit{ending}")
        loaded = ldsfit.load(tmp_path / f"fit{ending}")
        assert plain(loaded.fetch()) == plain(fit.fetch()), ending
        assert_allclose(loaded.score(data).one_step.rmse, fit.score().one_step.rmse)
        assert np.array_equal(*(each.forecast(1, data, start=20).times for each in (loaded, fit)))


def test_a_result_of_the_first_release_loads_and_forecasts(tmp_path):
    stored = json.loads((Path(__file__).parent / "stored" / "format-1" / "expected.json").read_text())
    results = [entry["result"] for entry in stored.values() if "result" in entry]
    assert len(results) == 3
    for result in results:
        (tmp_path / "old.json").write_text(json.dumps(result))
        fit = ldsfit.load(tmp_path / "old.json")
        assert plain(fit.fetch("model.A"))["model"]["A"] == result["model"]["A"]
        data = np.ones((9, len(fit.model.variables) + len(fit.model.inputs)))
        assert np.isfinite(fit.forecast(horizon=2, dataset=data, start=7).upper).all()
        assert result["options"]["method"] in str(fit)


def test_mistakes_name_their_cause(pairs, tmp_path):
    pairs["monthly"][0].save(tmp_path / "fit.json")
    with pytest.raises(ldsfit.InputError, match="holds none"):
        ldsfit.load(tmp_path / "fit.json").forecast(horizon=1)
    for name in "cut.json", "cut.npz", "cut.mat":
        (tmp_path / name).write_bytes((tmp_path / "fit.json").read_bytes()[:200])
        with pytest.raises(ldsfit.InputError, match="is not a saved fit"):
            ldsfit.load(tmp_path / name)
    with pytest.raises(ldsfit.InputError, match="`period` is for a file"):
        ldsfit.fit(np.ones((9, 2)), period=3)
