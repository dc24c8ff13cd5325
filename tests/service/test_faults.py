"""Accepted fits outlive the processes that hold them."""

import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.service.calls import (
    ENDLESS,
    QUICK,
    WAIT,
    ended,
    fitted,
    npy,
    refusal,
    slow_data,
    submit,
    upload,
    walk,
)
from tests.service.servers import ROOT, until

# Long enough to be caught running, as it is stopped at once.
BRIEF = ENDLESS | {"max_iterations": 600}


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def outcome(http, fit):
    assert ended(http, fit)["status"] == "succeeded"
    return http.get(f"/v1/fits/{fit}/result", params={"fields": "model,loss"}).json()


@pytest.fixture(scope="module")
def own(deployment):
    with deployment() as server:
        yield server


@pytest.fixture
def http(own):
    with own.api.wait_until_ready().client() as client:
        yield client


def test_a_fit_survives_kill_9_of_its_process(own, http):
    dataset = upload(http, slow_data())
    fit = submit(http, dataset, **BRIEF)
    os.kill(own.run_of(fit)[1], signal.SIGKILL)
    own.run_of(fit, attempt=2)
    assert outcome(http, fit) == outcome(http, submit(http, dataset, **BRIEF))
    assert "ldsfit_crashes_total 1.0" in http.get("/metrics").text


def test_a_fit_that_always_crashes_fails_alone(own, http):
    doomed, innocent = (
        submit(http, upload(http, slow_data()), **ENDLESS),
        submit(http, upload(http, walk()), **QUICK),
    )
    for attempt in 1, 2, 3:
        os.kill(own.run_of(doomed, attempt)[1], signal.SIGKILL)
    error = ended(http, doomed)["error"]
    assert error["code"] == "crashed"
    assert "signal 9" in error["message"]
    assert ended(http, innocent)["status"] == "succeeded"


def test_the_death_of_idle_children_goes_unnoticed(own, http):
    dataset = upload(http, walk())
    fitted(http, dataset, **QUICK)
    for program in {own.api, *own.runners}:
        for child in psutil.Process(program.process.pid).children():
            child.kill()
            until(lambda pid=child.pid: gone(pid))
    fitted(http, upload(http, walk()), **QUICK)


def test_running_and_queued_fits_survive_kill_9_of_the_server(own, http):
    dataset = upload(http, slow_data())
    finished = fitted(http, dataset, **BRIEF)
    running, queued = submit(http, dataset, **BRIEF), submit(http, dataset, **BRIEF)
    own.run_of(running)
    children = psutil.Process(own.api.process.pid).children()
    own.api.kill()
    until(lambda: all(gone(child.pid) for child in children), "the children to exit with their parent")
    own.api.start()
    own.api.wait_until_ready()
    assert outcome(http, running) == outcome(http, queued) == outcome(http, finished)


def test_sigterm_answers_waiters_and_keeps_their_fits(own, http):
    fit = submit(http, upload(http, slow_data()), **ENDLESS)
    own.run_of(fit)
    with ThreadPoolExecutor(1) as threads, http.stream("GET", f"/v1/fits/{fit}/events") as events:
        waiting = threads.submit(
            http.post, "/v1/fits", json={"dataset": upload(http, walk()), **QUICK}, headers=WAIT
        )
        until(lambda: http.get("/v1/fits", params={"status": "queued"}).json()["items"])
        assert own.api.stop() == 0
        assert waiting.result().status_code == 202
        assert events.read().endswith(b"\n\n")
    own.api.start()
    own.api.wait_until_ready()
    assert http.post(f"/v1/fits/{fit}/cancel").json()["status"] == "cancelled"
    assert ended(http, waiting.result().json()["id"])["status"] == "succeeded"


def test_a_fit_that_does_not_stop_when_asked_is_killed(own, http):
    fit = submit(http, upload(http, slow_data()), **ENDLESS)
    _, pid = own.run_of(fit)
    os.kill(pid, signal.SIGSTOP)
    http.post(f"/v1/fits/{fit}/cancel")
    until(lambda: gone(pid))


def test_a_second_server_on_one_folder_is_refused(own):
    command = [*own.api.command, "--port", "0"]
    second = subprocess.run(
        command, env=own.api.environment, cwd=ROOT, capture_output=True, text=True, timeout=60
    )
    assert second.returncode == 1
    assert "Another ldsfit" in second.stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_that_fills_gives_a_clear_error_and_damages_nothing(own, http):
    wide = upload(http, walk(shape=(100, 60, 60)))
    earlier = fitted(http, upload(http, walk()), **QUICK)
    before = outcome(http, earlier)
    parents = [psutil.Process(program.process.pid) for program in {own.api, *own.runners}]
    everyone = [*parents, *(child for parent in parents for child in parent.children())]

    def limit_files(size):
        for process in everyone:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(5 * 2**20)
    try:
        for dtype, steps in ("f8", 1000), ("f4", 100):  # it fills as the body arrives, or as it is converted
            body = npy(walk(shape=(100, steps, 100)).astype(dtype))
            assert "disk is full" in refusal(http.post("/v1/datasets", content=body), 507)
        assert ended(http, submit(http, wide, **QUICK))["error"]["code"] == "disk_full"
    finally:
        limit_files(resource.RLIM_INFINITY)
    assert outcome(http, earlier) == before
    assert not own.unfinished_files()
    fitted(http, wide, **QUICK)
