"""The client against a real server."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import engine
from service.client import Client, FitFailedError, ServiceError

EXAMPLES = Path(__file__).parents[3] / "examples"
NAMES = ["flow", "level", "pressure", "temperature", "power"]
PLANT = np.loadtxt(EXAMPLES / "plant.csv", delimiter=",", skiprows=1)[:, 2:].reshape(40, 24, 5)


@pytest.fixture(scope="module")
def client(server_url):
    with Client(server_url) as client:
        yield client


@pytest.fixture(scope="module")
def plant(client):
    return client.upload(EXAMPLES / "plant.csv")


@pytest.fixture(scope="module")
def fits(client, plant):
    """One fit made by the server, and the same made here."""
    options = {"method": "st-lds", "lambda_": 0.01}
    return client.fit(plant, **options), engine.fit(PLANT, **options)


@pytest.mark.parametrize(
    "upload",
    [
        lambda client, path: client.upload(path),
        lambda client, path: client.upload(str(path), series="series", time=["step"]),
        lambda client, path: client.upload(pd.read_csv(path)),
        lambda client, path: client.upload(pd.read_csv(path, index_col=["series", "step"])),
        lambda client, path: client.upload(pl.read_csv(path)),
        lambda client, path: client.upload(PLANT, NAMES),
    ],
    ids=["path", "text", "pandas", "indexed", "polars", "array"],
)
def test_every_kind_of_upload_gives_the_same_dataset(client, upload):
    dataset = upload(client, EXAMPLES / "plant.csv")
    assert dataset.variables == NAMES
    np.testing.assert_array_equal(client.values(dataset), PLANT)


def test_gaps_and_unequal_lengths_survive(client):
    first, second = np.array([[1.0, np.nan], [3, 4], [5, 6]]), np.array([[7.0, 8], [9, 10]])
    values = client.values(client.upload([first, second]))
    np.testing.assert_array_equal(values, [first, [*second, [np.nan, np.nan]]])


DAYS = ["2024-03-01", "2024-03-02", "2024-03-04", "2024-03-05"]


@pytest.mark.parametrize(
    "times", [pd.to_datetime(DAYS), DAYS, pd.to_timedelta([1, 2, 4, 5], "s"), [0.1, 0.2, 0.4, 0.5]]
)
def test_a_frames_index_is_its_time(client, times):
    dataset = client.upload(pd.DataFrame({"a": [1.0, 2, 4, 5]}, index=times))
    np.testing.assert_array_equal(client.values(dataset).ravel(), [1, 2, np.nan, 4, 5])


def test_results_are_arrays_equal_to_the_engines(fits):
    remote, local = fits
    assert sparse.issparse(remote.model.A)
    np.testing.assert_allclose(remote.model.A.toarray(), local.model.A, atol=1e-9)
    np.testing.assert_allclose(remote.model.mean, local.model.mean)
    assert remote.loss.objective == pytest.approx(local.loss.objective)
    assert remote.options["lambda"] == 0.01
    assert vars(remote.result("model.Delta").model).keys() == {"Delta"}


def test_forecasts_and_scores_equal_the_engines(fits, plant):
    remote, local = fits
    expected = engine.forecast(local, PLANT, horizon=3, start=10, level=0.5)
    np.testing.assert_allclose(remote.forecast(3, start=10, level=0.5).upper, expected.upper)
    score, expected = remote.score(plant, horizons=[2]), engine.score(local, PLANT, horizons=[2])
    np.testing.assert_allclose(score.k_step[0].rmse, expected.k_step[0].rmse)
    assert remote.simulate(2, 6).shape == (2, 6, 5)
    np.testing.assert_array_equal(remote.smooth().values, PLANT)


def test_every_analysis_is_a_method_with_all_its_arguments(fits):
    remote, local = fits
    for name, row in engine.ANALYSES.items():
        assert set(inspect.signature(getattr(remote, name)).parameters) >= set(row.arguments.model_fields)
    expected = engine.forecast(local, PLANT, horizon=2, series=3, origin=1)
    np.testing.assert_allclose(remote.forecast(2, series=3, origin=1).mean, expected.mean)
    quiet = engine.simulate(local, steps=4, noise=False).values
    np.testing.assert_allclose(remote.simulate(steps=4, noise=False), quiet)
    expected = engine.impulse_response(local, horizon=3).response
    np.testing.assert_allclose(remote.impulse_response(horizon=np.int64(3)).response, expected, atol=1e-9)
    (found,), (expected,) = (
        each.items
        for each in (remote.couplings(top=1, diagonal=False), engine.couplings(local, top=1, diagonal=False))
    )
    assert (found.from_, found.step) == (NAMES[int(expected.from_[1:]) - 1], expected.step)
    assert remote.apply("diagnose", lags=2)["residuals"]["lags"] == 2


def test_dates_stay_text(client):
    days = pd.date_range("2024-03-01", periods=30)
    frame = pd.DataFrame(
        {"series": [*"a" * 30, *"b" * 20], "date": [*days, *days[:20]], "y": np.sin(np.arange(50.0) ** 2)}
    )
    fit = client.fit(client.upload(frame), method="lds", window="all")
    assert fit.forecast(1).times == [["2024-03-31"], ["2024-03-21"]]
    assert fit.smooth().times[1][19:21] == ["2024-03-20", None]


def test_arrays_serve_as_options_and_inputs(client, plant):
    fit = client.fit(plant, method="lds", inputs=["power"], precision=np.eye(4) * 2, lags=np.int64(2))
    assert fit.model.A.shape[1:] == (4, 8)
    assert fit.forecast(2, inputs=np.full((2, 1), 120)).mean.shape == (40, 2, 4)


def test_the_servers_message_is_raised(client, plant):
    with pytest.raises(ServiceError, match="Did you mean `states`") as raised:
        client.fit(plant, method="em", state=3)
    assert raised.value.status == 422
    with pytest.raises(FitFailedError, match="timeout"):
        client.fit(plant, method="em", timeout=1e-6)


def test_lists_go_on_past_one_page_and_deleting_removes(client, monkeypatch):
    monkeypatch.setattr("service.client.client.PAGE_SIZE", 2)
    made = [client.upload(np.eye(3)).id for _ in range(5)]
    client.delete(made.pop())
    assert [dataset.id for dataset in client.datasets() if dataset.id in made] == made[::-1]
    client.delete(made[0])
    with pytest.raises(ServiceError) as raised:
        client.values(made[0])
    assert raised.value.status == 404


def test_a_fit_can_be_found_again_and_deleted(client, plant):
    fit = client.get_fit(client.submit(plant, method="lds").id).wait()
    assert fit.id in [listed.id for listed in client.fits()]
    fit.delete()
    assert fit.id not in [listed.id for listed in client.fits()]


def test_a_dataset_with_fits_is_deleted_only_on_request(client):
    dataset = client.upload(PLANT)
    fit = client.fit(dataset, method="lds")
    with pytest.raises(ServiceError, match="cascade"):
        client.delete(dataset)
    client.delete(dataset, cascade=True)
    assert fit.id not in [listed.id for listed in client.fits()]


def test_a_name_leads_to_its_fit_until_it_is_deleted(client, fits):
    fit = fits[0]
    client.name_model("daily", fit)
    assert client.models()["daily"].id == fit.id
    named = client.get_model("daily")
    np.testing.assert_array_equal(named.forecast(horizon=2).mean, fit.forecast(horizon=2).mean)
    client.delete_model("daily")
    with pytest.raises(ServiceError) as refusal:
        client.get_model("daily")
    assert refusal.value.status == 404
    assert fit.refresh().status == "succeeded"
