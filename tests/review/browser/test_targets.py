"""A key or a button decides the image that the user means, and no other."""

import resource
import shutil

import pytest
from playwright.sync_api import expect

from tests.pages import IN_FLAGGED, NAMES, boxes, delay, is_open, marks, press, saved, says, shows
from tests.reviews import CLEAN, MARKUP, add_copies, reviewing

REACTION_MS = 300  # A key this soon after the mark has jumped is not taken.


@pytest.fixture
def page(server, tab):
    page = tab(server, IN_FLAGGED)
    shows(page, NAMES)
    return page


def card(page, name):
    return page.locator("#grid-content .card", has=page.locator(".name", has_text=name))


def test_undo_returns_to_its_image_and_names_it(scanned, page):
    release = delay(page, "api/undo")
    press(page, "ArrowRight", "x", "z", "k")  # The last key comes before the undo is answered.
    release()
    says(page, f"Kept {MARKUP}")
    assert saved(page, scanned) == {MARKUP: "keep"}

    press(page, "o", "z")
    says(page, f"Undone: Kept {MARKUP}")
    marks(page, MARKUP)
    press(page, "Enter", "x")
    is_open(page, NAMES[2])
    press(page, "z")
    is_open(page, MARKUP)
    press(page, "Escape", "End", "Shift+ArrowLeft", "x", "z", "k")
    says(page, "Kept 2 images")
    assert saved(page, scanned) == dict.fromkeys(NAMES[5:], "keep")


def test_undo_finds_an_image_that_the_filter_has_dropped(scanned, server, tab):
    page = tab(server, f"{IN_FLAGGED}&decision=undecided")
    press(page, "x")
    saved(page, scanned)
    page.reload()
    shows(page, NAMES[1:])
    press(page, "z", "k")
    says(page, f"Kept {NAMES[0]}")
    assert saved(page, scanned) == {NAMES[0]: "keep"}


def test_an_image_out_of_sight_is_not_decided(scanned, server, tab):
    page = tab(server, "#images", size=(700, 500))
    page.locator("#grid").evaluate("grid => grid.scrollTo(0, 900)")
    press(page, "x")
    says(page, "out of sight")
    assert saved(page, scanned) == {}
    expect(page.locator(".cursor")).to_be_in_viewport(ratio=0.9)
    expect(page.locator(".cursor .name")).not_to_be_empty()
    name = page.locator(".cursor .name").text_content()
    page.wait_for_timeout(REACTION_MS)
    press(page, "x")
    assert saved(page, scanned) == {name: "reject"}

    page.mouse.move(270, 180)
    page.mouse.wheel(0, -2000)
    page.wait_for_function("() => document.querySelector('#grid').scrollTop === 0")
    page.wait_for_function("() => document.querySelector('.cursor:hover .name')?.textContent")
    made = {name: "reject", page.locator(".card:hover .name").text_content(): "keep"}
    press(page, "k")
    assert saved(page, scanned) == made

    press(page, "Home", " ", "End", "k")
    says(page, "The selection was out of sight")
    assert saved(page, scanned) == made


def test_a_key_decides_the_card_that_is_pointed_at(scanned, page):
    box = card(page, NAMES[4]).bounding_box()
    page.mouse.move(box["x"] + 60, box["y"] + 40, steps=3)
    marks(page, NAMES[4])
    press(page, "x")
    page.mouse.move(box["x"] + 62, box["y"] + 41)  # A hand trembles.
    press(page, "k")
    assert saved(page, scanned) == {NAMES[4]: "reject", NAMES[5]: "keep"}
    # The cards that the mouse crosses on its way to a button are not meant.
    card(page, NAMES[1]).hover()
    page.locator("#actions").get_by_role("button", name="Keep").click()
    assert saved(page, scanned) == {NAMES[4]: "reject", NAMES[5]: "keep", NAMES[6]: "keep"}


def test_the_next_key_does_not_overwrite_a_decision(scanned, page):
    press(page, "Shift+ArrowRight", "x", "k", "End", "x", "k")
    says(page, NAMES[-1])
    made = dict.fromkeys([*NAMES[:2], NAMES[-1]], "reject") | {NAMES[2]: "keep"}
    assert saved(page, scanned) == made
    expect(page.locator("#end")).to_contain_text("3 flagged images to decide on")
    press(page, "ArrowLeft", "Enter", "k", "x")
    assert saved(page, scanned) == made | {NAMES[-1]: "keep"}
    expect(page.locator("#stage")).to_contain_text("That was the last of this list")


