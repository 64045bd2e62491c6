"""How the time and memory of `rkm export --mode list` grow with a COCO file.

    python -m benchmarks.coco -o metrics/review/coco.csv

The sets have 7.5 boxes for each image, as COCO 2017 has, and each box has an outline of twelve
corners. A twentieth of the images is flagged. The images are tiny, so reading them costs little.
"""

import hashlib
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from PIL import Image

from rkm.io.tables import write_table

BOXES_PER_IMAGE, CORNERS, CLASSES = 7.5, 12, 80
FILE = "annotations/instances_train2017.json"


def write_set(root: Path, count: int) -> int:
    """Write a set and its scan table, and return how many boxes the clean set must have."""
    rng = np.random.default_rng(0)
    for folder in ("train2017", "annotations"):
        (root / "set" / folder).mkdir(parents=True)
    jpeg = io.BytesIO()
    Image.new("L", (8, 8)).save(jpeg, "JPEG")
    flagged = rng.random(count) < 0.05
    rows, images = [], []
    for number in range(count):
        name, content = f"{number:012}.jpg", jpeg.getvalue() + str(number).encode()
        (root / "set/train2017" / name).write_bytes(content)
        rows.append(
            [f"train2017/{name}", bool(flagged[number]), hashlib.sha256(content).hexdigest()]
        )
        images.append({"id": number, "file_name": name, "width": 8, "height": 8})
    write_table(root / "scan.csv", ["path", "flagged", "hash"], rows)

    owners = rng.integers(count, size=round(BOXES_PER_IMAGE * count))
    categories = [{"id": number, "name": f"class {number}"} for number in range(CLASSES)]
    with (root / "set" / FILE).open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1])
        for number, owner in enumerate(owners.tolist()):
            values = (400 * rng.random(4 + 2 * CORNERS)).round(2).tolist()
            ids = {"id": number, "image_id": owner, "category_id": number % CLASSES, "iscrowd": 0}
            box = {**ids, "bbox": values[:4], "area": values[2], "segmentation": [values[4:]]}
            file.write((", " if number else ', "annotations": [') + json.dumps(box))
        file.write("]}")
    return int((~flagged[owners]).sum())


def measure(count: int) -> list[float]:
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        expected = write_set(root, count)
        command = [sys.executable, "-m", "rkm", "export", "set", "scan.csv", "--mode", "list"]
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status or (root / "clean" / FILE).read_bytes().count(b'"bbox"') != expected:
            raise SystemExit("The export does not have the boxes of the clean images.")
        megabytes = (root / "set" / FILE).stat().st_size / 1e6
    boxes = round(BOXES_PER_IMAGE * count)
    return [count, boxes, round(megabytes), round(seconds, 1), round(usage.ru_maxrss / 1e6, 2)]


@click.command(help=__doc__)
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path))
@click.option("--images", default="30000,60000,120000", show_default=True, help="The sizes.")
def main(output: Path, images: str) -> None:
    rows = [measure(int(count)) for count in images.split(",")]
    write_table(output, ["images", "boxes", "file_mb", "seconds", "memory_gb"], rows)
    click.echo(output.read_text())


if __name__ == "__main__":
    main()
