"""The views of a result, each against the API's own numbers."""

import json
import subprocess

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from playwright.sync_api import expect

from tests.service.web.using import (
    EXAMPLES,
    answer,
    choose,
    enter,
    field,
    fit,
    plot,
    pointed_at,
    press,
    saved_csv,
    tab,
    traces,
    unfold,
)


def test_from_an_upload_to_the_dynamics_and_the_network(page, server_url, client):
    page.goto(server_url)
    choose(page, EXAMPLES / "plant.csv")
    assert traces(page, "flow")[0]["y"][:2] == [30.189, 30.656]
    made = client.get_fit(fit(page, "st-lds"))
    gain = 100 * (1 - made.diagnostics.validation.relative_error)
    expect(answer(page)).to_contain_text(f"{gain:.2g}% less error than")
    expect(answer(page)).to_contain_text(made.diagnostics.validation.held_out)

    A, scale = made.model.A.toarray(), made.model.scale
    expect(page.get_by_text("Transition matrix A, step 12")).to_be_visible()
    assert_allclose(traces(page, "Transition matrix A")[0]["z"], A[12] * scale / scale[:, None])
    page.get_by_label("Standardised units").uncheck()
    page.get_by_role("slider", name="Step").press("ArrowLeft")
    assert_allclose(traces(page, "Transition matrix A")[0]["z"], A[11])
    assert_allclose(traces(page, "Change Δ")[0]["z"], made.model.Delta.toarray()[11])
    pointed_at(page, "Transition matrix A", 0.9, 0.7)
    page.mouse.down()
    page.mouse.up()
    expect(field(page, "From")).to_have_value("power")
    assert_allclose(traces(page, "Coupling over time")[0]["y"][:-1], A[:, 3, 4])
    assert traces(page, "Change profile")[1]["x"] == [12]

    page.get_by_label("Show self-effects").uncheck()
    assert not np.diag(traces(page, "Transition matrix A")[0]["z"]).any()
    expect(pointed_at(page, "Transition matrix A", 0.1, 0.1)).to_contain_text(f"{A[11, 0, 0]:.4g}")
    between = [(each.from_, each.to) for each in made.couplings(diagonal=False).items]
    assert [(row["from"], row["to"]) for row in saved_csv(page, "Couplings as CSV")] == between

    tab(page, "Network")
    links = [f"{link.from_} → {link.to}" for link in made.network().items]
    expect(page.locator(".graph > path")).to_contain_text(links)
    granger = unfold(page, "Granger test")
    enter(granger, from_=["flow"], to=["level"])
    press(granger, "Show")
    expect(granger).to_contain_text("The past of flow helps to predict level")
    tab(page, "Details")
    assert traces(page, "Choice of λ")[-1]["name"] == "chosen"
    tab(page, "Download")
    with page.expect_download() as download:
        press(page, "NPZ")
    assert np.load(download.value.path()).files
    command = ["bash", "-c", page.locator("pre").text_content()]
    assert json.loads(subprocess.run(command, capture_output=True).stdout)["options"] == made.status.options


def test_a_dated_record_is_forecast_scored_and_compared(page, server_url, client, tmp_path):
    noise = np.random.default_rng(0).normal(size=(9002, 2))
    days = pd.date_range("2000-01-01", periods=9001)
    frame = pd.DataFrame({"date": days, "=a": noise[1:, 0], "é": noise[1:, 1] + noise[:-1, 0]})
    frame.loc[8999, "é"] = np.nan
    frame[:9000].to_csv(tmp_path / "old.csv", index=False)
    frame[9000:].to_csv(tmp_path / "new.csv", index=False)
    dataset = client.upload(tmp_path / "old.csv")
    made = client.fit(dataset, method="lds", holdout=100)
    page.goto(f"{server_url}/#/fits/{made.id}")
    field(page, "Variable").select_option("é")
    _, past, ahead = traces(page, "Forecast")
    assert (len(past["x"]), ahead["x"][0]) == (9000, str(days[9000].date()))
    assert_allclose(ahead["y"], made.forecast(horizon=12).mean[0, :, 1])

    page.get_by_text("Scenario", exact=True).click()
    field(page, "will be").fill("? 5")
    press(page, "Add")
    supposed = made.forecast(horizon=12, given={"=a": [None, 5]})
    assert_allclose(traces(page, "Forecast")[-1]["y"], supposed.mean[0, :, 1])
    row = saved_csv(page, "Forecast as CSV")[2]
    assert (row["variable"], round(float(row["mean"]), 6)) == ("'=a", 5)

    press(nowcast := unfold(page, "Nowcast"), "Show")
    expect(nowcast.locator("tbody tr")).to_contain_text([f"é{days[8999].date()}"])
    choose(news := unfold(page, "News"), tmp_path / "new.csv")
    expect(field(news, "dataset")).to_contain_text("new.csv")
    enter(news, step=str(days[9000].date()))
    press(news, "Show")
    expect(news.locator(".verdict")).to_contain_text(f"to {frame['=a'][9000]:.4g}".replace("-", "−"))

    tab(page, "Accuracy")
    press(score := unfold(page, "Score on another dataset"), "Show")
    expect(score).to_contain_text("less error than")
    enter(backtest := unfold(page, "Backtest"), horizon="2", origins="3")
    press(backtest, "Run")
    assert_allclose(traces(page, "Error by horizon")[0]["y"], made.backtest(horizon=2, origins=3).rmse[:, 0])
    tab(page, "Download")
    filled = saved_csv(page, "Filled series as CSV")[-1]
    assert (filled["time"], float(filled["é"])) == (str(days[8999].date()), made.smooth().values[0, -1, 1])

    def verdict_beside(**options):
        page.goto(f"{server_url}/#/compare/{made.id}/{client.fit(dataset, method='lds', **options).id}")
        return page.locator(".verdict")

    expect(verdict_beside(lags=40, holdout=100, window=300)).to_contain_text("The first has")
    expect(verdict_beside(variables=["é"])).to_have_text("Not comparable: they model different variables")
    expect(verdict_beside(lags=2)).to_contain_text("not both tested on unseen rows")
    press(page, "Backtest both on the same cells")
    expect(page.get_by_text("On the same cells: forecasts from 20 past origins")).to_be_visible()

    page.goto(f"{server_url}/#/fits/{made.id}/Details")
    page.on("dialog", lambda dialog: dialog.accept() if "its studies" in dialog.message else dialog.dismiss())
    press(page, "Delete")
    expect(page.get_by_role("navigation", name="Its fits").get_by_role("link")).to_have_count(3)


