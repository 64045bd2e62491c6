"""The page follows what happens to the files and the server, and keeps the user's place."""

import signal

from playwright.sync_api import expect

from tests.pages import IN_FLAGGED, NAMES, delay, is_open, marks, press, saved, says, shows
from tests.reviews import CLEAN, MARKUP, contents, reviewing, write_rows

PIXEL = """image => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(image, 0, 0);
  return [...context.getImageData(0, 0, 1, 1).data];
}"""


def test_files_that_are_deleted_replaced_and_restored(scanned, tab):
    before = contents(scanned.images)
    (scanned.images / "dog/dark.png").unlink()
    with reviewing(scanned.images, scanned.table) as server:
        page, overview = tab(server, IN_FLAGGED), tab(server)
        cards = page.locator("#grid-content .card")
        expect(cards.nth(0)).to_contain_text("the file is empty")
        expect(cards.nth(5)).to_contain_text("missing")
        pixels = [cards.nth(at).locator("img").evaluate(PIXEL) for at in (1, 2)]

        (scanned.images / MARKUP).write_bytes(before["cat/wrong.png"])
        for name in ("cat/wrong.png", CLEAN[-1]):  # No page shows the second.
            (scanned.images / name).unlink()
        expect(cards.nth(1)).to_contain_text("Changed since the scan")
        expect(cards.nth(2)).to_contain_text("missing")
        expect(overview.locator(".warning a")).to_have_text(["3 files", "1 file"])
        assert cards.nth(1).locator("img").evaluate(PIXEL) == pixels[1] != pixels[0]
        cards.nth(1).click()
        expect(page.locator("#facts .warning")).to_contain_text("has changed since the scan")

        for name, content in before.items():
            (scanned.images / name).write_bytes(content)
        expect(page.locator("#facts .warning")).to_have_count(0)
        expect(page.locator("#grid-content img")).to_have_count(6)
        expect(overview.locator(".warning")).to_have_count(0)
        expect(overview.locator("#overview")).to_contain_text("writes 20 images")


def test_a_new_scan_is_offered_and_an_old_tab_decides_nothing_in_it(scanned, server, tab):
    page, old = tab(server, IN_FLAGGED), tab(server, IN_FLAGGED)
    press(page, "x")
    saved(page, scanned)
    scanned.table.write_text("half a table")
    page.get_by_role("button", name="Open the new scan").click()
    expect(page.locator("#rescanned")).to_contain_text("path")
    write_rows(scanned.table, scanned.rows[:1:-1] + scanned.rows[:1])
    page.get_by_role("button", name="Open the new scan").click()
    shows(page, [NAMES[0], *NAMES[2:]])
    expect(page.locator("#grid-content .badge")).to_have_text(["✕ Rejected"])
    expect(page.locator("#banners")).to_be_hidden()
    press(old, "k")
    expect(old.locator("#alarm")).to_contain_text("Reload this page")
    assert saved(old, scanned) == {NAMES[0]: "reject"}


def test_a_decisions_file_that_is_moved(scanned, server, tab, tmp_path):
    page = tab(server, IN_FLAGGED)
    press(page, "x", "k")
    made = saved(page, scanned)
    scanned.decisions.rename(tmp_path / "elsewhere.csv")
    expect(page.locator("#overwritten")).to_contain_text("was moved or deleted, with 2 decisions")
    (tmp_path / "elsewhere.csv").rename(scanned.decisions)
    expect(page.locator("#overwritten")).to_be_hidden()

    scanned.decisions.unlink()
    expect(page.locator("#overwritten")).to_be_visible()
    press(page, "x")
    page.get_by_role("button", name="Restore them").click()
    expect(page.locator("#overwritten")).to_be_hidden()
    assert saved(page, scanned) == made | {NAMES[2]: "reject"}


def test_no_counts_are_shown_while_they_are_unknown(scanned, server, tab):
    page = tab(server)
    counts = page.locator("#progress, .tiles").locator("visible=true")
    scanned.decisions.write_text("path,decision\ndog/dark.png,maybe\n")
    expect(page.locator("#alarm")).to_contain_text("'maybe' is no decision")
    expect(counts).to_have_count(0)
    scanned.decisions.write_text("path,decision\ndog/dark.png,keep\n")
    expect(page.locator("#alarm")).to_be_hidden()
    expect(counts).to_contain_text(["1 of 7 flagged decided", "1kept"])
    server.send_signal(signal.SIGINT)
    expect(page.locator("#alarm")).to_contain_text("The server is gone")
    expect(counts).to_have_count(0)


def test_the_place_survives_a_view_a_reload_and_back(server, tab):
    page = tab(server, "#images", size=(700, 600))
    press(page, "End", "ArrowLeft", "Shift+ArrowLeft")

    def is_in_place():
        marks(page, CLEAN[-3])
        expect(page.locator(".cursor")).to_be_in_viewport(ratio=0.5)
        expect(page.locator("[aria-selected=true] .name")).to_have_text(CLEAN[-3:-1])

    is_in_place()
    press(page, "o")
    expect(page.locator(".tiles")).to_be_visible()
    page.reload()
    page.get_by_role("link", name="Images", exact=True).click()
    is_in_place()
    page.reload()
    is_in_place()
    press(page, "t")
    expect(page.locator("#histogram")).to_be_visible()
    release = delay(page, "api/rows*")
    page.go_back()
    expect(page.locator("#grid")).to_be_visible()
    page.keyboard.press("Enter")
    says(page, "not listed yet")
    release()
    is_in_place()

    press(page, "Enter")
    is_open(page, CLEAN[-3])
    page.reload()
    is_open(page, CLEAN[-3])
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    is_in_place()


def test_undo_in_a_duplicated_tab(scanned, server, tab):
    page = tab(server, IN_FLAGGED)
    press(page, "x", "x", "x")
    saved(page, scanned)
    # The page stores its place a moment after each move, or at once on this event.
    page.evaluate("dispatchEvent(new Event('pagehide'))")
    with page.expect_popup() as opened:
        page.evaluate("void open(location.href)")  # This copies the tab's storage too.
    twin = opened.value
    marks(twin, NAMES[3])
    for each, left in ((twin, 2), (page, 1), (twin, 0)):
        press(each, "z")
        says(each, f"Undone: Rejected {NAMES[left]}")
        assert saved(each, scanned) == dict.fromkeys(NAMES[:left], "reject")
