"""Studies over HTTP, on two real workers."""

import io
import json
import os
import signal

import numpy as np
import orjson
import pytest
from scipy.io import loadmat

import engine
from service.client import Client, FitFailedError, ServiceError
from service.results import to_json
from tests.service.calls import ENDLESS, QUICK, WAIT, created, fitted, refusal, slow_data, upload, walk
from tests.service.servers import until

VAR = {"method": "lds", "window": "all"}
# Each refit takes long enough for a study to be caught running.
SLOW = ENDLESS | {"max_iterations": 150}


@pytest.fixture(scope="module")
def own(deployment):
    with deployment(
        workers=2, max_running=2, api_keys="ann:a-key-of-enough-length,bob:b-key-of-enough-length"
    ) as server:
        yield server


@pytest.fixture
def http(own):
    with own.api.wait_until_ready().client("a-key-of-enough-length") as client:
        until(lambda: client.get("/readyz").json().get("workers") == 2)
        yield client


def start(http, fit, **arguments):
    response = http.post("/v1/studies", json={"fit": fit, "kind": "backtest", **arguments})
    assert response.status_code == 202, response.text
    assert response.headers["location"] == f"/v1/studies/{response.json()['id']}"
    return response.json()["id"]


def result(http, study, **query):
    status = http.get(f"/v1/studies/{study}", headers=WAIT).json()
    assert status["status"] == "succeeded", status["error"]
    return http.get(f"/v1/studies/{study}/result", params=query)


def parts(server, study, event="part started"):
    return [found for runner in server.runners for found in runner.events(event) if found["study"] == study]


def long_study(http):
    """Of thousands of refits."""
    fit = fitted(http, upload(http, walk(shape=(20_000, 3))), **VAR)
    return fit, start(http, fit, origins=10_000)


def test_the_result_is_the_engines_in_every_format(own, http):
    x = walk(shape=(80, 3))
    study = start(http, fitted(http, upload(http, x), **VAR), horizon=2, origins=11)
    expected = engine.backtest(engine.fit(x, **VAR), x, horizon=2, origins=11)
    assert result(http, study).json() == orjson.loads(to_json(expected))
    assert result(http, study, fields="origins,baselines.mean.mae").json() == {
        "origins": expected.origins.tolist(),
        "baselines": {"mean": {"mae": expected.baselines.mean.mae.tolist()}},
    }
    arrays = np.load(io.BytesIO(result(http, study, format="npz").content))
    np.testing.assert_array_equal(arrays["forecasts.upper"], expected.forecasts.upper)
    np.testing.assert_array_equal(
        loadmat(io.BytesIO(result(http, study, format="mat").content))["rmse"], expected.rmse
    )
    assert "It has mean, last_value" in refusal(result(http, study, fields="baselines.best"), 422)
    until(lambda: not any(part["part"] in key for part in parts(own, study) for key in own.stored()))


def test_origins_keep_the_dates_of_the_file(http):
    days = np.arange("2024-01-01", "2024-03-01", dtype="M8[D]")
    rows = (f"{day},{a},{b}" for day, (a, b) in zip(days, walk(shape=(60, 2)), strict=True))
    fit = fitted(http, upload(http, "\n".join(["day,a,b", *rows]).encode()), **VAR)
    study = start(http, fit, horizon=2, origins=["2024-02-29"])
    assert result(http, study, fields="origins,times,forecasts.times").json() == {
        "origins": [59],
        "times": [["2024-02-29"]],
        "forecasts": {"times": [[["2024-02-29", "2024-03-01"]]]},
    }
    assert np.load(io.BytesIO(result(http, study, format="npz").content))["times"].item() == "2024-02-29"
    assert loadmat(io.BytesIO(result(http, study, format="mat").content))["times"].item() == "2024-02-29"


def test_bad_requests_are_refused_before_they_are_queued(http):
    fit = fitted(http, upload(http, walk(shape=(50, 2))), **VAR)

    def post(**body):
        return http.post("/v1/studies", json=body)

    assert "`fit` is required" in refusal(post(kind="backtest"), 422)
    assert "Use one of 'backtest'" in refusal(post(fit=fit, kind="forecast"), 422)
    assert "has 50 steps" in refusal(post(fit=fit, kind="backtest", horizon=50), 422)
    assert "no fit" in refusal(post(fit="0" * 32, kind="backtest"), 404)
    assert http.get("/v1/studies", params={"fit": fit}).json()["items"] == []