def test_groups_are_contrasted_and_modelled_one_by_one(page, server_url, client):
    frame = pd.read_csv(EXAMPLES / "plant.csv")
    frame["shift"] = np.where(frame["series"] % 2, "day", "night")
    made = client.fit(client.upload(frame), method="lds", window="all", variables=["flow", "level"])
    page.goto(f"{server_url}/#/fits/{made.id}/Groups")
    press(contrast := unfold(page, "Contrast"), "Run")
    expect(contrast).to_contain_text(f"by shift: p {made.contrast(by='shift').p:.2g}")
    press(unfold(page, "A model for each"), "Run")
    assert_allclose(traces(page, "A of ")[0]["z"], made.each().A[0])
    tab(page, "Network")
    enter(bootstrap := unfold(page, "Bootstrap"), draws="5")
    press(bootstrap, "Run")
    expect(bootstrap.locator("tbody tr").first).to_contain_text("flowlevel")


def test_latent_states_on_a_phone(page, server_url, client):
    made = client.fit(
        client.upload(EXAMPLES / "channels.csv"), method="em", states=10, lambda_=0, max_iterations=5
    )
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{server_url}/#/fits/{made.id}/Model")
    assert_allclose(traces(page, "Loadings")[0]["z"], made.model.loadings / made.model.scale[:, None])
    states, expected = traces(page, "States"), made.smooth().states[0]
    assert_allclose([state["y"] for state in states], expected.T)
    assert len({state["colour"] for state in states}) == 10
    assert plot(page, "States").locator(".nsewdrag").bounding_box()["height"] > 200
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    tab(page, "Download")
    assert_allclose([float(row["state2"]) for row in saved_csv(page, "States as CSV")], expected[:, 1])


def test_a_plant_has_its_responses_and_follows_planned_inputs(page, server_url, client):
    tanks = client.upload(EXAMPLES / "tanks.csv")
    made = client.fit(tanks, method="n4sid", inputs=["pump1", "pump2"], states=3)
    page.goto(f"{server_url}/#/fits/{made.id}")
    field(page, "Output").select_option("level2")
    step, (band, line, *_) = made.step_response(), traces(page, "Step response")
    assert_allclose(line["y"], step.response[:, 1, 0])
    assert_allclose(band["y"], [*step.upper[:, 1, 0], *step.lower[::-1, 1, 0]])
    assert_allclose(traces(page, "Phase")[3]["y"], made.frequency_response().phase[:, 1, 1])
    expect(page.get_by_role("region", name="Gains and modes")).to_contain_text(
        f"{made.system().gain[0, 1]:.3g} ("
    )
    field(unfold(page, "Impulse response"), "Impulse in").select_option("level1")
    assert_allclose(
        traces(page, "Impulse response")[1]["y"], made.impulse_response(orthogonal=True).response[:, 0, 0]
    )
    unfold(page, "Variance decomposition")
    assert_allclose(
        traces(page, "Variance decomposition")[0]["y"], made.variance_decomposition().shares[:, 0, 0]
    )

    tab(page, "Forecast")
    field(page, "pump1").fill("9 10")
    field(page, "pump1").press("Enter")
    plan = {"pump1": [9] + [10] * 11, "pump2": [pd.read_csv(EXAMPLES / "tanks.csv")["pump2"].iloc[-1]] * 12}
    assert_allclose(traces(page, "Forecast")[-1]["y"], made.forecast(horizon=12, inputs=plan).mean[0, :, 0])
    tab(page, "Model")
    assert_allclose(sorted(traces(page, "Poles")[0]["x"]), [0.6, 0.8, 0.9], atol=0.03)
    spread = made.smooth().states[0].std(axis=0)
    assert_allclose(traces(page, "Loadings")[0]["z"], made.model.C * spread / made.model.scale[:, None])
