"""The flows of a review, in a real browser."""

from playwright.sync_api import expect

from tests.pages import NAMES, boxes, delay, is_open, press, saved, shows
from tests.reviews import CLEAN, HEADER, MARKUP, read_decided, reviewing, write_rows


def test_the_overview_leads_to_filters(server, tab):
    page = tab(server)
    expect(page.locator("#overview h2")).to_have_text("7 flagged images to decide on")
    damaged = page.locator("#by-finding tr", has_text="Damaged").locator("td")
    assert damaged.all_inner_texts()[2:] == ["2", "2", "0", "0"]
    cats = page.locator("#by-class tr", has_text="cat").locator("td")
    assert cats.all_inner_texts() == ["cat", "13", "3", "3", "0"]
    page.get_by_role("link", name="Damaged").click()
    shows(page, [MARKUP, "dog/dark.png"])
    expect(page.locator("#grid-content .reason").first).to_have_text("<b>blurred</b>")
    page.get_by_label("Finding").select_option("Flagged (7)")
    shows(page, NAMES)
    page.locator("#filters").get_by_label("Class").select_option("cat")
    shows(page, NAMES[1:4])
    page.get_by_label("Name").fill("WRONG")
    shows(page, ["cat/wrong.png"])
    page.reload()
    shows(page, ["cat/wrong.png"])
    page.get_by_label("Decision").select_option("Rejected")
    expect(page.locator("#empty h2")).to_have_text("No image matches")
    page.get_by_role("link", name="Show all images").click()
    expect(page.locator("#count")).to_have_text("27 images, worst first")


def test_finding_by_reason_sorting_and_enlarging(scanned, tab):
    for at, row in enumerate(scanned.rows[1:]):
        row["quality"] = 90 - at
    scanned.rows[5]["reason"] = "low quality, likely from blur; near copy of cat/03.png"
    write_rows(scanned.table, scanned.rows, [*HEADER, "quality"])
    with reviewing(scanned.images, scanned.table) as server:
        page = tab(server, "#images")
        press(page, "/", *"blur", "Enter")
        shows(page, [MARKUP, "dog/dark.png"])
        page.get_by_label("Order").select_option("Lowest quality first")
        shows(page, ["dog/dark.png", MARKUP])
        expect(page.locator("#grid-content .score")).to_have_text(["86", "90"])
        page.get_by_label("Reason", exact=True).select_option("near copy (1)")
        shows(page, ["dog/dark.png"])
        small = boxes(page, "#grid-content .card")[0]
        page.get_by_label("Larger thumbnails").dblclick()
        assert boxes(page, "#grid-content .card")[0]["width"] > 2 * small["width"]
        page.goto(f"{server.address}#images?finding=flagged&sort=defect")
        expect(page.locator("#grid-content .name").first).to_have_text("dog/scratched.png")


def test_by_keyboard_alone(scanned, server, tab):
    page = tab(server)
    press(page, "i")
    shows(page, NAMES)
    press(page, "x", "k", "s", "l")
    page.keyboard.type("=kitten")
    press(page, "Enter")
    expect(page.locator("#grid-content .badge")).to_have_text(
        ["✕ Rejected", "✓ Kept", "✓ Now dog", "✓ Now =kitten"]
    )
    made = dict(zip(NAMES, ["reject", "keep", "keep dog", "keep ./=kitten"], strict=False))
    assert saved(page, scanned) == made
    press(page, "Shift+ArrowRight", "x")
    both = made | dict.fromkeys(NAMES[4:6], "reject")
    assert saved(page, scanned) == both
    page.reload()
    shows(page, NAMES)
    press(page, "z")
    assert saved(page, scanned) == made
    press(page, "Shift+Z")
    assert saved(page, scanned) == both
    press(page, "Home", "u")
    assert saved(page, scanned).keys() == set(NAMES[1:6])
    press(page, "Control+a", "x")
    expect(page.locator("#progress")).to_have_text("7 of 7 flagged decided")
    assert saved(page, scanned) == dict.fromkeys(NAMES, "reject")


