"""Keys, owners and limits."""

import re
import socket

import pytest
from starlette.datastructures import Headers

from service.api.keys import Keys
from service.errors import StartError
from service.settings import Settings
from tests.service.calls import (
    ENDLESS,
    QUICK,
    WAIT,
    created,
    ended,
    fitted,
    npy,
    refusal,
    slow_data,
    submit,
    upload,
    walk,
)

KEYS = {"old": "first-secret", "new": "second-secret", "bare": "third-secret"}


@pytest.fixture(scope="module")
def guarded(deployment):
    keys = "lab:{old}, lab:{new},{bare}".format(**KEYS)
    limits = {"max_queued": 4, "max_upload_bytes": 10**6, "max_request_bytes": 10**4, "max_memory": "256MiB"}
    with deployment(api_keys=keys, **limits) as server:
        yield server


@pytest.fixture
def lab(guarded):
    with guarded.client(KEYS["old"]) as client:
        yield client


@pytest.fixture
def other(guarded):
    with guarded.client(KEYS["bare"]) as client:
        yield client


@pytest.mark.parametrize("key", [None, "wrong", "lab", "lab:first-secret"])
def test_only_the_pages_and_probes_need_no_key(guarded, key):
    with guarded.client(key) as http:
        for path in "/", "/docs", "/openapi.json", "/healthz", "/readyz":
            assert http.get(path).status_code == 200
        for path, operations in http.get("/openapi.json").json()["paths"].items():
            for method in operations if path not in ("/healthz", "/readyz") else ():
                response = http.request(method, path)
                assert "Authorization: Bearer" in refusal(response, 401)
                assert response.headers["www-authenticate"] == "Bearer"


def test_another_owners_records_do_not_exist(guarded, lab, other):
    dataset = upload(lab, walk())
    fit = fitted(lab, dataset, **QUICK)
    body = {"fit": fitted(lab, dataset, **QUICK, window="all"), "kind": "backtest"}
    study = created(lab.post("/v1/studies", json=body, headers=WAIT))["id"]
    bodies = {
        "forecast": {"horizon": 1},
        "score": {"dataset": dataset},
        "simulate": {"series": 1, "steps": 2},
    }
    bodies |= {
        "granger": {"from": ["x1"], "to": ["x2"]},
        "news": {"dataset": dataset, "variable": "x1", "step": 6},
    }
    for path, operations in lab.get("/openapi.json").json()["paths"].items():
        for method in operations if re.match(r"/v1/\w+/\{(fit|dataset|study)", path) else ():
            body = bodies.get(path.rpartition("/")[2], {}) if method == "post" else None
            assert "There is no" in refusal(
                other.request(method, path.format(fit=fit, dataset=dataset, study=study), json=body), 404
            )
    refusal(other.post("/v1/fits", json={"dataset": dataset, **QUICK}), 404)
    assert (
        dataset
        not in other.get("/v1/datasets").text + other.get("/v1/fits", params={"dataset": dataset}).text
    )
    with guarded.client(KEYS["new"]) as rotated:
        assert rotated.get(f"/v1/fits/{fit}/result").status_code == 200


def test_owners_do_not_share_idempotency_keys(lab, other):
    for http in lab, other:
        body = {"dataset": upload(http, walk()), **QUICK}
        fit = http.post("/v1/fits", json=body, headers={"Idempotency-Key": "1"}).json()["id"]
        assert ended(http, fit)["status"] == "succeeded"


def test_a_full_queue_refuses_its_owner_and_does_not_hold_up_another(guarded, lab, other):
    slow, small = upload(lab, slow_data()), upload(other, walk())
    first = submit(lab, slow, **ENDLESS)
    guarded.run_of(first)
    backlog = [submit(lab, slow, **ENDLESS) for _ in range(3)]
    response = lab.post("/v1/fits", json={"dataset": slow, **ENDLESS})
    assert "max_queued" in refusal(response, 429)
    assert int(response.headers["retry-after"]) > 0
    latecomer = submit(other, small, **QUICK)
    lab.post(f"/v1/fits/{first}/cancel")
    assert ended(other, latecomer)["status"] == "succeeded"
    assert all(lab.post(f"/v1/fits/{fit}/cancel").json()["status"] == "cancelled" for fit in backlog)


def test_a_fit_that_cannot_fit_in_memory_is_refused_with_its_need(lab):
    body = {"dataset": upload(lab, walk(shape=(10, 12, 1000))), "method": "st-lds", "lambda": 0.1}
    detail = refusal(lab.post("/v1/fits", json=body), 422)
    assert "needs about" in detail
    assert "256.0 MiB" in detail


@pytest.mark.parametrize("declared", [True, False])
def test_oversized_bodies_are_refused(lab, declared):
    for path, body, limit in [
        ("/v1/datasets", npy(walk(shape=(200, 100, 10))), "max_upload_bytes"),
        ("/v1/fits", b" " * 20_000, "max_request_bytes"),
        ("/v1/datasets/synthetic", b" " * 20_000, "max_request_bytes"),
    ]:
        assert limit in refusal(lab.post(path, content=body if declared else iter([body])), 413)


def test_keys_reach_neither_logs_nor_storage(guarded, lab, other):
    for http in lab, other:
        fitted(http, upload(http, walk()), **QUICK)
        http.get(f"/v1/fits/{KEYS['bare']}", params={"key": KEYS["old"]})
    written = b"".join(path.read_bytes() for path in guarded.folder.rglob("*") if path.is_file())
    assert b'"owner":"lab"' in written
    assert not [key for key in KEYS.values() if key.encode() in written]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
    ],
)
def test_without_keys_a_foreign_page_cannot_drive_the_server(http, server_url, headers):
    assert "Without keys" in refusal(http.post("/v1/datasets", content=npy(walk()), headers=headers), 403)
    assert http.get("/v1/fits", headers={"Origin": server_url}).status_code == 200


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via"])
def test_without_keys_a_proxy_is_refused(http, lab, header):
    assert "proxy" in refusal(http.get("/v1/fits", headers={header: "192.0.2.1"}), 403)
    assert lab.get("/v1/fits", headers={header: "192.0.2.1"}).status_code == 200


def test_without_keys_a_proxy_that_adds_no_header_is_known_by_its_protocol(server):
    with socket.create_connection(("127.0.0.1", server.api.port)) as link:
        link.sendall(b"GET /v1/fits HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert link.recv(12) == b"HTTP/1.1 403"


def test_with_keys_any_host_name_will_do(lab):
    assert lab.get("/v1/fits", headers={"Host": "example.test"}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.test"])
def test_listening_beyond_loopback_needs_a_key(host):
    with pytest.raises(ValueError, match="needs a key"):
        Settings(host=host, api_keys=None, key_file=None)
    assert Settings(host=host, api_keys="key").host == host


@pytest.mark.parametrize("keys", [",", " ", "lab:", "a:same,b:same"])
def test_a_malformed_list_of_keys_never_opens_the_server(keys):
    with pytest.raises(StartError):
        Keys(Settings(api_keys=keys))


def test_a_key_file_is_made_once_and_is_private(tmp_path):
    settings = Settings(key_file=tmp_path / "api-key")
    Keys(settings)
    key = settings.key_file.read_text().strip()
    assert len(key) >= 40
    assert settings.key_file.stat().st_mode & 0o777 == 0o600
    assert Keys(settings).owner(Headers({"authorization": f"Bearer {key}"})) == "local"
