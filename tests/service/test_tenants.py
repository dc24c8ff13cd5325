"""One owner's load leaves room for another, and the operator sees them both."""

import asyncio
import gzip
import socket
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from service.api.bodies import within_share
from service.errors import BusyError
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
from tests.service.servers import until

VAR = {"method": "lds", "window": "all"}
CONNECTIONS = 12


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    for kind, keys in {"api": "ann:ann\nbob:bob\n", "operator": "root", "metrics": "scraper"}.items():
        (folder / f"ldsfit_{kind}_keys").write_text(keys)
    return folder


@pytest.fixture(scope="module")
def shared(deployment, secrets):
    limits = {"max_connections": CONNECTIONS, "max_stored": "8MB", "max_silence": 3, "request_workers": 2}
    with deployment(workers=2, secrets_dir=secrets, root_path="/lds/", **limits) as server:
        yield server


@pytest.fixture
def callers(shared):
    with ExitStack() as stack:
        clients = [stack.enter_context(shared.client(key)) for key in ("ann", "bob", "root")]
        until(lambda: clients[0].get("/readyz").json().get("workers") == 2)
        yield clients
        for http in clients[:2]:
            for dataset in http.get("/v1/datasets").json()["items"]:
                assert http.delete(f"/v1/datasets/{dataset['id']}?cascade=true").status_code == 204


def held(root, owner):
    return next(item for item in root.get("/v1/operator/owners").json()["items"] if item["owner"] == owner)


def begin(server, request, key="ann", **headers):
    """A connection that has sent the head of a request, and no more."""
    link = socket.create_connection(("127.0.0.1", server.api.port), timeout=60)
    lines = {"Host": "localhost", "Authorization": f"Bearer {key}", **headers}
    head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in lines.items())
    link.sendall(f"{request} HTTP/1.1\r\n{head}\r\n".encode())
    return link


def test_long_fits_leave_a_worker_for_another_owner_and_the_operator_can_stop_them(shared, callers):
    ann, bob, root = callers
    slow = upload(ann, slow_data())
    fits = [submit(ann, slow, **ENDLESS) for _ in range(4)]
    shared.run_of(fits[0])
    fitted(bob, upload(bob, walk()), **QUICK)
    counts = held(root, "ann")
    assert counts["running"] + counts["queued"] == 4 and 1 <= counts["running"] <= 2
    listed = root.get("/v1/operator/fits", params={"owner": "ann"}).json()["items"]
    assert [(item["id"], item["owner"], item["role"]) for item in listed] == [
        (fit, "ann", "fit") for fit in fits[::-1]
    ]
    refusal(bob.post(f"/v1/operator/fits/{fits[0]}/cancel"), 403)
    assert root.post(f"/v1/operator/fits/{fits[0]}/cancel").json()["status"] == "cancelled"
    assert ann.get(f"/v1/fits/{fits[0]}").json()["error"]["code"] == "cancelled_by_operator"


def test_a_study_is_within_its_owners_share_and_the_operators_view(shared, callers):
    ann, bob, root = callers
    fit = fitted(ann, upload(ann, walk(shape=(20_000, 3))), **VAR)
    study = ann.post("/v1/studies", json={"fit": fit, "kind": "backtest", "origins": 10_000}).json()["id"]
    until(lambda: root.get(f"/v1/operator/fits/{study}").json()["status"] == "running")
    fitted(bob, upload(bob, walk()), **QUICK)
    (item,) = root.get("/v1/operator/fits", params={"status": "running"}).json()["items"]
    assert (item["id"], item["role"], item["kind"]) == (study, "study", "backtest")
    root.post(f"/v1/operator/fits/{study}/cancel")
    assert ann.get(f"/v1/studies/{study}").json()["status"] == "cancelled"


