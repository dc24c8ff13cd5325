"""The page and the report in Firefox, through Mozilla's driver: Playwright cannot drive Debian's build."""

import shutil

import pytest

from tests.service.servers import free_port, until

TRACES = """
const plot = document.querySelector(`figure[aria-label^="${arguments[0]}"] .js-plotly-plot`);
return plot?.data.map(({y, z}) => JSON.stringify(z ?? y));
"""


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    from marionette_driver.marionette import Marionette

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)  # where it writes its log
    offline = {"network.dns.disabled": True}
    driver = Marionette(bin=program, port=free_port(), headless=True, workspace=str(tmp_path), prefs=offline)
    try:
        driver.start_session()
        driver.timeout.implicit = 60
        yield driver
    finally:
        driver.cleanup()


def press(firefox, name):
    firefox.find_element("xpath", f"//button[text()='{name}']").click()


def walk_through_tabs(firefox):
    def within_main(selector):
        return firefox.execute_script(
            "return [...document.querySelectorAll(`main ${arguments[0]}`)].map((node) => node.textContent)",
            [selector],
        )

    assert "error than" in firefox.find_element("css selector", ".verdict").text
    for title in within_main("[role=tab]"):
        press(firefox, title)
        until(lambda: not within_main("[aria-busy]"), title, 60)
    assert within_main(".error") == []
    press(firefox, "Accuracy")
    drawn = until(lambda: firefox.execute_script(TRACES, ["Prediction"], sandbox=None), "the plot", 60)
    assert drawn[-1].startswith("[30.189,30.656,")


def test_from_the_example_to_every_tab_and_a_report(firefox, server_url, client, tmp_path):
    firefox.navigate(server_url)
    press(firefox, "Load the example")
    firefox.find_element("css selector", "input[value=lds]").click()
    firefox.find_element("name", "holdout").send_keys("0.2")
    press(firefox, "Fit")
    walk_through_tabs(firefox)
    client.get_fit(firefox.get_url().split("/")[-2]).report(report := tmp_path / "report.html")
    firefox.navigate(report.as_uri())
    walk_through_tabs(firefox)
