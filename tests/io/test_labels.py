import re

import pytest

from rkm.io import labels
from rkm.io.names import Index
from rkm.utils.errors import RKMError


@pytest.mark.parametrize(
    ("name", "label", "split", "moved"),
    [
        ("a.jpg", "", "", "new/a.jpg"),
        ("rose/a.jpg", "rose", "", "new/a.jpg"),
        ("train/a.jpg", "", "train", "train/new/a.jpg"),
        ("Validation/rose/a.jpg", "rose", "Validation", "Validation/new/a.jpg"),
        ("val2017/red/rose/a.jpg", "red/rose", "val2017", "val2017/new/a.jpg"),
        ("rose/test/a.jpg", "rose", "test", "new/test/a.jpg"),
        ("test/train/a.jpg", "train", "test", "test/new/a.jpg"),
        ("trainers/a.jpg", "trainers", "", "new/a.jpg"),
    ],
)
def test_folders_give_a_class_and_a_split(name, label, split, moved):
    folders = labels.Folders([name])
    assert (folders.label_of(name), folders.split_of(name)) == (label, split)
    assert folders.relabelled(name, "new") == moved


@pytest.mark.parametrize(
    "layout",  # the splits are in brackets
    [
        "test control",
        "valid invalid",
        "dev test prod",
        "train car bus",
        "train car",
        "train/steam car/van",
        "train/red car/red bus/red",
        "test/day1 test/day2 control/day1 control/day2",
        "rail/train road/car road/bus",
        "day1/test day1/control day2/test",
        "[train] [test]",
        "[dev] [valid]",
        "[train] [test] extra",
        "[train]/train [train]/car [val]/train [val]/car",
        "[train]/test [train]/control [test]/test [test]/control",
        "[train]/a [val]/a extra",
        "[train]/a [val]/a extra/other",
        "[train]/a [train]/b [val]/a [extra]/a",
        "[val]/a [test]/a extra notes",
        "[train]/a [train]/b unsorted",
        "[train]/a [train]/b [holdout]/a [holdout]/b",
        "[train]/a [train]/b [test]",
        "rose/[train] rose/[test] tulip/[train]",
        "one/[train]/a one/[val]/a two/test two/control",
        "[test]/cat [test]/dog cat dog",
        "[train/train]/a [test/test]/a",
    ],
)
def test_a_folders_role_follows_from_the_whole_set(layout):
    marked = layout.split()
    names = [re.sub(r"[][]", "", folder) + "/1.jpg" for folder in marked]
    folders = labels.Folders(iter(names))
    for name, folder in zip(names, marked, strict=True):
        split = "".join(re.findall(r"\[(\w+)", folder))
        label = re.sub(r"\[.*\]/?", "", folder).strip("/")
        assert (folders.label_of(name), folders.split_of(name)) == (label, split)
        assert not label or folders.relabelled(name, label) == name


def test_a_new_folder_takes_the_role_of_its_neighbours():
    classes = labels.Folders(["cat/1.jpg", "dog/1.jpg"])
    assert (classes.label_of("test/1.jpg"), classes.split_of("test/1.jpg")) == ("test", "")
    splits = labels.Folders(["train/cat/1.jpg", "val/cat/1.jpg"])
    assert (splits.label_of("test/dev/1.jpg"), splits.split_of("test/dev/1.jpg")) == ("dev", "test")


def test_a_folder_above_the_set_is_no_split():
    paths = ["/test/data/rose/a.jpg", "/test/data/rosemary/../rosehip/a.jpg"]
    assert labels.below_common_folder(paths) == ["rose/a.jpg", "rosehip/a.jpg"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,label\na.png,cat\nb.png,dog\n", ["cat", "dog"]),
        ("\ufeffLabel;note;Path\r\n dog ;x;.\\B.PNG\r\n;;\r\n", ["", "dog"]),
        ("path,label\na.png,./=x\na.png,=x\nb.png,\n", ["=x", ""]),
        ("path,label\na.png,cat\na.png,dog\n", "both 'cat' and, in line 3, 'dog'"),
        ("path,label\nc.png,cat\n", "'c.png' \\(line 2\\)"),
        ("path,class\na.png,cat\n", "no column named label"),
    ],
)
def test_a_table_of_labels(tmp_path, text, expected):
    table = tmp_path / "labels.csv"
    table.write_bytes(text.encode())
    index = Index(tmp_path, ["a.png", "b.png"])
    if isinstance(expected, list):
        assert labels.read_labels(table, index) == expected
    else:
        with pytest.raises(RKMError, match=expected):
            labels.read_labels(table, index)
