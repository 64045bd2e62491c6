"""How quickly `rkm review` answers in Chromium, and how long `rkm export` takes, on a large table.

    python -m benchmarks.review PHOTOS -o metrics/review/speed.csv

The set is made of links to the JPEG files in PHOTOS, in 100 classes, and its scores are random.
PHOTOS is scanned first, so that the queue has features to learn from. Each time ends when every
image in the window is shown, and is the slowest of its repeats.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from rkm.io.tables import write_table
from rkm.review.page.queue import WAITING

CHECKS = ["damaged", "off_topic", "duplicate", "wrong_label", "odd_size"]
CLASSES, REPEATS, SCROLLED_FRAMES, DECISIONS = 100, 3, 300, 20
RKM = [sys.executable, "-m", "rkm"]
SHOWN = """() => {
  const inWindow = (card) => {
    const { top, bottom, width } = card.getBoundingClientRect();
    return width && bottom > 0 && top < innerHeight;
  };
  const cards = [...document.querySelectorAll(".card")].filter(inWindow);
  const busy = !document.querySelector("#images[hidden], #grid[aria-busy=false]");
  return !busy && cards.length && cards.every((x) => x.querySelector("img") && +x.dataset.version);
}"""
SAVED = "() => !document.body.matches('.saving')"
SCROLL = """async ([step, frames]) => {
  const grid = document.querySelector("#grid"), times = [];
  while (times.length <= frames) {
    times.push(await new Promise(requestAnimationFrame));
    grid.scrollTop += step;
  }
  return times;
}"""


def write_set(photos: list[Path], root: Path, count: int) -> None:
    """Write a set and its scan table, in which a twentieth of the images is flagged."""
    rng, rows = np.random.default_rng(0), []
    copies = [Path(shutil.copy(path, root / f"{at}.jpg")) for at, path in enumerate(photos)]
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in copies]
    scores = rng.normal(0, 0.43, (count, len(CHECKS))).round(3)
    for number in range(CLASSES):
        (root / f"images/class{number:02}").mkdir(parents=True)
    for row in np.argsort(-scores.max(axis=1)).tolist():
        label, photo, own = f"class{row % CLASSES:02}", row % len(copies), scores[row].tolist()
        name = f"{label}/photo{row:07}.jpg"
        (root / "images" / name).hardlink_to(copies[photo])
        found = " ".join(check for check, score in zip(CHECKS, own, strict=True) if score > 1)
        result = [max(own), bool(found), found, found]
        rows.append([name, *result, *own, 320, 240, hashes[photo], label, "", "", ""])
    header = ["path", "score", "flagged", "reason", "findings", *CHECKS, "width", "height", "hash"]
    header += ["label", "suggested_label", "duplicate_of", "heat_map"]
    write_table(root / "scan.csv", header, rows)


def seconds(page: Page, action: Callable[[], object], until: str = SHOWN) -> float:
    start = time.perf_counter()
    action()
    deadline = start + 300
    while not page.evaluate(until):
        if time.perf_counter() > deadline:
            raise SystemExit("The page never finished.")
        page.wait_for_timeout(10)
    return time.perf_counter() - start


def choose(page: Page, name: str, value: str) -> None:
    """Set a filter, and return once the page has applied it."""
    page.evaluate(
        "() => { window.routed = new Promise((done) => addEventListener('hashchange', done)); }"
    )
    field = page.locator(f"#filters [name={name}]")
    (field.fill if name == "name" else field.select_option)(value)
    page.evaluate("routed.then(() => null)")


def work_through_queue(page: Page) -> dict[str, float]:
    """Time the queue, with a pause after each decision and without, and return to the grid."""

    def press(key: str, until: str = SHOWN) -> float:
        return seconds(page, partial(page.keyboard.press, key), until)

    def has(count: int) -> str:
        return f"() => document.querySelector('#target').textContent.endsWith(' of {count}')"

    figures = {"queue with loading the features, s": press("n", has(WAITING))}
    added = [press("xk"[at % 2], has(WAITING + at + 1)) for at in range(DECISIONS)]
    figures["queue: slowest from a decision to the next image, s"] = max(added)
    # Each of these is saved while the ranking for the one before is going on.
    saving = [press("xk"[at % 2], SAVED) for at in range(WAITING - 1)]
    figures["queue: median decision, s"] = float(np.median(saving))
    figures["more like this, s"] = press("m")
    seconds(page, partial(page.evaluate, "location.hash = '#images'"))
    return figures


def browse(browser: Browser, address: str) -> dict[str, float]:
    """Time each action in the page, starting with an empty browser cache."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    figures = {"overview, s": seconds(page, partial(page.goto, address))}
    page.goto("about:blank")
    figures["grid, s"] = seconds(page, partial(page.goto, f"{address}#images"))
    filters = {"finding": "off_topic", "label": "=class07", "decision": "undecided", "name": "77"}
    for name, value in filters.items():
        figures[f"filter by {name}, s"] = seconds(page, partial(choose, page, name, value))
        seconds(page, partial(choose, page, name, ""))
    page.locator("#grid").focus()
    for name, step in {"scrolling": 30, "flinging": 600}.items():
        gaps = np.diff(page.evaluate(SCROLL, [step, SCROLLED_FRAMES]))
        figures[f"{name}: median frame, ms"] = float(np.median(gaps))
        figures[f"{name}: 95th percentile frame, ms"] = float(np.quantile(gaps, 0.95))
    figures["jump to the end, s"] = seconds(page, partial(page.keyboard.press, "End"))
    figures["one decision, s"] = seconds(page, partial(page.keyboard.press, "k"), SAVED)
    page.keyboard.press("Home")
    times = [seconds(page, partial(page.keyboard.press, "k"), SAVED) for _ in range(DECISIONS)]
    figures["median decision, s"] = float(np.median(times))
    figures |= work_through_queue(page)
    page.keyboard.press("a")
    page.locator(".selecting").wait_for()
    figures["rejecting all, s"] = seconds(page, partial(page.keyboard.press, "x"), SAVED)
    page.keyboard.press("Home")
    figures["one decision after that, s"] = seconds(page, partial(page.keyboard.press, "k"), SAVED)
    figures["histogram, s"] = seconds(page, partial(page.goto, f"{address}#scores"))
    page.close()
    return figures


