"""Random series come back exactly from every format, and damage never escapes as another error."""

import contextlib
import gzip
import io
import itertools
import json
import pickle
from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xlsxwriter
from numpy.testing import assert_array_equal

from service.readers import ReadError
from tests.service.readers.writers import ARRAYS, TABLES, long_frame, saved, zipped

X = np.random.default_rng(0).normal(size=(3, 12, 4)).round(4)


def random_series(seed):
    """Unequal lengths, mixed scales and holes, with the 15 digits that a spreadsheet keeps."""
    rng = np.random.default_rng(seed)
    width, series = rng.integers(1, 6), []
    for length in rng.integers(4, 30, size=rng.integers(2, 13)):
        values = rng.normal(size=(length, width)) * 10.0 ** rng.integers(-12, 12, size=width)
        values[rng.random(values.shape) < 0.1] = np.nan
        series.append(np.vectorize(lambda value: float(f"{value:.15g}"))(values))
    return series


@pytest.mark.parametrize("melted", [False, True])
@pytest.mark.parametrize("format", TABLES)
def test_shuffled_tables_come_back_exactly(parse, format, melted):
    for seed in range(3):
        series = random_series(seed + 10 * melted)
        frame = long_frame(series).melt(["series", "time"]) if melted else long_frame(series)
        table = parse(TABLES[format](frame.sample(frac=1, random_state=seed)))
        assert_array_equal(table.series.values, np.concatenate(series))
        assert table.series.lengths.tolist() == [len(part) for part in series]
        assert table.missing == sum(np.isnan(part).sum() for part in series)
        assert table.layout.shape == ("melted" if melted else "long")
        assert not table.warnings


@pytest.mark.parametrize("format", ARRAYS)
def test_arrays_come_back_from_every_order_of_axes(parse, format):
    for seed, order in enumerate(itertools.permutations(range(3))):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=rng.integers(2, 9, size=3))
        x[rng.random(x.shape) < 0.1] = np.nan
        axes = ",".join(("series", "time", "variable")[axis] for axis in order)
        assert_array_equal(parse(ARRAYS[format](x.transpose(order)), axes=axes).series.padded(), x)


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", "<u2", "?"])
def test_only_a_plain_float64_file_is_verbatim(parse, dtype):
    x = np.abs(10 * X).astype(dtype)
    table = parse(ARRAYS["npy"](x))
    assert_array_equal(table.series.padded(), x.astype(float))
    assert table.verbatim == (dtype == "<f8")


def test_a_changed_array_is_not_verbatim(parse):
    assert not parse(ARRAYS["npy"](np.asfortranarray(X))).verbatim
    assert not parse(ARRAYS["npy"](X), columns=["x2"]).verbatim
    assert not parse(ARRAYS["npy"](X), missing=[str(X[0, 0, 0])]).verbatim
    assert not parse(gzip.compress(ARRAYS["npy"](X))).verbatim


def test_series_of_unequal_length_in_json_and_in_a_cell_array(parse):
    parts = [X[0, :5], X[1]]
    cells = np.array(parts, dtype=object)
    for content in json.dumps([part.tolist() for part in parts]), ARRAYS["mat"](cells):
        series = parse(content).series
        assert series.lengths.tolist() == [5, 12]
        assert_array_equal(series.values, np.concatenate(parts))


def test_names_travel_with_json_and_npz(parse):
    names = ["a", "b", "c", "d"]
    npz = saved(lambda file: np.savez(file, values=X, variables=names))
    for content in json.dumps({"values": X.tolist(), "variables": names}), npz:
        series = parse(content, columns=["c", "a"]).series
        assert series.variables == ("c", "a")
        assert_array_equal(series.padded(), X[..., [2, 0]])


@pytest.mark.parametrize("orient", ["columns", "split", "table", "records"])
def test_json_as_pandas_writes_it(parse, orient):
    series = parse(pd.DataFrame(X[0], columns=list("abcd")).to_json(orient=orient)).series
    assert series.variables == tuple("abcd")
    assert_array_equal(series.values, X[0])


def test_key_chooses_among_arrays_and_sheets(parse):
    def two_sheets(file):
        with pd.ExcelWriter(file) as book:
            for name, values in ("u", X[0]), ("y", X[1]):
                pd.DataFrame(values, columns=list("abcd")).to_excel(book, sheet_name=name, index=False)

    arrays = {"u": X[0], "y": X[1]}
    for write in two_sheets, lambda f: np.savez(f, **arrays), lambda f: scipy.io.savemat(f, arrays):
        with pytest.raises(ReadError, match=r"`key=u`.*`key=y`"):
            parse(saved(write))
        assert_array_equal(parse(saved(write), key="y").series.values, X[1])


