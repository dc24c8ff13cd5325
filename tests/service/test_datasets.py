"""Uploading, listing, exporting and deleting datasets."""

import csv
import io
import json

import numpy as np
import pytest

import engine
from tests.service.calls import QUICK, created, dense, fitted, npy, refusal, upload, walk

TABLE = b"series,step,a,b\n0,0,1,2\n0,1,3,\n0,2,5,6\n1,0,7,8\n"
PADDED = [[[1, 2], [3, None], [5, 6]], [[7, 8], [None, None], [None, None]]]


def values(http, dataset, **query):
    return http.get(f"/v1/datasets/{dataset}/values", params=query)


def test_curl_calls_a_raw_body_a_form_and_it_is_read_all_the_same(http):
    response = http.post(
        "/v1/datasets", content=TABLE, headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    dataset = created(response)
    assert [dataset[name] for name in ("series", "steps", "variables", "missing")] == [2, 3, ["a", "b"], 1]
    assert http.get(response.headers["location"]).json() == dataset
    assert values(http, dataset["id"]).json()["values"] == PADDED


def test_a_form_names_its_dataset(http):
    dataset = created(http.post("/v1/datasets", files={"file": ("débit.csv", TABLE)}))
    assert dataset["name"] == "débit.csv"
    assert values(http, dataset["id"]).json()["values"] == PADDED


@pytest.mark.parametrize("as_form", [False, True])
@pytest.mark.parametrize("dtype", ["<f8", "<f4"])
def test_an_array_of_many_batches_comes_back_bit_for_bit(http, as_form, dtype):
    x = walk(shape=(30, 1000, 50)).astype(dtype)
    body = {"files": {"file": npy(x)}} if as_form else {"content": npy(x)}
    dataset = created(http.post("/v1/datasets", **body))["id"]
    np.testing.assert_array_equal(np.load(io.BytesIO(values(http, dataset, format="npy").content)), x)


def test_json_values_of_several_blocks_are_exact(http):
    x = walk(shape=(3, 4000, 100))
    np.testing.assert_array_equal(values(http, upload(http, x)).json()["values"], x)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"content": b""}, "empty"),
        ({"files": {"data": TABLE}}, "`file`"),
        ({"files": {"file": TABLE}, "data": {"series": "a"}}, "query string"),
        ({"content": b"junk", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, "`file`"),
        ({"content": TABLE, "params": {"serie": "a"}}, "Did you mean `series`"),
        ({"content": TABLE, "params": {"period": 0}}, "`period`"),
        ({"content": npy(np.array([[1.0, np.inf]]))}, "x2"),
        ({"content": npy(walk())[:-8]}, "cut short"),
    ],
)
def test_a_bad_upload_says_why_and_leaves_nothing(http, server, request_, words):
    before = set(server.stored())
    assert words in refusal(http.post("/v1/datasets", **request_), 422)
    assert set(server.stored()) <= before
    assert not server.unfinished_files()


