"""How fits share one machine, and how it drains."""

import re

import httpx
import psutil
import pytest

from tests.service.calls import ENDLESS, refusal, slow_data, submit, upload, walk
from tests.service.servers import Embedded, until


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    settings = {
        "workers": 2,
        "request_workers": 1,
        "warm_up": False,
        "max_memory": "1200MiB",
        "drain_seconds": 25,
    }
    with Embedded(tmp_path_factory.mktemp("machine"), **settings) as server:
        yield server


@pytest.fixture
def http(machine):
    with machine.client() as client:
        yield client


def test_fits_that_do_not_fit_in_memory_together_take_turns(machine, http):
    def need(steps):
        body = {"dataset": upload(http, walk(shape=(10, steps, 200))), **ENDLESS}
        return body["dataset"], http.post("/v1/fits", json=body)

    stated = float(re.search(r"about ([\d.]+) GiB", refusal(need(400)[1], 422))[1]) * 1024
    dataset, response = need(int(400 * 520 / stated))  # about 520 MiB
    first = response.json()["id"]
    until(lambda: http.get(f"/v1/fits/{first}").json()["progress"])
    second = submit(http, dataset, **ENDLESS)

    before = http.get(f"/v1/fits/{first}").json()["progress"]
    until(lambda: http.get(f"/v1/fits/{first}").json()["progress"] != before)
    assert http.get(f"/v1/fits/{second}").json()["status"] == "queued"
    assert 'ldsfit_queue_depth{status="queued"} 1.0' in http.get("/metrics").text
    http.post(f"/v1/fits/{first}/cancel")
    machine.run_of(second)
    assert http.post(f"/v1/fits/{second}/cancel").json()["status"] == "cancelled"


def test_heavy_work_ends_when_its_client_leaves(machine, http):
    dataset = upload(http, walk())
    (reader,) = [event["pid"] for event in machine.api.events("worker ready") if event["pool"] == "intake"]
    psutil.Process(reader).suspend()
    with pytest.raises(httpx.ReadTimeout):
        http.get(f"/v1/datasets/{dataset}/values", timeout=0.5)
    until(lambda: not psutil.pid_exists(reader))
    assert http.get(f"/v1/datasets/{dataset}/values").status_code == 200


def test_sigterm_lets_a_running_fit_finish(machine, http):
    fit = submit(http, upload(http, slow_data()), **ENDLESS | {"max_iterations": 1500})
    machine.run_of(fit)
    assert machine.api.stop() == 0
    assert fit in [event["fit"] for event in machine.api.events("fit succeeded")]
