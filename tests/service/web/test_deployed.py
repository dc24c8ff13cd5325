"""The page as an operator offers it: under a path prefix, with a key. CI runs this on both forms of the service."""

from playwright.sync_api import expect

from tests.service.web.using import enter, fit, forgive, press, saved_csv, tab, traces, unfold


def test_under_a_prefix_with_a_key(page, deployment, errors):
    key, requested = "a-key-that-only-this-test-knows", []
    page.on("request", lambda request: requested.append(request.url.removeprefix("blob:")))
    with deployment(api_keys=key, root_path="/lds") as server:
        page.goto(f"{server.url}/lds")
        page.get_by_role("textbox", name="API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That key was not accepted.")).to_be_visible()
        page.get_by_role("textbox", name="API key").fill(key)
        page.keyboard.press("Enter")
        press(page, "Load the example")
        fit(page, "lds")
        tab(page, "Accuracy")
        assert traces(page, "Prediction against data")[-1]["y"][:2] == [30.189, 30.656]
        enter(backtest := unfold(page, "Backtest"), origins="2")
        press(backtest, "Run")
        expect(backtest).to_contain_text("over 2 origins")
        tab(page, "Download")
        assert len(saved_csv(page, "Filled series as CSV")) == 960
        command = page.locator("pre").text_content()
        assert "$LDSFIT_API_KEY" in command and f"{server.url}/lds/v1/fits" in command
        assert key not in page.content() + page.url
    assert [url for url in requested if not url.startswith((f"{server.url}/lds", "data:"))] == []
    forgive(errors, "401")
