"""Small annotated sets in each layout, as their usual tools write them.

Image `n` has the size SIZE, and one object of the class `CLASSES[n % 2]` in `box(n)`. So a test can
tell from an exported image's content which annotation it must have.
"""

import json
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import rkm

SIZE = WIDTH, HEIGHT = 64, 48
CLASSES = ["cat", "dog"]
SPLITS = {"train": range(12), "val": range(12, 20)}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def photo(path, n):
    """Write noise whose first pixel holds its number, as a PNG whatever the suffix says."""
    pixels = np.random.default_rng(n).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    pixels[0, 0] = n
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")


def number_of(image):
    return int(np.asarray(Image.open(image) if isinstance(image, Path) else image)[0, 0, 0])


def box(n):
    """Return left, top, width and height."""
    return [4 + n, 8, 16, 24]


def mask(path, n, size=SIZE):
    pixels = np.zeros(size[::-1], np.uint8)
    left, top, width, height = box(n)
    pixels[top : top + height, left : left + width] = 1 + n % 2
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def yolo_line(n):
    left, top, width, height = box(n)
    centre = (left + width / 2) / WIDTH, (top + height / 2) / HEIGHT
    return f"{n % 2} {centre[0]} {centre[1]} {width / WIDTH} {height / HEIGHT}\n"


def voc_xml(n, path):
    left, top, width, height = box(n)
    return f"""<annotation verified="yes">
  <filename>{path.name}</filename><path>{path}</path>
  <size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>
  <object><name>{CLASSES[n % 2]}</name><own>kept</own><bndbox>
    <xmin>{left}</xmin><ymin>{top}</ymin><xmax>{left + width}</xmax><ymax>{top + height}</ymax>
  </bndbox></object>
</annotation>"""


def coco_json(names):
    """Return a file for images given as {number: file_name}. Its ids start at 0, as Roboflow's."""
    images = [
        {"id": at, "file_name": name, "width": WIDTH, "height": HEIGHT, "own": n}
        for at, (n, name) in enumerate(names.items())
    ]
    annotations = [
        {"id": at, "image_id": at, "category_id": 7 + n % 2, "bbox": box(n), "own": n}
        for at, n in enumerate(names)
    ]
    categories = [{"id": 7 + at, "name": name} for at, name in enumerate(CLASSES)]
    return {
        "info": {"é": 1},
        "images": images,
        "annotations": annotations,
        "categories": categories,
    }


def each_image():
    return [(split, n) for split, numbers in SPLITS.items() for n in numbers]


def yolo(root):
    for split, n in each_image():
        photo(root / f"images/{split}/{n}.jpg", n)
        write(root / f"labels/{split}/{n}.txt", yolo_line(n))
    paths = f"path: {root}\ntrain: images/train\nval: {root}/images/val\n"
    write(root / "data.yaml", f"# Pets\n{paths}names:\n  0: cat\n  1: dog\nown: 1\n")


def yolo_roboflow(root):
    for split, n in each_image():
        folder = root / split.replace("val", "valid")
        photo(folder / f"images/{n % 12}.jpg", n)
        write(folder / f"labels/{n % 12}.txt", yolo_line(n))
    paths = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    write(root / "data.yaml", f"{paths}nc: 2\nnames: ['cat', 'dog']\n")


def yolo_lists(root):
    for _, n in each_image():
        photo(root / f"images/{n}.jpg", n)
        write(root / f"labels/{n}.txt", yolo_line(n))
    write(root / "fit.txt", "".join(f"./images/{n}.jpg\n" for n in SPLITS["train"]))
    write(root / "tune.txt", "".join(f"{root}/images/{n}.jpg\n" for n in SPLITS["val"]))
    write(root / "data.yaml", "train: fit.txt\nval: tune.txt\nnames: [cat, dog]\n")


