"""Every analysis as a command."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import engine
from tests.service.cli.conftest import PLANT, TANKS

VAR = ["--method", "lds", "--window", "all"]


@pytest.fixture
def fitted(ldsfit, where):
    """Fit a file, for the words that name that fit."""

    def run(*words):
        status, out, err = ldsfit("fit", *words, "-o", "fit.json", *where)
        assert status == 0, err
        return [out.split("/#/fits/")[1].strip(), *where] if where else ["fit.json"]

    return run


def table(ldsfit, *words):
    status, out, err = ldsfit(*words)
    assert status == 0, err
    return pd.read_csv(io.StringIO(out))


def test_a_forecast_is_the_engine_s_as_csv(ldsfit, fitted):
    fit, *where = fitted(PLANT, *VAR)
    frame = pd.read_csv(PLANT)
    expected = engine.forecast(engine.fit(frame, method="lds", window="all"), frame, horizon=3, series=2)
    found = table(
        ldsfit, "forecast", fit, PLANT, "--horizon", 3, "--series", 2, "--read-series", "series", *where
    )
    assert list(found["variable"][:5]) == list(expected.variables)
    assert_allclose(found["lower"], expected.lower.ravel())
    reply = json.loads(ldsfit("score", fit, PLANT, "--horizons", "2,4", "--json", *where)[1])
    assert [each["horizon"] for each in reply["k_step"]] == [2, 4]


def test_names_lists_and_studies_reach_their_analysis(ldsfit, fitted):
    fit, *where = fitted(PLANT, *VAR)
    data = [] if where else [PLANT]
    assert (
        table(ldsfit, "granger", fit, *data, "--from", "flow", "level", "--to", "power", *where)["df"][0] == 2
    )
    assert len(table(ldsfit, "couplings", fit, "--top", 4, "--no-diagonal", *where)) == 4
    found = table(ldsfit, "backtest", fit, *data, "--horizon", 2, "--origins", 2, *where)
    assert found.shape[0] == 10 and (found["rmse"] < found["mean_rmse"]).any()


def test_the_inputs_to_come_may_be_a_file(ldsfit, fitted):
    fit, *where = fitted(TANKS, "--method", "lds", "--window", "all", "--inputs", "pump1", "pump2")
    Path("plan.csv").write_text("pump2,pump1\n1.5,4\n2.5,3\n0.5,7\n")
    as_json = json.dumps({"pump1": [4, 3, 7], "pump2": [1.5, 2.5, 0.5]})
    one, other = (
        table(ldsfit, "forecast", fit, TANKS, "--horizon", 3, "--inputs", u, *where)
        for u in ("plan.csv", as_json)
    )
    assert np.array_equal(one["mean"], other["mean"])


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["fit.json", PLANT], 2, "--horizon"),
        (["fit.json", "--horizon", 2], 1, "needs FILE"),
        (["absent.json", PLANT, "--horizon", 2], 1, "no file absent.json"),
        ([PLANT, PLANT, "--horizon", 2], 1, "must end in .json"),
        (["fit.json", TANKS, "--horizon", 2], 1, "no column"),
        (["fit.json", PLANT, "--horizon", 0], 1, "`horizon` cannot be 0"),
        (["fit.json", PLANT, "--horizon", 2, "-o", "fit.json"], 1, "overwrite"),
    ],
)
def test_a_mistake_is_one_line(ldsfit, words, status, cause):
    ldsfit("fit", PLANT, *VAR, "-o", "fit.json")
    got, out, err = ldsfit("forecast", *words)
    assert (got, out, err.count("\n")) == (status, "", 1)
    assert cause in err


def test_every_analysis_and_study_has_a_command_with_its_arguments(ldsfit):
    assert "impulse-response" in ldsfit("help")[1] and "ldsfit help" in " ".join(ldsfit("--help")[1].split())
    for name, row in {**engine.ANALYSES, **engine.STUDIES}.items():
        status, out, _ = ldsfit(name.replace("_", "-"), "--help")
        flags = {"--" + field.removesuffix("_").replace("_", "-") for field in row.arguments.model_fields}
        assert status == 0 and not {flag for flag in flags - {"--kind"} if flag not in out}
