"""PostgreSQL and S3 when they stop, refuse or stand behind a pooler; and uploads by reference."""

import os
import socket
import threading
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from service.errors import ConflictError, RefusedError, UnavailableError
from service.settings import Settings
from service.storage.store import Store
from tests.service.calls import QUICK, created, ended, fitted, npy, refusal, submit, upload, walk
from tests.service.conftest import CLUSTER
from tests.service.servers import Embedded, Program, free_port, until
from tests.service.test_storage import add_dataset, add_fit, opened

pytest.importorskip("obstore")


class Bucket(BaseHTTPRequestHandler):
    """S3 as Amazon's is to a key without ListBucket. `server.refusal` answers every request, where it is set."""

    def answer(self):
        objects, body = self.server.objects, self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.heard.append(self.headers)
        if self.command == "PUT":
            objects[self.path] = body
        status = self.server.refusal or (200 if self.path in objects else 403)
        content = objects[self.path] if status == 200 and self.command != "PUT" else b""
        self.send_response(status)
        for name, value in {
            "Content-Length": len(content),
            "ETag": '"1"',
            "Last-Modified": self.date_time_string(),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_GET = do_PUT = do_HEAD = answer

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def bucket():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.heard, server.refusal = {}, [], None
        keys = {"s3_access_key": "ours", "s3_secret_key": "secret"}
        server.settings = {
            "s3_url": "s3://lake/store",
            "s3_endpoint": f"http://127.0.0.1:{server.server_port}",
            **keys,
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def on_s3(bucket, tmp_path_factory):
    if CLUSTER:
        pytest.skip("this is the same in both runs")
    settings = {"workers": 1, "warm_up": False, "api_keys": "ann:ann,bob:bob", "max_upload_bytes": 10**5}
    sources = "ann=s3://lake,*=s3://lake/homes/{owner}"
    with Embedded(tmp_path_factory.mktemp("s3"), sources=sources, **settings, **bucket.settings) as server:
        yield server


def test_the_settings_are_not_mixed_with_the_environments(bucket, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        elsewhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
    ambient = {"ENDPOINT_URL_S3": elsewhere, "ENDPOINT_URL": elsewhere, "SESSION_TOKEN": "theirs"}
    for name, value in (ambient | {"ACCESS_KEY_ID": "theirs", "SECRET_ACCESS_KEY": "theirs"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with opened(tmp_path, **bucket.settings) as store:
        store.check()
    assert "Credential=ours/" in bucket.heard[-1]["authorization"]
    assert "theirs" not in str(bucket.heard[-1])
    assert os.environ["AWS_ENDPOINT_URL_S3"] == elsewhere


def test_a_403_is_told_apart_and_a_damaged_copy_is_fetched_again(bucket, tmp_path, monkeypatch):
    with opened(tmp_path, **bucket.settings) as store:
        files = store.files_of(dataset := add_dataset(store))
        original = files.values.read_bytes()
        files.values.write_bytes(bytes(len(original)))
        assert store.files_of(dataset).values.read_bytes() == original
        with pytest.raises(ConflictError, match="gone"):
            store.blobs.path("absent")
        monkeypatch.setattr(bucket, "refusal", 403)
        with pytest.raises(RefusedError):
            store.blobs.path("absent")


@pytest.mark.parametrize(("status", "options"), [(403, {}), (400, {"timeout": 2})])
def test_a_store_that_will_not_serve_does_not_hold_a_worker(bucket, on_s3, monkeypatch, status, options):
    with on_s3.client("ann") as http:
        dataset = upload(http, walk())
        fitted(http, dataset, **QUICK)
        with monkeypatch.context() as patch:
            patch.setattr(bucket, "refusal", status)
            assert (
                ended(http, submit(http, dataset, **QUICK, **options))["error"]["code"]
                == "storage_unavailable"
            )
            assert "S3" in refusal(http.get("/readyz"), 503)
        fitted(http, dataset, **QUICK)


def test_an_upload_may_refer_only_to_what_the_operator_has_allowed(bucket, on_s3, http):
    for key in "homes/bob/x.npy", "homes/bobby/x.npy", "store/x.npy":
        bucket.objects[f"/lake/{key}"] = npy(walk())
    bucket.objects["/lake/homes/bob/large.npy"] = bytes(10**5 + 1)

    def read(client, key, **request):
        return client.post("/v1/datasets", params={"source": f"s3://lake/{key}"}, **request)

    with on_s3.client("ann") as ann, on_s3.client("bob") as bob:
        dataset = created(read(bob, "homes/bob/x.npy"))
        assert dataset["name"] == "x.npy"
        assert bob.get(f"/v1/datasets/{dataset['id']}/values").json()["values"] == walk().tolist()
        created(read(ann, "homes/bobby/x.npy"))
        for client, key, status in [
            (bob, "homes/bobby/x.npy", 403),
            (bob, "homes/bob/../bobby/x.npy", 422),
            (bob, "homes/bob/%2e%2e/bobby/x.npy", 404),
            (bob, "homes/bob/absent.npy", 404),
            (bob, "homes/bob/large.npy", 413),
            (ann, "store/x.npy", 403),
            (http, "homes/local/x.npy", 403),
        ]:
            refusal(read(client, key), status)
        assert "not both" in refusal(read(bob, "homes/bob/x.npy", content=b"1,2"), 422)


def test_a_stopped_or_read_only_postgresql_is_unavailable_and_recovers(backends, tmp_path):
    url = backends.postgres.new_database()
    with opened(tmp_path, database_url=url, database_timeout=1) as store:
        dataset = add_dataset(store)
        server = psutil.Process(backends.postgres.process.pid)
        with ExitStack() as stopped:
            for process in server, *server.children():
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
                    stopped.callback(process.resume)
            with pytest.raises(UnavailableError):
                store.dataset("a", dataset)
        setting = f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only ="
        assert backends.postgres.run(f"{setting} on")
        store.database.close()
        for write in store.check, lambda: add_fit(store, dataset):
            with pytest.raises(UnavailableError, match="read-only"):
                write()
        assert backends.postgres.run(f"{setting} off")
        add_fit(store, dataset)


def test_records_work_through_pgbouncer_in_transaction_mode(backends, tmp_path):
    from tests.service.cluster import find

    name, port = backends.postgres.new_database().rpartition("/")[2], free_port()
    config = backends.postgres.log.with_name(f"{name}.ini")
    config.write_text(
        f"[databases]\n{name} = host=127.0.0.1 port={backends.postgres.port} user=ldsfit\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    user = {"user": "postgres"} if os.geteuid() == 0 else {}
    with ExitStack() as stack:
        pooler = Program([find("pgbouncer"), config], tmp_path / "log", cwd="/", **user)
        stack.callback(pooler.kill)
        until(lambda: "process up" in pooler.log.read_text(), seconds=30)
        url = f"postgresql://ldsfit@127.0.0.1:{port}/{name}"
        stores = [
            stack.enter_context(closing(Store(Settings(data_dir=tmp_path / each, database_url=url))))
            for each in "ab"
        ]
        stores[0].database.migrate()
        for store in stores * 10:  # often enough for the driver to prepare its statements
            assert store.fits.succeed(store.fits.claim(add_fit(store, add_dataset(store)), ("a", 1)))


def test_the_s3_servers_grpc_port_does_not_talk_to_a_client_without_a_certificate(backends):
    with socket.create_connection(("127.0.0.1", backends.s3.grpc_port), timeout=30) as link:
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        with suppress(ConnectionResetError):
            assert link.recv(9)[3:4] != b"\x04"  # the SETTINGS frame with which HTTP/2 begins
