import warnings

import pytest
from PIL import Image

from rkm import as_image_set
from rkm.utils.errors import RKMError
from tests import annotated
from tests.annotated import SIZE, coco_json, mask, number_of, photo, scan, write

TITLES = {"yolo": "YOLO", "coco": "COCO", "voc": "Pascal VOC", "masks": "masks"}
TITLES |= {"metadata": "Hugging Face's metadata", "captions": "caption files"}


@pytest.mark.parametrize("layout", annotated.ALL, ids=lambda layout: layout.__name__)
def test_a_layout_gives_the_images_their_splits_and_classes(layout, tmp_path):
    layout(tmp_path)
    images = as_image_set(tmp_path)
    numbers = [number_of(tmp_path / name) for name in images.names]
    assert sorted(numbers) == list(range(20))
    assert not any("Skipped" in note for note in images.notes)
    splits = [images.folders.split_of(name)[:3] for name in images.names]
    if layout in (annotated.metadata_csv, annotated.captions):
        assert images.labels() == [annotated.CLASSES[n % 2] for n in numbers]
        assert set(splits) == {""}
    else:
        assert set(images.labels()) == {""}
        assert splits == ["tra" if n < 12 else "val" for n in numbers]
    summary = scan(tmp_path).summary()
    assert TITLES[layout.__name__.partition("_")[0]] in summary.splitlines()[0]
    assert "Flagged 0 of 20" in summary


@pytest.mark.parametrize(
    ("image", "its_mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("images/training/{}.jpg", "annotations/training/{}.png"),  # ADE20K
        ("img_dir/val/{}.jpg", "ann_dir/val/{}.png"),  # MMSegmentation
        ("train/{}.jpg", "train_masks/{}_mask.gif"),  # Carvana
        ("val/{}.png", "val_labels/{}_L.png"),  # CamVid
        ("train/{}.jpg", "train/{}_mask.png"),  # Roboflow
        ("benign/b ({}).png", "benign/b ({})_mask_1.png"),  # BUSI
        ("train/{}_sat.jpg", "train/{}_mask.png"),  # DeepGlobe
        ("tiles/{}.jpg", "tiles/{}.png"),
        ("s{0}/images/s{0}.png", "s{0}/masks/cell.png"),  # Data Science Bowl 2018
        ("PNGImages/P{}.png", "PedMasks/P{}_mask.png"),  # Penn-Fudan
        ("images/cat_{}.jpg", "annotations/trimaps/cat_{}.png"),  # Oxford pets
        ("JPEGImages/480p/v{}/0.jpg", "Annotations/480p/v{}/0.png"),  # DAVIS
        ("nut/test/crack/{}.png", "nut/ground_truth/crack/{}_mask.png"),  # MVTec AD
        ("leftImg8bit/val/ulm/ulm_{}_leftImg8bit.png", "gtFine/val/ulm/ulm_{}_gtFine_labelIds.png"),
        ("Task1-2_Training_Input/I_{}.jpg", "Task1_Training_GroundTruth/I_{}_segmentation.png"),
        ("segmentation/Images/image_{}.JPG", "segmentation/Masks/mask_{}.png"),
        ("photos/{}.jpg", "GT/{}.jpg.png"),
    ],
)
def test_masks_under_their_usual_names(image, its_mask, tmp_path):
    for n in range(4):
        photo(tmp_path / image.format(n), n)
        mask(tmp_path / its_mask.format(n), n)
    images = as_image_set(tmp_path)
    assert images.names == [image.format(n) for n in range(4)]
    assert images.annotations.files == {image.format(n): [its_mask.format(n)] for n in range(4)}


@pytest.mark.parametrize(
    "folders",
    [
        ("mask", "no_mask"),
        ("mask", "bare"),
        ("with_mask", "images"),
        ("mask_images", "face_images"),
        ("input", "GT"),
        ("labels", "bottles"),
        ("images", "x"),
    ],
)
def test_photos_in_a_folder_of_such_a_name_are_a_class(folders, tmp_path):
    for n in range(8):
        photo(tmp_path / f"{folders[n % 2]}/{n // 2}.jpg", n)
    images = as_image_set(tmp_path)
    assert (len(images), set(images.labels())) == (8, set(folders))
    assert not images.annotations


