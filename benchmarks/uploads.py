"""Uploads in each format, through `read` and from request to 201, beside a bare parse or a bare write."""

import gzip
import http.client
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import fastexcel
import numpy as np
import polars as pl
import scipy.io

from benchmarks.harness import SHARED_DATA, Row, best_time
from service.readers import ReadLimits, ReadOptions, read
from tests.service.servers import Embedded

WIDTH = 20
ROWS_PER_MEGABYTE = 5263  # of CSV, at this width and six decimals


@dataclass(frozen=True)
class Case:
    title: str
    path: Path
    peer: str
    peer_work: Callable[[Path], Any]
    expected: np.ndarray | None = None
    options: dict[str, str] = field(default_factory=dict)


def run(quick: bool = False) -> Iterator[Row]:
    with TemporaryDirectory() as name, Embedded(Path(name), workers=1, warm_up=False) as server:
        file, rng = Path(name) / "upload", np.random.default_rng()
        for cases in _text_cases, _binary_cases, _real_cases:
            for case in cases(file, rng, quick):
                yield from _measure(case, server, budget=0 if quick else 2)


def _measure(case: Case, server: Embedded, budget: float) -> Iterator[Row]:
    title = f"{case.title}, {case.path.stat().st_size / 1e6:,.1f} MB"
    peer_seconds = best_time(partial(case.peer_work, case.path), budget / 2)[0]
    seconds, table = best_time(
        partial(read, case.path, ReadOptions(**case.options), ReadLimits()), budget / 2
    )
    if case.expected is not None:
        np.testing.assert_allclose(table.series.values[::97], case.expected[::97], atol=1e-6)
    shape = (
        f"{len(table.series.lengths):,} × {table.series.lengths.max():,} × {len(table.series.variables):,}"
    )
    yield Row(f"{title}: `read`", seconds, case.peer, peer_seconds, note=shape)
    uploads = [_upload(case, server) for _ in range(2)]
    while len(uploads) < 10 and sum(uploads) < budget:
        uploads.append(_upload(case, server))
    yield Row(f"{title}: request to 201", min(uploads), case.peer, peer_seconds)


def _upload(case: Case, server: Embedded) -> float:
    """The kernel sends the file, so that the client takes little from the server's cores."""
    connection = http.client.HTTPConnection("127.0.0.1", server.api.port)

    def post() -> tuple[int, bytes]:
        connection.putrequest("POST", f"/v1/datasets?{urlencode(case.options)}")
        connection.putheader("Content-Length", str(case.path.stat().st_size))
        connection.endheaders()
        with case.path.open("rb") as file:
            connection.sock.sendfile(file)
        reply = connection.getresponse()
        return reply.status, reply.read()

    seconds, (status, body) = best_time(post, most=1)
    assert status == 201, body
    connection.request("DELETE", f"/v1/datasets/{json.loads(body)['id']}")
    connection.getresponse().read()
    connection.close()
    return seconds


def _text_cases(file: Path, rng: np.random.Generator, quick: bool) -> Iterator[Case]:
    def case(title: str, frame: pl.DataFrame, expected: np.ndarray, **style: Any) -> Case:
        frame.write_csv(file, float_precision=6, **style)
        return Case(title, file, "polars", partial(pl.read_csv, **style), expected)

    for megabytes in [0.1, 5] if quick else [0.1, 10, 100]:
        x = rng.normal(size=(int(megabytes * ROWS_PER_MEGABYTE), WIDTH))
        yield case("CSV", pl.DataFrame(x), x)
    frame, rows = pl.DataFrame(x), np.arange(len(x))
    yield case("CSV with series and time", frame.with_columns(series=rows // 100, time=rows % 100), x)
    yield case("CSV with dates", frame.with_columns(date=np.datetime64("2020", "ms") + 60_000 * rows), x)
    yield case("CSV with decimal commas", frame, x, separator=";", decimal_comma=True)
    wide = rng.normal(size=(20, 2000) if quick else (200, 20_000))
    yield case(f"CSV of {wide.shape[1]:,} columns", pl.DataFrame(wide), wide)

    x = x[: len(x) // 10]
    frame = pl.DataFrame(x)
    file.write_bytes(gzip.compress(frame.write_csv(float_precision=6).encode(), 1))
    yield Case("gzip of CSV", file, "polars", pl.read_csv, x)
    np.savetxt(file, x, "%12.6f")
    yield Case("padded text", file, "numpy.loadtxt", np.loadtxt, x)
    frame.write_ndjson(file)
    yield Case("JSON Lines", file, "polars", pl.read_ndjson, x)
    file.write_text(json.dumps(x.tolist()))
    yield Case("JSON array", file, "json and numpy", lambda path: np.array(json.loads(path.read_bytes())), x)


def _binary_cases(file: Path, rng: np.random.Generator, quick: bool) -> Iterator[Case]:
    for megabytes in [10] if quick else [100, 1000]:
        x = rng.random((megabytes * 10**6 // (8 * WIDTH), WIDTH))
        with file.open("wb") as target:
            np.save(target, x)
        yield Case("NPY", file, "write and fsync", partial(_write_and_sync, x), x)

    x = rng.random((10_000 if quick else 500_000, WIDTH))
    frame = pl.DataFrame(x)
    frame.write_parquet(file)
    yield Case("Parquet", file, "polars", pl.read_parquet, x)
    frame.write_ipc(file)
    yield Case("Arrow", file, "polars", lambda path: pl.read_ipc(path.read_bytes()), x)
    with file.open("wb") as target:
        np.savez(target, values=x)
    yield Case("NPZ", file, "numpy", lambda path: np.load(path)["values"], x)
    scipy.io.savemat(file, {"values": x}, appendmat=False)
    yield Case("MAT", file, "scipy", partial(scipy.io.loadmat, appendmat=False), x)
    x = x[: len(x) // 50]
    with file.open("wb") as target:
        pl.DataFrame(x).write_excel(target)
    yield Case("XLSX", file, "fastexcel", _read_sheet, x)


def _real_cases(file: Path, rng: np.random.Generator, quick: bool) -> Iterator[Case]:
    if not SHARED_DATA.is_dir():
        return
    melted = {"variable": "channel", "value": "voltage"}
    yield Case("melted EEG", SHARED_DATA / "eeg.parquet", "polars read and pivot", _pivot_eeg, options=melted)
    yield Case("New York Fed XLS", SHARED_DATA / "frbny_2016-06-29.xls", "fastexcel", _read_sheet)
    bare = partial(pl.read_csv, separator=";", decimal_comma=True)
    yield Case("air quality CSV", SHARED_DATA / "AirQualityUCI.csv", "polars", bare)


def _write_and_sync(x: np.ndarray, path: Path) -> None:
    """To a new file each time, as an upload is. They go with the folder, so that no removal is timed."""
    copies = len(list(path.parent.glob("copy-*")))
    with path.with_name(f"copy-{copies}").open("wb") as file:
        file.write(x.data)
        file.flush()
        os.fsync(file.fileno())


def _read_sheet(path: Path) -> pl.DataFrame:
    return fastexcel.read_excel(path.read_bytes()).load_sheet(0).to_polars()


def _pivot_eeg(path: Path) -> pl.DataFrame:
    keys = ["subject", "trial", "time"]
    return pl.read_parquet(path).pivot("channel", index=keys, values="voltage", aggregate_function="first")
