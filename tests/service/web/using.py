"""What a person does on the page."""

import csv
import io
import re
from pathlib import Path

from playwright.sync_api import expect

EXAMPLES = Path(__file__).parents[3] / "examples"


def choose(page, file):
    page.locator("input[type=file]").first.set_input_files(file)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def field(within, name):
    return within.get_by_label(name, exact=True).filter(visible=True)


def enter(within, **options):
    for name, value in options.items():
        for entry in value if isinstance(value, list) else [value]:
            field(within, name.removesuffix("_")).fill(entry)
            if isinstance(value, list):
                field(within, name.removesuffix("_")).press("Enter")


def fit(page, method, **options):
    page.locator(f"input[value={method}]").check()
    enter(page, **options)
    press(page, "Fit")
    expect(answer(page)).to_be_visible()
    return page.url.rsplit("/", 1)[-1]


def answer(page):
    return page.get_by_role("region", name="Is it any good?")


def tab(page, title):
    page.get_by_role("tab", name=title).click()


def every_tab_draws(page):
    for each in page.get_by_role("tab").all():
        each.click()
        expect(page.locator("main [aria-busy]")).to_have_count(0)
    assert page.locator(".error").all_text_contents() == []


def unfold(page, title):
    card = page.get_by_role("region", name=title, exact=True)
    card.get_by_role("heading", name=title).click()
    return card


def plot(page, label):
    return page.get_by_role("figure", name=re.compile(f"^{label}")).locator(".js-plotly-plot").first


def traces(page, label):
    """What Plotly was given for a figure, once the page has loaded and painted what it had waiting."""
    expect(plot(page, label)).to_be_visible()
    expect(page.locator("main [aria-busy]")).to_have_count(0)
    return plot(page, label).evaluate(
        """async (plot) => {
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            return plot.data.map(({name, x, y, z, line}) => ({name, x, y, z, colour: line?.color}));
        }"""
    )


def pointed_at(page, label, across, down):
    """Puts the mouse at these shares of a plot's width and height."""
    area = plot(page, label).locator(".nsewdrag")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
    return plot(page, label).locator(".hoverlayer")


def saved_csv(page, button, within=None):
    with page.expect_download() as download:
        press(within or page, button)
    content = download.value.path().read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def forgive(errors, text):
    """Takes the expected lines out of the console's errors."""
    errors[:] = [error for error in errors if text not in error]
