import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser(require):
    chromium = shutil.which("chromium")
    require(chromium, "chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture
def open_report(browser):
    """Every page that a test opens must run with no error, and ask for nothing outside itself."""
    page, problems, requests, opened = browser.new_page(offline=True), [], [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("data:") or requests.append(request.url))

    def open_report(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        page.wait_for_selector("body.ready")
        return page

    yield open_report
    page.close()
    assert problems == []
    assert requests == opened
