"""A table saved in each of the ways that people do gives the values of the clean one."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from service.readers import ReadError

RNG = np.random.default_rng(0)
VALUES = np.column_stack([RNG.normal(0, 5, 24).round(2), RNG.uniform(900, 9000, 24).round(1)])
VALUES[3, 0] = np.nan
BARE = pd.DataFrame(VALUES, columns=["Größe", "flow"])
SAMPLES = {
    "bare": BARE,
    "wide": BARE.assign(date=pd.date_range("2024-01-20", periods=24))[["date", *BARE]],
    "long": BARE.assign(series=np.repeat(["café", "north", "south"], 8), time=[*range(8)] * 3),
}


def text(frame, **style):
    return frame.to_csv(index=False, **style)


def with_line(frame, index, line):
    lines = text(frame).splitlines()
    lines.insert(index, line)
    return "\n".join(lines) + "\n"


def grouped(marks):
    return lambda value: f"{value:,}".translate(str.maketrans(",.", marks))


WAYS = {
    "clean": text,
    **{
        name: lambda f, name=name: text(f).encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")
    },
    "crlf": lambda f: text(f, lineterminator="\r\n"),
    "cr": lambda f: text(f, lineterminator="\r"),
    "mixed line ends": lambda f: text(f).replace("\n", "\r\n", 5),
    "no last line end": lambda f: text(f).rstrip(),
    "tabs": lambda f: text(f, sep="\t"),
    "pipes": lambda f: text(f, sep="|"),
    "spaces": lambda f: text(f, sep=" ", na_rep="NaN"),
    "space after comma": lambda f: text(f).replace(",", ", "),
    "spaces around": lambda f: text(f).replace(",", " , "),
    "all quoted": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "thousands commas": lambda f: text(f, float_format=grouped(",.")),
    "thousands points": lambda f: text(f, sep=";", float_format=grouped(".,")),
    "thousands spaces": lambda f: text(f, sep=";", float_format=grouped("\u00a0,")),
    "fortran exponents": lambda f: text(f, float_format=lambda value: f"{value:.6E}".replace("E", "D")),
    "typographic minus": lambda f: text(f, float_format=lambda value: str(value).replace("-", "−")),
    "declared separator": lambda f: "sep=;\n" + text(f, sep=";"),
    "title": lambda f: "Plant log\n\n" + text(f),
    "export details": lambda f: "Exported by,logger\nRate:,100\n\n" + text(f),
    "comments": lambda f: "# a, b\n# 2024\n" + with_line(f, 9, "# service"),
    "units": lambda f: with_line(f, 1, ",".join({"Größe": "m", "flow": "l/s"}.get(name, "") for name in f)),
    "dashes for units": lambda f: with_line(f, 1, ",".join("-" * f.shape[1])),
    "empty lines": lambda f: with_line(f, 7, "") + "\n\n",
    "empty rows at the end": lambda f: text(f) + ("," * (f.shape[1] - 1) + "\n") * 3,
    "empty columns": lambda f: text(f).replace("\n", ",,\n"),
    "note at the foot": lambda f: text(f) + "\nSource: plant log\n",
    "capitals": lambda f: text(f.rename(columns=lambda name: f" {name.upper()} ")),
    "row numbers": lambda f: f.to_csv(),
    "row names as R writes them": lambda f: f.to_csv(index_label=False),
    **{
        f"missing as {word}": lambda f, word=word: text(f, na_rep=word)
        for word in ("NA", "null", "#N/A", "?", ".")
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_ordinary_mess_gives_the_clean_values(parse, way):
    for shape, frame in SAMPLES.items():
        series = parse(WAYS[way](frame)).series
        assert_array_equal(series.values, VALUES, shape)
        assert [name.casefold() for name in series.variables] == ["grösse", "flow"]
        assert len(series.lengths) == (3 if shape == "long" else 1)


@pytest.mark.parametrize("shape", ["bare", "wide"])
def test_a_table_needs_no_header(parse, shape):
    table = parse(text(SAMPLES[shape], header=False))
    assert_array_equal(table.series.values, VALUES)
    assert table.layout.header_row is None


@pytest.mark.parametrize("late", ["NA", " 2.5 ", '"2.5"', "−2.5"])
def test_mess_far_below_the_sampled_rows(parse, late):
    values = parse("a,b\n" + "1.5,2\n" * 500 + f"{late},3\n").series.values
    assert_array_equal(values[-1], [{"NA": np.nan, "−2.5": -2.5}.get(late, 2.5), 3])


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("Log\n\nlevel\n1,5\n2,25\n", [1.5]),
        ("1,5\n2,05\n", [1.5]),
        ("1,5\n2,25\n", [1, 5]),
        ("a,b\n1,5\n2,05\n", [1, 5]),
        ("Log\n2024-01-01,5\n2024-01-02,7\n", [5]),
        ("time;a\n2024-01-01 00:00:00;1,5\n2024-01-02 00:00:00;2,25\n", [1.5]),
    ],
)
def test_a_comma_is_a_separator_or_a_decimal_mark(parse, content, first_row):
    assert parse(content).series.values[0].tolist() == first_row


def test_the_layout_tells_how_the_file_was_read(parse):
    content = "Bericht\n;Datum;Größe;Ort\n;;m;\n0;30.01.2024;1,5;A\n1;31.01.2024;2,5;A\n2;02.02.2024;4;A\n"
    table = parse(content.encode("cp1252"))
    assert table.layout.model_dump(exclude_defaults=True, exclude={"options"}) == {
        "format": "csv",
        "shape": "wide",
        "encoding": "windows-1252",
        "separator": "semicolon",
        "decimal": "comma",
        "header_row": 2,
        "skipped_rows": [1, 3],
        "time": ["Datum"],
        "dropped": ["x1", "Ort"],
        "dates": "dmy",
        "step": "1 day",
        "inserted_steps": 1,
        "times": {0: "2024-01-30", 1: "2024-01-31", 3: "2024-02-02"},
    }


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        (
            "a,b\n1,2\n3,err\n5,7\n",
            "Row 3, column 'b' holds 'err'.*`missing=err`",
            {"missing": ["err"]},
            [1, 2],
        ),
        ("a,b\n1,<5\n2,<2\n7,<1\n5,4\n", "Row 2, column 'b'.*`columns=", {"columns": ["a"]}, [1]),
        ("a,b\n1,inf\n2,3\n", "Row 2, column 'b' holds inf", {"missing": ["inf"]}, [1, np.nan]),
        ("a;b\n1.234;2\n2.345;3\n", "Row 2, column 'a'.*`decimal=", {"decimal": "comma"}, [1234, 2]),
        ("a\tb\n1,234\t2\n2,345\t3\n", "Row 2, column 'a'.*`decimal=", {"decimal": "comma"}, [1.234, 2]),
        ("a\tb\n1.640\t2\n980\t3\n", "Row 2, column 'a'.*`decimal=", {"decimal": "comma"}, [1640, 2]),
        ("a\n19,025\n12,475\n", "Row 2, column 'a'.*`decimal=", {"decimal": "point"}, [19025]),
        ("400,410,420\n0.1,0.2,0.3\n0.2,0.5,0.1\n", "Row 1.*`header=", {"header": True}, [0.1, 0.2, 0.3]),
        ("1.5,err\n2.5,3\n1,4\n", "Row 1.*`header=", {"header": False, "missing": ["err"]}, [1.5, np.nan]),
        (
            "country,2000,2001,2002\nA,15,2,3\nB,2,3,4\n",
            "`axes=variable,time`",
            {"axes": "variable,time"},
            [15, 2],
        ),
        (
            "id,2020-01,2020-02,2020-03\nA,1,2,3\nB,2,3,4\n",
            "`axes=series,time`",
            {"axes": "series,time"},
            [1],
        ),
    ],
)
def test_an_unclear_table_is_refused_until_an_option_settles_it(parse, content, message, options, first_row):
    with pytest.raises(ReadError, match=message):
        parse(content)
    assert_array_equal(parse(content, **options).series.values[0], first_row)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "Row 4 has 2 cells"),
        ("a,b,c\n" + "1,2,3\n" * 300 + "7,8\n4,5,6\n", "Row 302 has 2 cells"),
        ("a,b\n" + "1,2\n" * 300 + "7,8,9\n4,5\n", "Row 302 has 3 cells"),
        ("a,b\n" + "1,2\n" * 300 + "7,x\n", "Row 302, column 'b'"),
        ("a,b\n7,234,5\n2,345,6\n9,456,7\n", "Row 1 has 2 names"),
        ("a,b\n1,5,2,5\n2,3,4,6\n3,4,5,7\n", "Row 1 has 2 names"),
        ("a;b\n1,5;2\n2,5;3\n1.25;4\n", "Row 4, column 'a'.*decimal mark"),
        ("a,b\n1,3\n2,5\na,b\n7,1\n3,3\n", "Row 4.*repeated header"),
        ('a,b\n1,2\n3,"4\n5,6\n', "never closed"),
        ("a,b\n", "no rows of data"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_table_is_refused_at_its_row(parse, content, message):
    with pytest.raises(ReadError, match=message):
        parse(content)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("city,a\nA,0.5\nA,0.7\nB,0.3\n", "dropped_columns"),
        ("k,a\n0.0,3\n0.1,1\n0.2,4\n0.3,1\n0.4,5\n", "possible_key"),
        ("a,animal\n0.5,1\n0.7,1\n0.1,1\n0.3,2\n0.4,2\n0.9,2\n", "possible_key"),
        ("a,k\n0.5,0\n0.7,1\n0.1,2\n0.3,0\n0.4,1\n0.9,2\n", "possible_key"),
        ('{"values": [[0, 2.5], [7, 4]], "variables": ["time", "b"]}', "possible_key"),
        ("a,b\n1.5,2\n-999,3\n1.2,1\n1.7,4\n", "possible_missing_code"),
        (",a\n0,1.5\n1,2\n0,7\n1,3\n", "row_numbers_jump"),
        ("a,b\n1,3\n2,5\n9,9\n\n7,1\n4,4\n5,5\n", "joined_blocks"),
        ("a,b\n1,3\n,\n2,5\n", "empty_rows"),
        ("a,a\n1,3\n2,5\n", "repeated_names"),
        ("date,a\n2024-01-01,3\n2024-01-02,5\nTotal,8\n", "skipped_row"),
        ('a,b\n"1,234",3\n"2,345",5\n', "decimal_mark"),
    ],
)
def test_what_was_assumed_gets_a_warning(parse, content, code):
    assert [warning.code for warning in parse(content).warnings] == [code]


def test_an_empty_row_is_a_step_only_where_no_column_gives_the_time(parse):
    assert_array_equal(parse("a,b\n1,3\n,\n2,5\n").series.values, [[1, 3], [np.nan] * 2, [2, 5]])
    assert_array_equal(parse("a,b\n1,3\n,\n2,5\n", gaps="ignore").series.values, [[1, 3], [2, 5]])
    assert_array_equal(parse("time,b\n1,3\n,\n2,5\n").series.values, [[3], [5]])


def test_rows_that_are_variables_keep_their_names(parse):
    series = parse("name,2020-01,2020-02,2020-03\nA,1,2,3\nB,2,3,5\n", axes="variable,time").series
    assert series.variables == ("A", "B")
    assert_array_equal(series.values, [[1, 2], [2, 3], [3, 5]])


def test_listing_the_time_among_the_columns_does_not_make_it_a_variable(parse):
    assert parse("time,a,b\n0,1,2\n1,2,5\n", columns=["time", "b"]).series.variables == ("b",)


def test_other_encodings_are_named(parse):
    assert parse("温度,b\n1,2\n2,5\n".encode("shift_jis"), encoding="shift_jis").series.variables == (
        "温度",
        "b",
    )
