"""The web page and the HTML report, in headless Chromium."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from service.cli import main
from service.client import Client

EXAMPLES = Path(__file__).parents[3] / "examples"
MARKUP = "<img src=x onerror=alert(1)>"
LINK = "<a href='x'>it's</a>"  # Plotly would draw this tag, and a shell would end a quotation here


@pytest.fixture(scope="module")
def client(server_url):
    with Client(server_url) as client:
        yield client


@pytest.fixture
def hostile(tmp_path):
    file = tmp_path / f"{MARKUP}.csv"
    file.write_text((EXAMPLES / "plant.csv").read_text().replace("flow", MARKUP).replace("level", LINK))
    return file


def upload(page, url, file):
    page.goto(url)
    page.locator("input[type=file]").set_input_files(file)


def fit(page, method, **options):
    page.locator(f"input[value={method}]").check()
    for name, value in options.items():
        field = page.get_by_label(name, exact=True)
        for entry in value if isinstance(value, list) else [value]:
            field.fill(entry)
            if isinstance(value, list):
                field.press("Enter")
    page.get_by_role("button", name="Fit", exact=True).press("Enter")
    expect(page.get_by_text("Log-likelihood")).to_be_visible()
    return page.url.rsplit("/", 1)[-1]


def plot(page, label):
    found = page.get_by_role("figure", name=re.compile(f"^{label}")).locator(".js-plotly-plot").first
    found.scroll_into_view_if_needed()
    return found


def traces(page, label):
    """What Plotly was given for a figure, once the page has painted what it had waiting."""
    return plot(page, label).evaluate(
        """async (plot) => {
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            return plot.data.map(({name, x, y, z}) => ({name, x, y, z}));
        }"""
    )


def test_from_an_upload_to_the_heat_map(page, server_url, client):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    upload(page, server_url, EXAMPLES / "plant.csv")
    expect(page.get_by_text("40 series · 24 steps · 5 variables")).to_be_visible()
    assert traces(page, "flow")[0]["y"][:2] == [30.189, 30.656]

    model = client.get_fit(fit(page, "st-lds")).model
    A, scale = model.A.toarray(), model.scale
    expect(page.get_by_text("Transition matrix A, step 12")).to_be_visible()
    [drawn] = traces(page, "Transition matrix A")
    assert drawn["x"] == drawn["y"] == model.variables
    np.testing.assert_allclose(drawn["z"], A[12] * scale / scale[:, None])

    page.get_by_label("Standardised units").uncheck()
    page.get_by_role("slider", name="Step").press("ArrowLeft")
    np.testing.assert_allclose(traces(page, "Transition matrix A")[0]["z"], A[11])
    np.testing.assert_allclose(traces(page, "Change Δ")[0]["z"], model.Delta.toarray()[11])

    cells = plot(page, "Transition matrix A").locator(".nsewdrag")
    box = cells.bounding_box()
    cells.click(position={"x": box["width"] * 0.9, "y": box["height"] * 0.7}, force=True)
    expect(page.get_by_label("From", exact=True)).to_have_value("power")
    np.testing.assert_allclose(traces(page, "Coupling over time")[0]["y"][:-1], A[:, 3, 4])

    assert traces(page, "Change profile")[1]["x"] == [12]
    assert traces(page, "Choice of λ")[-1]["name"] == "chosen"
    with page.expect_download() as download:
        page.get_by_role("button", name="NPZ").click()
    assert np.load(download.value.path()).files
    assert all(url.removeprefix("blob:").startswith((server_url, "data:")) for url in requested)


def test_from_an_upload_to_latent_states(page, server_url, client):
    upload(page, server_url, EXAMPLES / "channels.csv")
    made = client.get_fit(fit(page, "em", states="3", **{"lambda": "0"}))
    np.testing.assert_allclose(traces(page, "Loadings")[0]["z"], made.model.C / made.model.scale[:, None])
    np.testing.assert_allclose([state["y"] for state in traces(page, "States")], made.smooth().states[0].T)
    np.testing.assert_allclose(traces(page, "Convergence")[0]["y"], made.diagnostics.trace)


def test_from_an_upload_to_poles_on_a_narrow_screen(page, server_url, client):
    page.set_viewport_size({"width": 360, "height": 740})
    upload(page, server_url, EXAMPLES / "tanks.csv")
    made = client.get_fit(fit(page, "n4sid", inputs=["pump1", "pump2"], states="3"))
    np.testing.assert_allclose(sorted(traces(page, "Poles")[0]["x"]), [0.6, 0.8, 0.9], atol=0.03)
    np.testing.assert_allclose(traces(page, "Singular values")[0]["y"], made.diagnostics.singular_values)
    impulses = client.connection.get(f"{made.path}/impulse-response", horizon=19)["response"]
    steps = [trace["y"][:20] for trace in traces(page, "Step response")]
    np.testing.assert_allclose(steps, np.cumsum(impulses, axis=0)[:, 0].T, atol=1e-12)
    names = [trace["name"] for trace in traces(page, "Prediction against data")]
    assert names == ["90% interval", "prediction", "data"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def assert_names_are_text(page):
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    expect(page.get_by_label("From", exact=True)).to_contain_text(MARKUP)
    expect(plot(page, "Transition matrix A").locator("g.xtick")).to_contain_text(["<img src", "<a href="])
    assert page.locator("main img, main svg a").count() == 0


def test_names_stay_text_in_the_page_and_in_its_curl_command(page, server_url, client, hostile):
    upload(page, server_url, hostile)
    page.get_by_text("More options").click()
    first = client.get_fit(fit(page, "l1-lds", variables=[MARKUP, LINK], **{"lambda": "0.01"}))
    assert_names_are_text(page)
    command = page.locator("pre").text_content()
    again = json.loads(subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout)
    assert again["id"] != first.id
    assert (again["dataset"], again["options"]) == (first.status.dataset, first.status.options)


def test_the_report_draws_with_no_server_and_keeps_names_as_text(page, hostile, tmp_path):
    report, requested = tmp_path / "report.html", []
    hostile.write_text(hostile.read_text().replace("power", "</script>"))
    assert main(["fit", str(hostile), "--method", "st-lds", "--lambda", "0.01", "--report", str(report)]) == 0
    page.on("request", lambda request: requested.append(request.url))
    page.goto(report.as_uri())
    assert_names_are_text(page)
    assert traces(page, "Prediction against data")[-1]["y"][:2] == [30.189, 30.656]
    assert [url for url in requested if not url.startswith(("data:", "blob:"))] == [report.as_uri()]


def test_the_report_of_a_fit_on_a_server_has_its_states(page, server_url, tmp_path):
    options = ["--method", "n4sid", "--inputs", "pump1", "pump2", "--states", "3", "--url", server_url]
    assert main(["fit", str(EXAMPLES / "tanks.csv"), *options, "--report", str(tmp_path / "r.html")]) == 0
    page.goto((tmp_path / "r.html").as_uri())
    assert [len(state["y"]) for state in traces(page, "States")] == [1000] * 3


def test_a_layout_is_corrected_and_a_refusal_is_shown(page, server_url, errors, tmp_path):
    (file := tmp_path / "gaps.csv").write_text("a,b\n1,2\n-200,4\n5,7\n2,1\n")
    upload(page, server_url, file)
    expect(page.get_by_text("no missing cells")).to_be_visible()
    page.get_by_text("Correct the layout").click()
    page.get_by_label("missing", exact=True).fill("-200")
    page.get_by_role("button", name="Read it again").click()
    expect(page.get_by_text("1 missing cell")).to_be_visible()

    page.get_by_label("lambda", exact=True).fill("-1")
    page.get_by_role("button", name="Fit", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be -1")
    assert "422" in errors.pop()


def test_two_earlier_fits_are_compared(page, server_url, client):
    plant = client.upload(EXAMPLES / "plant.csv")
    first, second = (client.fit(plant, method="lds", window=window) for window in (1, "all"))
    page.goto(server_url)
    page.get_by_role("navigation", name="Fits").locator(f"a[href$='{first.id}']").click()
    page.get_by_label("Fit to compare with").select_option(second.id)
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("region", name="Options that differ").locator("tbody tr")).to_contain_text(
        ["window"]
    )
    scale = second.model.scale
    expected = second.model.A.toarray()[0] * scale / scale[:, None]
    np.testing.assert_allclose(traces(page, "Second: lds")[0]["z"], expected)


def test_a_running_fit_shows_progress_and_is_cancelled(page, server_url, client):
    dataset = client.synthetic(generator="st-lds", series=20, steps=60, variables=40)
    endless = {"solver": "palm", "lambda_": 1e-7, "tolerance": 1e-15, "max_iterations": 10**9, "timeout": 120}
    page.goto(server_url)
    running = client.submit(dataset, method="st-lds", **endless)
    page.goto(f"{server_url}/#/fits/{running.id}")
    expect(page.get_by_role("status")).to_contain_text("iteration")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("It was cancelled.")).to_be_visible()
    assert running.refresh().status == "cancelled"


def test_a_key_is_asked_for_until_it_is_right(page, deployment, errors):
    key = "a-key-that-only-this-test-knows"
    with deployment(api_keys=key) as server:
        page.goto(server.url)
        page.get_by_role("textbox", name="API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That key was not accepted.")).to_be_visible()
        page.get_by_role("textbox", name="API key").fill(key)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Load the example").click()
        fit(page, "lds")
        assert traces(page, "Prediction against data")[-1]["y"][:2] == [30.189, 30.656]
        assert "$LDSFIT_API_KEY" in page.locator("pre").text_content()
        assert key not in page.content() + page.url
    errors[:] = [error for error in errors if "401" not in error]


def test_older_datasets_are_listed_and_one_is_deleted_with_its_fits(page, server_url, client):
    oldest = client.upload(EXAMPLES / "plant.csv", name="the oldest")
    client.fit(oldest, method="lds")
    for _ in range(8):
        client.upload(np.eye(3))
    page.goto(server_url)
    listed = page.get_by_role("navigation", name="Datasets")
    listed.get_by_role("button", name="Show older").click()
    listed.get_by_role("link", name="the oldest").click()
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Drop a file")).to_be_visible()
    assert asked == ["Delete the oldest and all its fits? This cannot be undone."]
    assert oldest.id not in [dataset.id for dataset in client.datasets()]
