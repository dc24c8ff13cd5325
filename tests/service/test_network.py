"""The network and the studies of units over HTTP, on a diary of persons, days and beeps."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import engine
from benchmarks import networks
from tests.service.calls import WAIT, created, fitted, refusal, upload

VAR = {"method": "lds", "window": "all"}


def diary(persons=12):
    """Stress lowers the next mood in patients alone. Each morning starts afresh."""
    random, own = np.random.default_rng(0), np.tile(0.3 * np.eye(2), (persons, 1, 1))
    own[persons // 2 :, 1, 0] = -0.5
    x = networks.driven(random.normal(size=(persons * 10, 8, 2)), np.repeat(own, 10, axis=0))
    person, day, beep = np.indices((persons, 10, 8)).reshape(3, -1)
    values = x.reshape(-1, 2) + random.normal(size=(persons, 1))[person]
    group = np.where(person < persons // 2, "control", "patient")
    columns = {"id": person + 100, "day": day + 1, "beep": beep + 1, "group": group}
    return pd.DataFrame(columns | {"stress": values[:, 0], "mood": values[:, 1]})[
        random.random(len(day)) > 0.1
    ]


def fit_of(http, frame, **options):
    return fitted(http, upload(http, frame.to_csv(index=False).encode()), **VAR | options)


@pytest.fixture(scope="module")
def fit(http):
    return fit_of(http, diary(), unit="id")


def ask(http, fit, kind, **arguments):
    return http.post("/v1/studies", json={"fit": fit, "kind": kind, **arguments}, headers=WAIT)


def study(http, fit, kind, format="json", **arguments):
    status = created(ask(http, fit, kind, **arguments))
    assert status["status"] == "succeeded", status["error"]
    return http.get(f"/v1/studies/{status['id']}/result", params={"format": format})


def test_the_network_needs_only_the_fit(http, fit):
    found = http.get(f"/v1/fits/{fit}/network").json()
    (row,), (own,) = found["items"], engine.network(engine.fit(diary(), unit="id", **VAR)).items
    assert (row["from"], row["to"], found["sample"]) == ("stress", "mood", "12 values of 'id'")
    assert (row["weight"], row["q"]) == pytest.approx((own.weight, own.q))
    table = list(csv.DictReader(io.StringIO(http.get(f"/v1/fits/{fit}/network?fdr=1&format=csv").text)))
    assert len(table) == 2 and float(table[0]["lower"]) == row["lower"]
    assert set(http.get(f"/v1/fits/{fit}/result").json()) == {"model", "loss", "diagnostics", "options"}


def test_persons_are_compared_and_modelled(http, fit):
    found = study(http, fit, "contrast", by="group").json()
    assert found["groups"] == [{"name": "control", "units": 6}, {"name": "patient", "units": 6}]
    assert found["p"] < 0.01 and found["items"][0]["lower"] < -0.5 < found["items"][0]["upper"] < 0
    each = np.load(io.BytesIO(study(http, fit, "each", format="npz").content))
    assert each["units"].tolist() == [str(100 + person) for person in range(12)]
    assert each["A"][:, 1, 0].reshape(2, 6).mean(axis=1) == pytest.approx([0, -0.5], abs=0.12)
    # A bootstrap repeats the fit, and `lds` gives persons their own levels only if asked.
    drawn = study(http, fit_of(http, diary(), unit="id", center="series"), "bootstrap", draws=20).json()
    assert drawn["sample"] == "12 values of 'id'" and drawn["items"][0]["from"] == "stress"
    assert drawn["items"][0]["upper"] < 0


def test_refusals_say_what_is_there_and_what_is_needed(http, fit):
    assert "'group'" in refusal(ask(http, fit, "contrast", by="sex"), 422)
    assert "'day' varies within a unit" in refusal(ask(http, fit, "contrast", by="day"), 422)
    assert "'id'" in refusal(http.get(f"/v1/fits/{fit}/network?unit=who"), 422)
    assert "fdr" in refusal(http.get(f"/v1/fits/{fit}/network?fdr=2"), 422)
    few = fit_of(http, diary(2), unit="id")
    assert "2 values of 'id'. A test needs at least 4" in refusal(http.get(f"/v1/fits/{few}/network"), 422)
    assert "1 in 'control', 1 in 'patient'" in refusal(ask(http, few, "contrast", by="group"), 422)
    assert "at least 3" in refusal(ask(http, few, "each"), 422)
    assert "at least 4" in refusal(ask(http, few, "bootstrap"), 422)
