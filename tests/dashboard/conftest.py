"""One real headless Chromium for all the tests of the page."""

import shutil

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import expect, sync_playwright

    assert shutil.which("chromium"), "install Chromium"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def tab(browser):
    """A request to another host, an error in the console and an alert each fail the test."""
    faults = []

    def check_request(request):
        if not request.url.startswith(("file:", "blob:", "http://localhost:")):
            faults.append(request.url)

    def check_message(message):
        if message.type == "error" and "net::ERR_" not in message.text:  # which a test of a lost server causes
            faults.append(message.text)

    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(60_000)
    page.on("console", check_message)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", check_request)
    yield page
    page.close()
    assert faults == []
