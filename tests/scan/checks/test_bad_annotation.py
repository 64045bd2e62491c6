import json
import shutil

import pytest
from PIL import Image

import rkm
from tests import annotated
from tests.annotated import mask, reasons, scan, write


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("0 0.5 0.5 0 0.2", "box without area"),
        ("0 0.5 0.5 -0.1 0.2", "box without area"),
        ("0 0.1 0.1 0.1 0.5 0.1 0.9", "box without area"),
        ("0 0.95 0.5 0.2 0.2", "box outside the image"),
        ("0 32 24 16 16", "box outside the image"),
        ("2 0.5 0.5 0.2 0.2", "unknown class"),
        ("0.5 0.5 0.5 0.2 0.2", "unknown class"),
        ("0 0.5 0.5 0.2", "unparsable annotation"),
        ("0 0,5 0,5 0,2 0,2", "unparsable annotation"),
        ("0 nan 0.5 0.2 0.2", "unparsable annotation"),
        ("cat 0.5 0.5 0.2 0.2", "unparsable annotation"),
        ("1 0.5 0.5 1.000001 1\r\n\r\n", ""),
        ("1.0\t5e-1 .5 0.2 0.2 0.93", ""),
        ("1 0.1 0.1 0.9 0.1 0.5 0.9", ""),
    ],
)
def test_yolo_lines(line, reason, tmp_path):
    annotated.yolo(tmp_path)
    write(tmp_path / "labels/val/12.txt", annotated.yolo_line(12) + line)
    found = reasons(tmp_path)
    assert list(found) == ["images/val/12.jpg"] * bool(reason)
    assert all(x.startswith(reason) and "labels/val/12.txt, line 2" in x for x in found.values())


def test_yolo_key_points_are_no_outline(tmp_path):
    annotated.photo(tmp_path / "images/0.jpg", 0)
    write(tmp_path / "labels/0.txt", "0 0.5 0.5 0.2 0.2 0.4 0.4 2 0.6 0.6 2\n")
    assert not reasons(tmp_path)
    write(tmp_path / "data.yaml", "train: images\nnames: [cat]\nkpt_shape: [2, 3]\n")
    assert not reasons(tmp_path)
    write(tmp_path / "data.yaml", "train: images\nnames: [cat]\nkpt_shape: [17, 3]\n")
    assert reasons(tmp_path)


def test_a_missing_yolo_file_is_a_fault_only_where_backgrounds_have_empty_ones(tmp_path):
    annotated.yolo(tmp_path)
    (tmp_path / "labels/train/0.txt").unlink()
    assert not reasons(tmp_path)
    assert "1 image has no label file, such as 'images/train/0.jpg'" in scan(tmp_path).summary()
    write(tmp_path / "labels/train/1.txt", "")
    assert reasons(tmp_path) == {"images/train/0.jpg": "missing annotation (it has no label file)"}


def test_coco(tmp_path):
    annotated.coco(tmp_path)
    annotated.photo(tmp_path / "test2017/40.jpg", 40)  # A test set has no annotations.
    path = tmp_path / "annotations/instances_train2017.json"
    content = json.loads(path.read_text())
    content["annotations"][0]["bbox"][2] = 0
    content["annotations"][1]["bbox"][0] = 60
    content["annotations"][2]["category_id"] = 1
    content["annotations"][3]["bbox"] = [1, None]
    content["images"][4]["width"] = 640
    del content["annotations"][6], content["images"][5]  # An image without objects is fine.
    write(path, content)
    found = {name: reason.partition(" (")[0] for name, reason in reasons(tmp_path).items()}
    expected = ["box without area", "box outside the image", "unknown class"]
    expected += ["unparsable annotation", "wrong recorded size", "missing annotation"]
    assert found == {f"train2017/{n}.jpg": reason for n, reason in enumerate(expected)}
    assert "1 annotation has no image, such as 'image_id 5 in" in scan(tmp_path).summary()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("</object>", "", "mismatched tag: line 7"),
        ("<xmin>5<", "<xmin>five<", "<xmin> of object 1 is 'five'"),
        ("<xmax>21<", "<xmax>5<", "box without area"),
        ("<ymax>32<", "<ymax>52<", "box outside the image"),
        (">dog<", ">dgo<", "unknown class (dgo in"),
        ("<width>64<", "<width>0<", "has 0×48 for 64×48"),
        ("<annotation", '<!DOCTYPE a [<!ENTITY x "dog">]><annotation', "declares entities"),
        ("<annotation", '<!DOCTYPE a [<!ENTITY x SYSTEM "a.txt">]><annotation', "entities"),
        ("<annotation", '<?xml version="1.0" encoding="nonsense"?><annotation', "unparsable"),
    ],
)
def test_pascal_voc(old, new, reason, tmp_path):
    annotated.voc(tmp_path)
    path = tmp_path / "VOCdevkit/VOC2012/Annotations/1.xml"
    write(path, path.read_text().replace(old, new))
    ((name, found),) = reasons(tmp_path).items()
    assert name.endswith("JPEGImages/1.jpg")
    assert reason in found
    assert "Annotations/1.xml" in found


