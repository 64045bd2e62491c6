"""The queue and "More like this", on a set whose features are known."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from rkm.review.page.queue import WAITING
from tests.pages import boxes, marks, press, saved, says, shows
from tests.reviews import digest, serving, write_rows

# Each fifth image is a dish, which the scan does not tell from the rest. Each third is grainy.
NAMES = [f"{'dish' if row % 5 == 0 else 'plant'}{row:03}.png" for row in range(150)]
# This serves the review with the features in a file, in place of those of a scan's cache.
SERVER = """
import sys, types
import numpy as np
import rkm
features = sys.modules["rkm.scan.features"] = types.ModuleType("features")
features.cached_features = lambda *_: tuple(np.load(sys.argv[3]).values())
rkm.serve_review(sys.argv[1], sys.argv[2], open_browser=False)
"""


@pytest.fixture
def server(scanned, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for row, name in enumerate(NAMES):
        Image.new("L", (8, 8), row).save(scanned.images / name)
        path = {"path": name, "hash": digest(scanned.images / name)}
        rows.append(path | {"score": 0.9 - row / 1000, "flagged": False})
    write_rows(scanned.table, rows)
    subjects, textures = rng.normal(0, 0.05, (2, len(NAMES), 16))
    subjects[:, 0] += 1
    subjects[::5, 1:9] += 0.5
    textures[::3, :8] += 1
    subjects /= np.linalg.norm(subjects, axis=1, keepdims=True)
    np.savez(tmp_path / "features.npz", subjects.astype("f2"), textures.astype("f2"))
    with serving("-c", SERVER, scanned.images, scanned.table, tmp_path / "features.npz") as process:
        yield process


def test_the_queue_learns_and_moves_nothing(scanned, server, tab):
    page = tab(server, "#queue", size=(1500, 1100), features=True)
    names = page.locator("#grid-content .name")
    shows(page, NAMES[:WAITING])
    places = boxes(page, "#grid-content .card")
    for at in range(20):
        expect(names).to_have_count(at + WAITING)
        expect(names.nth(at)).not_to_be_empty()
        press(page, "x" if "dish" in names.nth(at).text_content() else "k")
    expect(names).to_have_count(20 + WAITING)
    expect(names.last).not_to_be_empty()
    shown = names.all_text_contents()
    assert shown[:WAITING] == NAMES[:WAITING]
    assert boxes(page, "#grid-content .card")[:WAITING] == places
    assert sum("dish" in name for name in shown[WAITING:]) >= 12  # The table's order has 4.
    decisions = saved(page, scanned)
    assert list(decisions) == shown[:20]
    rejected = list(decisions.values()).count("reject")
    expect(page.locator("#queue-state")).to_contain_text(f"rejected {rejected} of the last 20")
    expect(page.locator("#grid-content .reason").last).to_contain_text("like dish")

    page.reload()
    shows(page, shown)
    marks(page, shown[20])
    press(page, "a", "k")
    says(page, f"Kept {WAITING} images")
    assert saved(page, scanned) == decisions | dict.fromkeys(shown[20:], "keep")
    expect(page.locator("#target")).to_have_text(f"Image {21 + WAITING} of {20 + 2 * WAITING}")
    expect(page.locator(".cursor")).to_be_in_viewport(ratio=0.9)


def test_more_like_this_by_subject_and_by_texture(server, tab):
    page = tab(server, "#images", features=True)

    def first_rows():
        expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
        cards = page.locator("#grid-content .card")
        return np.array(cards.evaluate_all("all => all.map(x => +x.dataset.row)")[:12])

    press(page, "Enter", "m")
    expect(page.locator("#extra")).to_have_text("✕ Like dish000.png")
    assert (first_rows() % 5 == 0).all()
    with page.expect_response("**/api/rows?*texture*"):
        page.get_by_label("Alike in").select_option("By texture")
    assert (first_rows() % 3 == 0).all()

    page.goto(f"{server.address}#images?name=plant00")
    expect(page.locator("#count")).to_contain_text("8 images")
    press(page, "a", "m")
    expect(page.locator("#extra")).to_have_text("✕ Like 8 images")
    assert (first_rows() % 5 != 0).all()
    page.go_back()
    expect(page.locator("#target")).to_have_text("8 selected")


def test_without_features_the_queue_says_so(scanned, tab):
    write_rows(scanned.table, [row | {"hash": ""} for row in scanned.rows])
    with serving("-c", SERVER, scanned.images, scanned.table) as server:
        page = tab(server, "#queue")
        expect(page.locator("#queue-state")).to_contain_text("The order is the scan's alone")
        press(page, "m")
        expect(page.locator("#empty")).to_contain_text("no features")