def test_by_mouse_alone(scanned, server, tab):
    page = tab(server, "#images?finding=flagged&decision=undecided")
    cards, actions = page.locator("#grid-content .card"), page.locator("#actions")
    cards.nth(0).hover()
    cards.nth(0).get_by_title("Reject").click()
    cards.nth(1).hover()
    cards.nth(1).get_by_title("Select").click()
    cards.nth(3).click(modifiers=["Shift"])
    actions.get_by_role("button", name="Relabel").click()
    page.locator("#choices").get_by_role("button", name="dog").click()
    expect(page.locator("#grid-content .badge")).to_have_count(4)
    made = {NAMES[0]: "reject"} | dict.fromkeys(NAMES[1:4], "keep dog")
    assert saved(page, scanned) == made
    actions.get_by_role("button", name="Select all").click()
    expect(page.locator("#target")).to_have_text("3 selected")  # not those just decided
    actions.get_by_role("button", name="Keep").click()
    assert saved(page, scanned) == made | dict.fromkeys(NAMES[4:], "keep")
    page.locator("header").get_by_role("button", name="Undo").click()
    assert saved(page, scanned) == made


def test_one_image_with_its_suggestion_copies_and_heat_map(scanned, server, tab):
    page = tab(server, "#images?finding=flagged")
    page.locator("#grid-content .card").nth(2).click()
    expect(page.locator("#reason")).to_have_text("looks wrong_label")
    expect(page.locator(".suggestion")).to_contain_text("Labelled cat. Suggested: dog")
    expect(page.locator("#facts .scores")).to_contain_text("Wrong label2.50")
    press(page, "f")
    assert boxes(page, "#stage img")[0]["width"] == 40
    press(page, "f")
    expect(page.locator("#similar .class")).to_have_text(["dog", "cat"])
    page.locator("#similar .card").first.click()
    expect(page.locator("#facts h2")).to_have_text(CLEAN[1])
    press(page, "ArrowLeft")
    page.get_by_role("button", name="Take it").click()
    expect(page.locator(".copy .name")).to_have_text(["cat/00.png", "cat/copy.png"])
    left, right = boxes(page, ".copy")
    assert left["y"] == right["y"]
    is_open(page, "cat/copy.png")
    press(page, "2")
    expect(page.locator(".copy .badge")).to_have_text(["✕ Rejected", "✓ Kept"])
    press(page, "ArrowRight")
    expect(page.locator(".heat img")).to_have_js_property("naturalWidth", 20)
    is_open(page, "dog/scratched.png")
    press(page, "h", "x", "Escape")
    expect(page.locator(".cursor .name")).to_have_text("dog/dark.png")
    assert saved(page, scanned) == {
        "cat/wrong.png": "keep dog",
        "cat/00.png": "reject",
        "cat/copy.png": "keep",
        "dog/scratched.png": "reject",
    }


def test_the_threshold_is_dragged(scanned, server, tab):
    page = tab(server, "#scores")
    page.get_by_label("Score", exact=True).select_option("Damaged score")
    expect(page.locator("#above .name")).to_have_text(["dog/dark.png", MARKUP])
    box, line = (page.locator(name).bounding_box() for name in ("#histogram", "#marker"))
    page.mouse.move(line["x"], box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.84 / 3, box["y"] + 30, steps=5)  # scores run to 3
    page.mouse.up()
    expect(page.locator("#above .name")).to_have_text([*CLEAN[1::-1], "dog/dark.png", MARKUP])
    expect(page.locator("#below .name").first).to_have_text(CLEAN[2])
    page.get_by_role("button", name="Reject 4 undecided").click()
    expect(page.locator("#above .badge")).to_have_count(4)
    assert saved(page, scanned) == dict.fromkeys([*CLEAN[:2], "dog/dark.png", MARKUP], "reject")
    press(page, "z")
    expect(page.locator("#above .badge")).to_have_count(0)
    page.locator("#threshold").fill("2")
    page.get_by_role("button", name="Keep 1 flagged").click()
    expect(page.locator("#below .badge")).to_have_text(["✓ Kept"])
    assert saved(page, scanned) == {"dog/dark.png": "keep"}
    page.locator("#above").get_by_role("link", name="Show all").click()
    shows(page, [MARKUP])


