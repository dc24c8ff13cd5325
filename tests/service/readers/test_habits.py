"""Files as particular programs and people save them."""

import io

import fastexcel
import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from service.readers import ReadError

X = (10 * np.random.default_rng(0).normal(size=(30, 2))).round(2)
FRAME = pd.DataFrame(X, columns=["a", "b"])
HOURS = pd.date_range("2024-03-31 05:00", periods=30, freq="h")


def assert_clean(table, values=X):
    assert table.series.variables == ("a", "b")
    np.testing.assert_array_equal(table.series.values, values)


def sheet(rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        page = book.add_worksheet()
        for index, row in enumerate(rows):
            page.write_row(index, 0, row)
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(parse, encoding):
    text = "series,a\n" + f"{'s' * 1000},1\n" * 2200 + "Köln,2\nKöln,3\n"
    assert "Köln" in parse(text.encode(encoding)).layout.series_labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": 2', "Line 2 .*column 7.*cut short"),
        ('[\n{"a": 1}},\n{"a": 2}\n]', "Line 2 .*column 9"),
        ('{\n"a": 1\n}\n{\n"a": 2\n}', "Line 4 .*column 1.*in one list"),
        ('{"a": 1},\n{"a": 2},', "Line 1 .*column 9.*no comma"),
        ("{'a': [1, 2]}", "double quotes"),
        ("[[1, None], [2, 3]]", "`null`"),
    ],
)
def test_invalid_json_is_refused_at_its_fault(parse, text, message):
    with pytest.raises(ReadError, match=message):
        parse(text)


@pytest.mark.parametrize("orient", ["columns", "index"])
@pytest.mark.parametrize("index", [range(30), HOURS])
def test_pandas_json_by_rows_or_by_columns(parse, orient, index):
    assert_clean(parse(FRAME.set_axis(index).to_json(orient=orient, date_format="iso")))


def test_a_sheet_is_loaded_a_third_time_only_for_numbers_typed_as_text(parse, monkeypatch):
    loads, load = [], fastexcel.ExcelReader.load_sheet
    monkeypatch.setattr(fastexcel.ExcelReader, "load_sheet", lambda *a, **k: loads.append(1) or load(*a, **k))
    assert_clean(parse(sheet([["a", "b"], [1.234, "NA"], [1e-12, 1 / 4]])), [[1.234, np.nan], [1e-12, 0.25]])
    assert len(loads) == 2
    assert_clean(parse(sheet([["a", "b"], [1.234, "1.234"], [2, "0,5"]])), [[1.234, 1234], [2, 0.5]])
