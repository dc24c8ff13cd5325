"""The stored format, and the rules that keep records and blobs in step."""

import shutil
import socket
import sqlite3
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import orjson
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import engine
from service.api.jobs import key_of
from service.cli import main
from service.errors import (
    ConflictError,
    DiskFullError,
    NotFoundError,
    ShareFullError,
    StartError,
    UnavailableError,
)
from service.results import to_json
from service.settings import Settings
from service.storage.blobs import FolderBlobs
from service.storage.bundle import VERSION, read_bundle, write_bundle
from service.storage.files import DatasetFiles
from service.storage.parts import pieces_of
from service.storage.store import Store
from service.storage.tables import metadata
from tests.service.calls import dense, walk

# Written by a server of each stored format. They are never regenerated: a later release must open them all.
EARLIER = sorted((Path(__file__).parent / "stored").glob("format-*"))


def opened(folder, **settings):
    store = Store(Settings(data_dir=folder, **settings))
    store.database.migrate()
    return closing(store)


@pytest.fixture
def store(tmp_path):
    with opened(tmp_path) as store:
        yield store


def add_dataset(store, owner="a"):
    with store.scratch.file() as values, store.scratch.file() as about:
        DatasetFiles(values, about).save(engine.as_series(walk()))
        return store.add_dataset(owner, DatasetFiles(values, about), b"{}").id


def add_fit(store, dataset, owner="a"):
    return store.fits.add(owner, None, 100, dataset=dataset, method="lds", options="{}", memory=1).id


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.parametrize("folder", EARLIER, ids=lambda folder: folder.name)
def test_data_of_every_stored_format_still_open(folder, tmp_path):
    shutil.copytree(folder / "blobs", tmp_path / "blobs")
    with closing(sqlite3.connect(tmp_path / "ldsfit.sqlite")) as database:
        database.executescript((folder / "records.sql").read_text())
    expected = orjson.loads((folder / "expected.json").read_bytes())
    for flags in [], ["--repair"]:  # before any migration
        assert main(["check", "--data-dir", str(tmp_path), *flags]) == 0
    with opened(tmp_path) as store:
        assert len(store.fits.page("local", 10, None, None, "succeeded")) == len(expected) >= 3
        for fit, served in expected.items():
            result, dataset = store.result("local", fit)
            assert orjson.loads(b"".join(result.json())) == served["result"]
            np.testing.assert_array_equal(result.model().A, dense(served["result"]["model"]["A"]))
            files = store.dataset_files("local", dataset)
            labels = {name: list(each) for name, each in files.load().labels.items()}
            assert labels == served.get("labels", {})
            assert labels or files.truth().variables == files.load().variables
            forecast = engine.forecast(result.model(), files.load(), horizon=2)
            np.testing.assert_allclose(forecast.upper, served["upper"], rtol=1e-7)
            assert orjson.loads(to_json(forecast.times)) == served.get("times")
            if "name" in served:
                assert store.fits.get("local", served["name"]).id == fit
                assert store.dataset_by_key(key_of("local", served["key"])).id == dataset
                study = store.study_result("local", served["study"]["id"])
                assert orjson.loads(b"".join(study.json())) == served["study"]["result"]
        assert main(["check", "--data-dir", str(tmp_path), "--repair"]) == 0
        assert store.usage.by_owner()["local"] == sum(
            path.stat().st_size for path in store.blobs.folder.iterdir()
        )


def test_a_file_with_no_checksum_that_is_cut_short_is_refused(tmp_path):
    for blob in (EARLIER[0] / "blobs").iterdir():
        for size in 0, 10, blob.stat().st_size // 2:
            (tmp_path / blob.name).write_bytes(blob.read_bytes()[:size])
            with pytest.raises(ConflictError, match="damaged"):
                FolderBlobs(tmp_path).path(blob.name)


def test_data_of_a_later_release_are_refused_and_left_alone(tmp_path):
    write_bundle(tmp_path / "bundle", {"a": 1})
    (tmp_path / "bundle").write_bytes(
        (tmp_path / "bundle").read_bytes().replace(b"LDSFIT%c" % VERSION, b"LDSFIT\x63")
    )
    with pytest.raises(ConflictError, match="later release"):
        read_bundle(tmp_path / "bundle")
    with opened(tmp_path) as store:
        with store.database.transaction() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(StartError, match="later release"):
            store.database.migrate()


def test_a_bundle_keeps_any_array(tmp_path):
    arrays = {
        "empty": np.zeros((3, 0)),
        "turned": walk().T,
        "whole": np.arange(5),
        "gaps": np.array([np.nan, -np.inf]),
    }
    write_bundle(tmp_path / "bundle", {"arrays": arrays, "names": ["é", "$array"], "last": np.zeros(0)})
    restored = read_bundle(tmp_path / "bundle")
    assert restored["names"] == ["é", "$array"]
    for name, array in arrays.items():
        np.testing.assert_array_equal(restored["arrays"][name], array, strict=True)


def test_a_run_that_was_claimed_again_can_write_nothing(store):
    fit = add_fit(store, add_dataset(store))
    first, second = store.fits.claim(fit), store.fits.claim(fit)
    assert not any(
        [store.fits.report(first, {}), store.fits.succeed(first), store.fits.fail(first, "a", "b")]
    )
    assert (store.fits.status_of(first), second.losses, second.crashes) == (None, 1, 0)
    assert store.fits.succeed(second)
    assert store.fits.claim(fit) is None


def test_owners_take_turns(store):
    dataset = add_dataset(store)
    owners = {add_fit(store, dataset, owner): owner for owner in "aaaabbc"}
    assert "".join(owners[fit.id] for fit in store.fits.unfinished()) == "abcabaa"


