"""`after=` gives what an upload of the whole, revised record would."""

import numpy as np
import pandas as pd
import pytest

from tests.service.calls import created, npy, refusal, upload, walk

MONTHS = (
    "date,a,gdp\n2020-01-31,1,\n2020-02-29,2,\n2020-03-31,3,30\n2020-04-30,4,\n2020-05-31,,\n2020-06-30,6,\n"
)
PANEL = "id,t,a\nx,0,1\nx,1,2\nx,2,3\ny,0,4\ny,1,5\ny,2,6\n"


def after(http, dataset, content, **reading):
    return http.post("/v1/datasets", content=content, params={"after": dataset, **reading})


def values(http, dataset):
    return http.get(f"/v1/datasets/{dataset}/values").json()


@pytest.mark.parametrize(
    ("old", "new", "whole", "reading"),
    [
        (MONTHS, "date,a,gdp\n2020-07-31,7,\n", MONTHS + "2020-07-31,7,\n", {}),
        (MONTHS, "gdp,date,a\n90,2020-09-30,\n", MONTHS + "2020-09-30,,90\n", {}),
        (PANEL, "id,t,a\ny,3,7\nz,2,8\nx,1,9\n", PANEL.replace("x,1,2", "x,1,9") + "y,3,7\nz,2,8\n", {}),
        ("a,b\n1.5,2\n3,4.5\n", "a,b\n5,6\n", "a,b\n1.5,2\n3,4.5\n5,6\n", {}),
        ("1.5,2\n3,4.5\n", "5,6\n", "1.5,2\n3,4.5\n5,6\n", {}),
        (
            "d;a\n30/01/2020;1,5\n31/01/2020;-200\n",
            "d;a\n01/02/2020;1,250\n02/02/2020;-200\n",
            None,
            {"missing": -200},
        ),
        ("t,a\n0,1.5\n1,2\n2,3\n", "t,a\n3,4\n4,5\n", None, {"period": 2}),
        ("t,a\n0,1.5\n2,2\n7,3\n18,1\n", "t,a\n50,4\n", None, {}),
        ("t,a\n0,1.5\n1,2\n2,3\n3,1\n5,1\n", "t,a\n8,4\n", None, {"gaps": "ignore"}),
        ("t,k,v\n0,a,1\n0,b,2\n1,a,3\n2,a,4\n", "t,k,v\n1,b,5\n", None, {"variable": "k", "value": "v"}),
        (
            "t,a\n2024-03-31T00:00+01:00,1\n2024-03-31T01:00+01:00,2\n",
            "t,a\n2024-03-31T03:00+02:00,3\n",
            None,
            {},
        ),
    ],
)
def test_it_equals_an_upload_of_the_whole(http, old, new, whole, reading):
    first = upload(http, old, **reading)
    before = values(http, first)
    longer = created(after(http, first, new))
    fresh = http.get(
        f"/v1/datasets/{upload(http, whole or old + new.partition(chr(10))[2], **reading)}"
    ).json()
    assert values(http, longer["id"]) == values(http, fresh["id"])
    assert all(longer[name] == fresh[name] for name in ("series", "steps", "missing", "variables"))
    assert values(http, first) == before


def test_a_known_time_is_revised_and_a_blank_cell_changes_nothing(http):
    first = upload(http, MONTHS)
    second = created(after(http, first, "date,a,gdp\n2020-03-31,,31\n2020-06-30,6,60\n2020-07-31,7,\n"))
    assert second["after"] == {"dataset": first, "added_steps": 1, "filled_cells": 1, "revised_cells": 1}
    assert http.delete(f"/v1/datasets/{first}").status_code == 204
    rows = values(http, created(after(http, second["id"], "date,a,gdp\n2020-05-31,5,\n"))["id"])["values"][0]
    assert rows[2:] == [[3, 31], [4, None], [5, None], [6, 60], [7, None]]


def test_arrays_go_on_series_by_series(http):
    whole = walk(shape=(3, 9, 2))
    first = upload(http, whole[:, :6])
    assert values(http, created(after(http, first, npy(whole[:, 6:])))["id"])["values"] == whole.tolist()
    assert "of 2 series, but the dataset has 3" in refusal(after(http, first, npy(whole[:2])), 422)
    assert "1 columns, but the dataset has 2" in refusal(after(http, first, npy(whole[:, :, :1])), 422)


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ("date,a\n2020-07-31,7\n", "lack the column 'gdp'"),
        ("date,a,gdp,b\n2020-07-31,7,1,1\n", "have the column 'b'"),
        ("date,a,gdp\n2020-07-15,7,\n", "is not on the dataset's grid: steps of 1 month"),
        ("date,a,gdp\n2020-07-31,7,\n2020-08-01,7,\n2020-08-02,7,\n", "is not on the dataset's grid"),
        ("date,a,gdp\n2020-09-30,7,1\n2020-12-31,8,2\n", "no two new rows are one step apart"),
        ("date,a,gdp\n2019-12-31,7,\n", "precedes"),
        ("date,a,gdp\n2920-07-31,7,\n", "Mend its time"),
        ("a,gdp\n7.5,1.5\n", "those of the new rows are absent"),
    ],
)
def test_other_columns_or_another_grid_store_nothing(http, new, cause):
    first = upload(http, MONTHS)
    assert cause in refusal(after(http, first, new), 422)
    assert http.get("/v1/datasets").json()["items"][0]["id"] == first


def test_an_unknown_dataset_is_not_found(http):
    refusal(after(http, "absent", MONTHS), 404)


def test_the_client_appends_a_frame_to_a_file(http, tmp_path):
    from service.client import Client

    (path := tmp_path / "months.csv").write_text(MONTHS)
    with Client(str(http.base_url)) as client:
        frame = pd.DataFrame({"a": [7.0], "gdp": [np.nan]}, pd.to_datetime(["2020-07-31"]))
        longer = client.upload(frame, after=client.upload(path))
        np.testing.assert_array_equal(client.values(longer)[0, -2:], [[6, np.nan], [7, np.nan]])
