"""Past a limit a file is refused before the memory is taken."""

import gzip
import io
import json
import lzma
import tempfile
import tracemalloc

import numpy as np
import pytest
import xlsxwriter

from service.readers import TooLargeError
from tests.service.readers.writers import ARRAYS, TABLES, long_frame, saved, zipped

X = np.random.default_rng(0).normal(size=(2, 50, 3))


@pytest.mark.parametrize("format", [*TABLES, *ARRAYS])
def test_every_format_keeps_the_limits_on_cells_and_bytes(parse, format):
    content = ARRAYS[format](X) if format in ARRAYS else TABLES[format](long_frame(list(X)))
    assert parse(content, {"max_cells": 600, "max_upload_bytes": len(content)}).series.values.size == 300
    for name, limit in ("max_cells", 250), ("max_upload_bytes", len(content) - 1):
        with pytest.raises(TooLargeError, match=name):
            parse(content, {name: limit})


def declared_array():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    return saved(lambda file: np.lib.format.write_array_header_1_0(file, header))


def far_cell():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    return file.getvalue()


def diagonal():
    return "time,variable,value\n" + "".join(f"{k},v{k // 2},1\n" for k in range(40_000))


SMALL_BUT_HUGE = {
    "npy header": declared_array,
    "far cell": far_cell,
    "far binary cell": lambda: TABLES["xlsb"](long_frame(list(X)), gap=1000),
    "time stamp": lambda: "time,a\n0,1\n1,2\n2,3\n3,1\n100000000000,4\n",
    "melted diagonal": diagonal,
    "rows with their own keys": lambda: json.dumps([{f"k{k}": 1} for k in range(30_000)]),
    "nesting": lambda: "[" * 100_000,
    "gzip": lambda: gzip.compress(b"0,0\n" * 10_000_000, 1),
    "npz": lambda: ARRAYS["npz"](np.zeros((1000, 1000))),
    "mat": lambda: ARRAYS["compressed mat"](np.zeros((1000, 1000))),
    "mat 7.3": lambda: ARRAYS["mat 7.3"](np.zeros((1000, 1000))),
    "hdf5": lambda: ARRAYS["hdf5"](np.zeros((1000, 1000))),
    "zip": lambda: zipped({"a.csv": "0,0\n" * 2_000_000}),
    "xz": lambda: lzma.compress(b"0,0\n" * 2_000_000, preset=0),
    "parquet": lambda: TABLES["parquet"](long_frame([np.zeros((100_000, 5))])),
}


@pytest.mark.parametrize("case", SMALL_BUT_HUGE)
def test_a_small_file_that_implies_a_huge_array_is_refused(parse, case):
    content = SMALL_BUT_HUGE[case]()
    parse("a\n1\n")  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError):
            parse(content, {"max_decompressed_bytes": 2**22})
        assert tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()


def test_a_refused_gzip_leaves_nothing_behind(parse, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with pytest.raises(TooLargeError, match="max_decompressed_bytes"):
        parse(gzip.compress(b"0,0\n" * 10**6), {"max_decompressed_bytes": 2**21})
    assert not list(scratch.iterdir())


def test_a_bomb_is_refused_long_before_it_reaches_the_limit(parse):
    with pytest.raises(TooLargeError, match=r"rate of its first \d,\d{3},\d{3} bytes"):
        parse(gzip.compress(b"0,0\n" * 2**18) * 2000, {"max_decompressed_bytes": 2**28})
