import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from service.client import Client

# Without these, Chromium calls on its makers' hosts at every start.
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="module")
def browser(playwright):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("the web page's tests need `chromium` on PATH")
    return playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(scope="module")
def client(server_url):
    with Client(server_url) as client:
        yield client


@pytest.fixture
def errors():
    """What the browser's console reports. A test takes out those that it expects, and none may be left."""
    reported = []
    yield reported
    assert reported == []


@pytest.fixture
def page(browser, errors):
    # Firefox cannot emulate these, so each is left as the browser has it.
    media = dict.fromkeys(["color_scheme", "reduced_motion", "forced_colors", "contrast"], "null")
    with browser.new_context(viewport={"width": 1280, "height": 900}, **media) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