@pytest.mark.parametrize(
    ("name", "label", "relabelled"),
    [
        ("images/{}/1.jpg", "cat", "images/owl/1.jpg"),
        ("train/{}/images/1.jpg", "cat", "train/owl/images/1.jpg"),
        ("JPEGImages/train/{}/1.jpg", "cat", "JPEGImages/train/owl/1.jpg"),
    ],
)
def test_a_folder_that_only_holds_images_is_no_class(name, label, relabelled, tmp_path):
    for n, each in enumerate(annotated.CLASSES):
        photo(tmp_path / name.format(each), n)
    images = as_image_set(tmp_path)
    assert images.labels() == annotated.CLASSES
    assert images.folders.relabelled(name.format(label), "owl") == relabelled


def test_notes_and_our_own_tables_are_no_annotations(tmp_path):
    for n in range(6):
        photo(tmp_path / f"{n}.jpg", n)
    write(tmp_path / "0.txt", "My favourite")
    write(tmp_path / "config.yaml", "train: true\nlr: 0.1\n")
    write(tmp_path / "package.json", {"images": ["a"]})
    write(tmp_path / "gallery.json", {"images": ["0.jpg"], "categories": ["pets"]})
    write(tmp_path / "annotations.json", '{"a": 1}\n{"a": 2}\n')
    write(tmp_path / "README.txt", "The best is 1.jpg\n")
    write(tmp_path / "boxes.txt", "1.jpg\n1\n4 4 8 8\n2.jpg\n1\n4 4 8 8\n")
    write(tmp_path / "losses.csv", "epoch,loss\n" + "".join(f"{n},0.5\n" for n in range(6)))
    write(tmp_path / "classes.txt", "0 cat\n1 dog\n")
    write(tmp_path / "decisions.csv", "path,decision\n0.jpg,keep\n")
    assert not as_image_set(tmp_path).annotations


def test_paths_of_another_machine_and_in_another_case_are_found(tmp_path):
    for n in range(3):
        photo(tmp_path / f"images/Img{n}.JPG", n)
    names = ["C:\\set\\images\\Img0.JPG", "/home/x/set/images/Img1.JPG", "images/img2.jpg"]
    write(tmp_path / "coco.json", coco_json(dict(enumerate(names))))
    annotations = as_image_set(tmp_path).annotations
    lefts = [annotations.read(f"images/Img{n}.JPG", SIZE).shapes[0].box[0] for n in range(3)]
    assert lefts == [annotated.box(n)[0] / SIZE[0] for n in range(3)]


def test_a_missing_image_is_not_taken_from_another_split(tmp_path):
    annotated.coco_beside(tmp_path)
    (tmp_path / "val/1.jpg").unlink()
    images = as_image_set(tmp_path)
    assert images.annotations.without_image == ["entry 2 of val/_annotations.coco.json"]
    assert len(images.annotations.read("train/1.jpg", SIZE).shapes) == 1


def ambiguous_masks(root):
    for n in range(8):
        photo(root / f"{annotated.CLASSES[n % 2]}/{n // 2}.jpg", n)
        mask(root / f"masks/{n // 2}.png", n)


def ambiguous_names(root):
    for n in range(4):
        photo(root / f"{annotated.CLASSES[n % 2]}/{n // 2}.jpg", n)
    write(root / "coco.json", coco_json({0: "0.jpg", 1: "1.jpg"}))


def ambiguous_splits(root):
    annotated.yolo(root)
    write(root / "test.json", coco_json({0: "images/train/0.jpg"}))


@pytest.mark.parametrize(
    ("layout", "message", "choice"),
    [
        (ambiguous_masks, "masks/0.png fits both 'cat/0.jpg' and 'dog/0.jpg'", "masks"),
        (ambiguous_names, "coco.json fit the images in both 'cat' and 'dog'", "folders"),
        (ambiguous_splits, "in test by COCO, and in train by YOLO", "YOLO"),
    ],
)
def test_an_ambiguous_layout_is_named_and_an_option_settles_it(layout, message, choice, tmp_path):
    layout(tmp_path)
    with pytest.raises(RKMError, match=f"ambiguous.*{message}"):
        scan(tmp_path)
    assert not scan(tmp_path, layout=choice).outlier_mask_.any()