def test_retention_spares_what_is_recent_unfinished_or_in_use(store):
    _, used = add_dataset(store), add_dataset(store)
    old, waiting = add_fit(store, used), add_fit(store, used)
    store.fits.cancel("a", old)
    cutoff = time.time()
    recent = add_dataset(store)
    store.expire(cutoff)
    store.collect_garbage()
    assert [row.id for row in store.datasets("a", 10, None)] == [recent, used]
    assert {path.stem for path in store.blobs.folder.iterdir()} == {recent, used}
    assert store.fits.get("a", waiting).status == "queued"
    with pytest.raises(NotFoundError):
        store.fits.get("a", old)


def test_retention_spares_a_named_fit(store):
    dataset = add_dataset(store)
    kept, _ = (store.fits.succeed(store.fits.claim(add_fit(store, dataset))) for _ in range(2))
    store.models.put("daily", kept)
    store.expire(time.time() + 1)
    assert [row.id for row in store.fits.page("a", 10, None, None, None)] == [kept.id]


def test_a_claim_keeps_to_its_owners_share(store):
    dataset = add_dataset(store)
    first, second = add_fit(store, dataset), add_fit(store, dataset)
    assert store.fits.claim(first, ("a", 1))
    assert store.fits.claim(second, ("a", 1)) is None
    assert store.fits.claim(add_fit(store, dataset, "b"), ("b", 1))
    assert store.fits.succeed(store.fits.claim(first, ("a", 1)))
    assert store.fits.claim(second, ("a", 1))


def test_a_kill_between_a_blob_and_its_record_leaves_no_orphan(tmp_path, monkeypatch):
    def killed(*_):
        raise SystemExit

    with opened(tmp_path) as store, pytest.raises(SystemExit):
        monkeypatch.setattr(store.usage, "confirm", killed)
        add_dataset(store)
    assert len(store.blobs.keys()) == 2
    with opened(tmp_path) as store:
        store.collect_garbage()
        assert store.blobs.keys() == []


def test_by_default_an_owner_of_a_shared_disk_leaves_as_much_as_they_hold(tmp_path, monkeypatch):
    with closing(Store(Settings(data_dir=tmp_path, min_free_disk=0), lambda: True)) as store:
        store.database.migrate()
        add_dataset(store, "a")
        free = 1.5 * store.usage.by_owner()["a"]
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
        with pytest.raises(ShareFullError):
            add_dataset(store, "a")
        add_dataset(store, "b")


def test_an_old_or_damaged_sqlite_is_named(tmp_path, monkeypatch):
    (tmp_path / "ldsfit.sqlite").write_bytes(b"not a database" * 100)
    with (
        closing(Store(Settings(data_dir=tmp_path))) as store,
        pytest.raises(UnavailableError, match="damaged"),
    ):
        store.database.migrate()
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StartError, match=r"needs 3\.35"):
        Store(Settings(data_dir=tmp_path / "other"))


def test_the_last_of_the_disk_is_kept_free(tmp_path):
    with opened(tmp_path, min_free_disk=2**60) as store:
        with pytest.raises(DiskFullError):
            add_dataset(store)
        assert not [*store.blobs.folder.iterdir(), *store.scratch.folder.iterdir()]


def test_an_s3_server_that_falls_silent_is_given_up(tmp_path, monkeypatch):
    s3 = pytest.importorskip("service.storage.s3")
    monkeypatch.setattr(s3, "_LONGEST_SILENCE", timedelta(seconds=0.05))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = {
            "s3_url": "s3://bucket",
            "s3_endpoint": endpoint,
            "s3_access_key": "a",
            "s3_secret_key": "b",
        }
        with opened(tmp_path, **settings) as store, pytest.raises(UnavailableError):
            store.check()


def add_study(store, pieces, width):
    dataset = add_dataset(store)
    store.fits.succeed(store.fits.claim(fit := add_fit(store, dataset)))
    columns = {"dataset": dataset, "method": "backtest", "options": "{}", "memory": 1, "pieces": pieces}
    return store.fits.add("a", None, 100, width, role="study", parent=fit, **columns)


@pytest.mark.parametrize(("pieces", "width"), [(1, 8), (23, 1), (23, 4), (23, 64)])
def test_parts_cover_each_piece_once_before_the_study_runs(store, pieces, width):
    study, random, covered = add_study(store, pieces, width), np.random.default_rng(0), []
    while (waiting := [job.id for job in store.fits.unfinished()]) != [study.id]:
        assert len(waiting) <= width
        job = random.choice(waiting)
        lost, part = store.fits.claim(job), store.fits.claim(job)
        done = pieces_of(part)[: random.integers(1, 4)]
        assert store.fits.finish_part(lost, 1) is None
        following = store.fits.finish_part(part, len(done))
        covered += done
    assert (sorted(covered), following[0][0]) == (list(range(pieces)), study.id)
    assert (run := store.fits.claim(study.id)).losses == 0
    assert store.fits.succeed(run)
    assert not store.fits.parts_of(study)


def test_a_fit_goes_ahead_of_waiting_parts(store):
    study = add_study(store, 100, 8)
    fit = add_fit(store, study.dataset)
    assert [job.id for job in store.fits.unfinished()].index(fit) == 1


def test_retention_spares_a_fit_until_its_studies_go(store):
    study = add_study(store, 3, 2)
    store.expire(time.time())
    assert store.fits.cancel("a", study.id, "study").status == "cancelled"
    assert not store.fits.unfinished()
    store.expire(time.time())
    assert store.datasets("a", 10, None) == []