def test_a_selection_does_not_erase_a_decision_unannounced(scanned, page):
    press(page, "a")
    expect(page.locator("#target")).to_have_text("7 selected")
    card(page, NAMES[2]).hover()
    card(page, NAMES[2]).get_by_title("Keep").click()
    press(page, "x")
    assert saved(page, scanned) == dict.fromkeys(NAMES, "reject") | {NAMES[2]: "keep"}
    expect(page.locator("#end")).to_contain_text("Every flagged image is decided")
    expect(page.locator("#end code")).to_contain_text("rkm export")
    press(page, "a", "x")
    says(page, "This replaced 1 earlier decision")


def test_a_double_click_decides_one_image(scanned, page):
    page.locator("#actions").get_by_role("button", name="Reject").dblclick()
    card(page, NAMES[4]).dblclick()
    is_open(page, NAMES[4])
    page.locator("#viewer").get_by_role("button", name="Reject").dblclick(delay=100)
    is_open(page, NAMES[5])
    assert saved(page, scanned) == {NAMES[0]: "reject", NAMES[4]: "reject"}


def test_an_image_that_has_not_appeared_is_not_decided(scanned, page):
    release = delay(page, "original/2")
    press(page, "ArrowRight", "Enter", "x", "x")
    assert saved(page, scanned) == {MARKUP: "reject"}
    release()
    is_open(page, NAMES[2])
    release = delay(page, "api/rows?*")
    press(page, "Escape")
    page.wait_for_function("() => !history.state")
    page.get_by_label("Finding").select_option("Not flagged")
    page.keyboard.press("x")
    says(page, "not listed yet")
    release()
    assert saved(page, scanned) == {MARKUP: "reject"}


def test_a_refused_label_is_corrected_for_the_same_image(scanned, page):
    press(page, "ArrowRight", "l", *"cat?", "Enter")
    expect(page.locator("#relabel-error")).to_contain_text("cannot be a folder's name")
    press(page, "Escape", "l", *"../up", "Enter")
    expect(page.locator("#relabel-error")).to_contain_text("'../up'")
    press(page, *"bird", "Enter")
    expect(page.locator("#relabel")).to_be_hidden()
    assert saved(page, scanned) == {MARKUP: "keep bird"}
    marks(page, NAMES[2])


def test_a_typed_label_means_the_class_that_exists(scanned, page):
    def relabel(*keys):
        press(page, "l")
        expect(page.locator("#choices")).to_contain_text("dog")
        press(page, *keys, "Enter")
        expect(page.locator("#relabel")).to_be_hidden()

    press(page, "ArrowRight")
    relabel(*"do", "ArrowDown")
    relabel(*"Dog ")
    press(page, "ArrowRight")
    relabel(*"wolf")
    relabel(*"WOLF")
    expected = dict.fromkeys(NAMES[1:3], "keep dog") | dict.fromkeys(NAMES[4:6], "keep wolf")
    assert saved(page, scanned) == expected


def test_after_keeping_another_copy_the_keys_are_about_that_one(scanned, page):
    card(page, "cat/copy.png").click()
    is_open(page, "cat/copy.png")
    press(page, "1", "l", *"dog", "Enter")
    is_open(page, NAMES[4])
    assert saved(page, scanned) == {"cat/00.png": "keep dog", "cat/copy.png": "reject"}


def test_a_large_group_is_seen_whole_before_it_is_rejected(scanned, tab):
    copies = [*add_copies(scanned, "cat/00.png", 28), "cat/copy.png"]
    add_copies(scanned, "dog/00.png", 70)
    with reviewing(scanned.images, scanned.table) as server:
        page = tab(server, "#images?name=cat/copy.png")
        press(page, "Enter")
        is_open(page, "cat/copy.png")
        expect(page.locator(".copy")).to_have_count(30)
        expect(page.locator(".current")).to_be_in_viewport(ratio=0.5)
        page.locator("#stage").evaluate("stage => stage.scrollTo(0, 0)")
        press(page, "x")
        says(page, "The marked copy was out of sight")
        press(page, "1")
        says(page, "You had not seen")
        assert saved(page, scanned) == {}
        while not saved(page, scanned):
            press(page, "1")
        assert saved(page, scanned) == dict.fromkeys(copies, "reject") | {"cat/00.png": "keep"}

        page.goto(f"{server.address}#images?name=dog/00.png")
        shows(page, ["dog/00.png"])
        press(page, "Enter")
        is_open(page, "dog/00.png")
        press(page, "1")
        says(page, "too large")
        page.get_by_role("link", name="Show all 71 copies").click()
        expect(page.locator("#count")).to_contain_text("71 images")
        assert len(saved(page, scanned)) == 30


