"""Putting a fit to work over HTTP."""

import csv
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from tests.service.calls import ENDLESS, QUICK, dense, fitted, refusal, slow_data, submit, upload, walk

X = walk(shape=(30, 20, 3))
NEW = walk(seed=1, shape=(2, 9, 3))
NEW[0, 4, 1] = np.nan
CASES = {
    "lds": {"lags": 2, "inputs": ["x3"]},
    "l1-lds": {"lambda": 0.01},
    "st-lds": {"lambda": 0.01},
    "em": {"states": 2, "lambda": 0.1, "max_iterations": 5},
    "n4sid": {"states": 2, "block_rows": 3, "inputs": ["x3"]},
}


@pytest.fixture(scope="module")
def paths(http):
    dataset = upload(http, X)
    return {name: f"/v1/fits/{fitted(http, dataset, method=name, **CASES[name])}" for name in engine.METHODS}


def answer(response):
    assert response.status_code == 200, response.text
    return json.loads(response.text, parse_constant=pytest.fail)  # NaN and Infinity are not JSON


def assert_same(found, expected):
    """A reply against the engine's record."""
    if isinstance(found, dict):
        assert list(found) == [name.removesuffix("_") for name in vars(expected)]
        found, expected = list(found.values()), tuple(vars(expected).values())
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | float):
        assert_allclose(np.array(found, dtype=float), expected, rtol=1e-6, atol=1e-8)
    else:
        assert found == expected


@pytest.mark.parametrize("method", engine.METHODS)
def test_every_route_gives_the_engine_s_own_answer(http, paths, method):
    fit, path, new = engine.fit(X, method=method, **CASES[method]), paths[method], upload(http, NEW)
    inputs = {"inputs": [[1], [2.5], [3]]} if fit.model.inputs else {}
    for route, body in [
        ("forecast", {"horizon": 3, "level": 0.5, **inputs}),
        ("forecast", {"horizon": 2, "start": 5, "series": 1}),
        ("score", {"horizons": [3, 50]}),
        ("predict", {"series": 1, "variables": ["x2"], "max_steps": 4}),
        ("smooth", {}),
        ("diagnose", {"lags": 2}),
        ("forecast", {"horizon": 3, "origin": 12, **inputs}),
        ("score", {"origin": -2}),
    ]:
        for data, dataset in (X, {}), (NEW, {"dataset": new}):
            found = answer(http.post(f"{path}/{route}", json=body | dataset))
            assert_same(found, getattr(engine, route)(fit, data, **body))
    body = {"series": 2, "steps": 3, "seed": 7, **inputs}
    assert_same(answer(http.post(f"{path}/simulate", json=body)), engine.simulate(fit, **body))
    assert_same(answer(http.get(f"{path}/couplings?top=3")), engine.couplings(fit, top=3))
    found = answer(http.get(f"{path}/impulse-response?horizon=4&start=2"))
    assert_same(found, engine.impulse_response(fit, horizon=4, start=2))


@pytest.mark.parametrize("route", ["score", "predict", "smooth", "diagnose"])
def test_a_body_of_defaults_may_be_left_out(http, paths, route):
    url = f"{paths['em']}/{route}"
    assert answer(http.post(url)) == answer(http.post(url, json={}))


def test_columns_are_matched_by_name(http, paths):
    def score(values, names):
        dataset = upload(http, json.dumps({"values": values.tolist(), "variables": names}))
        return http.post(f"{paths['n4sid']}/score", json={"dataset": dataset})

    expected = answer(score(X[:2], ["x1", "x2", "x3"]))
    assert answer(score(X[:2, :, [2, 0, 1, 0]], ["x3", "other", "x2", "x1"])) == expected
    assert "no column 'x3'" in refusal(score(X[:2], ["x1", "x2", "y"]), 422)


def table(stamps, values):
    return "time,x2,x1\n" + "".join(
        f"{stamp},{a},{b}\n" for stamp, (a, b) in zip(stamps, values, strict=True)
    )


