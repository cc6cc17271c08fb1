import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from rillet import Client
from tests.dashboard.browsing import DESKTOP, PHONE

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@contextmanager
def watched_page(browser, viewport):
    """Fails on a script error, a breach of the content policy or an outside request."""
    faults = []
    with browser.new_context(viewport=viewport) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
    assert not faults


@pytest.fixture
def page(browser):
    with watched_page(browser, DESKTOP) as page:
        yield page


@pytest.fixture(scope="module")
def shared_page(browser):
    """Saves loading the chart library for each test."""
    with watched_page(browser, DESKTOP) as page:
        yield page


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def screen(request, shared_page):
    """A page that must end with nothing past its edge, and no value that failed to print."""
    shared_page.set_viewport_size(request.param)
    yield shared_page
    width = shared_page.evaluate("document.documentElement.scrollWidth")
    text = shared_page.locator("body").inner_text()
    shared_page.evaluate("location.hash = ''")
    assert width == request.param["width"]
    assert not re.search(r"undefined|NaN|\[object", text)


@pytest.fixture
def client(service):
    """Deletes the models that a test made."""
    with Client(service.url) as client:
        before = {model["name"] for model in client.models()}
        yield client
        for name in {model["name"] for model in client.models()} - before:
            client.delete(name)
