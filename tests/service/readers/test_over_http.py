"""The readers behind the real server."""

import numpy as np
import pytest

from service.client.connection import Connection, ServiceError
from tests.service.readers.real_files import REAL_FILES
from tests.service.readers.writers import ARRAYS, TABLES, long_frame

X = np.random.default_rng(0).normal(size=(3, 12, 4)).round(4)
FILES = {name: write(X) for name, write in ARRAYS.items()}
FILES |= {name: write(long_frame(list(X))) for name, write in TABLES.items()}


def upload(http, content, **options):
    reply = http.post("/v1/datasets", content=content, params=options)
    assert reply.status_code == 201, reply.text
    return reply.json()


@pytest.mark.parametrize("name", REAL_FILES)
def test_every_real_file_uploads_untouched(http, shared_data, name):
    options, shape = REAL_FILES[name]
    dataset = upload(http, (shared_data / name).read_bytes(), **options)
    assert (dataset["series"], dataset["steps"], len(dataset["variables"])) == shape


@pytest.mark.parametrize("format", FILES)
def test_each_format_gives_its_values_back(http, format):
    values = http.get(f"/v1/datasets/{upload(http, FILES[format])['id']}/values").json()["values"]
    assert values == X.tolist()


@pytest.mark.parametrize("format", ["csv", "npy", "json"])
def test_a_download_uploads_again(http, format):
    route = f"/v1/datasets/{upload(http, FILES['npy'])['id']}/values"
    again = upload(http, http.get(route, params={"format": format}).content)
    assert http.get(f"/v1/datasets/{again['id']}/values").json()["values"] == X.tolist()
    assert again["warnings"] == []


@pytest.mark.parametrize("format", ["gzip", "json", "parquet", "arrow", "xlsx", "xls", "npy", "npz", "mat"])
def test_half_a_file_gets_422(http, format):
    assert http.post("/v1/datasets", content=FILES[format][: len(FILES[format]) // 2]).status_code == 422


def test_a_refusal_and_a_warning_carry_options_that_work(http):
    content = "date;a;b\n01/02/2024;1,5;n.d.\n02/02/2024;x;3\n04/02/2024;2,5;4\n"
    refusal = http.post("/v1/datasets", content=content)
    options = refusal.json()["suggestions"][0]["options"]
    assert (refusal.status_code, options) == (422, {"missing": ["x", "n.d."], "dates": "dmy"})
    assert upload(http, content, **options)["steps"] == 4
    content = "a,b\n1.5,2\n-999,3\n1.2,1\n1.7,4\n"
    (warning,) = upload(http, content)["warnings"]
    assert upload(http, content, **warning["suggestions"][0]["options"])["missing"] == 1


def test_the_client_is_given_the_suggestions(http):
    with pytest.raises(ServiceError) as refusal:
        Connection(http, retries=0).send("POST", "/v1/datasets", content="a\n1\nerr\n3\n4\n")
    assert [each["options"] for each in refusal.value.suggestions] == [{"missing": ["err"]}]


def test_a_declared_charset_is_used(http):
    content, kind = "温度,b\n1,2\n2,5\n".encode("shift_jis"), "text/csv; charset=Shift_JIS"
    raw = {"content": content, "headers": {"Content-Type": kind}}
    for body in raw, {"files": {"file": ("a.csv", content, kind)}}:
        assert http.post("/v1/datasets", **body).json()["variables"] == ["温度", "b"]
    unknown = http.post("/v1/datasets", content=content, headers={"Content-Type": "text/csv; charset=x"})
    assert (unknown.status_code, "charset" in unknown.json()["detail"]) == (422, True)
