from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pages import program
from tests.reports import CHROMIUM_NAMES
from tests.reviews import reviewing


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    return playwright.chromium.launch(executable_path=program(*CHROMIUM_NAMES))


@pytest.fixture
def server(scanned):
    with reviewing(scanned.images, scanned.table) as process:
        yield process


@pytest.fixture
def tab(browser):
    """Open the page. It must not fail, ask for anything elsewhere, or run a name as script.

    Unless it is told to use `features`, every image has the same similar ones, so that the server
    need not load torch.
    """
    faults = []

    def tab(server, view="", size=(1280, 650), features=False, **options):
        viewport = dict(zip(("width", "height"), size, strict=True))
        context = contexts.enter_context(browser.new_context(viewport=viewport, **options))
        if not features:
            context.route("**/api/similar/*", lambda route: route.fulfill(json={"rows": [8, 7]}))
        page, own = context.new_page(), (server.address, "blob:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(server.address + view)
        expect(page.locator("#loading")).to_be_hidden()
        return page

    with ExitStack() as contexts:
        yield tab
    assert not faults
