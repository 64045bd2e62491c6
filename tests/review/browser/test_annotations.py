"""Boxes, masks and captions in the page."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from rkm.io.layouts.base import MISSING
from tests import annotated
from tests.pages import is_open, press
from tests.reviews import reviewing


def review_of(root):
    table = root.with_name("scan.csv")
    annotated.scan(root).write_table(table)
    return reviewing(root, table)


@pytest.mark.parametrize(
    ("layout", "name"), [(annotated.yolo, "/13."), (annotated.masks, "val/1.")]
)
def test_the_drawing_lies_on_its_object_and_can_be_hidden(layout, name, tab, tmp_path):
    layout(tmp_path / "set")

    def screenshot(selector):
        page.locator(selector).screenshot(path=tmp_path / "shot.png")
        return np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"))

    with review_of(tmp_path / "set") as server:
        page = tab(server, f"#images?name={name}")
        expect(page.locator("#grid-content img.drawing")).to_be_visible()
        press(page, "Enter", "f")  # At full size, a pixel of the screen is one of the image.
        expect(page.locator("#stage img.drawing")).to_have_js_property("width", annotated.WIDTH)
        drawn = screenshot("#stage img:not(.drawing)")
        press(page, "d")
        rows, columns = np.nonzero((drawn != screenshot("#stage img:not(.drawing)")).any(axis=2))
        left, top, width, height = annotated.box(13)
        edges = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(edges, [left, top, left + width, top + height], atol=2)
        press(page, "Escape")
        expect(page.locator("#grid-content img.drawing")).to_be_hidden()
        page.locator("#tools").get_by_role("button", name="Annotations").click()
        expect(page.locator("#grid-content img.drawing")).to_be_visible()


def test_captions_and_the_reasons_of_bad_annotations(tab, tmp_path):
    annotated.captions(tmp_path / "set")
    (tmp_path / "set/cat/4.txt").write_text("a <b>cat")
    for name in ("dog/3.txt", "dog/5.txt"):
        (tmp_path / "set" / name).unlink()
    with review_of(tmp_path / "set") as server:
        page = tab(server)
        expect(page.locator("#by-finding")).to_contain_text("Bad annotation")
        press(page, "i")
        reasons = page.get_by_label("Reason", exact=True).locator("option")
        expect(reasons).to_have_text(["Any reason", f"{MISSING} (2)"])
        page.goto(f"{server.address}#images?name=/4.")
        expect(page.locator("#grid-content .card")).to_contain_text(["a <b>cat"])
        press(page, "Enter")
        is_open(page, "cat/4.png")
        expect(page.locator("#facts blockquote")).to_have_text("a <b>cat")