def workbook(rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("Notes").write("A1", "Measured on site")
        sheet = book.add_worksheet("Data")
        for index, row in enumerate(rows):
            sheet.write_row(index + 1, 1, row)
    return file.getvalue()


def test_a_sheet_keeps_its_numbers_apart_from_its_text(parse):
    table = parse(workbook([["a", "b"], [2.345, "17.317"], ["1,5", "2.740"], [1e-11, "980"], [7, "n/a"]]))
    assert_array_equal(table.series.values, [[2.345, 17317], [1.5, 2740], [1e-11, 980], [7, np.nan]])
    assert (table.layout.key, table.layout.header_row) == ("Data", 2)


def test_a_sheet_with_a_date_and_a_time_of_day(parse):
    moments = [
        datetime(2024, 1, 1, 22),
        datetime(2024, 1, 1, 23),
        datetime(2024, 1, 2),
        datetime(2024, 1, 2, 2),
    ]
    rows = [[date(m.year, m.month, m.day), time(m.hour), 1.5 * m.hour] for m in moments]
    table = parse(workbook([["Date", "Time", "a"], *rows]))
    assert_array_equal(table.series.values.ravel(), [33, 34.5, 0, np.nan, 3])


def test_nothing_is_unpickled(parse, tmp_path):
    class Trace:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    objects = np.array([Trace(), Trace()])
    for content in ARRAYS["npy"](objects), ARRAYS["npz"](objects), pickle.dumps(objects):
        with pytest.raises(ReadError, match="pickle"):
            parse(content)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "neither text nor a known format"),
        (b"\x89HDF\r\n\x1a\n", {}, "as hdf5.*cut short"),
        (zipped({"a.pdf": "1"}), {}, "no data file"),
        (ARRAYS["npy"](X + 1j), {}, "real numbers"),
        (ARRAYS["npy"](X[None]), {}, "one to three axes"),
        (ARRAYS["npy"](X), {"axes": "time,variable"}, "`axes` names 2"),
        (ARRAYS["npy"](X), {"time": ["x1"]}, "`time` does not apply"),
        (ARRAYS["npy"](np.array([[1, np.inf]] * 2)), {}, "'x2' holds inf"),
        ("[[1, 2], [3]]", {}, "row 2 is not a list of 2"),
        ('[[[1, 2], [3, "x"]]]', {}, "row 2, column 2 holds 'x'"),
        ('{"a": 1, "b": 2}\n{"a": 1, "b"}', {}, "Line 2 is not valid JSON"),
        ('{"values": [[1, 2], [3, 4]], "variables": ["a"]}', {}, "1 names"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(parse, content, options, message):
    with pytest.raises(ReadError, match=message):
        parse(content, **options)


def sample(format):
    return ARRAYS[format](X) if format in ARRAYS else TABLES[format](long_frame(list(X)))


@pytest.mark.parametrize(
    "format", ["gzip", "json rows", "parquet", "arrow", "xlsx", "npy", "npz", "mat", "compressed mat", "json"]
)
def test_a_file_that_knows_its_end_is_refused_when_cut_short(parse, format):
    content = sample(format)
    for length in np.linspace(12, len(content) - 1, 8, dtype=int):
        with pytest.raises(ReadError):
            parse(content[:length])


@pytest.mark.parametrize("format", [*TABLES, *ARRAYS])
def test_damage_is_refused_or_read_but_never_another_error(parse, format):
    content, refused = sample(format), 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        damaged = np.frombuffer(content, np.uint8)[: rng.integers(len(content)) if seed < 4 else None].copy()
        damaged[rng.integers(len(damaged), size=3)] = rng.integers(256, size=3)
        with contextlib.suppress(ReadError):
            parse(damaged.tobytes())
            continue
        refused += 1
    assert refused


@pytest.mark.parametrize("type_code", [0, 14, 200])
def test_a_mat_tag_that_would_crash_scipy_is_refused(parse, type_code):
    content = bytearray(ARRAYS["mat"](X))
    content[-X.nbytes - 8] = type_code
    with pytest.raises(ReadError, match="damaged"):
        parse(bytes(content))
