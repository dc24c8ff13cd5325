"""Files that hold several things, and the formats of instruments and statistics packages."""

import decimal
import gzip
import io
import zipfile

import edfio
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import engine
from engine.data.placement import times_of
from service.client.bodies import body_of
from service.readers import ReadError, TooLargeError
from tests.service.readers.test_habits import sheet
from tests.service.readers.writers import ARRAYS, TABLES, hdf5, mat, on_disk, saved, zipped

X = np.random.default_rng(0).normal(size=(20, 3)).round(3)
FRAME = pd.DataFrame(X, columns=list("abc"))
DAYS = pd.date_range("2024-01-30", periods=20)
HOLDERS = {
    "npz": lambda arrays: saved(lambda file: np.savez(file, **{f"rec.{k}": v for k, v in arrays.items()})),
    "mat": lambda arrays: saved(lambda file: scipy.io.savemat(file, {"rec": arrays})),
    "mat 7.3": lambda arrays: mat({"rec": arrays}, "v7.3"),
    "hdf5": lambda arrays: hdf5({f"rec/{name}": array for name, array in arrays.items()}),
    "rds": lambda arrays: on_disk(lambda path: rdata.write_rds(path, {"rec": arrays})),
}


def suggested(parse, content, **options):
    with pytest.raises(ReadError) as refusal:
        parse(content, **options)
    return [each.options for each in refusal.value.suggestions]


@pytest.mark.parametrize("format", HOLDERS)
def test_arrays_go_side_by_side_and_one_may_be_the_time(parse, format):
    content = HOLDERS[format](
        {"t": np.arange(20)[::-1] / 4, "u": X[:, 0], "y": X[:, 1:], "fs": np.array([4.0])}
    )
    (together,) = parse(content).warnings[0].suggestions
    for key in together.options["key"], "rec":
        series = parse(content, key=key).series
        assert (series.variables, series.axis.sample_time) == (("u", "y1", "y2"), 0.25)
        assert_array_equal(series.values, X[::-1])
    assert_array_equal(parse(content, key=["rec.y", "rec.u"]).series.values, X[:, [1, 2, 0]])


def test_arrays_of_several_series_go_side_by_side(parse):
    u, y = X.reshape(2, 10, 3)[..., :1], X.reshape(2, 10, 3)[..., 1:]
    turned = hdf5({"u": u.T, "y": y.T})
    trials = np.array(list(zip(u, y, strict=True)), dtype=[("u", object), ("y", object)])
    for table in (
        parse(turned, key=["u", "y"], axes="variable,time,series"),
        parse(saved(lambda file: scipy.io.savemat(file, {"trial": trials})), key=["trial.u", "trial.y"]),
    ):
        assert table.series.variables == ("u", "y1", "y2")
        assert_array_equal(table.series.padded(), X.reshape(2, 10, 3))
    with pytest.raises(ReadError, match="'u' has 20, 'y' has 19"):
        parse(hdf5({"u": X[:, 0], "y": X[1:, 1]}), key=["u", "y"])


def test_a_small_matrix_beside_long_vectors_is_not_taken_for_the_data(parse):
    assert suggested(parse, hdf5({"Q": np.eye(2), "u": X[:, 0], "y": X[:, 1]}))[0] == {"key": ["u", "y"]}


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_matlab_tables_and_dates(parse, version):
    series = parse(mat({"log": FRAME.assign(when=DAYS)}, version)).series
    assert (series.variables, times_of(series)[0, 2]) == (("a", "b", "c"), "2024-02-01")
    assert_array_equal(series.values, X)
    beside = mat({"y": X, "when": DAYS.to_numpy()[:, None]}, version)
    assert_array_equal(parse(beside).series.values, X)
    assert times_of(parse(beside, key=["when", "y"]).series)[0, 2] == "2024-02-01"


