"""The requests that many tests begin with."""

import io

import numpy as np

from tests.service.servers import PATIENCE

WAIT = {"Prefer": f"wait={PATIENCE - 10}"}
QUICK = {"method": "lds", "precision": "identity"}
# On `slow_data`, the paper's solver never reaches this tolerance.
ENDLESS = {"method": "st-lds", "lambda": 1e-9, "solver": "palm", "tolerance": 1e-300, "max_iterations": 10**9}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def walk(seed=0, shape=(20, 6, 3)):
    return np.random.default_rng(seed).standard_normal(shape).cumsum(axis=-2)


def slow_data():
    return walk(shape=(12, 30, 20))


def created(response):
    assert response.status_code == 201, response.text
    return response.json()


def upload(http, data, **reading):
    """The id of a dataset made from an array, or from a file's content."""
    content = npy(data) if isinstance(data, np.ndarray) else data
    return created(http.post("/v1/datasets", content=content, params=reading))["id"]


def submit(http, dataset, **options):
    response = http.post("/v1/fits", json={"dataset": dataset, **options})
    assert response.status_code == 202, response.text
    return response.json()["id"]


def fitted(http, dataset, **options):
    """The id of a fit that has succeeded."""
    fit = created(http.post("/v1/fits", json={"dataset": dataset, **options}, headers=WAIT))
    assert fit["status"] == "succeeded", fit["error"]
    return fit["id"]


def ended(http, fit):
    return http.get(f"/v1/fits/{fit}", headers=WAIT).json()


def refusal(response, status):
    """The `detail` of a well-formed problem document."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def dense(sparse):
    array = np.zeros(sparse["shape"])
    array[tuple(np.array(sparse["indices"], dtype=int))] = sparse["values"]
    return array
