import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from rkm.genrkm.report import MAX_FLAGGED, NEAR_MISSES, rows_to_show

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="chromium is not on PATH")
def test_the_report_in_a_browser(digit_run, rkm, tmp_path):
    rkm("report", digit_run.model, digit_run.folder, "-o", tmp_path / "report.html")
    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(offline=True, viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert not errors
        assert digit_run.noisy <= set(page.locator("figure .name").all_text_contents())
        assert page.locator("td").all_text_contents() == ["<b>broken.jpg", "the file is empty"]
        assert page.locator("h2").count() == page.locator("nav a").count() == 6
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()


def test_a_large_set_shows_a_bounded_spread_from_the_worst_to_the_threshold():
    scores = np.random.default_rng(0).permutation(60_000).astype(float)
    shown = scores[rows_to_show(scores, threshold=47_999.5)]
    assert len(set(shown)) == MAX_FLAGGED + NEAR_MISSES
    assert list(shown[[0, MAX_FLAGGED - 1, MAX_FLAGGED]]) == [59_999, 48_000, 47_999]
