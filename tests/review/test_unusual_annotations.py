"""Exports of annotated sets that stray from their layout's plain form, as published ones do."""

import json
import os
import re
import warnings
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from torchvision.datasets import ImageFolder

from rkm.cli import main
from rkm.io.layouts.annotations import AUTO, FOLDERS, LAYOUTS
from rkm.utils.errors import RKMError
from tests import annotated
from tests.annotated import CLASSES, coco_json, export, mask, number_of, photo, write
from tests.reviews import contents

pytestmark = pytest.mark.filterwarnings("ignore:Look-alikes may leak")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def clean(tmp_path):
    return tmp_path / "clean"


def class_folders(root, count=10):
    names = [f"{CLASSES[n % 2]}/{n}.jpg" for n in range(count)]
    for n, name in enumerate(names):
        photo(root / name, n)
    return names


def test_two_yolo_sets_in_one_folder_stay_apart(root, clean):
    for name in ("fire", "helmet"):
        annotated.yolo_roboflow(root / name)
    export(root, split="50/50")
    for name in ("fire", "helmet"):
        settings = yaml.safe_load((clean / name / "data.yaml").read_text())
        assert (settings["train"], settings["val"]) == ("train/images", "valid/images")


def test_darknet_gets_the_lists_of_a_new_split(root, clean):
    for n in range(10):
        photo(root / f"obj/{n}.jpg", n)
        write(root / f"obj/{n}.txt", annotated.yolo_line(n))
    write(root / "train.txt", "".join(f"data/obj/{n}.jpg\n" for n in range(10)))
    write(root / "obj.names", "cat\ndog\n")
    write(root / "obj.data", f"classes = 2\ntrain = data/train.txt\nnames = {root}/obj.names\n")
    export(root, split="80/20")
    keys = dict(line.split(" = ") for line in (clean / "obj.data").read_text().splitlines())
    lists = [(clean / keys[key]).read_text().split() for key in ("train", "valid")]
    assert [len(names) for names in lists] == [8, 2]
    assert all((clean / name).is_file() for name in [keys["names"], *lists[0], *lists[1]])


def test_a_licence_that_names_images_is_not_filtered(root, clean):
    text = "".join(f"{name} is by Bob\n" for name in class_folders(root)) + "No warranty.\n"
    write(root / "LICENSE.txt", text)
    write(root / "holiday.mp4", "private")
    export(root, {0}, split="50/50")
    assert (clean / "LICENSE.txt").read_text() == text
    assert not (clean / "holiday.mp4").exists()


def test_a_list_may_start_its_lines_with_ids_or_have_spaces_in_its_paths(root, clean):
    names = class_folders(root)
    photo(root / "10 owls/a b.jpg", 50)
    write(root / "ids.txt", "".join(f"{n} {name}\n" for n, name in enumerate(names)) + "The end\n")
    write(root / "spaces.txt", "10 owls/a b.jpg 2\ncat/0.jpg 0\ndog/1.jpg 1\n")
    export(root, {0})
    assert (clean / "ids.txt").read_text() == (root / "ids.txt").read_text().partition("\n")[2]
    assert (clean / "spaces.txt").read_text() == "10 owls/a b.jpg 2\ndog/1.jpg 1\n"


def test_lists_of_folders_go_along_unchanged(root, clean):
    for n in range(4):
        photo(root / f"JPEGImages/{CLASSES[n % 2]}/{n}.jpg", n)
        mask(root / f"Annotations/{CLASSES[n % 2]}/{n}.png", n)
    write(root / "ImageSets/2017/train.txt", "cat\ndog\n")
    export(root, {0})
    assert (clean / "ImageSets/2017/train.txt").read_text() == "cat\ndog\n"


