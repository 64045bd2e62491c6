"""Narrow windows, and fingers."""

import re

import pytest
from playwright.sync_api import expect

from tests.pages import IN_FLAGGED, NAMES, boxes, is_open, press, saved, says, shows
from tests.reviews import reviewing, write_rows

PHONE = {"size": (390, 844), "has_touch": True, "is_mobile": True}
# This lists the controls and counts that are cut off, or that something else lies over.
ILLEGIBLE = """() => {
  const root = document.querySelector("#viewer[open]") ?? document;
  const all = [...root.querySelectorAll("a, button, select, input, td, b, #progress, #toast")];
  const isIllegible = (element) => {
    element.scrollIntoView({ block: "center", inline: "nearest" });
    const { left, right, top, height, width } = element.getClientRects()[0];
    const onTop = [left + 3, right - 3].map((x) => document.elementFromPoint(x, top + height / 2));
    const isCovered = !onTop.every((each) => element.contains(each));
    const sideways = [...document.querySelectorAll("*")].some((each) => each.scrollLeft);
    return width > 6 && (isCovered || sideways || element.scrollWidth > Math.ceil(width) + 1);
  };
  const unread = ".card, #slider, #toast:empty";  // The toast empties itself after some seconds.
  const shown = all.filter((x) => x.checkVisibility() && !x.closest(unread));
  return shown.filter(isIllegible).map((element) => element.outerHTML);
}"""


@pytest.mark.parametrize("width", [390, 800])
def test_every_view_is_legible(scanned, tab, width):
    many = {
        "flagged": True,
        "findings": "off_topic",
        "score": 1.1,
        "label": "a long name of a class",
    }
    write_rows(scanned.table, scanned.rows + [{"path": f"gone/{x}"} | many for x in range(1300)])
    with reviewing(scanned.images, scanned.table) as server:
        page = tab(server, IN_FLAGGED, size=(width, 844))
        press(page, "ArrowRight", "x")
        says(page, "Rejected")
        if width == 390:
            page.get_by_role("button", name="Filters (1)").click()
        assert page.evaluate(ILLEGIBLE) == []
        press(page, "Enter")
        is_open(page, NAMES[2])
        assert boxes(page, "#stage img")[0]["width"] > 0.6 * width
        assert page.evaluate(ILLEGIBLE) == []
        for key, last in (("o", "#by-class"), ("t", "#above .card")):
            press(page, "Escape", key)
            expect(page.locator(last).first).to_be_visible()
            assert page.evaluate(ILLEGIBLE) == []
        expect(page.locator("#progress")).to_be_in_viewport(ratio=1)


def test_a_tap_on_a_card_never_decides(scanned, server, tab):
    page = tab(server, IN_FLAGGED, **PHONE)
    shows(page, NAMES)
    frame = boxes(page, "#position-1 .frame")[0]
    for x in (frame["right"] - 20, frame["right"] - 56):  # A mouse has its two buttons here.
        page.touchscreen.tap(x, frame["bottom"] - 20)
        is_open(page, NAMES[1])
        page.go_back()
        expect(page.locator("#viewer")).to_be_hidden()
        page.wait_for_timeout(500)  # Two taps in a shorter time are a double one.
    assert saved(page, scanned) == {}

    for at in (2, 4):
        page.locator(f"#position-{at}").get_by_title("Select").tap()
    reject = boxes(page, "#actions [data-do=reject]")[0]
    for _ in range(2):
        page.touchscreen.tap(reject["x"] + 20, reject["y"] + 20)
    assert saved(page, scanned) == {NAMES[2]: "reject", NAMES[4]: "reject"}


def test_a_swipe_over_the_histogram_scrolls_and_only_the_handle_drags(server, tab):
    page = tab(server, "#scores?score=damaged&threshold=1", **PHONE)
    session = page.context.new_cdp_session(page)

    def swipe(x, y, right, down):
        for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
            point = {"x": x + right * step / 5, "y": y + down * step / 5}
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    chart, handle = boxes(page, "#histogram")[0], boxes(page, "#handle")[0]
    swipe(handle["x"] + 20, handle["y"] + 14, chart["width"] / 3, 0)  # The scores run to 3.
    expect(page.locator("#above h3")).to_contain_text(re.compile(r"above (1\.99|2|2\.01)$"))
    dragged = page.locator("#threshold").input_value()
    swipe(chart["x"] + 40, chart["bottom"] - 20, 20, -100)
    page.wait_for_function("() => document.querySelector('#scores').scrollTop > 0")
    expect(page.locator("#threshold")).to_have_value(dragged)
