"""What only the cluster form does: several replicas, and the loss of a worker, the scheduler or the database."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from service.settings import Settings
from service.storage.store import Store
from tests.service.calls import ENDLESS, QUICK, ended, fitted, refusal, slow_data, submit, upload, walk
from tests.service.servers import until


@pytest.fixture(scope="module")
def cluster(backends, deployment):
    with deployment(workers=2) as running:
        yield running


@pytest.fixture
def http(cluster):
    with cluster.client() as client:
        until(lambda: client.get("/readyz").json().get("workers") == 2)
        yield client


def test_a_replica_follows_and_cancels_anothers_fit(cluster, http):
    with cluster.add_replica().wait_until_ready().client() as second, ThreadPoolExecutor(1) as threads:
        done = fitted(http, upload(http, walk()), **QUICK)
        assert second.get(f"/v1/fits/{done}/result").content == http.get(f"/v1/fits/{done}/result").content
        fit = submit(http, upload(second, slow_data()), **ENDLESS)
        waiting = threads.submit(ended, http, fit)
        with second.stream("GET", f"/v1/fits/{fit}/events") as events:
            for line in filter(None, events.iter_lines()):
                if (last := json.loads(line[6:]))["progress"]:
                    second.post(f"/v1/fits/{fit}/cancel")
        assert last["status"] == waiting.result()["status"] == "cancelled"
    assert len([event for worker in cluster.runners for event in worker.events("fit started")]) == 2


def test_short_fits_do_not_wait_behind_a_long_one(cluster, http):
    long, dataset = submit(http, upload(http, slow_data()), **ENDLESS), upload(http, walk())
    cluster.run_of(long)
    short = [submit(http, dataset, **QUICK) for _ in range(12)]
    assert {ended(http, fit)["status"] for fit in short} == {"succeeded"}
    assert http.post(f"/v1/fits/{long}/cancel").json()["status"] == "cancelled"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_lost_workers_fit_moves_to_another(cluster, http, how):
    fit = submit(http, upload(http, slow_data()), **ENDLESS)
    worker, _ = cluster.run_of(fit)
    worker.stop(how)
    assert cluster.run_of(fit, attempt=2)[0] is not worker
    http.post(f"/v1/fits/{fit}/cancel")
    worker.start()


def test_fits_are_accepted_without_the_scheduler_and_run_when_it_is_back(cluster, http):
    dataset = upload(http, walk())
    for program in cluster.scheduler, *cluster.runners:
        program.kill()
    until(lambda: http.get("/readyz").status_code == 503)
    fit = submit(http, dataset, **QUICK)
    for program in cluster.scheduler, *cluster.runners:
        program.start()
    assert ended(http, fit)["status"] == "succeeded"


def test_a_fit_outlasts_the_database(backends, cluster, http):
    fit = submit(http, upload(http, slow_data()), **ENDLESS)
    _, pid = cluster.run_of(fit)
    backends.postgres.kill()
    try:
        for path in "/readyz", "/v1/fits":
            assert "database" in refusal(http.get(path), 503)
        assert http.get("/healthz").status_code == http.get("/metrics").status_code == 200
    finally:
        backends.postgres.start()
    before = http.get(f"/v1/fits/{fit}").json()["progress"]
    until(lambda: http.get(f"/v1/fits/{fit}").json()["progress"] != before)
    assert psutil.pid_exists(pid)
    http.post(f"/v1/fits/{fit}/cancel")


def test_the_scheduler_speaks_only_tls_and_nothing_listens_beyond_loopback(backends, cluster, http):
    from distributed import Client

    with pytest.raises(OSError):
        Client(cluster.address.replace("tls:", "tcp:"), timeout=1, set_as_default=False)
    for program in *cluster.programs, backends.s3, backends.postgres:
        sockets = psutil.Process(program.process.pid).net_connections()
        assert {link.laddr.ip for link in sockets if link.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_the_cache_drops_old_copies_and_fetches_them_again(cluster, tmp_path, monkeypatch):
    for name, value in cluster.environment.items():
        monkeypatch.setenv(name, value)
    with closing(Store(Settings(data_dir=tmp_path, cache_size=10))) as store:
        for key, age in {"fresh": 0, "fits": 1000, "spills": 2000}.items():
            with store.scratch.file() as file:
                file.write_text(key)
                store.blobs.put(key, file)
            os.utime(store.blobs.folder / key, (time.time() - age,) * 2)
        store.blobs.tidy()
        assert {copy.name for copy in store.blobs.folder.iterdir()} == {"fresh", "fits"}
        assert store.blobs.path("spills").read_text() == "spills"
