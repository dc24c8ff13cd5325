"""Each kind of export in other forms than the cases have."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from engine.data.placement import times_of
from service.readers import ReadError
from tests.service.readers.test_containers import suggested
from tests.service.readers.test_habits import sheet
from tests.service.readers.test_time import codes
from tests.service.readers.writers import saved

X = np.random.default_rng(0).normal(size=(8, 4)).round(2)
BODY = pd.DataFrame(X).to_csv(index=False, header=False)
LEVELS = pd.DataFrame(
    X, columns=pd.MultiIndex.from_product([["Open", "Close"], ["A", "B"]], names=["Price", "Ticker"])
)
DATED = LEVELS.set_axis(pd.date_range("2024-01-01", periods=8, name="Date"))
JOINED = ("Open A", "Open B", "Close A", "Close B")


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (LEVELS.to_csv(), JOINED),
        (LEVELS.to_csv(index=False), JOINED),
        (DATED.to_csv(), JOINED),
        (saved(DATED.to_excel), JOINED),
        ("Open,,Close,\nA,B,A,B\n" + BODY, JOINED),
        ("Open,Open,Close,Close\nA,B,A,B\nUSD,USD,USD,USD\n" + BODY, JOINED),
        ("p,q,r,w\nsecond,Volt,Volt,kPa\n" + BODY, tuple("pqrw")),
        ("Made by,some,logger,v2\nRate,100,,\np,q,r,w\n" + BODY, tuple("pqrw")),
        ("p,q,r,w\ndegC,mbar,lux,mS\n" + BODY, tuple("pqrw")),
        ("Rate,100,Gain,2\np,q,r,w\n" + BODY, tuple("pqrw")),
        ("# p q r w\n" + BODY.replace(",", " "), tuple("pqrw")),
        ("# q r w\n" + BODY.replace(",", " "), ("x1", "x2", "x3", "x4")),
    ],
    ids=range(12),
)
def test_each_name_sits_over_its_column(parse, content, names):
    series = parse(content).series
    assert series.variables == names
    assert_array_equal(series.values, X)


def test_a_header_that_does_not_stand_alone_is_asked_for(parse):
    rivals = "Site,North\np,q\n1,2\n3,5\n4,1\n"
    assert [parse(rivals, **each).series.variables[0] for each in suggested(parse, rivals)] == ["p", "Site"]
    wide = "Site,North,Owner,Acme\np,q,r,w\n" + BODY
    assert parse(wide, **parse(wide).warnings[0].suggestions[0].options).series.variables == tuple("pqrw")
    assert suggested(parse, "p,q,r,w,z\n" + BODY) == [{"columns": list("pqrw")}, {"header": False}]


def test_time_across_is_sorted_spaced_and_stamped(parse):
    content = "Kind,Country,Lat,2021,2019,2018,2017,\ngdp,A,5.5,4,3,2,1,\ngdp,B,6.5,8,7,6,5,\n"
    table = parse(content, axes="series,time")
    assert_array_equal(table.series.padded()[..., 0], [[1, 2, 3, nan, 4], [5, 6, 7, nan, 8]])
    assert times_of(table.series)[1].tolist() == [2017, 2018, 2019, 2020, 2021]
    assert (table.series.labels, table.layout.dropped) == ({"Country": ("A", "B")}, ["Kind", "Lat", "x8"])
    assert parse(content, axes="variable,time", time=["none"]).series.values[:, 0].tolist() == [4, 3, 2, 1]
    unnamed = parse("name,w,x,y\na,1,,3\nb,4,,6\n", axes="variable,time")
    assert_array_equal(unnamed.series.values[:, 0], [1, nan, 3])


def test_years_are_a_header_wherever_the_label_stands_unless_there_is_one(parse):
    series = parse("2017,2015,2016,name\n3,1,2,a\n6,4,5,b\n", axes="variable,time").series
    assert (series.variables, series.values.T.tolist()) == (("a", "b"), [[1, 2, 3], [4, 5, 6]])
    assert parse("city,a,b,c\nX,1900,1950,2000\nY,5,6,7\nZ,1,2,4\n").series.values[0, 0] == 1900


@pytest.mark.parametrize(
    "periods",
    [
        ["2021 H1", "2020 H2", "2020 H1", "2019 H2"],
        ["FY2021", "FY2020", "FY2019", "FY2018"],
        range(2021, 2017, -1),
    ],
)
def test_newest_first_is_turned_round_under_any_name(parse, periods):
    content = "Zeitraum,a\n" + "".join(f"{period},{k**2}\n" for k, period in enumerate(periods))
    assert parse(content).series.values.T.tolist() == [[9, 4, 1, 0]]
    assert parse(content, time=["none"], columns=["a"]).series.values.T.tolist() == [[0, 1, 4, 9]]


def test_each_variable_may_have_its_own_times(parse):
    series = parse("time,a,time,b\n0,1,1,5\n1,4,2,7\n2,2,,\n").series
    assert series.variables == ("a", "b")
    assert_array_equal(series.values.T, [[1, 4, 2], [nan, 5, 7]])


def test_keys_with_unfamiliar_names_are_not_modelled(parse):
    content = "Store,Week,Sales\n" + "".join(f"{s},{w},{s * w % 4}\n" for s in (1, 2) for w in range(1, 6))
    assert parse(content, **suggested(parse, content)[0]).series.padded().shape == (2, 5, 1)


def test_loggers_with_a_hash_for_row_numbers_or_no_times(parse):
    rows = [f"{k + 1},2024-07-20 0{k}:00,{value}" for k, value in enumerate(X[:, 0])]
    hobo = 'Plot Title: 1\n#,"Date Time, GMT-04:00",Temp\n' + "\n".join(rows)
    labview = "Channels,1\nUnit,Volts\nSamples,8\nX_Value,Temp,Comment\n" + "".join(
        f",{v}\n" for v in X[:, 0]
    )
    for content in hobo, labview:
        series = parse(content).series
        assert (series.variables, series.values.T.tolist()) == (("Temp",), [X[:, 0].tolist()])


def test_a_melted_table_with_unfamiliar_names_is_suggested_first(parse):
    rows = [
        f"{who},{lead},{t},{t * who % 3}.5{k}"
        for who in (1, 2)
        for k, lead in enumerate("AB")
        for t in range(30)
    ]
    found = suggested(parse, "subject,lead,time,voltage\n" + "\n".join(rows))
    assert found == [
        {"variable": "lead", "value": "voltage"},
        {"series": ["lead", "subject"], "time": ["time"]},
        {"time": ["none"]},
    ]


def test_a_clock_beside_whole_stamps_is_not_added_to_them(parse):
    rows = "".join(f"2024-01-0{day},06:1{day % 3},{day**2}\n" for day in (1, 2, 4))
    assert parse("date,sunrise,a\n" + rows).layout.step == "1 day"


def test_a_lone_empty_label_is_not_filled(parse):
    with pytest.raises(ReadError, match="belongs nowhere"):
        parse(sheet([["subject", "a"], ["s1", 1], ["s1", 2], [None, 5], ["s2", 3], ["s2", 4]]))


@pytest.mark.parametrize(("start", "warned"), [("00:00", False), ("18:00", True)])
def test_days_that_do_not_start_at_midnight_get_a_warning(parse, start, warned):
    frame = pd.DataFrame(X, pd.date_range(f"2024-01-01 {start}", periods=8, freq="6h"), list("abcd"))
    assert codes(parse(frame.to_csv(), period=4)) == ["period_start"] * warned


def test_one_refusal_lists_every_odd_word(parse):
    content = "a,b\n" + "1,2\n3,5\n" * 200 + "err,2\n4,n.d.\nOFF,err\n"
    with pytest.raises(ReadError, match=r"'err'.*'OFF', 'n\.d\.'") as refusal:
        parse(content)
    assert parse(content, **refusal.value.suggestions[0].options).missing == 4


def test_advice_that_does_not_work_is_not_given(parse):
    with pytest.raises(ReadError, match=r"Row 4 has 2 cells[^`]*$") as refusal:
        parse("a,b,c\n1,2,3\n4,5,6\n7,8\n" + "1,2,3\n" * 9)
    assert not refusal.value.suggestions


def test_a_footer_is_left_out_of_any_table(parse):
    for content in "a,b\n1,2\n3,5\n4,7\n\n", sheet([["a", "b"], [1, 2], [3, 5], [4, 7]]):
        table = parse(content, footer=1)
        assert (table.series.values.tolist(), table.layout.skipped_rows) == ([[1, 2], [3, 5]], [4])
