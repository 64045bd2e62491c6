"""Reading a report as its recipient would, with a parser that knows nothing of its templates."""

import base64
import io
import os
import shutil
from contextlib import contextmanager
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

import pytest
from PIL import Image

# The first is much the quickest, since it builds no toolbar for each window.
CHROMIUM_NAMES = "chromium-headless-shell", "chromium", "chromium-browser"
CHROMIUM = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
needs_chromium = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="chromium is not on PATH"
)


class Page(HTMLParser):
    """A page as a tree of elements."""

    def __init__(self, html):
        super().__init__()
        self.root = Element("page")
        self._open = [self.root]
        self.feed(html)
        self.text = text(self.root)

    def handle_starttag(self, tag, attributes):
        element = SubElement(self._open[-1], tag, dict(attributes))
        if tag not in ("meta", "img"):
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        SubElement(self._open[-1], "text").text = data

    def texts(self, path):
        return [text(element) for element in self.root.findall(path)]

    def section(self, title):
        (found,) = (x for x in self.root.iter("section") if text(x.find("h2")).startswith(title))
        return found

    def rows(self, heading):
        """Return the other cells by the first, of the table whose first column has this heading."""
        (table,) = (x for x in self.root.iter("table") if x.findtext("tr/th/text") == heading)
        rows = [[text(cell) for cell in row.findall("td")] for row in table.findall("tr")[1:]]
        return {first: others for first, *others in rows}


def text(element):
    return " ".join("".join(element.itertext()).split())


def cards(element):
    """Return each card below an element by its image's name."""
    return {text(figure.find("figcaption/b")): figure for figure in element.iter("figure")}


def files(element):
    return [base64.b64decode(img.get("src").partition(",")[2]) for img in element.iter("img")]


def images(element):
    return [Image.open(io.BytesIO(file)) for file in files(element)]


@contextmanager
def in_a_browser(path, width):
    """Yield the page at this width, once it has loaded whole, offline and without an error."""
    from playwright.sync_api import sync_playwright

    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert not errors
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        yield page
        browser.close()