def test_the_threshold_in_the_field_is_the_one_that_is_applied(scanned, server, tab):
    page = tab(server, "#scores?score=damaged")
    field, heading = page.locator("#threshold"), page.locator("#above h3")
    reject = page.locator("#above button.reject")
    field.fill("0,85")
    expect(heading).to_have_text("4 images above 0.85")
    box = boxes(page, "#histogram")[0]
    page.mouse.click(box["x"] + box["width"] * 2 / 3, box["y"] + 60)  # The scores run to 3.
    expect(field).to_have_value("2")
    expect(heading).to_have_text("1 image above 2")
    field.fill("1,2,3")
    expect(reject).to_be_disabled()

    release = delay(page, "api/threshold/*")
    field.fill("0.88")
    expect(reject).to_be_disabled()
    release()
    reject.click()
    says(page, "Rejected 3 images")
    assert saved(page, scanned) == dict.fromkeys([MARKUP, "dog/dark.png", CLEAN[0]], "reject")


def test_a_control_gives_the_keys_back(scanned, page):
    page.get_by_label("Decision").focus()
    press(page, "ArrowDown")  # This menu has an entry that starts with K.
    page.wait_for_url("**decision=undecided")
    shows(page, NAMES)
    press(page, "k")
    assert saved(page, scanned) == {NAMES[0]: "keep"}
    press(page, "x")
    says(page, f"Rejected {MARKUP}")
    page.locator("header").get_by_role("button", name="Undo").click()
    press(page, "Enter")
    is_open(page, MARKUP)
    assert saved(page, scanned) == {NAMES[0]: "keep"}


def test_letters_choose_in_a_menu_without_deciding(scanned, page):
    page.get_by_label("Decision").focus()
    press(page, "k")
    page.wait_for_url("**decision=keep")
    assert saved(page, scanned) == {}


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_writes_that_fail_are_all_named_and_the_mark_returns(scanned, server, page):
    press(page, "k")
    before = saved(page, scanned)
    limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (100, limits[1]))  # as if the disk is full
    release = delay(page, "api/decide")
    press(page, "x", "k", "x")
    release()
    assert saved(page, scanned) == before
    named = f"Not saved: reject {NAMES[1]}; keep {NAMES[2]}; reject {NAMES[3]}."
    expect(page.locator("#unsaved span")).to_have_text(named)
    expect(page.locator("#alarm")).to_contain_text("Cannot write")
    expect(page.locator("#grid-content .badge")).to_have_count(1)
    marks(page, NAMES[1])
    page.wait_for_timeout(REACTION_MS)
    press(page, "k")
    expect(page.locator("#unsaved")).to_contain_text(f"keep {NAMES[1]}.")
    marks(page, NAMES[1])

    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#banners")).to_be_hidden()
    assert saved(page, scanned) == dict.fromkeys(NAMES[:3], "keep") | {NAMES[3]: "reject"}
    marks(page, NAMES[4])


def test_a_folder_of_decisions_that_has_become_a_file(scanned, tab, tmp_path):
    scanned.decisions = tmp_path / "review/decisions.csv"
    scanned.decisions.parent.mkdir()
    with reviewing(scanned.images, scanned.table, "--decisions", scanned.decisions) as server:
        page = tab(server, IN_FLAGGED)
        shows(page, NAMES)
        shutil.rmtree(tmp_path / "review")
        (tmp_path / "review").touch()
        press(page, "x")
        expect(page.locator("#unsaved")).to_contain_text(f"reject {NAMES[0]}")
        marks(page, NAMES[0])
        (tmp_path / "review").unlink()
        page.wait_for_timeout(REACTION_MS)
        press(page, "x")
        expect(page.locator("#banners")).to_be_hidden()
        assert saved(page, scanned) == {NAMES[0]: "reject"}
        marks(page, NAMES[1])
