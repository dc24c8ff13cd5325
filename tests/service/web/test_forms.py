"""Reading files, filling in the form, and waiting for a fit."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.service.web.using import EXAMPLES, answer, choose, enter, field, forgive, pointed_at, press, traces


def test_refusals_are_seen_and_mended(page, server_url, errors, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 600})
    page.goto(server_url)
    (empty := tmp_path / "empty.csv").touch()
    choose(page, empty)
    alert = page.get_by_role("alert")
    expect(alert).to_have_text("The file is empty.")

    enter(page, period="0")
    press(page, "Read it again")
    expect(alert).to_contain_text("period")
    expect(alert).to_be_in_viewport()

    empty.write_text("a,b\n1,2\n3,5\n")
    press(page, "Read it again")
    expect(alert).to_contain_text("has changed since it was chosen")
    enter(page, period="")
    with page.expect_file_chooser() as chooser:
        press(page, "Choose the file again")
    chooser.value.set_files(empty)
    expect(page.get_by_text("1 series · 2 steps")).to_be_visible()

    page.go_back()
    (doubtful := tmp_path / "doubtful.csv").write_text("time,a\n1,2\n1,3\n2,5\n2,1\n3,7\n")
    page.get_by_text("Say how to read it").click()
    enter(page, columns=["nowhere"])
    choose(page, empty)
    expect(alert).to_contain_text("nowhere")
    choose(page, doubtful)  # the other file's `columns` would refuse it with no suggestion
    press(page, "Keep the rows' order")
    expect(page.get_by_text("1 series · 5 steps")).to_be_visible()
    forgive(errors, "Failed to load resource")


def test_a_slow_upload_gives_way_to_another_file_and_to_another_page(page, server_url, client):
    held, other = [], client.upload(np.eye(3), name="elsewhere")
    page.route("**/v1/datasets?name=tanks.csv", lambda route: held.append(route))
    page.goto(server_url)
    choose(page, EXAMPLES / "tanks.csv")
    expect(page.get_by_role("status")).to_have_text("Reading tanks.csv…")
    choose(page, EXAMPLES / "plant.csv")
    expect(page.get_by_role("heading", level=1)).to_have_text("plant.csv")

    page.go_back()
    choose(page, EXAMPLES / "tanks.csv")
    listed = page.get_by_role("navigation", name="Datasets")
    listed.get_by_role("link", name="elsewhere").click()
    enter(page, lags="3")
    held[0].abort()
    held[1].continue_()
    expect(listed.get_by_role("link").first).to_contain_text("tanks.csv")
    assert page.url.endswith(other.id)
    expect(field(page, "lags")).to_have_value("3")


def test_a_layout_is_corrected_twice_and_each_series_has_its_own_dates(page, server_url, client, tmp_path):
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=24 * 201, freq="h"), "a": 1.5})
    frame.loc[[3, 4], "a"] = -200, -300
    frame.to_csv(file := tmp_path / "hours.csv", index=False)
    page.goto(f"{server_url}/#/datasets/{client.upload(file, missing=['-200'], period=24).id}")
    page.get_by_role("spinbutton", name="Series").fill("200")
    page.keyboard.press("Enter")
    assert traces(page, "a")[0]["x"][0] == "2024-07-19T00:00:00"
    expect(pointed_at(page, "a", 0.5, 0.5)).to_contain_text("2024-07-19")

    page.get_by_text("Correct the layout").click()
    enter(page, missing=["-300"])
    with page.expect_file_chooser() as chooser:
        field(page, "period").press("Enter")
    chooser.value.set_files(file)
    expect(page.get_by_text("201 series · 24 steps · 1 variable · 2 missing cells")).to_be_visible()


def test_the_form_keeps_what_applies_and_guesses_at_no_number(page, server_url, client):
    plant = client.upload(EXAMPLES / "plant.csv")
    page.goto(f"{server_url}/#/datasets/{plant.id}")
    enter(page, lambda_="0,05", lags="2", inputs=["power"])
    press(page, "Fit")
    expect(page.get_by_role("alert")).to_contain_text("0,05 can be read in two ways")

    enter(page, lambda_="0.05, 0.1")
    page.locator("input[value=em]").check()
    expect(field(page, "lambda")).to_have_value("")
    expect(page.get_by_role("button", name="Remove power")).to_be_visible()
    page.locator("input[value=l1-lds]").check()
    page.get_by_text("More options").click()
    enter(page, input_lags="0", memory="3,4")
    page.get_by_text("For one variable").click()
    field(page, "Variable to transform").fill("flow")
    field(page, "Its transform").select_option("log")
    press(page, "Fit")
    expect(answer(page)).to_be_visible()
    asked = client.get_fit(page.url.rsplit("/", 1)[-1]).status.options
    expected = {"lambda": [0.05, 0.1], "lags": 2, "input_lags": [0], "memory": [3, 4], "inputs": ["power"]}
    assert asked == asked | expected | {"method": "l1-lds", "transform": {"flow": "log"}}

    page.go_back()
    expect(field(page, "lambda")).to_have_value("0.05, 0.1")
    expect(page.get_by_role("button", name="Remove flow: log")).to_be_visible()
    expect(page.get_by_role("navigation", name="Its fits").get_by_role("link")).to_contain_text(["l1-lds"])


def test_a_running_fit_outlasts_a_lost_connection_and_the_lists_follow(page, server_url, client, errors):
    dataset = client.synthetic(generator="st-lds", series=20, steps=60, variables=40)
    endless = {"solver": "palm", "lambda_": 1e-7, "tolerance": 1e-15, "max_iterations": 10**9, "timeout": 120}
    running, waiting = (client.submit(dataset, method="st-lds", **endless) for _ in range(2))
    for _ in range(8):
        client.upload(np.eye(3))
    page.goto(f"{server_url}/#/fits/{running.id}")
    status, fits = page.get_by_role("status"), page.get_by_role("navigation", name="Fits")
    expect(status).to_contain_text("iteration")
    expect(fits.get_by_role("link").first).to_contain_text(f"st-lds on {dataset.name}")
    page.context.set_offline(True)
    expect(status).to_contain_text("Trying again")
    page.context.set_offline(False)
    expect(status).to_contain_text("iteration")
    waiting.cancel()
    expect(fits.get_by_role("link").first).to_contain_text("cancelled")
    press(page, "Cancel")
    expect(page.get_by_text("It was cancelled.")).to_be_visible()
    assert running.refresh().status == "cancelled"
    forgive(errors, "ERR_INTERNET_DISCONNECTED")

    page.get_by_role("heading", level=1).get_by_role("link").click()
    expect(page.get_by_text("How it was generated")).to_be_visible()
    listed = page.get_by_role("navigation", name="Datasets")
    press(listed, "Show older")
    expect(listed.get_by_role("link").nth(8)).to_contain_text(dataset.name)
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    press(page, "Delete")
    expect(page.get_by_text("Drop a file")).to_be_visible()
    assert asked == [f"Delete {dataset.name} and all its fits? This cannot be undone."]
    assert dataset.id not in [each.id for each in client.datasets()]