def test_a_relabelled_image_gets_its_new_class_as_each_list_writes_it(root, clean):
    names = class_folders(root)
    write(root / "numbers.txt", "".join(f"{name} {7 - n % 2}\n" for n, name in enumerate(names)))
    write(root / "names.csv", "file,labels\n" + "".join(f"{name},{name[:3]}\n" for name in names))
    rows = ({"image": name, "target": n % 2} for n, name in enumerate(names))
    write(root / "rows.jsonl", "\n".join(map(json.dumps, rows)))
    with warnings.catch_warnings(action="error"):
        export(root, relabelled={0: "dog"})
    assert (clean / "numbers.txt").read_text().startswith("dog/0.jpg 6\ndog/1.jpg 6\ncat/2.jpg 7\n")
    assert "dog/0.jpg,dog\n" in (clean / "names.csv").read_text()
    assert '{"image": "dog/0.jpg", "target": 1}' in (clean / "rows.jsonl").read_text()


@pytest.mark.parametrize(
    ("numbers", "new"),
    [("0101010101", "owl"), ("0123456789", "dog"), ("0000000000", "dog"), ("01", "dog")],
)
def test_a_number_that_cannot_be_told_is_not_left_wrong_in_silence(root, clean, numbers, new):
    rows = zip(class_folders(root), numbers, strict=False)
    write(root / "numbers.txt", "".join(f"{name} {number}\n" for name, number in rows))
    with pytest.warns(UserWarning, match=r"^'numbers.txt' may still give relabelled images"):
        export(root, relabelled={0: new})
    assert (clean / "numbers.txt").read_text().startswith(f"{new}/0.jpg 0\n")


@pytest.mark.parametrize("folder", ["", "labels"])
@pytest.mark.parametrize("options", [{}, {"split": "50/50"}, {"mode": "link"}])
def test_labelmes_files_name_their_exported_images(root, clean, folder, options):
    for n, name in enumerate(class_folders(root)):
        file = (root / folder / name).with_suffix(".json")
        given = [
            str(root / name),
            f"C:\\my set\\{n}.jpg",
            os.path.relpath(root / name, file.parent),
        ]
        write(file, {"shapes": [], "imagePath": given[n % 3], "own": n})
    before = contents(root)
    export(root, {1}, {0: "dog"}, **options)
    files = list(clean.rglob("[0-9].json"))
    assert len(files) == 9
    for file in files:
        content = json.loads(file.read_bytes())
        image = Path(os.path.normpath(file.parent / content["imagePath"]))
        assert image.is_relative_to(clean)
        assert number_of(image) == content["own"]
    assert contents(root) == before


def test_the_splits_of_class_folders_with_a_list_number_their_classes_alike(root, clean):
    names = [*class_folders(root), "ant/50.jpg"]
    photo(root / names[-1], 50)
    write(root / "credits.csv", "file,by\n" + "".join(f"{name},Bob\n" for name in names))
    with pytest.warns(UserWarning, match="Not every split has every class"):
        export(root, split="60/40")
    assert ImageFolder(clean / "val", allow_empty=True).classes == ["ant", *CLASSES]


def test_test_images_that_are_listed_without_labels_stay_out_of_a_split(root, clean, tmp_path):
    annotated.coco(root)
    for n in (30, 31):
        photo(root / f"test2017/{n}.jpg", n)
    listed = coco_json({n: f"{n}.jpg" for n in (30, 31)}) | {"annotations": []}
    write(root / "annotations/image_info_test2017.json", listed)
    splits = export(root, split="80/20").splits
    assert {name for name in splits if splits[name] == "unassigned"} == {
        "test2017/30.jpg",
        "test2017/31.jpg",
    }

    root = tmp_path / "kaggle/source"
    for n in range(12):
        photo(root / f"images/{n}.jpg", n)
    write(root / "train.csv", "image,y\n" + "".join(f"{n}.jpg,1\n" for n in range(10)))
    write(root / "test.csv", "image\n10.jpg\n11.jpg\n")
    export(root, split="80/20")
    assert (root.parent / "clean/unassigned.csv").read_text() == "image\n10.jpg\n11.jpg\n"


