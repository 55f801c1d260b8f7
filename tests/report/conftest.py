"""A real browser, for the tests of the pages."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright runs an event loop meanwhile, so it does not outlive the module."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH")
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--enable-unsafe-swiftshader",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def new_page(browser):
    """A function that opens a tab with Playwright's options. Errors and requests fail the test."""
    pages, faults = [], []

    def open_tab(**options):
        page = browser.new_page(**{"viewport": {"width": 1000, "height": 600}} | options)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda request: request.is_navigation_request() or faults.append(request.url)
        )
        pages.append(page)
        return page

    yield open_tab
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    """A tab of 1000 by 600 pixels."""
    return new_page()


@pytest.fixture
def show_map(new_page, tmp_path):
    """A function that opens a map's ``Page`` in a new tab, and returns the tab once it is drawn."""

    def show(document, **options):
        document.save(tmp_path / "map.html")
        page = new_page(**options)
        page.goto((tmp_path / "map.html").as_uri())
        expect(page.locator("canvas[data-drawn]")).to_be_visible()
        return page

    return show