@pytest.mark.parametrize("way", ["link", "soft link", "storage", "virtual", "reference"])
@pytest.mark.parametrize("as_mat", [False, True])
def test_hdf5_never_reaches_outside(parse, tmp_path, way, as_mat):
    (other := tmp_path / "other.h5").write_bytes(hdf5({"x": X}))
    (raw := tmp_path / "raw").write_bytes(X.tobytes())
    stored = {"shape": X.shape, "dtype": float, "external": [(str(raw), 0, X.nbytes)]}
    with h5py.File(path := tmp_path / "upload.h5", "w", userblock_size=512 * as_mat) as file:
        if way.endswith("link"):
            file["group/far"] = h5py.ExternalLink(str(other), "/")
            file["x"] = (
                h5py.SoftLink("/group/far/x") if way == "soft link" else h5py.ExternalLink(str(other), "x")
            )
        elif way == "virtual":
            layout = h5py.VirtualLayout(X.shape, float)
            layout[:] = h5py.VirtualSource(str(other), "x", X.shape)
            file.create_virtual_dataset("x", layout)
        elif way == "storage":
            file.create_dataset("x", **stored)
        else:
            file["x"] = np.array([file.create_dataset("#refs#/a", **stored).ref], h5py.ref_dtype)
    head = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" if as_mat else b""
    with pytest.raises(ReadError, match="another file"):
        parse(head + path.read_bytes()[len(head) :])


def test_netcdf_fill_values_and_scales_are_applied(parse):
    with h5py.File(file := io.BytesIO(), "w") as root:
        root["t2m"] = np.array([2, -32767, 6], np.int16)
        root["t2m"].attrs.update({"_FillValue": [-32767], "scale_factor": [0.5], "add_offset": [270.0]})
    assert_array_equal(parse(file.getvalue()).series.values[:, 0], [271, np.nan, 273])


