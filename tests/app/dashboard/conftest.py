import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import require_program

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a page. Exceptions, CSP violations and external requests fail the test."""
    errors, pages = [], []

    def open_page(url, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(90_000)
        allowed_prefixes = (url.partition("#")[0], "data:", "blob:")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.on(
            "request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url)
        )
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors
