"""Damaged files are never used, and `ldsfit check` finds them."""

import subprocess
import sys

import pytest

from tests.service.calls import QUICK, fitted, refusal, upload, walk
from tests.service.servers import ROOT


@pytest.fixture(scope="module")
def own(deployment):
    with deployment() as server:
        yield server


@pytest.fixture
def http(own):
    with own.client() as client:
        yield client


def check(server, *flags):
    command = [sys.executable, "-m", "service", "check", "--data-dir", server.api.data_dir, *flags]
    run = subprocess.run(command, env=server.api.environment, cwd=ROOT, capture_output=True, text=True)
    return run.returncode, run.stdout + run.stderr


def half_zeroed(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


@pytest.mark.parametrize("shape", [(20, 6, 3), (4000, 12, 3)], ids=["small", "large"])
@pytest.mark.parametrize("spoil", [half_zeroed, lambda content: content[:100]], ids=["zeroed", "cut"])
def test_a_damaged_file_is_refused_until_it_is_restored(own, http, shape, spoil):
    dataset = upload(http, walk(shape=shape))
    fit = fitted(http, dataset, **QUICK)
    for key, request in {
        f"{dataset}.npy": lambda: http.post("/v1/fits", json={"dataset": dataset, **QUICK}),
        f"{dataset}.about": lambda: http.get(f"/v1/datasets/{dataset}/values"),
        f"{fit}.1.result": lambda: http.get(f"/v1/fits/{fit}/result"),
    }.items():
        own.write(key, spoil(original := own.read(key)))
        assert f"{key} is damaged" in refusal(request(), 409)
        own.write(key, original)
        assert request().is_success


def test_check_names_what_is_damaged_and_removes_only_orphans(own, http):
    dataset = upload(http, walk())
    fit, orphan = fitted(http, dataset, **QUICK), f"{'0' * 32}.npy"
    own.write(f"{fit}.1.result", half_zeroed(own.read(f"{fit}.1.result")))
    for key in orphan, "notes.txt":
        own.write(key, b"left behind")
    before = set(own.stored())
    status, report = check(own)
    assert status == 1 and f"fit {fit} of local" in report and "Faults: 1. Orphans: 1." in report
    assert set(own.stored()) >= before
    http.delete(f"/v1/fits/{fit}")
    assert check(own, "--repair")[0] == 0
    assert before - set(own.stored()) == {orphan, f"{fit}.1.result"}