def test_a_member_is_read_from_the_archive_whatever_its_name(parse, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("z\n1\n2\n")
    for name in str(mine), f"../{tmp_path.name}/mine.csv":
        assert parse(zipped({name: "a\n3\n5\n"})).series.variables == ("a",)
    link = zipfile.ZipInfo("link.csv")
    link.external_attr = 0o120777 << 16
    with pytest.raises(ReadError, match="no rows"):
        parse(zipped({link: str(mine)}))
    assert mine.read_text() == "z\n1\n2\n"


def test_keys_choose_a_member_and_then_an_array(parse):
    inner = HOLDERS["mat"]({"u": X[:, 0], "y": X[:, 1]})
    content = zipped({"a.csv.gz": gzip.compress(b"a\n1\n2\n"), "b.mat": inner, "notes.txt": "Only words"})
    found = [options["key"] for options in suggested(parse, content)]
    assert found == [["b.mat", "rec.u", "rec.y"], ["b.mat", "rec.u"], ["b.mat", "rec.y"], ["a.csv.gz"]]
    assert parse(content, key=found[0]).layout.options["key"] == found[0]
    with pytest.raises(ReadError, match="compressed twice"):
        parse(zipped({"inner.zip": content}))


@pytest.mark.parametrize("kind", ["Edf", "Bdf"])
def test_signals_of_one_rate_are_read_in_their_units(parse, kind):
    signal = getattr(edfio, f"{kind}Signal")
    signals = [
        signal(X[:, 0], 10, label="Fp1"),
        signal(X[:, 1], 10, label="Cz"),
        signal(X[:2, 2], 1, label="SpO2"),
    ]
    content = saved(getattr(edfio, kind)(signals).write)
    assert suggested(parse, content) == [{"columns": ["Fp1", "Cz"]}, {"columns": ["SpO2"]}]
    series = parse(content, columns=["Fp1", "Cz"]).series
    assert_allclose(series.values, X[:, :2], atol=1e-4)
    assert series.axis.sample_time == 0.1
    assert "damaged_file" in [warning.code for warning in parse(content[:-5], columns=["Cz"]).warnings]
    with pytest.raises(TooLargeError):
        parse(content, {"max_cells": 19}, columns=["Cz"])


def test_dates_and_missing_codes_of_stata_and_spss(parse):
    frame = FRAME.assign(day=DAYS)
    stata = saved(lambda file: frame.to_stata(file, write_index=False, convert_dates={"day": "td"}))
    spss = on_disk(lambda path: pyreadstat.write_sav(frame, path, missing_ranges={"a": [float(X[3, 0])]}))
    assert [times_of(parse(content).series)[0, 2] for content in (stata, spss)] == ["2024-02-01"] * 2
    assert np.isnan(parse(spss).series.values[3, 0])


def r_file(*parts):
    """R's serialisation, from whole numbers, lists of doubles and strings."""
    spelt = {
        int: lambda n: n.to_bytes(4, "big"),
        str: lambda s: b"\0\4\0\x09" + len(s).to_bytes(4, "big") + s.encode(),
    }
    body = (
        spelt[type(p)](p) if type(p) in spelt else np.array(p, ">f8").tobytes()
        for p in (2, 0x40000, 0x20300, *parts)
    )
    return gzip.compress(b"X\n" + b"".join(body))


def test_r_time_series_and_dates(parse):
    attribute, end, doubles, words = (0x402, 1), 254, 14, 16
    monthly = r_file(
        *(0x30E, 6, [1, 5, 2, 7, 3, 9], *attribute, "dim", 13, 2, 3, 2),
        *(*attribute, "dimnames", 19, 2, end, words, 2, "a", "b"),
        *(*attribute, "tsp", doubles, 3, [2000 + 11 / 12, 2001 + 1 / 12, 12]),
        *(*attribute, "class", words, 3, "mts", "ts", "matrix", end),
    )
    tibble = r_file(
        *(0x313, 3, 0x30E, 3, [11292, 11323, 11354], *attribute, "class", words, 1, "Date", end),
        *(doubles, 3, [1, 5, 2], doubles, 3, [7, 3, 9], *attribute, "names", words, 3, "when", "a", "b"),
        *(*attribute, "row.names", 13, 2, 2**31, 2**32 - 3),
        *(*attribute, "class", words, 3, "tbl_df", "tbl", "data.frame", end),
    )
    for content in monthly, tibble:
        series = parse(content).series
        assert (series.variables, series.values.T.tolist()) == (("a", "b"), [[1, 5, 2], [7, 3, 9]])
        assert times_of(series)[0].tolist() == ["2000-12-01", "2001-01-01", "2001-02-01"]


def test_a_compact_sequence_of_r_keeps_the_limit(parse):
    kind = (2, 1, "compact_intseq", 2, 1, "base", 2, 13, 1, 13, 254)
    content = r_file(238, *kind, 14, 3, [1000, 1, 1], 254)
    assert parse(content).series.values[-1, 0] == 1000
    with pytest.raises(TooLargeError, match="max_decompressed_bytes"):
        parse(content, {"max_decompressed_bytes": 4000})


ARROW = pa.table(
    {
        "when": pa.array([0, 3600, 7200], pa.timestamp("s", "+05:30")),
        "a": pa.array(map(decimal.Decimal, ["1.1", "2.25", "-3"]), pa.decimal256(50, 2)),
        "note": pa.array(["{}", "1", "[]"], pa.json_()),
    }
)


def arrow_file(table, opener):
    with opener(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


@pytest.mark.parametrize("opener", [pq.ParquetWriter, pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_types_that_polars_lacks(parse, opener):
    for names in ["when", "a", "note"], ["a"]:
        assert parse(arrow_file(ARROW.select(names), opener)).series.values.T.tolist() == [[1.1, 2.25, -3]]
    assert times_of(parse(arrow_file(ARROW, opener)).series)[0, 1] == "1970-01-01T06:30:00+05:30"
    with pytest.raises(TooLargeError):
        parse(arrow_file(ARROW, opener), {"max_cells": 5})


def test_the_client_sends_a_bare_offset(parse):
    table = ARROW.select(["when", "a"])
    for data in table, table.to_pandas().set_index("when"), engine.as_series(table):
        with body_of(data, None, {}) as (body, options):
            assert times_of(parse(body.getvalue(), **options).series)[0, 1] == "1970-01-01T06:30:00+05:30"


def test_a_new_spreadsheet_error_is_missing(parse):
    with zipfile.ZipFile(io.BytesIO(sheet([["a", "b"], [1, 2], [777, 3]]))) as book:
        members = {
            name: book.read(name).replace(b"><v>777<", b' t="e"><v>#SPILL!<') for name in book.namelist()
        }
    assert_array_equal(parse(zipped(members)).series.values, [[1, 2], [np.nan, 3]])


def test_a_sheet_of_repeated_cells_is_refused_before_it_is_filled(parse):
    with zipfile.ZipFile(io.BytesIO(TABLES["ods"](FRAME[:1]))) as book:
        members = {name: book.read(name) for name in book.namelist()}
    for part, count in ("row", 20_000), ("cell", 300):
        repeated = f'<table:table-{part} table:number-{part.replace("cell", "column")}s-repeated="{count}"'
        members["content.xml"] = members["content.xml"].replace(
            f"<table:table-{part}".encode(), repeated.encode()
        )
    with pytest.raises(TooLargeError, match="spans"):
        parse(zipped(members))


def test_a_structured_array_may_be_wide(parse):
    array = np.ones(3, [(f"channel_{j}", float) for j in range(600)])
    for format in "npy", "npz", "hdf5":
        assert parse(ARRAYS[format](array)).series.variables == array.dtype.names