def test_a_dataset_is_placed_by_its_stamps_and_replies_are_dated(http):
    hours = [f"{hour}:00:00+02:00" for hour in np.datetime64("2024-06-01T00") + np.arange(90)]
    values = walk(shape=(90, 2))
    path = f"/v1/fits/{fitted(http, upload(http, table(hours[:60], values[:60])), **QUICK, window=30)}"
    found = answer(http.post(f"{path}/forecast", json={"horizon": 2}))
    assert (found["origin"], found["times"]) == (0, [hours[60:62]])
    later = {"dataset": upload(http, table(hours[70:], values[70:]))}
    for route in "predict", "smooth":
        assert answer(http.post(f"{path}/{route}", json=later))["times"] == [hours[70:]]
    for route in "score", "predict", "smooth", "diagnose":
        assert answer(http.post(f"{path}/{route}", json=later))["origin"] == 70
        assert answer(http.post(f"{path}/{route}", json=later | {"origin": 5}))["origin"] == 5
    assert all(row["time"] == hours[row["step"]] for row in answer(http.get(f"{path}/couplings"))["items"])
    sparser = {"dataset": upload(http, table(hours[::3], values[::3]))}
    assert "fitted with a step of" in refusal(http.post(f"{path}/score", json=sparser), 422)
    unnamed = answer(http.post(f"{path}/score", json={"dataset": upload(http, values[:60])}))
    assert unnamed["one_step"] == answer(http.post(f"{path}/score"))["one_step"]


def test_inputs_come_as_rows_as_one_list_by_name_or_by_series(http, paths):
    forms = [[1], [2]], [1, 2], {"x3": [1, 2]}, [[[1], [2]]] * len(X)
    replies = [http.post(f"{paths['n4sid']}/forecast", json={"horizon": 2, "inputs": form}) for form in forms]
    assert all(answer(reply) == answer(replies[0]) for reply in replies)


def test_a_forecast_past_the_last_step_states_its_rule(http, paths):
    (warning,) = answer(http.post(f"{paths['st-lds']}/forecast", json={"horizon": 1}))["warnings"]
    assert warning["code"] == "past_last_step" and "hold its last matrix" in warning["message"]


