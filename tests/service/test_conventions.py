"""Named models, and what proxies, browsers and platforms expect of a server."""

import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import engine
from service import machine
from service.settings import Settings
from tests.service.calls import (
    ENDLESS,
    QUICK,
    WAIT,
    created,
    fitted,
    npy,
    refusal,
    slow_data,
    submit,
    upload,
    walk,
)
from tests.service.servers import Replica, until

VAR = {"method": "lds", "window": "all"}


def test_every_route_of_a_fit_works_under_its_name(http):
    dataset = upload(http, walk(shape=(60, 2)))
    first, second = fitted(http, dataset, **VAR), fitted(http, dataset, **VAR, lags=2)
    assert http.put("/v1/models/prices.v1", json={"fit": first}).status_code == 201
    assert http.put("/v1/models/prices.v1", json={"fit": second}).status_code == 200
    named = http.get("/v1/models/prices.v1").json()
    assert named["fit"] == second and named in http.get("/v1/models").json()["items"]
    bodies = {"forecast": {"horizon": 2}, "simulate": {"series": 1, "steps": 2, "seed": 1}}
    routes = [("GET", "result"), ("GET", "events"), ("POST", "cancel")]
    for verb, route in *routes, *((row.verb, row.route) for row in engine.ANALYSES.values()):
        body = bodies.get(route, {}) if verb == "POST" else None
        by_id, *by_name = (
            http.request(verb, f"/v1/{path}/{route}", json=body)
            for path in (f"fits/{second}", "models/prices.v1", "fits/prices.v1")
        )
        for reply in by_name:  # some analyses need arguments, and are refused alike
            assert reply.status_code == by_id.status_code != 404
            assert reply.content == by_id.content or reply.status_code == 422
    study = created(
        http.post("/v1/studies", json={"fit": "prices.v1", "kind": "backtest", "origins": 2}, headers=WAIT)
    )
    assert study["fit"] == second
    assert http.get("/v1/studies", params={"fit": "prices.v1"}).json()["items"] == [study]


def test_a_named_fit_goes_only_with_its_name_or_by_cascade(http):
    dataset = upload(http, walk())
    fit = fitted(http, dataset, **QUICK)
    for name in "one", "two":
        created(http.put(f"/v1/models/{name}", json={"fit": fit}))
    assert http.delete("/v1/models/one").status_code == 204
    assert "'two'" in refusal(http.delete(f"/v1/fits/{fit}"), 409)
    for name in fit, "a b", "x" * 101, "%00":
        assert "letters" in refusal(http.put(f"/v1/models/{name}", json={"fit": fit}), 422)
    assert http.delete(f"/v1/datasets/{dataset}?cascade=true").status_code == 204
    refusal(http.get("/v1/models/two"), 404)


def test_an_upload_that_is_repeated_makes_one_dataset(http):
    def send(data, **reading):
        return http.post(
            "/v1/datasets", files={"file": npy(data)}, params=reading, headers={"Idempotency-Key": "up"}
        )

    with ThreadPoolExecutor(4) as threads:
        (dataset,) = {created(reply)["id"] for reply in threads.map(send, [walk()] * 4)}
    assert "Idempotency-Key" in refusal(send(walk(1)), 422)
    assert "Idempotency-Key" in refusal(send(walk(), name="other"), 422)
    http.delete(f"/v1/datasets/{dataset}")
    assert created(send(walk(1)))["id"] != dataset
    draw = {
        "json": {"generator": "st-lds", "series": 3, "steps": 3, "variables": 2},
        "headers": {"Idempotency-Key": "draw"},
    }
    assert len({created(http.post("/v1/datasets/synthetic", **draw))["id"] for _ in range(2)}) == 1


def test_prefer_may_come_on_several_lines(http):
    body = {"dataset": upload(http, slow_data()), **ENDLESS, "max_iterations": 100}
    lines = [("Prefer", "respond-async"), ("Prefer", "wait=200"), ("Prefer", "handling=strict")]
    assert created(http.post("/v1/fits", json=body, headers=lines))["status"] == "succeeded"


def test_a_browser_that_reconnects_to_an_ended_stream_is_told_to_stop(http):
    path = f"/v1/fits/{fitted(http, upload(http, walk()), **QUICK)}/events"
    assert http.get(path, headers={"Accept": "text/event-stream"}).text.endswith("}\nid: end\n\n")
    assert http.get(path, headers={"Last-Event-ID": "end"}).status_code == 204


def test_a_waiter_learns_that_its_fit_was_deleted(http):
    dataset = upload(http, slow_data())
    fit = submit(http, dataset, **ENDLESS)
    with http.stream("GET", f"/v1/fits/{fit}/events") as events:
        http.delete(f"/v1/datasets/{dataset}?cascade=true")
        assert events.read().endswith(b"\n\n")


def test_a_cascade_that_races_submissions_succeeds(http):
    def keep_submitting(dataset):
        while (reply := http.post("/v1/fits", json={"dataset": dataset, **QUICK})).is_success:
            pass
        return reply.status_code

    for _ in range(4):
        dataset = upload(http, walk())
        with ThreadPoolExecutor(4) as threads:
            endings = [threads.submit(keep_submitting, dataset) for _ in range(4)]
            until(lambda dataset=dataset: http.get("/v1/fits", params={"dataset": dataset}).json()["items"])
            status = http.delete(f"/v1/datasets/{dataset}?cascade=true").status_code
        assert (status, {ending.result() for ending in endings}) == (204, {404})


def test_what_is_not_http_is_refused_with_a_problem(server):
    with socket.create_connection(("127.0.0.1", server.api.port)) as link:
        link.sendall(b"hello\r\n\r\n")
        head, _, body = link.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"application/problem+json" in head and json.loads(body)["status"] == 400


def test_connections_that_say_nothing_are_closed_when_files_run_short(tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 256))

    replica = Replica(tmp_path, {"LDSFIT_WORKERS": "1", "LDSFIT_WARM_UP": "false"}, preexec_fn=few_files)
    with ExitStack() as stack:
        stack.callback(replica.kill)
        replica.wait_until_ready("/healthz")
        address = "127.0.0.1", replica.port
        links = [stack.enter_context(socket.create_connection(address, timeout=60)) for _ in range(150)]
        assert links[0].recv(1) == b""
        replica.wait_until_ready("/healthz")


def test_the_variable_that_kubernetes_sets_for_a_service_is_no_port(monkeypatch):
    monkeypatch.setenv("LDSFIT_PORT", "tcp://10.0.0.1:80")
    assert Settings().port == 8000


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/a/b",
            {
                "a/memory.max": "1000",
                "a/b/memory.max": "max",
                "a/cpu.max": "50 100",
                "a/b/cpu.max": "max 100",
            },
        ),
        ("0::/", {"memory.max": "1000", "cpu.max": "100 100"}),
        (
            "4:memory:/a/b\n2:cpu,cpuacct:/outside/the/container\n0::/",
            {
                "memory/a/memory.limit_in_bytes": "1000",
                "memory/a/b/memory.limit_in_bytes": str(2**63 - 4096),
                "cpu/cpu.cfs_quota_us": "100",
                "cpu/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_the_tightest_limit_of_any_enclosing_group_counts(tmp_path, membership, files):
    groups = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (groups | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.memory(tmp_path), machine.cores(tmp_path)) == (1000, 1)