def test_a_form_that_is_cut_short_is_not_taken_for_a_shorter_file(http):
    body = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + TABLE
    response = http.post(
        "/v1/datasets", content=body, headers={"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert "cut short" in refusal(response, 422)


def test_values_can_be_narrowed(http):
    x = walk(shape=(3, 10, 4))
    dataset = upload(http, x)
    reply = values(http, dataset, series=1, columns=["x3", "x1"], max_steps=4).json()
    assert (reply["steps"], reply["variables"]) == ([0, 3, 6, 9], ["x3", "x1"])
    np.testing.assert_array_equal(reply["values"], x[1:2, ::3, [2, 0]])
    assert "0 to 2" in refusal(values(http, dataset, series=3), 422)
    assert refusal(values(http, dataset, columns="x9"), 422).startswith(
        "`columns`: the data have no column 'x9'"
    )


def test_csv_values_upload_again_as_the_same_data(http):
    exported = values(http, upload(http, TABLE), format="csv").content
    assert values(http, upload(http, exported)).json()["values"] == PADDED


def test_a_name_that_looks_like_a_formula_stays_text(http):
    names = ["=cmd()", "+1", "-a", "@b", 'say "hi", twice']
    dataset = upload(http, json.dumps({"variables": names, "values": [[-1, 2, 3, 4, 5]] * 2}))
    header, first, _ = csv.reader(io.StringIO(values(http, dataset, format="csv").text))
    assert header[2:] == ["'=cmd()", "'+1", "'-a", "'@b", 'say "hi", twice']
    assert first[2] == "-1.0"


def test_a_synthetic_dataset_keeps_its_truth_and_fits_report_their_error(http):
    options = {"generator": "st-lds", "seed": 3, "series": 400, "steps": 5, "variables": 3}
    dataset = created(http.post("/v1/datasets/synthetic", json=options))["id"]
    series, truth = engine.generate(engine.SyntheticOptions(**options))
    np.testing.assert_array_equal(values(http, dataset).json()["values"], series.padded())
    np.testing.assert_array_equal(
        dense(http.get(f"/v1/datasets/{dataset}/truth").json()["model"]["A"]), truth.A
    )
    result = http.get(f"/v1/fits/{fitted(http, dataset, **QUICK)}/result").json()
    distance = np.linalg.norm(dense(result["model"]["A"]) - truth.A)
    assert result["diagnostics"]["error"]["frobenius"] == pytest.approx(distance)
    assert "uploaded" in refusal(http.get(f"/v1/datasets/{upload(http, TABLE)}/truth"), 404)


def test_a_huge_synthetic_dataset_is_refused_before_it_is_drawn(http):
    options = {"generator": "st-lds", "series": 10**9, "steps": 10**9, "variables": 10}
    assert "max_cells" in refusal(http.post("/v1/datasets/synthetic", json=options), 413)


def test_pages_hold_each_dataset_once_and_newest_first(http):
    made = [upload(http, TABLE) for _ in range(5)]
    page = http.get("/v1/datasets", params={"limit": 2}).json()
    listed = page["items"]
    while page["next"]:
        page = http.get("/v1/datasets", params={"limit": 2, "after": page["next"]}).json()
        listed += page["items"]
    assert [item["id"] for item in listed[:5]] == made[::-1]
    assert listed == http.get("/v1/datasets", params={"limit": 1000}).json()["items"]


def test_a_dataset_with_fits_goes_only_together_with_them(http, server):
    dataset = upload(http, walk())
    fit = fitted(http, dataset, **QUICK)
    assert "cascade=true" in refusal(http.delete(f"/v1/datasets/{dataset}"), 409)
    assert http.get(f"/v1/fits/{fit}/result").status_code == 200
    assert http.delete(f"/v1/datasets/{dataset}?cascade=true").status_code == 204
    for path in f"/v1/datasets/{dataset}", f"/v1/fits/{fit}":
        refusal(http.get(path), 404)
    assert not [name for name in server.stored() if name.startswith((dataset, fit))]


def test_the_air_quality_file_is_fitted_untouched(http, shared_data):
    content = (shared_data / "AirQualityUCI.csv").read_bytes()
    dataset = upload(http, content, series="Date", time="Time", missing=-200)
    sensors = ["PT08.S1(CO)", "PT08.S2(NMHC)", "T", "RH"]
    fit = fitted(http, dataset, method="st-lds", variables=sensors, **{"lambda": 0.001})
    result = http.get(f"/v1/fits/{fit}/result").json()
    assert result["model"]["A"]["shape"] == [23, 4, 4]
    assert result["diagnostics"]["converged"]


def test_an_npy_with_a_long_header_and_bytes_to_spare_is_read_exactly(http):
    x, buffer = walk(), io.BytesIO()
    np.lib.format.write_array(buffer, x, version=(2, 0))
    np.testing.assert_array_equal(
        values(http, upload(http, buffer.getvalue() + bytes(24))).json()["values"], x
    )


def test_two_values_for_one_option_are_refused(http):
    reply = http.post("/v1/datasets?period=2&period=3", content=TABLE)
    assert (reply.status_code, "`period` takes one value" in reply.text) == (422, True)