def test_couplings_as_csv_keep_a_formula_as_text(http):
    names = ["=cmd()", 'a,"b"', "@é"]
    dataset = upload(http, json.dumps({"values": X.tolist(), "variables": names}))
    path = f"/v1/fits/{fitted(http, dataset, **QUICK, window='all')}"
    reply = http.get(f"{path}/couplings?format=csv")
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    rows, shown = list(csv.DictReader(io.StringIO(reply.text))), ["'=cmd()", 'a,"b"', "'@é"]
    A = dense(http.get(f"{path}/result").json()["model"]["A"])[0]
    assert list(rows[0])[:4] == ["step", "from", "to", "weight"]
    expected = {(shown[j], shown[i]): weight for (i, j), weight in np.ndenumerate(A)}
    assert {(row["from"], row["to"]): float(row["weight"]) for row in rows} == expected
    assert {row["from"] for row in answer(http.get(f"{path}/couplings"))["items"]} == set(names)


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("forecast", "{}", "`horizon` is required"),
        ("forecast", '{"horizon": 0}', "`horizon`"),
        ("forecast", '{"horizon": 1, "levle": 0.5}', "`levle` is not a field"),
        ("forecast", '{"horizon": 1, "level": NaN}', "`level`"),
        ("forecast", '{"horizon": 1}', "`inputs` is required"),
        ("forecast", '{"horizon": 5, "inputs": [[1]]}', "shape (5, 1)"),
        ("forecast", '{"horizon": 2, "inputs": [[1], [1, 2]]}', "shape (2, 1)"),
        ("forecast", '{"horizon": 1, "inputs": []}', "shape (1, 1)"),
        ("forecast", '{"horizon": 1, "inputs": [[null]]}', "`inputs`: Give finite numbers"),
        ("forecast", '{"horizon": 1, "inputs": [[1e300]]}', "'x3' holds 1e+300"),
        ("forecast", '{"horizon": 1, "start": 21}', "`start`"),
        ("score", '{"origin": 1.5}', "`origin`"),
        ("score", '{"horizons": [0]}', "`horizons`"),
        ("smooth", '{"series": 30}', "from 0 to 29"),
        ("predict", '{"variables": ["x3"]}', "the model has no 'x3'"),
        ("simulate", '{"steps": 1, "dataset": "a"}', "`dataset` is not a field"),
        ("simulate", '{"steps": 1000000000, "series": 1000000000}', "MB of memory"),
        ("couplings?top=0", None, "`top`"),
        ("couplings?format=xlsx", None, "`format`"),
        ("impulse-response?horizn=3", None, "Did you mean `horizon`?"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(http, paths, route, body, words):
    response = http.request("POST" if body else "GET", f"{paths['n4sid']}/{route}", content=body)
    assert words in refusal(response, 422)


def test_an_unstable_model_gives_valid_json_or_says_where_it_overflows(http):
    growing = 1.5 ** np.arange(30.0)[:, None] + walk(shape=(30, 1))
    path = f"/v1/fits/{fitted(http, upload(http, growing), **QUICK, window='all')}"
    assert answer(http.post(f"{path}/forecast", json={"horizon": 500}))["upper"][0][-1][0] > 1e80
    for route, body in ("forecast", {"horizon": 5000}), ("simulate", {"steps": 5000}):
        assert "unstable, and overflows after" in refusal(http.post(f"{path}/{route}", json=body), 422)
    found = answer(http.post(f"{path}/score", json={"dataset": upload(http, walk(shape=(5000, 1)))}))
    assert found["simulation"]["rmse"] == [None] and found["one_step"]["rmse"][0] > 0


def test_only_a_fit_that_has_succeeded_is_applied_and_only_to_a_dataset_that_exists(http, paths):
    refusal(http.post("/v1/fits/absent/smooth"), 404)
    for dataset in "absent", "":
        refusal(http.post(f"{paths['em']}/score", json={"dataset": dataset}), 404)
    fit = submit(http, upload(http, slow_data()), **ENDLESS)
    http.post(f"/v1/fits/{fit}/cancel")
    assert "no result" in refusal(http.get(f"/v1/fits/{fit}/couplings?format=csv"), 409)


def test_owners_and_the_limits_of_fits_hold_here_too(deployment):
    settings = {"api_keys": "ann:first,bob:second", "max_memory": "300MB", "max_seconds": 4}
    with deployment(**settings) as server, server.client() as http, server.client() as other:
        http.headers["Authorization"], other.headers["Authorization"] = "Bearer first", "Bearer second"
        dataset = upload(http, walk(shape=(300_000, 2)))
        path = f"/v1/fits/{fitted(http, dataset, **QUICK, window='all')}"
        refusal(other.post(f"{path}/smooth"), 404)
        refusal(http.post(f"{path}/score", json={"dataset": upload(other, X)}), 404)
        detail = refusal(http.post(f"{path}/forecast", json={"horizon": 10**6}), 422)
        assert "needs about" in detail and "the limit is 300 MB" in detail

        with ThreadPoolExecutor(1) as threads:
            endless = threads.submit(http.post, f"{path}/score", json={"horizons": [200_000]})
            assert other.get("/v1/fits").status_code == 200 and not endless.done()
            assert "time limit" in refusal(endless.result(), 422)
        assert len(answer(http.post(f"{path}/forecast", json={"horizon": 2}))["mean"][0]) == 2


def test_the_routes_do_not_load_the_compiler_into_the_api_s_process():
    check = "import sys, service.api.apply; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