def coco(root):
    for split, numbers in SPLITS.items():
        for n in numbers:
            photo(root / f"{split}2017/{n}.jpg", n)
        content = coco_json({n: f"{n}.jpg" for n in numbers})
        write(root / f"annotations/instances_{split}2017.json", content)


def coco_beside(root):
    for split, numbers in SPLITS.items():
        for n in numbers:
            photo(root / f"{split}/{n % 12}.jpg", n)
        content = coco_json({n: f"{n % 12}.jpg" for n in numbers})
        write(root / f"{split}/_annotations.coco.json", content)


def coco_one_folder(root):
    for split, numbers in SPLITS.items():
        for n in numbers:
            photo(root / f"images/{n}.jpg", n)
        write(root / f"annotations/{split}.json", coco_json({n: f"{n}.jpg" for n in numbers}))


def voc(root):
    year = root / "VOCdevkit/VOC2012"
    for _, n in each_image():
        photo(year / f"JPEGImages/{n}.jpg", n)
        write(year / f"Annotations/{n}.xml", voc_xml(n, year / f"JPEGImages/{n}.jpg"))
        if n % 4 == 0:
            mask(year / f"SegmentationClass/{n}.png", n)
    for split, numbers in {**SPLITS, "trainval": range(20)}.items():
        write(year / f"ImageSets/Main/{split}.txt", "".join(f"{n}\n" for n in numbers))
        write(year / f"ImageSets/Segmentation/{split}.txt", "".join(f"{n}\n" for n in numbers[::4]))
        for at, name in enumerate(CLASSES):
            lines = (f"{n} {1 if n % 2 == at else -1:2}\n" for n in numbers)
            write(year / f"ImageSets/Main/{name}_{split}.txt", "".join(lines))


def masks(root):
    for split, n in each_image():
        photo(root / f"{split}/{n % 12}.png", n)
        mask(root / f"{split}annot/{n % 12}.png", n)


def metadata_jsonl(root):
    for split, numbers in SPLITS.items():
        rows = [{"file_name": f"{n % 12}.png", "text": f"photo\n{n}", "own": n} for n in numbers]
        for n in numbers:
            photo(root / f"{split}/{n % 12}.png", n)
        write(root / f"{split}/metadata.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def metadata_csv(root):
    for _, n in each_image():
        photo(root / f"pictures/{n}.png", n)
    rows = (f'pictures/{n}.png,"photo\n{n}",{n},{CLASSES[n % 2]}\n' for _, n in each_image())
    write(root / "metadata.csv", "file_name,text,own,label\n" + "".join(rows))


def captions(root):
    for _, n in each_image():
        photo(root / f"{CLASSES[n % 2]}/{n}.png", n)
        write(root / f"{CLASSES[n % 2]}/{n}.txt", f"photo\n{n}")


ALL = [
    *(yolo, yolo_roboflow, yolo_lists, coco, coco_beside, coco_one_folder),
    *(voc, masks, metadata_jsonl, metadata_csv, captions),
]


def scan(root, **parameters):
    """Check the annotations alone, which needs no network."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return rkm.Scanner(["bad_annotation"], **parameters).fit(root)


def reasons(root, **parameters):
    table = scan(root, **parameters).table_
    return {
        path: reason for path, reason in zip(table["path"], table["reason"], strict=True) if reason
    }


def export(root, rejected=(), relabelled=None, **parameters):
    """Scan a set, decide on images by their numbers, and export it to `clean` beside it."""
    scanner = scan(root)
    scanner.write_table(root.parent / "scan.csv")
    numbers = {path: number_of(root / path) for path in scanner.table_["path"]}
    rows = [f"{path},reject,\n" for path, n in numbers.items() if n in rejected]
    rows += [f"{x},keep,{relabelled[n]}\n" for x, n in numbers.items() if n in (relabelled or ())]
    write(root.parent / "decisions.csv", "path,decision,label\n" + "".join(rows))
    parameters.setdefault("output", root.parent / "clean")
    return rkm.export_clean_set(root, root.parent / "scan.csv", **parameters)
