"""A row that no route was written for gets its route, its part of the document and the client's method."""

import asyncio
import csv
import io
from dataclasses import dataclass
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from fastapi import FastAPI, Response
from pydantic import Field

from engine.analysis.requests import OnData
from engine.analysis.table import Analysis
from service.api import problems
from service.api.apply import add_route
from service.api.routing import new_router
from service.results import to_json
from service.usage.signatures import method_for


class LinksRequest(OnData):
    from_: list[str] = Field(description="The sources.")


@dataclass(frozen=True)
class Link:
    from_: str
    datasets: tuple[str, ...]


@dataclass(frozen=True)
class Links:
    items: tuple[Link, ...]


class Row(Analysis):
    @property
    def function(self):
        return lambda model, x, *, fitted, from_, origin, memory_limit: Links(
            tuple(Link(name, (fitted, x)) for name in from_)
        )


class InProcess:
    """The service's parts that a route uses, with a dataset's id for its content."""

    work_memory = 10**9

    def __init__(self):
        self.analysis = self

    async def result(self, owner, fit):
        return SimpleNamespace(model=lambda: SimpleNamespace(variables=(), A=np.eye(1))), "old"

    async def dataset_files(self, owner, dataset):
        return SimpleNamespace(load=lambda: dataset)

    async def reply(self, request, function, *arguments, media_type, headers):
        value = function(*arguments)
        return Response(value if isinstance(value, bytes) else to_json(value), 200, headers, media_type)


@pytest.mark.parametrize("verb", ["GET", "POST"])
def test_a_new_row_is_served_as_json_and_csv(verb, monkeypatch):
    monkeypatch.setattr("service.api.apply.caller", lambda request: (InProcess(), "ann"))
    app, router = FastAPI(exception_handlers=problems.HANDLERS), new_router("apply")
    add_route(router, Row(verb, LinksRequest, "links:all_links", Links, "Links.", fitted_as="fitted"))
    app.include_router(router)
    assert (
        "text/csv"
        in app.openapi()["paths"]["/v1/fits/{fit}/all-links"][verb.lower()]["responses"]["200"]["content"]
    )

    def ask(arguments, **query):
        placed = {"params": query | arguments} if verb == "GET" else {"params": query, "json": arguments}
        http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        return asyncio.run(http.request(verb, "/v1/fits/f/all-links", **placed))

    found = ask({"from": ["a", "b"], "dataset": "new", "origin": -3}).json()
    assert found == {"items": [{"from": name, "datasets": ["old", "new"]} for name in "ab"]}
    table = list(csv.reader(io.StringIO(ask({"from": ["=a"]}, format="csv").text)))
    assert table == [["from", "datasets"], ["'=a", '["old","old"]']]
    assert "`from` is required" in ask({"origin": 1}).json()["detail"]


def test_a_new_row_gives_a_method_with_a_signature():
    row = Row("POST", LinksRequest, "links:all_links", Links, "Links.")
    method = method_for(row, lambda fit, analysis, arguments: (fit, arguments))
    assert method("fit", "new", from_=["a"]) == ("fit", {"dataset": "new", "from_": ["a"]})
    assert "from_: The sources." in method.__doc__
    with pytest.raises(TypeError, match=r"all_links\(\).*'from_'"):
        method("fit")
