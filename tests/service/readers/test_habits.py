"""Files as particular programs and people save them."""

import io

import fastexcel
import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from service.readers import ReadError
from tests.service.readers.writers import saved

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


@pytest.mark.parametrize(
    ("start", "frequency", "spelling"),
    [
        *(
            ("2024-03-31 05:00", "h", spelling)
            for spelling in (
                *("%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%d %H%M%S", "%Y-%m-%d %H"),
                *("%a %b %d %H:%M:%S %Y", "%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S:000", "%d/%m/%Y - %H:%M"),
            )
        ),
        *(("2023-12-20", "D", spelling) for spelling in ("%y%m%d", "%d%m%y", "%d%m%Y", "%m%d%Y", "%Y%j")),
        *(("2022-01-01", "MS", spelling) for spelling in ("%Y.%m", "%m.%Y")),
        ("2023-10-22", "W", "%G%V"),
        ("2024-01-01 08:00", "15min", "%H%M"),
        ("2024-01-01 08:00:45", "s", "%H%M%S"),
    ],
)
def test_stamps_keep_their_order_and_their_one_gap(parse, start, frequency, spelling):
    frame = FRAME.set_axis(pd.date_range(start, periods=30, freq=frequency).strftime(spelling))
    expected = np.where(np.arange(30)[:, None] == 7, np.nan, X)
    for marks in {}, {"sep": ";", "decimal": ","}:
        assert_clean(parse(frame.drop(frame.index[7]).to_csv(index_label="time", **marks)), expected)


@pytest.mark.parametrize(
    ("times", "gaps"), [([*range(50), *range(100, 150)], 50), ([50304, 50364, 50484, 50544], 1)]
)
def test_counts_that_only_look_like_times_stay_counts(parse, times, gaps):
    assert parse("time,a\n" + "".join(f"{time},1\n" for time in times)).layout.inserted_steps == gaps


def test_days_without_a_year_are_not_taken_for_years(parse):
    with pytest.raises(ReadError, match="no year"):
        parse(FRAME.set_axis(pd.date_range("2024-01-20", periods=30).strftime("%b %d")).to_csv())


NIGHT = pd.date_range("2024-03-01 22:00", periods=30, freq="10min")
AUTUMN = pd.date_range("2024-10-26 12:00", periods=30, freq="h", tz="Europe/Berlin")
HABITS = {
    "date and hhmm": lambda: FRAME.assign(
        Date=NIGHT.strftime("%Y%m%d"), Time=NIGHT.strftime("%H%M")
    ).to_csv(),
    "date and hour": lambda: FRAME.assign(Date=HOURS.date, Hour=HOURS.hour).to_csv(index=False),
    "packed stamps": lambda: FRAME.set_axis(HOURS.strftime("%Y%m%d%H%M")).to_csv(index_label="Logged"),
    "named zones": lambda: FRAME.set_axis(AUTUMN.strftime("%Y-%m-%d %H:%M:%S %Z")).to_csv(),
    "unfamiliar stamps": lambda: FRAME.set_axis(HOURS.strftime("%Y-%m-%d %Hh%M")).to_csv(),
    "row numbers saved twice": lambda: FRAME.reset_index(names="X").to_csv(),
    "statistics below": lambda: FRAME.to_csv(index_label="t") + "Min,1,2\nMax,3,4\nStdDev,1,1\n",
    "working beside": lambda: sheet([["a", "b"], [*X[0], None, "mean", 3.3], *X[1:]]),
    "seconds in parquet": lambda: saved(FRAME.set_axis(np.arange(30) / 10).to_parquet),
    **{
        f"periods of {unit}": lambda unit=unit: saved(
            FRAME.set_axis(pd.period_range("2020-01", periods=30, freq=unit)).to_parquet
        )
        for unit in ("h", "W", "M", "Q")
    },
}


@pytest.mark.parametrize("habit", HABITS)
def test_habits_give_the_clean_array(parse, habit):
    assert_clean(parse(HABITS[habit]()))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (FRAME.set_axis([773869, 767541], axis=1).to_csv(), ("773869", "767541")),
        (
            "Water level   Flow (l/s)\n" + FRAME.to_string(header=False, index=False),
            ("Water level", "Flow (l/s)"),
        ),
        ("# rows: 30\n# columns: 2\n" + FRAME.to_string(header=False, index=False), ("x1", "x2")),
    ],
    ids=["ids", "padded", "octave"],
)
def test_unusual_headers(parse, content, names):
    series = parse(content).series
    assert series.variables == names
    np.testing.assert_array_equal(series.values, X)


def test_an_accountants_dash_is_zero(parse):
    assert_clean(parse("a,b\n $1.50 ,2\n $-   ,-\n"), [[1.5, 2], [0, np.nan]])


def test_the_time_column_settles_the_decimal_mark(parse):
    assert_clean(parse('time,a,b\n"0,25","1,234",1\n"0,5","2,345",2\n'), [[1.234, 1], [2.345, 2]])


def test_commas_that_seem_to_group_are_not_taken_for_decimals(parse):
    with pytest.raises(ReadError, match="`decimal="):
        parse("a;b\n2,940;1\n-350;2\n1,585;3\n")
