"""Submitting fits, following them, and stopping them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.calls import (
    ENDLESS,
    QUICK,
    WAIT,
    created,
    ended,
    fitted,
    refusal,
    slow_data,
    submit,
    upload,
    walk,
)


@pytest.fixture(scope="module")
def dataset(http):
    return upload(http, walk())


@pytest.fixture
def endless(http):
    """A fit that holds the only worker until the test ends."""
    fit = submit(http, upload(http, slow_data()), **ENDLESS)
    yield fit
    http.post(f"/v1/fits/{fit}/cancel")


def test_a_fit_is_accepted_and_then_succeeds(http, dataset):
    response = http.post("/v1/fits", json={"dataset": dataset, **QUICK})
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    fit = http.get(response.headers["location"], headers=WAIT).json()
    assert (fit["status"], fit["dataset"], fit["error"], fit["options"]["lags"]) == (
        "succeeded",
        dataset,
        None,
        "auto",
    )
    assert fit["created_at"] <= fit["started_at"] <= fit["finished_at"]


def test_a_body_is_json_whatever_curl_calls_it(http, dataset):
    headers = {"Content-Type": "application/x-www-form-urlencoded", **WAIT}
    created(http.post("/v1/fits", content=json.dumps({"dataset": dataset, **QUICK}), headers=headers))
    created(
        http.post(
            "/v1/datasets/synthetic", content='{"generator":"em","steps":9,"variables":2}', headers=headers
        )
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "stlds"}, "`method`"),
        ({"method": "st-lds", "lamda": 1}, "Did you mean `lambda`"),
        ({"method": "st-lds", "lambda": -1}, "`lambda`"),
        ({"method": "st-lds", "lambda": float("nan")}, "`lambda`"),
        ({"method": "lds", "precision": [[1, 0, 0], [0.5, 1, 0], [0, 0, 1]]}, "symmetric"),
        ({"method": "lds", "precision": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]}, "definite"),
        ({"method": "lds", "precision": [[1, 0], [0, 1]]}, "`precision`"),
        ({"method": "lds", "variables": ["x7"]}, "'x7'"),
        ({"method": "lds", "timeout": 1e8}, "max_seconds"),
        ({"method": "lds", "dataset": 7}, "`dataset`"),
    ],
)
def test_bad_options_are_refused_before_anything_is_queued(http, dataset, options, words):
    before = http.get("/v1/fits", params={"dataset": dataset}).json()
    assert words in refusal(http.post("/v1/fits", content=json.dumps({"dataset": dataset, **options})), 422)
    assert http.get("/v1/fits", params={"dataset": dataset}).json() == before


def test_too_few_series_are_refused_with_advice(http):
    body = {"dataset": upload(http, walk(shape=(3, 9, 5))), "method": "lds", "window": 1}
    assert "window" in refusal(http.post("/v1/fits", json=body), 422)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[1]", b"[" * 10_000, b"\xff", b'{"dataset": "\\ud800"}'], ids=range(6)
)
@pytest.mark.parametrize("path", ["/v1/fits", "/v1/datasets/synthetic"])
def test_a_broken_body_is_a_problem_document(http, path, body):
    response = http.post(path, content=body)
    assert response.status_code in (400, 422)
    assert refusal(response, response.status_code)


def test_what_does_not_exist_is_a_problem_document(http):
    for path in "/v1/fits/%00", f"/v1/fits/{'0' * 32}/result", "/v1/datasets/x/values", "/v2":
        refusal(http.get(path), 404)
    refusal(http.post("/v1/fits", json={"dataset": "\0", **QUICK}), 404)
    refusal(http.put("/v1/fits"), 405)


def test_an_idempotency_key_makes_one_fit_even_in_a_race(http):
    dataset = upload(http, walk())

    def send(**more):
        return http.post(
            "/v1/fits", json={"dataset": dataset, **QUICK, **more}, headers={"Idempotency-Key": dataset}
        )

    with ThreadPoolExecutor(8) as threads:
        (fit,) = set(threads.map(lambda _: send().json()["id"], range(8)))
    ended(http, fit)
    assert created(send())["id"] == fit
    assert "Idempotency-Key" in refusal(send(lags=2), 422)
    assert [item["id"] for item in http.get("/v1/fits", params={"dataset": dataset}).json()["items"]] == [fit]


def test_cancel_stops_the_work_and_frees_the_worker(http, server, dataset, endless):
    server.run_of(endless)
    waiting, unwanted = submit(http, dataset, **QUICK), submit(http, dataset, **QUICK)
    assert http.get(f"/v1/fits/{waiting}", headers={"Prefer": "wait=0.2"}).json()["status"] == "queued"
    assert "queued" in refusal(http.get(f"/v1/fits/{waiting}/result"), 409)
    for fit in unwanted, endless:
        assert http.post(f"/v1/fits/{fit}/cancel").json()["status"] == "cancelled"
    assert ended(http, waiting)["status"] == "succeeded"
    assert ended(http, unwanted)["started_at"] is None
    assert http.post(f"/v1/fits/{waiting}/cancel").json()["status"] == "succeeded"


def test_deleting_a_running_fit_stops_it(http, server, dataset, endless):
    server.run_of(endless)
    assert http.delete(f"/v1/fits/{endless}").status_code == 204
    fitted(http, dataset, **QUICK)
    refusal(http.get(f"/v1/fits/{endless}"), 404)


def test_the_api_works_while_every_worker_is_busy(http, server, dataset, endless):
    server.run_of(endless)
    assert http.get(f"/v1/datasets/{upload(http, walk())}/values").status_code == 200
    assert [fit["id"] for fit in http.get("/v1/fits", params={"status": "running"}).json()["items"]] == [
        endless
    ]


def test_events_carry_progress_and_close_at_the_end(http, endless):
    seen = []
    with http.stream("GET", f"/v1/fits/{endless}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        for line in response.iter_lines():
            if line.startswith("data: "):
                seen.append(json.loads(line[6:]))
                if (seen[-1]["progress"] or {}).get("iteration"):
                    http.post(f"/v1/fits/{endless}/cancel")
    assert [event["status"] for event in seen[-2:]] == ["running", "cancelled"]


def test_a_fit_past_its_timeout_fails_alone(http, dataset):
    fit = ended(http, submit(http, upload(http, slow_data()), **ENDLESS, timeout=0.2))
    assert (fit["status"], fit["error"]["code"]) == ("failed", "timeout")
    assert "0.2 s" in fit["error"]["message"]
    assert "failed" in refusal(http.get(f"/v1/fits/{fit['id']}/result"), 409)
    fitted(http, dataset, **QUICK)
