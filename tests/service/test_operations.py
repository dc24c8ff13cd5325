"""Probes, metrics, logs, and the OpenAPI document against the server itself."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
from prometheus_client.parser import text_string_to_metric_families

import engine
from tests.service.calls import QUICK, WAIT, created, fitted, upload, walk
from tests.service.servers import until


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_metrics_count_requests_and_fits(http):
    dataset = upload(http, walk())
    fitted(http, dataset, **QUICK)
    before = samples(http)
    http.delete(f"/v1/fits/{fitted(http, dataset, **QUICK)}")
    after = samples(http)
    for name in [
        ("ldsfit_fits_total", "lds", "succeeded"),
        ("ldsfit_fit_seconds_count", "lds"),
        ("ldsfit_requests_total", "POST", "/v1/fits", "201"),
    ]:
        assert after[name] == before[name] + 1
    assert after["ldsfit_queue_depth", "queued"] == after["ldsfit_queue_age_seconds",] == 0


def test_logs_tie_a_request_to_its_fit(http, server):
    headers = {"X-Request-Id": "trace-7", **WAIT}
    response = http.post("/v1/fits", json={"dataset": upload(http, walk()), **QUICK}, headers=headers)
    fit = created(response)["id"]
    assert response.headers["x-request-id"] == "trace-7"
    assert [line["request"] for line in server.api.events("fit accepted") if line["fit"] == fit] == [
        "trace-7"
    ]
    until(lambda: fit in [line["fit"] for line in server.runners[0].events("fit succeeded")])


def test_the_docs_page_needs_no_other_host(http):
    page = http.get("/docs").text
    assert "://" not in page
    assert http.get("/docs/static/swagger-ui-bundle.js").status_code == 200


def test_every_reference_in_the_document_leads_somewhere(http):
    reply = http.get("/openapi.json")
    known = {f"#/components/schemas/{name}" for name in reply.json()["components"]["schemas"]}
    assert set(re.findall(r'"\$ref": ?"([^"]*)"', reply.text)) <= known


def test_the_table_of_methods_is_the_engines(http):
    items = http.get("/v1/methods").json()["items"]
    assert [item["schema"]["properties"]["method"]["const"] for item in items] == list(engine.METHODS)


def test_the_documents_examples_run_and_their_replies_keep_to_it(http):
    document = http.get("/openapi.json").json()

    def body(path, kind="application/json"):
        return document["paths"][path]["post"]["requestBody"]["content"][kind]

    def check(path, **ids):
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema_rs.validate(
            {**schema, "components": document["components"]}, http.get(path.format(**ids)).json()
        )

    check("/v1/datasets/{dataset}", dataset=upload(http, body("/v1/datasets", "text/csv")["example"]))
    (example,) = body("/v1/datasets/synthetic")["schema"]["examples"]
    dataset = created(http.post("/v1/datasets/synthetic", json=example))["id"]
    for path in "", "/values", "/truth":
        check("/v1/datasets/{dataset}" + path, dataset=dataset)
    for example in body("/v1/fits")["examples"].values():
        fit = fitted(http, **example["value"] | {"dataset": dataset})
        for path in "", "/result":
            check("/v1/fits/{fit}" + path, fit=fit)


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(deployment, tmp_path):
    """FUZZ_EXAMPLES sets the depth. It has its own server, since it deletes and queues whatever it finds."""
    with deployment(max_cells=10**6, max_seconds=20, max_memory="256MiB") as server, server.client() as http:
        dataset = created(
            http.post(
                "/v1/datasets/synthetic",
                json={"generator": "st-lds", "series": 20, "steps": 9, "variables": 3},
            )
        )["id"]
        fit = fitted(http, dataset, **QUICK)
        # Known ids take the generated requests past the 404. DELETE gets generated ones, so these stay.
        (tmp_path / "schemathesis.toml").write_text(
            f'[[operations]]\nexclude-method = "DELETE"\n'
            f'parameters = {{ "path.fit" = "{fit}", "path.dataset" = "{dataset}", "body.dataset" = "{dataset}" }}\n'
        )
        checks = (
            "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        )
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += ["--checks", checks, "--max-examples", os.environ.get("FUZZ_EXAMPLES", "8"), "--seed", "1"]
        command += ["--phases", "examples,coverage,fuzzing" if "FUZZ_EXAMPLES" in os.environ else "fuzzing"]
        command += ["--suppress-health-check", "all", "--request-timeout", "300"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, re.sub(r"(?m)^(.{300}).+", r"\1…", run.stdout + run.stderr)
        assert [
            line
            for line in server.api.events("request")
            if line["route"].endswith("/forecast") and line["status"] == 200
        ]
        assert not [
            line
            for runner in server.runners
            for line in runner.events("fit failed")
            if line["code"] == "internal"
        ]
        print(run.stdout[-1500:])
