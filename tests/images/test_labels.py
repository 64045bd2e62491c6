import pytest

from rkm.images import labels
from rkm.images.names import Index
from rkm.runtime.errors import RKMError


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
    assert (labels.label_of(name), labels.split_of(name)) == (label, split)
    assert labels.relabelled(name, "new") == moved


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
    (table := tmp_path / "labels.csv").write_bytes(text.encode())
    index = Index(tmp_path, ["a.png", "b.png"])
    if isinstance(expected, list):
        assert labels.read_labels(table, index) == expected
    else:
        with pytest.raises(RKMError, match=expected):
            labels.read_labels(table, index)