def test_an_image_in_two_lists_is_a_leak(tmp_path):
    annotated.voc(tmp_path)
    with (tmp_path / "VOCdevkit/VOC2012/ImageSets/Main/val.txt").open("a") as file:
        file.write("3\n")
    ((name, reason),) = reasons(tmp_path).items()
    assert name.endswith("/3.jpg")
    assert reason.startswith("listed in two splits")


def test_masks(tmp_path):
    annotated.masks(tmp_path)
    mask(tmp_path / "trainannot/0.png", 0, (48, 64))
    write(tmp_path / "trainannot/1.png", (tmp_path / "trainannot/1.png").read_bytes()[:60])
    (tmp_path / "trainannot/2.png").unlink()
    Image.new("L", annotated.SIZE).save(tmp_path / "trainannot/3.png")
    found = [reason.partition(" (")[0] for reason in reasons(tmp_path).values()]
    assert found == ["mask of another size", "unparsable annotation", "missing annotation"]


def test_a_size_from_before_the_exif_rotation_is_accepted(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", annotated.SIZE).save(tmp_path / "0.jpg", exif=exif)
    write(tmp_path / "coco.json", annotated.coco_json({40: "0.jpg"}))
    assert not reasons(tmp_path)


def test_captions_and_metadata(tmp_path):
    annotated.captions(tmp_path / "captions")
    (tmp_path / "captions/cat/0.txt").unlink()
    write(tmp_path / "captions/cat/2.txt", "café".encode("latin-1"))
    assert list(reasons(tmp_path / "captions")) == ["cat/0.png", "cat/2.png"]
    annotated.metadata_csv(tmp_path / "metadata")
    annotated.photo(tmp_path / "metadata/pictures/new.png", 50)
    assert list(reasons(tmp_path / "metadata")) == ["pictures/new.png"]


def test_bare_images_get_the_check_only_if_it_is_named(tmp_path, tiny_backbone):
    for n in range(3):
        annotated.photo(tmp_path / f"{n}.jpg", n)
    assert scan(tmp_path).skipped_ == {"bad_annotation": "no annotations were found"}
    with pytest.warns(UserWarning, match="Skipped the check"):
        assert "bad_annotation" not in rkm.Scanner(backbone=tiny_backbone).fit(tmp_path).table_


def test_lists_give_the_leaks_and_the_annotated_copy_stays(tmp_path, tiny_backbone):
    annotated.yolo_lists(tmp_path)
    shutil.copy(tmp_path / "images/0.jpg", tmp_path / "images/12.jpg")
    shutil.copy(tmp_path / "images/1.jpg", tmp_path / "images/13.jpg")
    (tmp_path / "labels/13.txt").unlink()
    table = rkm.Scanner(["duplicate"], backbone=tiny_backbone).fit(tmp_path).table_
    found = dict(zip(table["path"], table["findings"], strict=True))
    found = {path: findings for path, findings in found.items() if "duplicate" in findings}
    assert found == {"images/0.jpg": "duplicate leak", "images/13.jpg": "duplicate leak"}


def test_lists_of_folds_name_no_classes(tmp_path):
    for n in range(4):
        annotated.photo(tmp_path / f"JPEGImages/{n}.jpg", n)
        write(tmp_path / f"Annotations/{n}.xml", annotated.voc_xml(n, tmp_path / f"{n}.jpg"))
        write(tmp_path / f"ImageSets/Main/fold{n}_val.txt", f"{n}\n")
    write(tmp_path / "labels.txt", "Made with an editor\n")
    assert not reasons(tmp_path)


def test_a_fitted_scanner_takes_a_batch_without_annotations(tmp_path):
    annotated.yolo(tmp_path)
    assert scan(tmp_path).predict([tmp_path / "images/train/0.jpg"]).tolist() == [1]


def test_a_second_kind_of_annotation_may_be_partial(tmp_path):
    for n in range(10):
        annotated.photo(tmp_path / f"images/{n}.jpg", n)
        mask(tmp_path / f"annotations/trimaps/{n}.png", n)
        if n < 6:
            write(tmp_path / f"annotations/xmls/{n}.xml", annotated.voc_xml(n, tmp_path / "a.jpg"))
    assert not reasons(tmp_path)


def test_a_list_that_lies_within_another_is_named(tmp_path):
    annotated.coco_one_folder(tmp_path)
    write(
        tmp_path / "annotations/train.json", annotated.coco_json({n: f"{n}.jpg" for n in range(20)})
    )
    assert "train.json and annotations/val.json share 8 images" in scan(tmp_path).summary()