def test_foreign_paths_to_images_in_several_folders(root, clean):
    names = class_folders(root)
    write(root / "coco.json", coco_json({n: f"/data/upload/{n}.jpg" for n in range(10)}))
    export(root)
    assert [
        x["file_name"] for x in json.loads((clean / "coco.json").read_text())["images"]
    ] == names


def test_a_renamed_panoptic_image_keeps_its_mask(root, clean):
    for split, numbers in annotated.SPLITS.items():
        content = coco_json({n: f"{n % 12}.jpg" for n in numbers})
        for each in content["annotations"]:
            each["file_name"] = f"{each['own'] % 12}.png"
            photo(root / f"{split}/{each['own'] % 12}.jpg", each["own"])
            mask(root / f"panoptic_{split}/{each['file_name']}", each["own"])
        write(root / f"panoptic_{split}.json", content)
    assert "Renamed" in str(export(root, split="90/10"))
    for each in json.loads((clean / "panoptic_train.json").read_text())["annotations"]:
        assert number_of(clean / "train" / each["file_name"].replace(".png", ".jpg")) == each["own"]


def test_a_rows_second_image_goes_with_its_first(root, clean):
    for n in range(4):
        photo(root / f"target/{n}.png", n)
        photo(root / f"edges/{n}.png", n)
    rows = ({"image": f"target/{n}.png", "conditioning": f"edges/{n}.png"} for n in range(4))
    write(root / "rows.jsonl", "\n".join(map(json.dumps, rows)))
    write(root / "pairs.txt", "target/0.png target/1.png\ntarget/2.png target/3.png\n")
    export(root, {1})
    assert sorted(path.name for path in (clean / "edges").iterdir()) == ["0.png", "2.png", "3.png"]
    assert (clean / "pairs.txt").read_text() == "target/2.png target/3.png\n"


def test_annotations_in_an_unknown_layout_go_along_with_a_warning(root, clean):
    names = class_folders(root)
    write(root / "annotations.xml", "".join(f'<image name="{name}"/>' for name in names))
    with pytest.warns(UserWarning, match="'annotations.xml' went along unchanged"):
        export(root, {0})
    assert (clean / "annotations.xml").is_file()


def test_a_split_is_refused_that_annotations_in_an_unknown_layout_would_contradict(root, clean):
    write(root / "train.json", [{"name": name} for name in class_folders(root)])
    with pytest.raises(RKMError, match=r"split cannot divide 'train\.json'.*mode='list'"):
        export(root, split="80/20")
    assert not clean.exists()
    assert set(export(root, split="80/20", mode="list").splits.values()) == {"train", "val"}


def test_a_missing_network_is_not_blamed_on_the_cache(root, tiny_backbone):
    class_folders(root)
    missing = "backbone='nobody/nothing' is not on this machine"
    with pytest.warns(UserWarning, match=f"Look-alikes may leak between the splits. {missing}"):
        export(root, split="80/20", backbone="nobody/nothing")
    with pytest.raises(RKMError, match=missing):
        export(root, best=3, backbone="nobody/nothing")
    with pytest.raises(RKMError, match="The cache lacks the embeddings of 10 images"):
        export(root, best=3, backbone=str(tiny_backbone))


def test_a_list_with_fewer_splits_removes_the_others_files(root, clean, tmp_path):
    annotated.coco(root)
    export(root, mode="list", split="60/20/20")
    export(root, mode="list", split="80/20")
    export(root, mode="list", split="80/20", output=tmp_path / "first")
    assert contents(clean) == contents(tmp_path / "first")


def test_the_help_names_every_layout():
    text = CliRunner().invoke(main, ["export", "--help"]).output
    words = text.partition("--layout")[2].partition("[default")[0]
    assert set(re.findall(r"\w+", words)) >= {*LAYOUTS, AUTO, FOLDERS}
