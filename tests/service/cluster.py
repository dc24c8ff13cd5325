"""The cluster form as real processes on 127.0.0.1: PostgreSQL, SeaweedFS, and Dask over mutual TLS."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import psycopg
import yaml
from obstore.exceptions import BaseError
from obstore.store import S3Store

from service.cluster_secrets import write_secrets
from tests.service.servers import ROOT, Embedded, Program, free_port, until

DASK = [sys.executable, "-m", "dask"]
# Dask opens an HTTP port even without a dashboard, by default on every interface.
LOOPBACK_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def find(program):
    """On PATH, or where Debian keeps PostgreSQL's programs."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin") or max(
        Path("/usr/lib/postgresql").glob(f"*/bin/{program}"), default=None
    )
    assert found, f"the cluster tests need `{program}` on PATH"
    return found


class Postgres(Program):
    def __init__(self, folder):
        self.port, data = free_port(), folder / "postgres"
        data.mkdir()
        user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if user:
            shutil.chown(data, "postgres")
        create = [find("initdb"), "-D", data, "-U", "ldsfit", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, cwd=data, **user)
        command = [find("postgres"), "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        super().__init__(command, folder / "postgres.log", cwd=data, **user)

    def start(self):
        super().start()
        self.wait_for(lambda: self.run("SELECT 1"))

    def kill(self):
        """The server and its backends, as if their machine had failed."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            backends = psutil.Process(self.process.pid).children()
            for backend in backends:
                with suppress(psutil.NoSuchProcess):
                    backend.kill()
            until(lambda: all(backend.status() == psutil.STATUS_ZOMBIE for backend in backends))
        super().kill()

    def new_database(self):
        name = f"d{secrets.token_hex(6)}"
        assert self.run(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://ldsfit@127.0.0.1:{self.port}/{name}"

    def run(self, statement):
        with (
            suppress(psycopg.OperationalError),
            psycopg.connect(self._url("postgres"), autocommit=True) as link,
        ):
            return link.execute(statement)


class Seaweed(Program):
    def __init__(self, folder):
        data = folder / "s3"
        data.mkdir()
        write_secrets(data)
        self.access_key, self.secret_key = "ldsfit", (data / "ldsfit_s3_secret_key").read_text()
        parts = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = {part: free_port() for part in parts}
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        command = [find("weed"), "server", "-s3", f"-dir={data}", f"-s3.config={data / 's3.json'}"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]
        command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=1024", "-volume.max=32"]
        command += [f"-{part}.localSocket={data / part}.sock" for part in ("filer", "s3")]
        self.grpc_port = ports["s3.port.grpc"]
        compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["s3"]["environment"]
        guard = {name: value.replace("/secrets", str(data)) for name, value in compose.items()}
        super().__init__(
            [*command, *(f"-{part}={port}" for part, port in ports.items())],
            folder / "s3.log",
            guard,
            cwd=data,
        )

    def store(self, prefix=None):
        keys = {"access_key_id": self.access_key, "secret_access_key": self.secret_key}
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
        return S3Store("ldsfit", prefix=prefix, endpoint=self.endpoint, **keys, **options)

    def accepts_writes(self):
        """SeaweedFS makes a bucket at the first write to it."""
        with suppress(BaseError):
            return self.store().put("probe", b"ready")


class Backends:
    def __enter__(self):
        with ExitStack() as stack:
            # Not pytest's folder, which the user `postgres` cannot enter.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ldsfit-")))
            folder.chmod(0o755)
            self.s3 = Seaweed(folder)
            stack.callback(self.s3.kill)
            self.postgres = Postgres(folder)
            stack.callback(self.postgres.stop, signal.SIGINT)
            self.s3.wait_for(self.s3.accepts_writes)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class Cluster(Embedded):
    """Its own database, S3 prefix and scheduler, with one Dask worker for each of `workers`."""

    def __init__(self, folder, backends, **settings):
        write_secrets(folder)
        self.backends, self.prefix, self._port = backends, secrets.token_hex(6), free_port()
        self._workers, self.address = settings.get("workers", 1), f"tls://127.0.0.1:{self._port}"
        self._tls = ["--tls-ca-file", folder / "ca.pem", "--tls-cert", folder / "member.pem"]
        super().__init__(
            folder,
            database_url=backends.postgres.new_database(),
            s3_url=f"s3://ldsfit/{self.prefix}",
            s3_endpoint=backends.s3.endpoint,
            s3_access_key=backends.s3.access_key,
            s3_secret_key=backends.s3.secret_key,
            scheduler=self.address,
            tls_ca=folder / "ca.pem",
            tls_cert=folder / "member.pem",
            data_dir=folder,
            **settings,
        )

    def stored(self):
        return [item["path"] for item in self.backends.s3.store(self.prefix).list().collect()]

    def read(self, key):
        return bytes(self.backends.s3.store(self.prefix).get(key).bytes())

    def write(self, key, content):
        """In S3, and in every copy."""
        self.backends.s3.store(self.prefix).put(key, content)
        for copy in self.folder.glob(f"*/ldsfit-cache/{key}"):
            copy.write_bytes(content)

    def _start(self):
        settings = {
            "DASK_CONFIG": str(Path(__file__).parents[2] / "deploy" / "dask.yaml"),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
        }
        command = [*DASK, "scheduler", "--protocol", "tls", "--port", self._port, *LOOPBACK_ONLY, *self._tls]
        self.scheduler = Program(command, self.folder / "scheduler.log", settings)
        self.programs.append(self.scheduler)
        command = [*DASK, "worker", self.address, "--protocol", "tls", *LOOPBACK_ONLY, *self._tls]
        command += ["--nthreads", 1, "--no-nanny", "--preload", "service.jobs.dask_worker"]
        for number in range(self._workers):
            self.runners.append(
                Program(command, self.folder / f"worker-{number}.log", self.environment | settings)
            )
            self.programs.append(self.runners[-1])
        self.api = self.add_replica()