def test_a_study_is_its_owners_and_is_no_fit(own, http):
    fit = fitted(http, upload(http, walk(shape=(50, 2))), **VAR)
    body, headers = {"fit": fit, "kind": "backtest"}, WAIT | {"Idempotency-Key": "once"}
    study, again = (created(http.post("/v1/studies", json=body, headers=headers)) for _ in range(2))
    assert (
        study == again == http.get("/v1/studies", params={"fit": fit, "kind": "backtest"}).json()["items"][0]
    )
    assert (study["fit"], study["kind"], study["status"]) == (fit, "backtest", "succeeded")
    refusal(http.post("/v1/studies", json=body | {"horizon": 2}, headers=headers), 422)
    assert [
        item["id"] for item in http.get("/v1/fits", params={"dataset": study["dataset"]}).json()["items"]
    ] == [fit]
    refusal(http.get(f"/v1/fits/{study['id']}/result"), 404)
    refusal(http.delete(f"/v1/studies/{fit}"), 404)
    with own.client("b-key-of-enough-length") as other:
        assert other.get("/v1/studies").json()["items"] == []
        refusal(other.post("/v1/studies", json=body), 404)
        for route in "GET ", "GET /result", "GET /events", "POST /cancel", "DELETE ":
            verb, tail = route.split(" ")
            refusal(other.request(verb, f"/v1/studies/{study['id']}{tail}"), 404)


def test_a_long_study_uses_both_workers_lets_fits_by_and_can_be_cancelled(own, http):
    _, study = long_study(http)
    until(lambda: len({part["pid"] for part in parts(own, study)}) == 2)
    fitted(http, upload(http, walk()), **QUICK)
    assert "status is running" in refusal(http.get(f"/v1/studies/{study}/result"), 409)
    with http.stream("GET", f"/v1/studies/{study}/events") as events:
        for line in filter(None, events.iter_lines()):
            if ((last := json.loads(line[6:]))["progress"] or {}).get("fraction"):
                http.post(f"/v1/studies/{study}/cancel")
    assert last["status"] == "cancelled"
    until(
        lambda: (
            len(parts(own, study))
            == sum(len(parts(own, study, f"part {end}")) for end in ("succeeded", "stopped"))
        )
    )


@pytest.mark.parametrize("beneath", ["fits", "datasets"])
def test_what_lies_beneath_a_study_goes_only_with_cascade(own, http, beneath):
    fit, study = long_study(http)
    until(lambda: parts(own, study, "part succeeded"))
    path = f"/v1/{beneath}/{fit if beneath == 'fits' else http.get(f'/v1/fits/{fit}').json()['dataset']}"
    assert "cascade" in refusal(http.delete(path), 409)
    assert http.delete(path, params={"cascade": True}).status_code == 204
    refusal(http.get(f"/v1/studies/{study}"), 404)
    until(lambda: not any(part["part"] in key for part in parts(own, study) for key in own.stored()))


def test_a_study_outlives_kills_and_keeps_what_was_done(own, http):
    fit = fitted(http, upload(http, slow_data()), **SLOW)
    study = start(http, fit, origins=12)
    os.kill(until(lambda: parts(own, study))[0]["pid"], signal.SIGKILL)
    until(lambda: parts(own, study, "part crashed"))
    done = {part["part"] for part in until(lambda: parts(own, study, "part succeeded"))}
    assert http.get(f"/v1/studies/{study}").json()["status"] == "running"
    for program in {own.api, own.runners[0]}:
        program.kill()
        program.start()
    own.api.wait_until_ready()
    assert result(http, study).content == result(http, start(http, fit, origins=12)).content
    assert sum(part["part"] in done for part in parts(own, study, "part succeeded")) == len(done)


def test_the_client_runs_studies_and_reports_a_refit_that_fails(own, http):
    with Client(own.url, "a-key-of-enough-length") as client:
        x = walk(shape=(60, 2))
        fit = client.fit(client.upload(x), **VAR)
        expected = engine.backtest(engine.fit(x, **VAR), x, origins=[40, 50])
        np.testing.assert_array_equal(fit.backtest(origins=np.array([40, 50])).rmse, expected.rmse)
        (study,) = client.studies(fit)
        assert client.get_study(study.id).result("cells").cells.tolist() == [[2, 2]]
        with pytest.raises(ServiceError, match="has studies"):
            fit.delete()
        fit.delete(cascade=True)
        # The fit takes no time at a λ that leaves nothing, and choosing λ to this tolerance takes too long.
        fit = client.fit(
            client.upload(slow_data()), **ENDLESS | {"lambda": 1e6, "tolerance": 1e-14, "timeout": 1}
        )
        with pytest.raises(FitFailedError, match=r"refit on the steps before \d+ failed.*`timeout`"):
            fit.backtest(retune=["lambda"])
        assert next(client.studies(fit)).status.error.code == "timeout"
