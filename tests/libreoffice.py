"""A set with awkward names and labels, and its tables as LibreOffice Calc saves them.

`python -m tests.libreoffice FOLDER` has LibreOffice open and save the tables in each of the `WAYS`.
Version 7.4 wrote those in `fixtures/libreoffice/`, so that the tests need not have it.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rkm.io.decisions.table import KEEP, REJECTED, Decision
from rkm.io.names import Index
from rkm.io.tables import write_table
from rkm.review.store import DecisionStore

SAVED = Path(__file__).parent / "fixtures/libreoffice"
# These are the options for opening a table and for saving it: the separator, the quote and the
# encoding. The first may go on to a language, and to turning dates and the like into numbers.
WAYS = {
    "english": ("44,34,76,1,,1033,false,true", "44,34,76"),
    "german": ("44,34,76,1,,1031,false,true", "59,34,76"),
    "utf16": ("44,34,76", "9,34,65535"),
    "opened_as_windows": ("44,34,1", "44,34,76"),
    "saved_as_windows": ("44,34,76", "44,34,1"),
}
DECISIONS = {
    "=1+1.ppm": REJECTED,
    "007/0012.ppm": Decision(KEEP, "1-2"),
    "1.5.ppm": Decision(KEEP, "007"),
    "café/rosé.ppm": Decision(KEEP, "crème brûlée"),
    'say "a, b; c".ppm': Decision(KEEP, "true"),
    "1e5": Decision(KEEP, "1e5"),
    "-3.ppm": Decision(KEEP, "=SUM(A1)"),
    "dates/may.ppm": Decision(KEEP, "3/4"),
    "dates/june.ppm": Decision(KEEP, "Mar 5"),
    "percent.ppm": Decision(KEEP, "5%"),
}
LABELS = {name: ["rosé", "a, b; c", "=tulip"][at % 3] for at, name in enumerate(DECISIONS)}
del LABELS["1e5"]  # A spreadsheet makes a number of it, and only decisions have a hash to go by.


def write_images(folder):
    """Write images whose bytes depend on no library, so that the saved hashes stay theirs."""
    for number, name in enumerate(DECISIONS):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"P6 1 1 255\n" + bytes([number] * 3))
    return Index(folder)


def write_tables(root):
    DecisionStore(root / "decisions.csv", write_images(root / "images")).change(lambda: DECISIONS)
    write_table(root / "labels.csv", ["path", "label"], LABELS.items())
    return [root / "decisions.csv", root / "labels.csv"]


def save_in_every_way(output):
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        tables = write_tables(root)
        for way, (opening, saving) in WAYS.items():
            command = ["soffice", f"-env:UserInstallation={(root / 'profile').as_uri()}"]
            command += ["--headless", f"--infilter=CSV:{opening}"]
            command += ["--convert-to", f"csv:Text - txt - csv (StarCalc):{saving}"]
            subprocess.run([*command, "--outdir", output / way, *tables], check=True)


if __name__ == "__main__":
    save_in_every_way(Path(sys.argv[1]))
