"""A new month over HTTP: `after`, `news`, `like`, and the analyses of a forecaster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from service.client import Client
from tests.service.calls import WAIT, fitted, refusal, upload, walk

OPTIONS = {"method": "l1-lds", "lambda": [0.001, 0.01], "window": "all", "lags": 2}


@pytest.fixture(scope="module")
def record():
    return walk(shape=(80, 3))


def test_a_new_month_is_taken_in(server_url, record):
    with Client(server_url) as client:
        old = client.upload(record[:78])
        fit, new = client.fit(old, **OPTIONS), client.upload(record[78:], after=old)
        local = engine.fit(record[:78], **OPTIONS)
        found, expected = (
            fit.news(new, variable="x1", step=80),
            engine.news(local, record, variable="x1", step=80),
        )
        assert_allclose(
            [item.impact for item in found.items], [item.impact for item in expected.items], atol=1e-9
        )
        update = client.fit(new, like=fit)
        assert (update.status.options["like"], update.options["lambda"]) == (fit.id, fit.options["lambda"])
        fit.delete()
        assert_allclose(
            update.forecast(2).upper, client.fit(new, **update.options).forecast(2).upper, rtol=1e-4
        )


def test_a_stored_fit_gives_the_engine_s_answers_and_shows_no_rows(http, record):
    path, local = f"/v1/fits/{fitted(http, upload(http, record), **OPTIONS)}", engine.fit(record, **OPTIONS)
    asked = {"horizon": 3, "orthogonal": True, "ordering": ["x3", "x1"], "level": 0.9}
    bands = http.get(f"{path}/impulse-response", params=asked).raise_for_status().json()
    assert bands["ordering"] == ["x3", "x1", "x2"]
    assert_allclose(bands["upper"], engine.impulse_response(local, **asked).upper, rtol=1e-4)
    shares = http.get(f"{path}/variance-decomposition?horizon=4").json()["shares"]
    assert_allclose(shares, engine.variance_decomposition(local, horizon=4).shares, atol=1e-8)
    test = http.post(f"{path}/granger", json={"from": ["x1"], "to": ["x2"]}).json()
    assert test["p"] == pytest.approx(engine.granger(local, from_=["x1"], to=["x2"]).p)
    scenario = http.post(f"{path}/forecast", json={"horizon": 2, "given": {"x2": [None, 1]}}).json()
    assert scenario["upper"][0][1][1] == 1
    assert not {"sums", "latest"} & http.get(f"{path}/result").json()["model"].keys()


def test_refusals_name_their_cause_and_store_nothing(http, record):
    data = upload(http, np.column_stack([record[:12], np.full(12, 5.0)]))
    fit = fitted(http, data, method="l1-lds", window="all", lags=2, **{"lambda": 0.1})
    for route, body, cause in [
        ("granger", {"from": ["x1"], "to": ["x2"]}, "Too few rows"),
        ("forecast", {"horizon": 1, "given": {"x4": [6]}}, "rules this scenario out, as 'x4' is given as 6"),
        ("news", {"variable": "x9", "step": 1}, "no 'x9'"),
    ]:
        assert cause in refusal(http.post(f"/v1/fits/{fit}/{route}", json=body), 422)
    assert "`lags` cannot be" in refusal(
        http.post("/v1/fits", json={"dataset": data, "like": fit, "lags": 0}), 422
    )
    assert "`like` must be" in refusal(http.post("/v1/fits", json={"dataset": data, "like": 3}), 422)
    refusal(http.post("/v1/fits", json={"dataset": data, "like": "absent"}, headers=WAIT), 404)
    assert [item["id"] for item in http.get("/v1/fits", params={"dataset": data}).json()["items"]] == [fit]