def test_submissions_do_not_wait_for_slow_requests(shared, callers):
    ann, bob, root = callers
    dataset = upload(ann, walk())
    body = orjson.dumps({"generator": "em", "series": 1, "steps": 3 * 10**7, "variables": 1, "states": 1})
    with ExitStack() as links:
        for _ in range(3):
            links.enter_context(
                begin(shared, "POST /v1/datasets/synthetic", Content_Length=len(body))
            ).sendall(body)
        until(lambda: held(root, "ann")["connections"] == 3)
        fitted(ann, dataset, **QUICK)
        fitted(bob, upload(bob, walk()), **QUICK)
        assert held(root, "ann")["connections"] >= 2
    until(lambda: held(root, "ann")["connections"] == 0)


def test_open_requests_are_shared_and_stalled_ones_end(shared, callers):
    ann, bob, root = callers
    with ExitStack() as stack:
        links = [
            stack.enter_context(begin(shared, f"POST {path}", Content_Length=100))
            for path in ["/v1/datasets", "/v1/fits"] * (CONNECTIONS // 2)
        ]
        until(lambda: held(root, "ann")["connections"] == CONNECTIONS)
        assert "max_connections" in refusal(ann.get("/v1/fits"), 429)
        assert bob.get("/v1/fits").status_code == 200
        assert {link.recv(12) for link in links} == {b"HTTP/1.1 408"}
    until(lambda: held(root, "ann")["connections"] == 0)


def test_every_follower_of_a_fit_hears_of_its_end(shared, callers):
    ann, _, root = callers
    fit = submit(ann, upload(ann, slow_data()), **ENDLESS)
    with ExitStack() as stack:
        links = [
            stack.enter_context(
                begin(shared, f"GET /v1/fits/{fit}{tail}", Prefer="wait=600", Connection="close")
            )
            for tail in ["", "/events"] * 5
        ]
        until(lambda: held(root, "ann")["connections"] == len(links))
        ann.post(f"/v1/fits/{fit}/cancel")
        assert all(b'"status":"cancelled"' in link.makefile("rb").read() for link in links)


def test_stored_bytes_are_shared_and_deleting_gives_them_back(callers):
    ann, bob, root = callers
    large = walk(shape=(100, 100, 60))
    first = upload(ann, large)
    assert large.nbytes < held(root, "ann")["stored_bytes"] < 1.01 * large.nbytes
    assert "max_stored" in refusal(ann.post("/v1/datasets", content=npy(large)), 507)
    upload(bob, large)
    fit = ann.post("/v1/fits", json={"dataset": first, **QUICK}, headers=WAIT).json()
    assert (fit["error"]["code"], "max_stored" in fit["error"]["message"]) == ("disk_full", True)
    ann.delete(f"/v1/datasets/{first}?cascade=true")
    upload(ann, large)


def test_a_large_body_is_parsed_in_a_child_to_the_same_effect(shared, callers):
    ann, *_ = callers
    dataset = upload(ann, walk(shape=(200, 3)))
    options = {"dataset": dataset, **VAR, "inputs": ["x3"]}
    padded = orjson.dumps(options) + b" " * 100_000
    fit = created(ann.post("/v1/fits", content=padded, headers=WAIT))["id"]
    path, body = (
        f"/v1/fits/{fit}/forecast",
        orjson.dumps({"horizon": 2, "inputs": [1.5, 2.5], "dataset": dataset}),
    )
    expected = ann.post(path, content=body).raise_for_status().json()
    for content in body, body + b" " * 100_000:
        assert ann.post(path, content=content).json() == expected
        assert (
            ann.post(path, content=gzip.compress(content), headers={"Content-Encoding": "gzip"}).json()
            == expected
        )
    for wrong in b'{"horizon": "two", "inputz": 1}', b"{}":
        assert refusal(ann.post(path, content=wrong + b" " * 100_000), 422) == refusal(
            ann.post(path, content=wrong), 422
        )

    def peak():
        status = Path(f"/proc/{shared.api.process.pid}/status")
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 if status.exists() else 0

    before = peak()
    many = orjson.dumps({"horizon": 2, "inputs": np.zeros((600_000, 1))}, option=orjson.OPT_SERIALIZE_NUMPY)
    assert "inputs" in refusal(ann.post(path, content=many), 422)
    assert peak() - before < 5 * len(many)


@pytest.mark.parametrize(
    ("content", "encoding", "status"),
    [(b"{}", "gzip", 400), (gzip.compress(b"{}")[:-4], "gzip", 400), (b"{}", "br", 415), (None, "gzip", 413)],
)
def test_a_body_that_cannot_be_unpacked_is_refused(callers, content, encoding, status):
    content = content or gzip.compress(b" " * (2**25 + 1), 1)
    refusal(callers[0].post("/v1/fits", content=content, headers={"Content-Encoding": encoding}), status)


def test_each_kind_of_key_opens_only_its_own_routes(shared):
    paths = "/v1/fits", "/v1/operator/fits", "/metrics"
    for key, expected in {
        "ann": [200, 403, 200],
        "root": [403, 200, 200],
        "scraper": [403, 403, 200],
    }.items():
        with shared.client(key) as http:
            assert [http.get(path).status_code for path in paths] == expected
            assert [http.get(f"/lds{path}").status_code for path in paths] == expected


def test_keys_change_without_a_restart_and_never_leave_the_server_open(shared, secrets):
    def status(key):
        with shared.client(key) as http:
            return http.get("/v1/fits").status_code

    file = secrets / "ldsfit_api_keys"
    original = file.read_text()
    try:
        file.write_text("ann:newer,bob:bob")
        until(lambda: (status("newer"), status("ann")) == (200, 401))
        file.write_text("ann:same,bob:same")
        until(
            lambda: [
                line for line in shared.api.events("housekeeping put off") if "two owners" in line["reason"]
            ]
        )
        assert (status("newer"), status("same")) == (200, 401)
        file.write_text("")
        until(lambda: status("newer") == 401)
        assert status(None) == 401
    finally:
        file.write_text(original)
        until(lambda: status("ann") == 200)


@pytest.mark.parametrize("passed_on", ["", "/lds"])
def test_links_carry_the_prefix_whether_or_not_the_proxy_takes_it_off(callers, passed_on):
    ann, *_ = callers
    response = ann.post(f"{passed_on}/v1/datasets", content=npy(walk()))
    assert response.headers["location"] == f"/lds/v1/datasets/{created(response)['id']}"
    assert "'/lds/openapi.json'" in ann.get(f"{passed_on}/docs").text
    assert ann.get(f"{passed_on}/openapi.json").json()["servers"] == [{"url": "/lds"}]
    for path in "/", "/static/main.js", "/docs/static/swagger-ui.css":
        assert ann.get(passed_on + path).status_code == 200
    assert ann.get("/lds").headers["location"] == "/lds/"


def test_a_name_is_its_owners(callers):
    ann, bob, _ = callers
    fit = fitted(ann, upload(ann, walk()), **QUICK)
    created(ann.put("/v1/models/daily", json={"fit": fit}))
    refusal(bob.put("/v1/models/daily", json={"fit": fit}), 404)
    for route in "GET models/daily", "DELETE models/daily", "GET models/daily/result", "GET fits/daily":
        verb, path = route.split()
        refusal(bob.request(verb, f"/v1/{path}"), 404)
    assert bob.get("/v1/models").json()["items"] == []


def test_an_owners_uploads_under_way_leave_room_on_the_disk():
    service = SimpleNamespace(
        arriving=Counter(), store=SimpleNamespace(scratch=SimpleNamespace(free=lambda: 10**6))
    )

    async def chunk():
        return {"body": bytes(600_000)}

    with ExitStack() as requests:
        first, second, others = (
            within_share(chunk, service, owner, requests) for owner in ("ann", "ann", "bob")
        )
        asyncio.run(first())
        asyncio.run(others())
        with pytest.raises(BusyError):
            asyncio.run(second())
    assert service.arriving.total() == 0
