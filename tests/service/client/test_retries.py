"""The client against scripted replies: what it sends again, and what it raises."""

import json
from pathlib import Path

import httpx
import numpy as np
import pytest

from engine import InputError
from service.client import Client, FitFailedError, ServiceError

SUCCEEDED = {"id": "f", "status": "succeeded", "options": {"method": "em"}, "error": None}


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("service.client.connection.time.sleep", taken.append)
    return taken


def scripted(*replies, **settings):
    """A client whose server gives these replies in turn, and the requests that reach it."""
    requests, remaining = [], list(replies)

    def answer(request):
        requests.append(request)
        if isinstance(reply := remaining.pop(0), Exception):
            raise reply
        return reply

    return Client("http://127.0.0.1", transport=httpx.MockTransport(answer), **settings), requests


def test_a_fit_whose_reply_is_lost_is_sent_again_under_the_same_key(pauses):
    done = [httpx.Response(201, json=SUCCEEDED) for _ in range(2)]
    client, requests = scripted(httpx.ReadError("reset"), httpx.Response(503), *done)
    client.fit("d", method="em")
    client.fit("d", method="em")
    keys = [request.headers["Idempotency-Key"] for request in requests]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert len(pauses) == 2


def test_retry_after_is_obeyed(pauses):
    client, _ = scripted(
        httpx.Response(429, headers={"Retry-After": "7"}), httpx.Response(201, json=SUCCEEDED)
    )
    client.fit("d", method="em")
    assert pauses == [7]


def test_an_upload_whose_reply_is_lost_is_sent_again_under_the_same_key(pauses):
    done = [httpx.Response(201, json={"id": "d"}) for _ in range(2)]
    client, requests = scripted(httpx.ReadError("reset"), *done)
    client.upload(np.zeros((3, 2)))
    client.upload(np.zeros((3, 2)))
    keys = [request.headers["Idempotency-Key"] for request in requests]
    assert keys[0] == keys[1] != keys[2]
    assert requests[0].content == requests[1].content


def test_a_deletion_that_may_have_arrived_is_not_sent_again(pauses):
    client, requests = scripted(httpx.ReadError("reset"))
    with pytest.raises(ServiceError, match="reset"):
        client.delete("d")
    assert len(requests) == 1


def test_a_source_is_sent_in_place_of_a_body():
    client, requests = scripted(httpx.Response(201, json={"id": "d"}))
    assert client.upload(source="s3://bucket/a b.csv", skip=1).id == "d"
    assert dict(requests[0].url.params) == {"source": "s3://bucket/a b.csv", "skip": "1"}
    assert requests[0].content == b""
    with pytest.raises(InputError, match="either"):
        client.upload(np.zeros((3, 2)), source="s3://bucket/key")


def test_an_upload_that_never_arrived_is_sent_again_whole(pauses, tmp_path):
    (file := tmp_path / "a.csv").write_bytes(b"a,b\n1,2\n")
    client, requests = scripted(httpx.ConnectError("refused"), httpx.Response(201, json={"id": "d"}))
    assert client.upload(file).id == "d"
    assert [request.content for request in requests] == [b"a,b\n1,2\n"] * 2


def test_retries_end(pauses):
    client, requests = scripted(*[httpx.Response(502, text="<html>") for _ in range(3)], retries=2)
    with pytest.raises(ServiceError, match="502 Bad Gateway") as raised:
        client.get_fit("f")
    assert (raised.value.status, len(requests), len(pauses)) == (502, 3, 2)


def test_a_refusal_is_raised_at_once_in_the_servers_words(pauses):
    client, _ = scripted(httpx.Response(422, json={"detail": "`states` cannot be 0."}))
    with pytest.raises(ServiceError, match=r"^`states` cannot be 0\.$"):
        client.fit("d", method="em", states=0)
    assert not pauses


def test_a_failed_fit_raises_its_reason():
    running = {**SUCCEEDED, "status": "running"}
    failed = {**SUCCEEDED, "status": "failed", "error": {"code": "timeout", "message": "It ran too long."}}
    client, _ = scripted(httpx.Response(202, json=running), httpx.Response(200, json=failed))
    seen = []
    with pytest.raises(FitFailedError, match="ran too long"):
        client.fit("d", method="em", progress=seen.append)
    assert [status.status for status in seen] == ["running"]


def test_waiting_can_time_out():
    client, _ = scripted(httpx.Response(202, json={**SUCCEEDED, "status": "queued"}))
    with pytest.raises(TimeoutError, match="still queued"):
        client.submit("d", method="em").wait(timeout=0)


def test_the_key_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("LDSFIT_API_KEY", "open-sesame")
    client, requests = scripted(httpx.Response(200, json=SUCCEEDED))
    client.get_fit("f")
    assert requests[0].headers["Authorization"] == "Bearer open-sesame"


STORED = json.loads((Path(__file__).parents[1] / "stored" / "format-1" / "expected.json").read_text())


@pytest.mark.parametrize("result", [each["result"] for each in STORED.values()])
def test_a_result_that_an_earlier_release_stored_has_a_summary(result):
    dataset = {"name": "old.csv", "series": 1, "steps": 9, "variables": ["a"], "missing": 0, "layout": {}}
    replies = {**SUCCEEDED, "dataset": "d"}, result, {**dataset, "warnings": []}
    client, _ = scripted(*(httpx.Response(200, json=reply) for reply in replies))
    assert f"Model          {result['options']['method']}: " in str(client.get_fit("f"))
