"""An annotated set comes out in its layout, as readers that are not ours confirm."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from labelformat.formats import YOLOv8ObjectDetectionInput
from PIL import Image
from pycocotools.coco import COCO
from torchvision.datasets import ImageFolder, VOCDetection, VOCSegmentation

import rkm
from rkm.utils.errors import RKMError
from tests import annotated
from tests.annotated import CLASSES, SPLITS, box, export, number_of, photo, write
from tests.cli.conftest import run
from tests.reviews import contents, read_rows

pytestmark = pytest.mark.filterwarnings("ignore:Look-alikes may leak")
REJECTED = {0, 5, 13, 16}
STAYING = {split: [n for n in numbers if n not in REJECTED] for split, numbers in SPLITS.items()}


# Each reader returns the numbers of a split's images, and checks that their annotations are theirs.


def read_yolo(clean, split):
    dataset = YOLOv8ObjectDetectionInput(clean / "data.yaml", split)
    folder = clean / yaml.safe_load((clean / "data.yaml").read_text())[split]
    numbers = []
    for label in dataset.get_labels():
        n = number_of(folder / label.image.filename)
        (found,) = label.objects
        assert found.category.name == CLASSES[n % 2]
        assert (found.box.xmin, found.box.ymin) == pytest.approx(box(n)[:2])
        numbers.append(n)
    return numbers


def read_yolo_lists(clean, split):
    """Follow Ultralytics' rules: `./` is the list's folder, and labels mirror `images/`."""
    lines = (clean / yaml.safe_load((clean / "data.yaml").read_text())[split]).read_text().split()
    assert all(line.startswith("./") for line in lines)
    numbers = [number_of(clean / line) for line in lines]
    labels = [(clean / line.replace("/images/", "/labels/")).with_suffix(".txt") for line in lines]
    assert [path.read_text() for path in labels] == list(map(annotated.yolo_line, numbers))
    return numbers


def coco_reader(file, folder):
    def read(clean, split):
        dataset = COCO(clean / file.format(split))
        assert dataset.dataset["info"] == {"é": 1}
        assert len(dataset.anns) == len(dataset.imgs) == len(dataset.dataset["images"])
        for image in dataset.imgs.values():
            n = number_of(clean / folder.format(split) / image["file_name"])
            (found,) = dataset.imgToAnns[image["id"]]
            assert (image["own"], found["own"], found["bbox"]) == (n, n, box(n))
            assert dataset.cats[found["category_id"]]["name"] == CLASSES[n % 2]
        return [image["own"] for image in dataset.dataset["images"]]

    return read


def read_voc(clean, split):
    numbers = []
    for image, target in VOCDetection(clean, "2012", split):
        n = number_of(image)
        (found,) = target["annotation"]["object"]
        assert (int(found["bndbox"]["xmin"]), found["own"]) == (box(n)[0], "kept")
        assert number_of(clean / target["annotation"]["path"]) == n
        numbers.append(n)
    lists = clean / "VOCdevkit/VOC2012/ImageSets"
    cats = dict(map(str.split, (lists / f"Main/cat_{split}.txt").read_text().splitlines()))
    assert cats == {str(n): "-1" if n % 2 else "1" for n in numbers}
    if (lists / f"Segmentation/{split}.txt").exists():
        segmented = [number_of(image) for image, _ in VOCSegmentation(clean, "2012", split)]
        assert sorted(segmented) == sorted(n for n in numbers if n % 4 == 0)
    return numbers


def read_masks(clean, split):
    images, masks = (sorted((clean / name).iterdir()) for name in (split, f"{split}annot"))
    assert [path.name for path in images] == [path.name for path in masks]
    numbers = list(map(number_of, images))
    assert [Image.open(path).getbbox()[0] for path in masks] == [box(n)[0] for n in numbers]
    return numbers


def read_imagefolder(clean, split):
    import datasets

    loaded = datasets.load_dataset("imagefolder", data_dir=clean, cache_dir=clean.parent / "hub")
    rows = list(loaded[split.replace("val", "validation")])
    numbers = [number_of(row["image"]) for row in rows]
    assert [(row["own"], row["text"]) for row in rows] == [(n, f"photo\n{n}") for n in numbers]
    return numbers


def read_captions(clean, split):
    dataset = ImageFolder(clean / split if (clean / split).exists() else clean)
    numbers = [number_of(image) for image, _ in dataset]
    assert [dataset.classes[target] for target in dataset.targets] == [
        CLASSES[n % 2] for n in numbers
    ]
    texts = [Path(path).with_suffix(".txt").read_text() for path, _ in dataset.samples]
    assert texts == [f"photo\n{n}" for n in numbers]
    return numbers


READERS = {
    annotated.yolo: read_yolo,
    annotated.yolo_roboflow: read_yolo,
    annotated.yolo_lists: read_yolo_lists,
    annotated.coco: coco_reader("annotations/instances_{}2017.json", "{}2017"),
    annotated.coco_beside: coco_reader("{}/_annotations.coco.json", "{}"),
    annotated.coco_one_folder: coco_reader("annotations/{}.json", "images"),
    annotated.voc: read_voc,
    annotated.masks: read_masks,
    annotated.metadata_jsonl: read_imagefolder,
    annotated.metadata_csv: read_imagefolder,
    annotated.captions: read_captions,
}
WITHOUT_SPLITS = annotated.metadata_csv, annotated.captions
each_layout = pytest.mark.parametrize("layout", annotated.ALL, ids=lambda layout: layout.__name__)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    return tmp_path / "source"


@pytest.fixture
def clean(tmp_path):
    return tmp_path / "clean"


@each_layout
def test_an_outside_reader_loads_the_export(layout, root, clean):
    layout(root)
    write(root / "LICENSE", "CC0")
    source = contents(root)
    summary = export(root, REJECTED)
    assert contents(root) == source
    assert {file.why for file in summary.left_out} == {"rejected"}
    assert str(summary).startswith("Recognised ")
    root.rename(root.with_name("gone"))

    expected = {"train": sorted(set(range(20)) - REJECTED)} if layout in WITHOUT_SPLITS else STAYING
    for split, numbers in expected.items():
        assert sorted(READERS[layout](clean, split)) == numbers
    written = contents(clean)
    assert written["LICENSE"] == b"CC0"
    assert written.keys() <= source.keys()
    assert not any(
        os.fsencode(root) in content or b"../" in content
        for name, content in written.items()
        if not name.endswith((".png", ".jpg"))
    )


@each_layout
def test_an_outside_reader_loads_a_new_split(layout, root, clean):
    layout(root)
    summary = export(root, REJECTED, split="50/25/25")
    numbers = {split: READERS[layout](clean, split) for split in ("train", "val")}
    if layout is not annotated.voc:  # torchvision knows no test list of 2012.
        numbers["test"] = READERS[layout](clean, "test")
    for split, found in numbers.items():
        names = [name for name, own in summary.splits.items() if own == split]
        assert sorted(found) == sorted(number_of(root / name) for name in names)
        assert len(found) == (8 if split == "train" else 4)
        if layout not in (annotated.masks, annotated.metadata_jsonl):  # These have no classes.
            assert sum(n % 2 for n in found) == len(found) / 2
    if layout is annotated.voc:
        assert sorted(read_voc(clean, "trainval")) == sorted(numbers["train"] + numbers["val"])


@each_layout
def test_a_rerun_leaves_what_a_first_run_would(layout, root, clean, tmp_path):
    layout(root)
    export(root, {1, 2}, split="60/20/20")
    export(root, {3})
    export(root, REJECTED, split="70/30", random_state=1)
    export(root, REJECTED, split="70/30", random_state=1, output=tmp_path / "first")
    assert contents(clean) == contents(tmp_path / "first")
    assert not (tmp_path / "clean.removed").exists()


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.sets(st.integers(0, 19), max_size=19))
def test_a_coco_file_loses_nothing_but_the_rejected_images(tmp_path_factory, rejected):
    root = tmp_path_factory.mktemp("coco") / "source"
    content = annotated.coco_json({n: f"images/{n}.jpg" for n in range(19, -1, -1)})
    for n in range(20):
        photo(root / f"images/{n}.jpg", n)
    write(root / "result.json", content | {"own": [1.5, None]})
    export(root, rejected)
    for key in ("images", "annotations"):
        content[key] = [record for record in content[key] if record["own"] not in rejected]
    written = json.loads((root.parent / "clean/result.json").read_text())
    assert list(written.items()) == [*content.items(), ("own", [1.5, None])]


def test_yolo_settings_keep_their_comments_and_unknown_keys(root, clean):
    annotated.yolo(root)
    write(root / "labels/train.cache", "stale")
    write(root / "labels/README.txt", "This goes along.")
    write(root / "labels/train/99.txt", annotated.yolo_line(3))
    write(root / "original.zip", "all the dirty images")
    summary = export(root)
    expected = "# Pets\ntrain: images/train\nval: images/val\nnames:\n  0: cat\n  1: dog\nown: 1\n"
    assert (clean / "data.yaml").read_text() == expected
    left = {"labels/train.cache": "cache", "labels/train/99.txt": "no_image"}
    assert {x.path: x.why for x in summary.left_out} == left | {"original.zip": "not_an_image"}
    assert "1 annotation has no image, such as 'labels/train/99.txt'" in str(summary)


def test_a_split_gives_bare_yolo_files_their_settings(root, clean):
    for n in range(10):
        photo(root / f"images/{n}.jpg", n)
        write(root / f"labels/{n}.txt", annotated.yolo_line(n))
    write(root / "labels/classes.txt", "cat\ndog\n")
    export(root, split="80/20")
    assert [len(read_yolo(clean, split)) for split in ("train", "val")] == [8, 2]


def test_a_split_gives_pascal_voc_the_lists_that_it_lacks(root, clean):
    for n in range(10):
        photo(root / f"JPEGImages/{n}.jpg", n)
        write(root / f"Annotations/{n}.xml", annotated.voc_xml(n, Path(f"{n}.jpg")))
    splits = export(root, split="80/20").splits
    for split in ("train", "val"):
        stems = [Path(name).stem for name in splits if splits[name] == split]
        assert (clean / f"ImageSets/Main/{split}.txt").read_text().split() == stems


def test_a_split_sets_an_unlabelled_test_set_apart(root, clean):
    annotated.yolo(root)
    for n in (30, 31):
        photo(root / f"images/test/{n}.jpg", n)
    summary = export(root, split="60/20/20")
    assert sorted(path.name for path in (clean / "images/unassigned").iterdir()) == [
        "30.jpg",
        "31.jpg",
    ]
    assert len(read_yolo(clean, "test")) == 4
    assert "Set 2 images apart" in str(summary)


def test_a_split_of_class_folders_and_of_an_array(root, clean, tmp_path):
    for n in range(20):
        photo(root / f"{CLASSES[n % 2]}/{'train' if n < 10 else 'test'}/{n % 10}.png", n)
    export(root, relabelled={0: "dog", 1: "cat"}, split=[0.8, 0.2])
    found = {}
    for split, count in {"train": 16, "val": 4}.items():
        dataset = ImageFolder(clean / split)
        assert (len(dataset), dataset.classes) == (count, CLASSES)
        found |= {number_of(image): target for image, target in dataset}
    assert found == {n: n % 2 for n in range(20)} | {0: 1, 1: 0}

    array = np.random.default_rng(0).integers(0, 256, (10, 8, 8), np.uint8)
    np.save(tmp_path / "set.npy", array)
    rkm.Scanner(["odd_size"]).fit(tmp_path / "set.npy").write_table(tmp_path / "rows.csv")
    (tmp_path / "decisions.csv").unlink()
    rkm.export_clean_set(
        tmp_path / "set.npy", tmp_path / "rows.csv", tmp_path / "out", split="80/20"
    )
    rows = {x: [int(row[2]) for row in read_rows(tmp_path / f"out/{x}/rows.csv")] for x in SPLITS}
    assert sorted(rows["train"] + rows["val"]) == list(range(10))
    assert np.array_equal(np.load(tmp_path / "out/val/set.npy"), array[rows["val"]])


def test_a_list_comes_with_the_filtered_coco_file(root, clean):
    annotated.coco(root)
    export(root, REJECTED, mode="list")
    assert len(read_rows(clean / "images.csv")) == 16
    read = coco_reader("annotations/instances_{}2017.json", "../source/{}2017")
    assert {split: read(clean, split) for split in SPLITS} == STAYING
    assert not (clean / "train2017").exists()

    # The images of one new split lie in both folders, so their paths start from the source.
    splits = export(root, REJECTED, mode="list", split="50/50").splits
    assert {row[0]: row[2] for row in read_rows(clean / "images.csv")} == splits
    assert len(coco_reader("annotations/instances_{}2017.json", "../source")(clean, "val")) == 8


def test_links_come_with_real_files_of_annotations(root, clean):
    annotated.coco_beside(root)
    source = contents(root)
    export(root, REJECTED, mode="link")
    assert (clean / "train/1.jpg").is_symlink()
    assert READERS[annotated.coco_beside](clean, "train") == STAYING["train"]
    assert contents(root) == source


def test_a_new_label_reaches_the_metadata_and_the_masks_folder(root, clean, tmp_path):
    annotated.metadata_csv(root)
    export(root, relabelled={0: "dog"})
    assert read_rows(clean / "metadata.csv")[0] == ("pictures/0.png", "photo\n0", "0", "dog")
    assert not (clean / "labels.csv").exists()

    root = tmp_path / "other/source"
    for n in range(6):
        photo(root / f"images/{CLASSES[n % 2]}/{n // 2}.jpg", n)
        annotated.mask(root / f"masks/{CLASSES[n % 2]}/{n // 2}.png", n)
    export(root, relabelled={0: "dog"})
    assert number_of(root.parent / "clean/images/dog/0-2.jpg") == 0
    assert Image.open(root.parent / "clean/masks/dog/0-2.png").getbbox()[0] == box(0)[0]


def test_a_labelled_image_of_a_detection_set_stays_in_its_place(root, clean):
    annotated.yolo(root)
    export(root, relabelled={0: "night"})
    assert sorted(read_yolo(clean, "train")) == list(SPLITS["train"])
    assert ("images/train/0.jpg", "night") in read_rows(clean / "labels.csv")


def test_other_lists_are_filtered_and_unknown_files_are_named(root, clean):
    annotated.masks(root)
    lines = [
        f"/SegNet/CamVid/train/{n}.png /SegNet/CamVid/trainannot/{n}.png\r\n" for n in range(12)
    ]
    write(root / "train.txt", "".join(lines))
    write(
        root / "credits.csv",
        "Credits\nAuthor;File\n" + "".join(f"Zoë;train/{n}.png\n" for n in range(12)),
    )
    write(root / "boxes.bin", "0.png 1.png 5.png")
    write(root / "weights.bin", "1.png")
    with pytest.warns(UserWarning, match=r"^'boxes.bin' went along unchanged"):
        export(root, {5, 17})
    kept = [n for n in range(12) if n != 5]
    expected = "".join(f"./train/{n}.png ./trainannot/{n}.png\r\n" for n in kept)
    assert (clean / "train.txt").read_bytes() == expected.encode()
    expected = "Credits\nAuthor;File\n" + "".join(f"Zoë;train/{n}.png\n" for n in kept)
    assert (clean / "credits.csv").read_text("utf-8") == expected


def test_two_layouts_of_one_set_are_both_filtered(root, clean):
    annotated.yolo(root)
    for split, numbers in SPLITS.items():
        write(
            root / f"annotations/{split}.json",
            annotated.coco_json({n: f"{n}.jpg" for n in numbers}),
        )
    assert "Recognised COCO (annotations/train.json, annotations/val.json) and YOLO" in str(
        export(root, REJECTED)
    )
    assert sorted(read_yolo(clean, "val")) == STAYING["val"]
    assert coco_reader("annotations/{}.json", "images/{}")(clean, "val") == STAYING["val"]


def test_a_broken_file_stops_the_export_before_it_writes(root, clean, tmp_path):
    annotated.coco(root)
    export(root)
    before = contents(clean)
    write(root / "annotations/instances_val2017.json", '{"images": [\n{"file_name": ')
    write(tmp_path / "decisions.csv", "path,decision\ntrain2017/0.jpg,reject\n")
    for output in (clean, tmp_path / "new"):
        with pytest.raises(RKMError, match=r"instances_val2017.json: line 2, column 15"):
            rkm.export_clean_set(root, tmp_path / "scan.csv", output)
    assert contents(clean) == before
    assert not (tmp_path / "new").exists()


def test_files_that_cannot_be_merged_are_not(root, clean):
    annotated.coco_beside(root)
    path = root / "val/_annotations.coco.json"
    write(path, path.read_text().replace('"dog"', '"wolf"'))
    with pytest.raises(RKMError, match="the category 8 is"):
        export(root, split="50/50")
    assert not clean.exists()


def test_no_path_in_an_annotation_leads_outside(root, clean, tmp_path):
    photo(tmp_path / "secret/50.jpg", 50)
    write(tmp_path / "secret/list.txt", "50.jpg\n")
    annotated.yolo(root)
    write(
        root / "data.yaml",
        f"train: [images/train, ../secret]\nval: {tmp_path}/secret/list.txt\nnames: [cat, dog]\n",
    )
    names = {0: "images/train/0.jpg", 50: "../secret/50.jpg", 51: f"{tmp_path}/secret/50.jpg"}
    write(root / "coco.json", annotated.coco_json(names))
    rows = ({"file_name": name} for name in names.values())
    write(root / "metadata.jsonl", "\n".join(map(json.dumps, rows)))
    before = set(tmp_path.rglob("*"))
    assert "4 annotations have no image" in str(export(root, exclude=[]))
    made = {path.relative_to(tmp_path).parts[0] for path in set(tmp_path.rglob("*")) - before}
    assert made == {"clean", "scan.csv", "decisions.csv"}
    assert not any(
        b"secret" in content or "50" in name for name, content in contents(clean).items()
    )


def test_the_command_follows_the_layout_that_the_scan_was_given(root, clean, tmp_path):
    annotated.masks(root)
    table = tmp_path / "scan.csv"
    run("scan", root, "--checks", "odd_size", "--layout", "folders", "-o", table)
    assert "Copied 40 of 40 images" in run("export", root, table, "-o", clean).output
    # So does a table of an earlier release, which lists the masks and names no layout.
    output = run(
        "export", root, table, "-o", tmp_path / "auto", "--layout", "auto", "--split", "50/50"
    )
    assert "Copied 20 of 20 images" in output.output
    assert len(read_masks(tmp_path / "auto", "val")) == 10


def test_files_in_no_known_format_follow_their_images_into_a_split(root, clean):
    for n in range(10):
        photo(root / f"photos/{n}.jpg", n)
        write(root / f"json/{n}.json", {"n": n})
    export(root, {3}, split="67/33")
    images = sorted(clean.glob("*/photos/*"))
    files = [path.parents[1] / f"json/{path.stem}.json" for path in images]
    assert sorted(clean.rglob("[0-9].json")) == files
    assert [json.loads(path.read_text())["n"] for path in files] == list(map(number_of, images))
    assert len(images) == 9


def test_a_competitions_test_images_stay_out_of_a_split(root, clean):
    for n in range(30):
        photo(root / f"{'train' if n < 10 else 'test'}_images/{n}.jpg", n)
    write(root / "train.csv", "image_id,target\n" + "".join(f"{n},{n % 2}\n" for n in range(10)))
    export(root, split="80/20")
    for split, count in {"train": 8, "val": 2}.items():
        stems = sorted(path.stem for path in (clean / f"{split}_images").iterdir())
        assert sorted(row[0] for row in read_rows(clean / f"{split}.csv")) == stems
        assert len(stems) == count
    assert len(list((clean / "unassigned_images").iterdir())) == 20


def test_a_short_list_does_not_keep_the_other_images_out_of_a_split(root, clean):
    annotated.captions(root)
    write(root / "test_failures.txt", "cat/0.png\ndog/1.png\n")
    export(root, split="80/20")
    assert [len(read_captions(clean, split)) for split in ("train", "val")] == [16, 4]


def test_a_part_of_pascal_voc_with_the_lists_of_the_whole(root, clean):
    annotated.voc(root)
    path = root / "VOCdevkit/VOC2012/ImageSets/Main/val.txt"
    write(path, "".join(f"2008_{n:06}\n" for n in range(1000)) + path.read_text())
    export(root, REJECTED)
    assert read_voc(clean, "val") == STAYING["val"]


def test_a_split_that_the_set_lacks_does_not_become_another(root, clean):
    for n in range(4):
        photo(root / f"images/{n}.jpg", n)
        write(root / f"labels/{n}.txt", annotated.yolo_line(n))
    write(root / "data.yaml", "train: images\ntest: test/images\nnames: [cat, dog]\n")
    assert "names 'test/images', which is not in the set" in str(export(root))
    assert (clean / "data.yaml").read_text() == (root / "data.yaml").read_text()