def test_a_second_tab_and_a_spreadsheet(scanned, server, tab):
    first, second = (tab(server, "#images?finding=flagged") for _ in range(2))
    press(first, "x")
    press(second, "ArrowRight", "k")
    for page in (first, second):
        expect(page.locator("#grid-content .badge")).to_have_text(["✕ Rejected", "✓ Kept"])
    scanned.decisions.write_text("path;decision\ndog/dark.png;maybe\n")
    press(first, "k")
    expect(first.locator("#alarm")).to_contain_text("'maybe' is no decision")
    expect(first.locator("#unsaved")).to_contain_text(f"Not saved: keep {MARKUP}.")
    assert "maybe" in scanned.decisions.read_text()
    scanned.decisions.write_text("path;decision;label\ndog/dark.png;Keep;<i>wolf\n", "utf-16")
    expect(second.locator("#grid-content .badge")).to_have_text(["✓ Now <i>wolf"])


def test_nothing_shows_as_decided_until_it_is_saved(scanned, server, tab):
    page = tab(server, "#images?finding=flagged")
    shows(page, NAMES)
    release = delay(page, "api/decide")
    with page.expect_request("**/api/decide"):
        press(page, "x")
    with page.expect_response("**/api/totals"):
        pass
    assert page.locator("#grid-content .badge").count() == 0
    release()
    expect(page.locator("#grid-content .badge")).to_have_count(1)
    server.kill()
    assert read_decided(scanned.decisions) == [(NAMES[0], "reject", "")]
    expect(page.locator("#alarm")).to_contain_text("The server is gone")
    press(page, "k")
    expect(page.locator("#unsaved")).to_contain_text(f"Not saved: keep {MARKUP}")
    assert page.locator("#grid-content .badge").count() == 1
    press(page, "Enter")
    expect(page.locator("#viewer #alarm")).to_be_visible()


def test_a_grid_taller_than_a_browser_allows(scanned, tab):
    gone = [{"path": f"gone/{row}", "score": -row, "flagged": False} for row in range(60_000)]
    write_rows(scanned.table, scanned.rows + gone)
    with reviewing(scanned.images, scanned.table) as server:
        page = tab(server, "#images")
        page.set_viewport_size({"width": 370, "height": 650})  # one column
        page.locator("#grid").evaluate("grid => grid.scrollTo(0, 1e9)")
        expect(page.get_by_text("59999", exact=True)).to_be_in_viewport(ratio=1)
        press(page, "End", "PageUp", "ArrowUp")
        expect(page.locator(".cursor")).to_be_in_viewport(ratio=0.99)
        assert page.locator("#grid-content .card").count() < 20
        assert page.evaluate("document.documentElement.scrollWidth") == 370


def test_a_group_of_copies_always_shows_which_one_stays(scanned, server, tab):
    page = tab(server, "#images?group=7")
    shows(page, ["cat/copy.png", "cat/00.png"])
    badges = page.locator("#grid-content .badge")
    press(page, "End", "x")
    expect(badges).to_have_text(["Stays for its group", "✕ Rejected"])
    expect(page.locator("#toast")).to_contain_text("Its copy cat/copy.png takes its place")
    press(page, "End", "k", "Home", "k")
    expect(badges).to_have_text(["✓ Kept", "A copy stays instead"])
    assert saved(page, scanned) == {"cat/copy.png": "keep"}
    press(page, "b")
    assert saved(page, scanned) == {"cat/copy.png": "keep", "cat/00.png": "keep"}
    press(page, "End")
    page.locator("#actions").get_by_role("button", name="Reject with copies").click()
    expect(badges).to_have_text(["✕ Rejected", "✕ Rejected"])
    press(page, "Control+a", "k")
    expect(badges).to_have_text(["✕ Rejected", "✓ Kept"])
    assert saved(page, scanned) == {"cat/copy.png": "reject", "cat/00.png": "keep"}


def test_overwritten_decisions_and_rows_that_match_nothing_are_shown(scanned, server, tab):
    page = tab(server, "#images?finding=flagged")
    shows(page, NAMES)
    press(page, "x")
    saved(page, scanned)
    older = scanned.decisions.read_bytes()
    press(page, "k", "x")
    made = saved(page, scanned)
    scanned.decisions.write_bytes(older + b"<b>gone.png,reject,,\r\n")
    expect(page.locator("#overwritten")).to_contain_text("saved over 2 decisions")
    page.get_by_role("button", name="Restore them").click()
    expect(page.locator("#overwritten")).to_be_hidden()
    assert saved(page, scanned) == made | {"<b>gone.png": "reject"}
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#unmatched td")).to_have_text(["<b>gone.png", "reject", "3"])
