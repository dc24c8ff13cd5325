"""The offline report, results of the first release, and names that look like markup."""

import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import ldsfit
from service.cli import main
from tests.service.servers import Embedded
from tests.service.web.using import (
    EXAMPLES,
    answer,
    every_tab_draws,
    field,
    plot,
    pointed_at,
    saved_csv,
    tab,
    traces,
)

MARKUP = "<img src=x onerror=alert(1)>"
LINK = "<a href='x'>it's</a>"  # Plotly would draw this tag, and a shell would end a quotation here
ALIKE = [f"Temperature of the {side} tank in degrees" for side in ("left", "right")]


def test_names_stay_text_and_stay_apart(page, client, tmp_path):
    frame = pd.read_csv(EXAMPLES / "plant.csv")
    frame.columns = ["series", "step", MARKUP, LINK, "</script>", *ALIKE]
    frame.to_csv(file := tmp_path / f"{MARKUP}.csv", index=False)
    made = client.fit(client.upload(file), method="lds", variables=list(frame.columns[2:]))
    made.report(report := tmp_path / "report.html")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(report.as_uri())
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    expect(page.get_by_text("only the first of 40 series")).to_be_visible()
    expect(field(page, "From")).to_contain_text(MARKUP)
    ticks = plot(page, "Transition matrix A").locator("g.xtick")
    expect(ticks).to_contain_text(["<img src", "<a href=", "</script>", "left", "right"])
    expect(pointed_at(page, "Transition matrix A", 0.9, 0.7)).to_contain_text(f"From {ALIKE[1]}To {ALIKE[0]}")
    every_tab_draws(page)
    assert page.locator("main img, main svg a").count() == 0
    assert [url for url in requested if not url.startswith(("data:", "blob:"))] == [report.as_uri()]

    page.goto(made.link + "/Download")
    command = page.locator("pre").text_content()
    assert LINK in shlex.split(command)[shlex.split(command).index("--json") + 1]


def test_a_report_says_what_it_leaves_out(page, tmp_path):
    frame = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(10_500, 8))).add_prefix("v").assign(remark="none")
    )
    frame.insert(0, "time", frame.index + (frame.index > 9))
    frame.to_csv(file := tmp_path / "wide.csv", index=False)
    report = tmp_path / "report.html"
    assert main(["fit", str(file), "--method", "lds", "--report", str(report)]) == 0
    page.goto(report.as_uri())
    expect(page.get_by_text("only the first 6 of 8 variables")).to_be_visible()
    expect(page.get_by_text("Only 10,000 evenly spread steps of about 10,501")).to_be_visible()
    warning = ldsfit.fit(file, method="lds").facts.warnings[0]
    expect(page.locator("main")).to_contain_text(warning.replace("`", ""))


def test_a_notebook_shows_a_plant_in_its_sandbox(page):
    made = ldsfit.fit(
        EXAMPLES / "tanks.csv", method="n4sid", inputs=["pump1", "pump2"], states=3, holdout=0.2
    )
    page.set_content(made._repr_html_())
    frame = page.frame_locator("iframe")
    expect(answer(frame)).to_contain_text("less error than")
    np.testing.assert_allclose(
        traces(frame, "Magnitude")[1]["y"], made.frequency_response().magnitude[:, 0, 0]
    )
    every_tab_draws(frame)
    assert len(saved_csv(page, "States as CSV", within=frame)) == 1000


def test_results_of_the_first_release_still_draw(page, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1"
    with Embedded(tmp_path, workers=1, warm_up=False) as server:
        server.api.stop()
        shutil.rmtree(server.api.data_dir)
        shutil.copytree(stored / "blobs", server.api.data_dir / "blobs")
        with closing(sqlite3.connect(server.api.data_dir / "ldsfit.sqlite")) as database:
            database.executescript((stored / "records.sql").read_text())
        server.api.start()
        with server.api.wait_until_ready().client() as http:
            fits = http.get("/v1/fits").json()["items"]
        assert len(fits) == 3
        for fit in fits:
            page.goto(f"{server.url}/#/fits/{fit['id']}")
            expect(page.get_by_role("heading", level=1)).to_contain_text(f"{fit['options']['method']} on")
            expect(answer(page)).to_contain_text("Not tested on unseen rows")
            every_tab_draws(page)
            tab(page, "Model")
            assert np.any(traces(page, "Transition matrix A")[0]["z"])
