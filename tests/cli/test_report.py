"""The report of a model. That of a scan is tested with the review."""

import base64
import io
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rkm import RobustGenRKM
from rkm.genrkm.report import MAX_FLAGGED, NEAR_MISSES, rows_to_show
from tests import release2, reports
from tests.reports import Page, cards, images, text

FIXTURES = Path(__file__).parents[1] / "fixtures"
BLURS = "The generator cannot represent these images"


@reports.needs_chromium
def test_the_report_in_a_browser(digit_run, rkm, tmp_path):
    rkm("report", digit_run.model, digit_run.folder, "-o", tmp_path / "report.html")
    with reports.in_a_browser(tmp_path / "report.html", 390) as page:
        assert digit_run.noisy <= set(page.locator("figure .name").all_text_contents())
        assert page.locator("td").all_text_contents() == ["<b>broken.jpg", "the file is empty"]
        assert page.locator("h2").count() == page.locator("nav a").count() == 7


def test_a_large_set_shows_a_bounded_spread_from_the_worst_to_the_threshold():
    scores = np.random.default_rng(0).permutation(60_000).astype(float)
    shown = scores[rows_to_show(scores, threshold=47_999.5)]
    assert len(set(shown)) == MAX_FLAGGED + NEAR_MISSES
    assert list(shown[[0, MAX_FLAGGED - 1, MAX_FLAGGED]]) == [59_999, 48_000, 47_999]


def test_photos_are_shown_from_their_originals(fitted, tmp_path):
    stripes = np.tile(np.uint8([0, 255]), (300, 200))  # At the model's 8 pixels they are grey.
    Image.fromarray(stripes).save(tmp_path / "stripes.png")
    (card,) = cards(Page(fitted.report(tmp_path).html).root).values()
    whole, close_up, reconstruction = images(card)
    assert (whole.size, reconstruction.size) == ((384, 288), (8, 8))
    assert np.abs(np.asarray(close_up, int) - stripes[:128, :128]).mean() < 2
    assert "400×300" in text(card)


def test_a_model_that_goes_by_the_scan_alone_shows_no_reconstruction():
    model = RobustGenRKM.load(FIXTURES / "format5.safetensors")
    paths = release2.colour_images(8)[1]
    page = Page(model.set_params(backbone=release2.BACKBONE).report(paths).html)
    assert [len(images(card)) for card in cards(page.root).values()] == [1] * len(cards(page.root))
    assert cards(page.root)
    assert str(FIXTURES) not in page.text


def test_the_warnings_of_fit_are_saved_without_names_and_repeated(rkm, tmp_path, digits):
    folder, rng = tmp_path / "set", np.random.default_rng(0)
    folder.mkdir()
    for row in range(200):
        pixels = digits[row, ..., 0].numpy() if row % 20 < 11 else rng.integers(0, 256, (8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"secret{row}.png")
    model, page = tmp_path / "model", tmp_path / "page.html"
    with pytest.warns(UserWarning, match="two large groups: 55% like .*secret"):
        fitted = RobustGenRKM(2, epochs=2).fit(folder)
    fitted.save(model)
    assert b"secret" not in model.read_bytes()
    rkm("report", model, folder, "-o", page)
    for html in (page.read_text("utf-8"), fitted.report(folder).html):
        groups, blurs = Page(html).texts(".//p[@class='warning']")
        assert "two large groups, of 55% and 45%. The second looks like noise" in groups
        assert f"{BLURS}: 2 components redraw {fitted.detail_kept_:.0%}" in blurs


def test_a_stored_model_repeats_its_warnings(digits):
    page = Page(RobustGenRKM.load(FIXTURES / "warnings6.safetensors").report(digits[:20]).html)
    groups, blurs = page.texts(".//p[@class='warning']")
    assert "two large groups, of 55% and 45%" in groups
    assert BLURS in blurs


def test_the_detail_is_measured_anew_for_a_file_that_lacks_it(fitted, dirty_digits, tmp_path):
    fitted._trained.save(tmp_path / "earlier", channel_axis=False)
    training = dirty_digits[0][:400, :, :, 0].numpy()
    page = Page(RobustGenRKM.load(tmp_path / "earlier").report(training).html)
    assert float(page.texts(".//dd")[-1][:-1]) == pytest.approx(100 * fitted.detail_kept_, abs=3)
    assert BLURS not in page.text


def test_the_next_steps_work_and_keep_the_reports_threshold(digit_run, rkm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(digit_run.model, "-my model")
    shutil.copytree(digit_run.folder, "my images")
    rkm("report", "my images", "./-my model", "--contamination", 0.05)
    page = Page(Path("report.html").read_text("utf-8"))
    outliers, _, export, _ = (shlex.split(line)[1:] for line in page.texts(".//pre"))
    assert "Flagged 10 of 200" in rkm(*outliers).stdout
    assert "Copied 190 of 201" in rkm(*export).stdout


def test_a_report_of_release_1_is_known_by_the_images_that_it_shows(digit_run, rkm, tmp_path):
    def write_early_report(shown):
        tags = []
        for image in shown:
            file = io.BytesIO()
            image.save(file, "PNG")
            tags.append(
                b'<img src="data:;base64,%b" alt="the image">' % base64.b64encode(file.getvalue())
            )
        page.write_bytes(b"<!doctype html><title>a: rkm report</title>" + b"".join(tags))

    page = tmp_path / "report.html"
    own = [Image.open(path) for path in sorted(digit_run.folder.glob("1*.png"))[:12]]
    command = "report", digit_run.model, digit_run.folder, "-o", page
    write_early_report(image.rotate(90) for image in own)
    assert "other images" in rkm(*command, succeeds=False).output
    write_early_report(own)
    rkm(*command)
