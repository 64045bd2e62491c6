"""A small set with one of each finding, its table written by hand, and a review of it."""

import csv
import hashlib
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
from PIL import Image, PngImagePlugin

CHECKS = ["damaged", "off_topic", "duplicate", "wrong_label", "defect"]
HEADER = ["path", "score", "flagged", "reason", "findings", *CHECKS, "width", "height", "hash"]
HEADER += ["label", "suggested_label", "duplicate_of", "heat_map"]
MARKUP = "cat/<img src=x onerror=alert(1)>.png"
# These come worst first. Each has its path, its finding, the score for that, and other cells.
FLAGGED = [
    ("dog/broken.png", "unreadable", None, {"reason": "unreadable: the file is empty"}),
    (MARKUP, "damaged", 3.0, {"reason": "<b>blurred</b>"}),
    ("cat/wrong.png", "wrong_label", 2.5, {"suggested_label": "dog"}),
    ("cat/copy.png", "duplicate", 2.0, {"duplicate_of": "cat/00.png"}),
    ("dog/scratched.png", "defect", 1.6, {"heat_map": "maps/scratched.png"}),
    ("dog/dark.png", "damaged", 1.4, {}),
    ("=1+1.png", "off_topic", 1.2, {}),
]
CLEAN = [f"{label}/{number:02}.png" for number in range(10) for label in ("cat", "dog")]


def write_scanned_set(root):
    images, rng, rows = root / "my images", np.random.default_rng(0), []
    clean = [(name, "", 0.9 - at / 25, {}) for at, name in enumerate(CLEAN)]
    for name, finding, score, more in FLAGGED + clean:
        path = images / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).save(path)
        row = {"path": f"./{name}" if name[0] == "=" else name, "flagged": bool(finding)}
        if finding == "unreadable":
            path.write_bytes(b"")
        else:
            row |= dict.fromkeys(CHECKS, 0) | {finding or "damaged": round(score, 3)}
            row |= {"score": round(score, 3), "width": 40, "height": 30}
        row |= {"findings": finding, "reason": finding and f"looks {finding}"}
        rows.append(row | {"hash": digest(path), "label": name.rpartition("/")[0]} | more)
    (root / "maps").mkdir()
    text = PngImagePlugin.PngInfo()
    text.add_text("rkm heat map", rows[4]["hash"])
    Image.new("RGB", (20, 15), "red").save(root / "maps/scratched.png", pnginfo=text)
    write_rows(root / "scan.csv", rows)
    return SimpleNamespace(
        images=images, table=root / "scan.csv", decisions=root / "decisions.csv", rows=rows
    )


def add_copies(scanned, original, count):
    """Add copies of a clean image to the set and its table, and return their names."""
    source = next(row for row in scanned.rows if row["path"] == original)
    names = [original.replace(".png", f"-{number}.png") for number in range(count)]
    for name in names:
        shutil.copy(scanned.images / original, scanned.images / name)
        found = {"flagged": True, "findings": "duplicate", "duplicate_of": original}
        scanned.rows.append(source | found | {"path": name})
    write_rows(scanned.table, scanned.rows)
    return names


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_rows(path, rows, header=HEADER, **dialect):
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, header, extrasaction="ignore", **dialect)
        writer.writeheader()
        writer.writerows(rows)


def read_rows(path):
    """Return the rows below the header, or none if there is no file."""
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return [tuple(row) for row in csv.reader(file)][1:]


def read_decided(path):
    """Return the path, decision and label of each row of a decisions file."""
    return [row[:3] for row in read_rows(path)]


def contents(folder):
    """Return the bytes of each file below the folder, but for an export's manifest."""
    files = (x for x in folder.rglob("*") if x.is_file() and x.name != ".rkm-export.json")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def reviewing(*arguments, **options):
    """Run `rkm review` with these arguments, as `serving` does."""
    return serving("-m", "rkm", "review", "--no-browser", *arguments, **options)


@contextmanager
def serving(*arguments, **options):
    """Run Python with these arguments, and yield its process with the `address` that it prints."""
    command = [sys.executable, *map(str, arguments)]
    paths = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    options.setdefault("env", os.environ | {"PYTHONPATH": os.pathsep.join(paths)})
    # If the tests are a shell's background job, Ctrl+C is ignored, and a child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            printed = (re.search(r"http://\S+", line) for line in process.stdout)
            process.address = next(filter(None, printed))[0]
            yield process
        finally:
            process.kill()


def ask(server, path, body=None, **headers):
    """Return a response's status and content. A path that starts with a slash gets no token."""
    address = urlsplit(server.address)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    whole = path if path.startswith("/") else address.path + path
    headers = {"Content-Type": "application/json"} | headers
    try:
        connection.request("POST" if body else "GET", whole, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
