"""The page's tests run in headless Chromium, against the tiny models or a mocked answer."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), ""
)
expect.set_options(timeout=60_000)


# Playwright's event loop must not outlive a module, because other tests start their own.
@pytest.fixture(scope="module")
def browser():
    if not (BROWSER or os.environ.get("NEED_BROWSER")):
        pytest.skip("the page's tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def blank(browser):
    """A page that fails the test on a script's error, a dialog, or a request to elsewhere."""
    page, faults = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda r: "://127.0.0.1:" in r.url or faults.append(r.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page(blank, address):
    blank.goto(f"{address}#tiny-seq2seq")  # which sends nothing until it is asked to
    return blank
