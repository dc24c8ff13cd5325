"""Every setting of the service. Each is a flag of `ldsfit serve` and an `LDSFIT_*` variable."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ByteSize, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from service import machine
from service.readers import ReadLimits


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def entries(listed: str) -> list[str]:
    """Of a setting that has commas or line breaks between them."""
    return [entry.strip() for entry in re.split("[,\n]", listed) if entry.strip()]


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "ldsfit")


class Settings(BaseSettings, ReadLimits):
    model_config = SettingsConfigDict(
        env_prefix="LDSFIT_",
        env_ignore_empty=True,
        secrets_dir=os.environ.get("LDSFIT_SECRETS_DIR"),
        hide_input_in_errors=True,
    )

    host: str = Field("127.0.0.1", description="The address to listen on. Beyond loopback it needs a key.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on. 0 picks a free one.")
    root_path: str = Field(
        "",
        pattern=r"^(/[\w~-][\w.~-]*)*$",
        description="The path under which a proxy offers the server, such as /ldsfit.",
    )
    data_dir: Path = Field(
        default_factory=_default_data_dir,
        description="The folder of datasets and fits. By default ~/.local/share/ldsfit.",
    )
    api_keys: SecretStr | None = Field(None, description="`owner:key` or bare keys, with commas between.")
    operator_keys: SecretStr | None = Field(None, description="Keys that see and cancel every owner's fits.")
    metrics_keys: SecretStr | None = Field(None, description="Keys that open /metrics and nothing else.")
    key_file: Path | None = Field(
        None, description="Where no keys are set: a file that holds one. It is made if it does not exist."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least level that is logged."
    )

    workers: int = Field(
        default_factory=lambda: min(machine.cores(), 8),
        ge=1,
        description="Fits that run at once. By default one for each core, up to 8.",
    )
    threads: int = Field(
        default_factory=machine.cores,
        ge=1,
        description="BLAS threads that the running fits share. By default one for each core.",
    )
    request_workers: int = Field(
        4, ge=1, description="Uploads that are parsed at once, and forecasts and the like that run at once."
    )
    warm_up: bool = Field(
        True, description="Compile and load every kernel while idle, and not only on first use."
    )

    max_queued: int = Field(1000, ge=1, description="The most unfinished fits of one owner.")
    max_running: int | None = Field(
        None,
        ge=1,
        description="The most running fits of one owner. By default, what leaves room for another owner's.",
    )
    max_stored: ByteSize | None = Field(
        None,
        gt=0,
        description="The most that one owner may store, such as 50GiB. By default, where owners share a disk, "
        "as much as is still free on it.",
    )
    max_connections: int = Field(
        default_factory=lambda: min(1000, machine.open_files() // 8),
        ge=1,
        description="The most open requests of one owner. By default 1,000, or fewer where open files are scarce.",
    )
    max_silence: float = Field(60, gt=0, description="Seconds for which a request's body may stall.")
    max_seconds: float = Field(
        6 * 3600, gt=0, description="The longest that a fit, an upload's parsing or a forecast may run."
    )
    max_memory: ByteSize = Field(
        default_factory=lambda: ByteSize(machine.memory() * 0.8),
        description="The most memory for the server and all its work, such as 8GiB. By default 80% of the machine's.",
    )
    max_request_bytes: int = Field(32 * 2**20, ge=1, description="The largest JSON request, in bytes.")
    min_free_disk: ByteSize = Field(
        ByteSize(64 * 2**20),
        description="Disk space that new data may not take, so that deleting still works.",
    )
    retention_days: float | None = Field(
        None, gt=0, le=1e5, description="Delete fits and unused datasets older than this. By default, never."
    )
    drain_seconds: float = Field(
        5, ge=0, description="How long running fits may go on after SIGTERM. The rest run again later."
    )

    database_url: SecretStr | None = Field(
        None, description="PostgreSQL, as postgresql://user:password@host/name. By default, SQLite."
    )
    database_timeout: float = Field(10, gt=0, description="Seconds to wait for a reply from PostgreSQL.")
    s3_url: str | None = Field(
        None, pattern="^s3://", description="s3://bucket/prefix for arrays and results. By default, a folder."
    )
    s3_endpoint: str | None = Field(None, description="The address of an S3 server other than Amazon's.")
    s3_access_key: SecretStr | None = Field(None, description="The S3 key's id. By default, from AWS_*.")
    s3_secret_key: SecretStr | None = Field(None, description="The S3 key's secret.")
    sources: str = Field(
        "",
        description="Where uploads may refer to, as owner=s3://bucket/prefix with commas between. The owner * is "
        "everyone, and {owner} in a prefix is the caller. By default, nowhere.",
    )
    cache_size: ByteSize = Field(ByteSize(20 * 2**30), description="Disk space for local copies from S3.")
    scheduler: str | None = Field(
        None, pattern="^tls://", description="A Dask scheduler, as tls://host:port. By default fits run here."
    )
    tls_ca: Path | None = Field(None, description="The certificate of the Dask cluster's authority.")
    tls_cert: Path | None = Field(None, description="A PEM file of this client's certificate.")
    tls_key: Path | None = Field(None, description="Its private key, unless that is in the same file.")

    @field_validator("port", mode="before")
    @classmethod
    def _not_a_link(cls, port: Any) -> Any:
        """Kubernetes sets LDSFIT_PORT=tcp://… in every pod beside a Service called ldsfit."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port

    @field_validator("root_path", mode="before")
    @classmethod
    def _no_last_slash(cls, path: Any) -> str:
        return str(path).rstrip("/")

    @field_validator("sources")
    @classmethod
    def _owners_and_prefixes(cls, sources: str) -> str:
        if not all(re.fullmatch(r"[^=]+=s3://[^/{]+(/.*)?", entry) for entry in entries(sources)):
            raise ValueError("write it as owner=s3://bucket/prefix, with commas between")
        return sources

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @field_validator("database_url")
    @classmethod
    def _postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match(r"postgres(ql)?(\+\w+)?://", url.get_secret_value()):
            raise ValueError("write it as postgresql://user:password@host/name")
        return url

    @model_validator(mode="after")
    def _safe_and_whole(self) -> Self:
        if not (is_loopback(self.host) or self.api_keys or self.key_file):
            raise ValueError(f"Listening on {self.host} needs a key: set LDSFIT_API_KEYS or --key-file")
        if self.scheduler and not (self.database_url and self.s3_url and self.tls_ca and self.tls_cert):
            raise ValueError("`scheduler` also needs `database_url`, `s3_url`, `tls_ca` and `tls_cert`")
        if bool(self.s3_access_key) != bool(self.s3_secret_key):
            raise ValueError("`s3_access_key` and `s3_secret_key` go together")
        return self

    def secret(self, name: str) -> str:
        """As it is now: one that is a file in LDSFIT_SECRETS_DIR can change while the server runs."""
        folder, variable = self.model_config.get("secrets_dir"), f"ldsfit_{name}"
        if not folder or os.environ.get(variable.upper()):
            return value.get_secret_value() if (value := getattr(self, name)) else ""
        files = [file for file in Path(str(folder)).glob("*") if file.name.lower() == variable]
        return files[0].read_text().strip() if files else ""

    @property
    def read_limits(self) -> ReadLimits:
        return ReadLimits(**{name: getattr(self, name) for name in ReadLimits.model_fields})
