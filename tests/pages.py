"""Driving the review page in a browser."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.reviews import FLAGGED, read_decided

NAMES = [name for name, *_ in FLAGGED]
IN_FLAGGED = "#images?finding=flagged"
expect.set_options(timeout=30_000)


def program(*names):
    """Return the path of the first of these programs. Without one, only CI does not skip."""
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return path


def is_listed(page):
    """Wait for the list that is loading. Until it comes, the grid shows the cards of the last."""
    expect(page.locator("#grid[aria-busy=true]")).to_be_hidden()


def press(page, *keys):
    """Press keys once the page takes them."""
    is_listed(page)
    for key in keys:
        page.keyboard.press(key)


def boxes(page, selector):
    """Find and measure elements in one step, since any answer redraws the viewer."""
    script = """selector => {
      const all = [...document.querySelectorAll(selector)].map(x => x.getBoundingClientRect());
      return all.length && all.every(box => box.width) && all.map(box => box.toJSON());
    }"""
    return page.wait_for_function(script, arg=selector).json_value()


def saved(page, scanned):
    """Return the decisions on disk, once the page has no more to save."""
    expect(page.locator("body")).not_to_have_class(re.compile("saving"))
    return {
        path.removeprefix("./"): f"{decision} {label}".strip()
        for path, decision, label in read_decided(scanned.decisions)
    }


def shows(page, names):
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#grid-content .name")).to_have_text(names)


def marks(page, name):
    is_listed(page)
    expect(page.locator("#grid-content .cursor .name")).to_have_text(name)


def is_open(page, name):
    """Wait until the viewer shows this image, with all its pixels."""
    expect(page.locator("#viewer[open] #facts h2")).to_have_text(name)
    expect(page.locator("#stage .loading")).to_have_count(0)


def says(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def delay(page, path):
    """Hold back the requests for this path. The returned function lets them through."""
    held = []
    page.route(f"**/{path}", lambda route: held.append(route))

    def release():
        while not held:
            page.wait_for_timeout(10)
        page.route(f"**/{path}", lambda route: route.continue_())
        for route in held:
            route.continue_()

    return release