def test_a_layout_that_is_named_must_be_there(tmp_path):
    annotated.captions(tmp_path)
    with pytest.raises(RKMError, match=r"layout='coco'.*holds no COCO"):
        scan(tmp_path, layout="coco")
    with pytest.raises(RKMError, match="Give auto, folders, or some of masks"):
        scan(tmp_path, layout="kitti")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.yaml", "names: [cat\ntrain: images\n", "line 2 is no YAML"),
        ("data.yaml", "train: images\nnames: 3\n", "`names` is no list"),
        ("data.yaml", "a: &a [x, x]\nnames: [*a, *a]\ntrain: images\n", "more than names"),
        ("data.yaml", "names: [a]\ntrain: !!python/object/apply:os.getcwd {a: 1}\n", "is no path"),
        ("annotations/instances.json", "", "line 1, column 1"),
        ("a.json", '{"images": [{"id": 1, "file_name": "0.jpg"},\n]}', "line [12], column"),
        (
            "a.json",
            coco_json({0: "0.jpg"}) | {"annotations": [{"image_id": "0"}]},
            "one id in text",
        ),
        ("a.json", '{"images": [{"file_name": "0.jpg"}]}', r"images\[0\] has no id"),
        (
            "a.json",
            '{"images": [{"id": 1}], "annotations": [{"image_id": 1}]}',
            r"images\[0\] has no file_name",
        ),
        ("a.json", '{"images": [], "categories": [], "annotations": [7]}', r"annotations\[0\]"),
        ("a.json", {"images": [{"id": 1, "file_name": "0.jpg"}] * 2}, r"images\[1\] has the id 1"),
        ("metadata.jsonl", '{"file_name": "images/0.jpg"}\n\n{"file_name"\n', "line 3 is no JSON"),
        (
            "metadata.csv",
            'file_name,text\nimages/0.jpg,"a cat\nimages/1.jpg,b\n',
            "line 2 is never closed",
        ),
    ],
)
def test_a_broken_file_is_named_with_the_place(name, content, message, tmp_path):
    photo(tmp_path / "images/0.jpg", 0)
    write(tmp_path / name, content)
    with pytest.raises(RKMError, match=f"{name}: .*{message}"):
        scan(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert len(as_image_set(tmp_path)) == 1  # A model can still learn from the images.


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: ("My set,,\n\n" + text.replace("file_name", "File_Name") + ",,\n\n").encode(),
        lambda text: ("By,me,May\nRows,3,\n" + text.replace("_", " ").replace(",", ", ")).encode(),
        lambda text: text.rstrip().encode("latin-1"),
    ],
)
def test_metadata_as_spreadsheets_save_it(saved, tmp_path):
    for n in range(3):
        photo(tmp_path / f"{n}.jpg", n)
    write(
        tmp_path / "metadata.csv", saved("file_name,label,text\n0.jpg,a,é\n1.jpg,b,x\n2.jpg,a,y\n")
    )
    images = as_image_set(tmp_path)
    assert images.labels() == ["a", "b", "a"]
    assert images.annotations.read("2.jpg", SIZE).caption == "y"
    assert not images.annotations.without_image


def test_a_folder_within_an_annotated_set_is_told_of_it(tmp_path):
    annotated.yolo(tmp_path)
    assert "annotations in ../labels lie outside" in scan(tmp_path / "images").summary()
    assert "annotations in ../../labels lie outside" in scan(tmp_path / "images/val").summary()


def test_a_copy_of_a_drawing_beside_it_is_no_mask(tmp_path):
    for n in range(3):
        mask(tmp_path / f"{n}.png", n)
        Image.open(tmp_path / f"{n}.png").convert("RGB").save(tmp_path / f"{n}.jpg")
    assert len(as_image_set(tmp_path)) == 6


def test_a_class_may_be_named_as_a_kind_of_mask_is(tmp_path):
    for n, defect in enumerate(["color", "cut"]):
        photo(tmp_path / f"test/{defect}/0.png", n)
        mask(tmp_path / f"ground_truth/{defect}/0_mask.png", n)
    assert as_image_set(tmp_path).annotations.files == {
        f"test/{defect}/0.png": [f"ground_truth/{defect}/0_mask.png"] for defect in ["color", "cut"]
    }


def test_folders_that_differ_only_in_a_split_are_splits(tmp_path):
    for n, folder in enumerate(["seg_test/sea", "seg_train/sea", "seg_train/toy_train"]):
        photo(tmp_path / f"{folder}/0.png", n)
    assert as_image_set(tmp_path).labels() == ["sea", "sea", "toy_train"]


def test_turned_boxes_in_another_format_are_not_read_as_yolo(tmp_path):
    for n in range(3):
        photo(tmp_path / f"images/{n}.jpg", n)
        write(tmp_path / f"labelTxt/{n}.txt", "4 1 9 1 9 8 4 8 cat 0\n")
    assert scan(tmp_path).summary().startswith("Recognised other files named after the images")
