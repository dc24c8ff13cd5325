"""Stamps and labels, from an upload through storage to the replies."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import engine
from engine.data.placement import times_of
from service.client import Client
from tests.service.calls import dense, fitted, upload, walk

PLANT = Path(__file__).parents[2] / "examples/plant.csv"
PANEL = """subject,group,time,y
b,ill,2024-10-27T01:00+02:00,1
b,ill,2024-10-27T02:00+02:00,5
b,ill,2024-10-27T03:00+01:00,2
a,$array,2024-10-27T01:00+02:00,4
a,$array,2024-10-27T02:00+02:00,3
a,$array,2024-10-27T02:00+01:00,7
"""


def test_a_dataset_gives_back_its_stamps_and_labels(http):
    path = f"/v1/datasets/{upload(http, PANEL.encode())}"
    dataset = http.get(path).json()
    assert dataset["labels"] == {"subject": ["a", "b"], "group": ["$array", "ill"]}
    assert (
        dataset["layout"]["options"].items()
        >= {"series": ["subject"], "time": ["time"], "align": "time"}.items()
    )
    hours = [
        f"2024-10-27T{hour}"
        for hour in ("01:00:00+02:00", "02:00:00+02:00", "02:00:00+01:00", "03:00:00+01:00")
    ]
    assert http.get(f"{path}/values").json()["times"] == [[*hours[:3], None], hours]
    part = http.get(f"{path}/values", params={"series": 1, "max_steps": 2, "columns": "y"}).json()
    assert (part["times"], part["labels"]) == ([hours[::2]], {"subject": ["b"], "group": ["ill"]})


def test_an_array_has_no_stamps(http):
    values = http.get(f"/v1/datasets/{upload(http, walk())}/values").json()
    assert (values["times"], values["labels"]) == (None, {})


def test_a_frame_in_the_engine_gives_the_fit_of_its_upload(http):

    fit = fitted(http, upload(http, PLANT.read_bytes()), method="st-lds")
    served = http.get(f"/v1/fits/{fit}/result").json()["model"]
    model = engine.fit(pd.read_csv(PLANT), method="st-lds").model
    assert (list(model.variables), model.sample_time) == (served["variables"], served["sample_time"])
    assert_allclose(model.A, dense(served["A"]), rtol=0, atol=1e-12)


def dated(index, seed=0):
    return pd.DataFrame(walk(seed, (len(index), 2)), index, ["a", "b"])


HOURS = pd.date_range("2024-03-30", periods=40, freq="h", tz="Europe/Berlin")
FRAMES = {
    "zone": dated(HOURS.delete(5)),
    "periods": dated(pd.period_range("2020-01", periods=30, freq="M")),
    "levels": dated(pd.MultiIndex.from_product([["Oslo", "Bern"], HOURS], names=["city", "when"])),
    "polars": pl.DataFrame({"t": [0.5, 1.0, 2.0], "a": [1.0, None, 3.0]}),
    "list": [dated(HOURS[:30]).assign(site="n"), dated(HOURS[20:], 1)[["b", "a"]].assign(site="s")],
}


@pytest.mark.parametrize("name", FRAMES)
def test_the_client_and_the_engine_read_a_frame_alike(http, server_url, name):
    with Client(server_url) as client:
        dataset = client.upload(FRAMES[name])
    served, series = http.get(f"/v1/datasets/{dataset.id}/values").json(), engine.as_series(FRAMES[name])
    assert (tuple(served["variables"]), served["times"]) == (series.variables, times_of(series).tolist())
    assert_array_equal(np.array(served["values"], dtype=float), series.padded())
    assert all(tuple(dataset.labels[label]) == each for label, each in series.labels.items())