def review(browser: Browser, root: Path) -> dict[str, float]:
    command, start = [*RKM, "review", "images", "scan.csv", "--no-browser"], time.perf_counter()
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = (re.search(r"http://\S+", line) for line in server.stdout or ())
            address = next(filter(None, printed))[0]
            figures = {"start of the command, s": time.perf_counter() - start}
            figures["memory at the start, GB"] = psutil.Process(server.pid).memory_info().rss / 1e9
            figures |= browse(browser, address)
        finally:
            server.kill()
    (root / "decisions.csv").unlink()
    return figures


def export(root: Path, mode: str) -> float:
    command, start = [*RKM, "export", "images", "scan.csv", "--mode", mode], time.perf_counter()
    subprocess.run([*command, "-o", mode], cwd=root, check=True, capture_output=True)
    return time.perf_counter() - start


@click.command(help=__doc__)
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path))
@click.option("--rows", default=100_000, show_default=True)
@click.option("--exports", default="list,link,copy", show_default=True, help="The modes to time.")
def main(photos: Path, output: Path, rows: int, exports: str) -> None:
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        root = Path(scratch)
        scan = [*RKM, "scan", str(photos), "--checks", "off_topic", "-o", str(root / "photos.csv")]
        subprocess.run(scan, check=True, capture_output=True)
        write_set(sorted(photos.rglob("*.jpg")), root, rows)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        runs = [review(browser, root) for _ in range(REPEATS)]
        browser.close()
        figures = {name: max(run[name] for run in runs) for name in runs[0]}
        figures |= {f"export by {x}, s": export(root, x) for x in exports.split(",") if x}
    figures = {"rows": rows} | figures
    write_table(output, ["figure", "value"], [(k, round(x, 3)) for k, x in figures.items()])
    click.echo(output.read_text())


if __name__ == "__main__":
    main()
