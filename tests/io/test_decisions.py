"""Reading a decisions file, and matching its rows to the images of a set."""

import csv
import hashlib
import io
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm.io.decisions.matching import read_decisions
from rkm.io.decisions.table import checked_label, checked_new_label
from rkm.io.names import Index
from rkm.utils.errors import RKMError

NAMES = ["=1.jpg", "a/1.jpg", "a/2.jpg", "b/é, ā.jpg", "b/x.jpg", os.fsdecode(b"caf\xe9.jpg")]
HEADER = "path,decision,label\n"


@pytest.fixture
def read(tmp_path):
    def read(content, index=None):
        path = tmp_path / "decisions.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_decisions(path, index or Index(tmp_path, NAMES))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("opened_as", ["utf-8", "latin-1"])
def test_as_people_type_and_spreadsheets_save_it(read, encoding, delimiter, opened_as):
    rows = [
        ["My review"],
        ["Label", "note", " Path", "DECISION"],
        ["", "blurred; sorry", "./=1.jpg", "Reject "],
        ["./007", "", "A\\1.JPG", "keep"],
        ["", "", "", ""],
        ["rosé", "", "b/é, ā.jpg", ""],
        ["", "later", "b/x.jpg", ""],
        ["b", "", "caf\\udce9.jpg", "reject"],
    ]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter).writerows(rows)
    assert read(text.getvalue().encode().decode(opened_as).encode(encoding)) == {
        "=1.jpg": ("reject", ""),
        "a/1.jpg": ("keep", "007"),
        "b/é, ā.jpg": ("keep", "rosé"),
        NAMES[-1]: ("reject", ""),
    }


def test_an_arrays_rows_without_their_zeros(read, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((120, 8, 8), np.uint8))
    found = read("path,decision\n7,reject\n0,keep\n", Index(tmp_path / "x.npy"))
    assert found == {"007": ("reject", ""), "000": ("keep", "")}


@pytest.mark.parametrize("content", ["", HEADER])
def test_no_decisions_yet(read, content):
    assert read(content) == {}


@pytest.mark.parametrize(
    ("rows", "found"),
    [("a/9.jpg,keep\na/1.jpg,keep\n", {"a/1.jpg": ("keep", "")}), ("a/9.jpg,reject\n", {})],
)
def test_files_that_are_gone_get_a_warning(read, rows, found):
    with pytest.warns(UserWarning, match=r"1 row .* 'a/9.jpg' \(line 2\)"):
        assert read(HEADER + rows) == found


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("cats/1.jpg,reject\n", "another folder"),
        ("a/8.jpg,keep\na/9.jpg,reject\n", "another folder"),
        ("a/1.jpg,maybe\n", "Line 2 .* 'maybe' is no decision"),
        ("a/1.jpg,keep\na/2.jpg,keep\nA/1.jpg,reject\n", "Lines 2 and 4 .* differently"),
        (",keep\n", "no path"),
        pytest.param("a/1.jpg,keep\n" * 2_100_000, "limit of 2,000,000 rows", id="too long"),
        ("a/1.jpg;reject\n", "in the path's cell"),
        ("a/1.jpg,keep,../up\n", "Line 2 .* cannot be a folder's name"),
        ("a/1.jpg,keep,/abs\n", "cannot be a folder's name"),
        (f"a/1.jpg,keep,{'é' * 128}\n", "too long"),
        ('a/1.jpg,keep,,"note\na/2.jpg,reject\n', "line 2 .* never closed"),
    ],
)
def test_what_cannot_be_read_is_named(read, rows, message):
    with pytest.raises(RKMError, match=message):
        read(HEADER + rows)


@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", " ", "\0", "é"]), max_size=6))
def test_a_label_that_passes_stays_within_its_folder(pieces):
    label = "".join(pieces)
    try:
        checked_label(label)
    except RKMError:
        assert not label.isalpha()
    else:
        assert Path("/set") in Path(os.path.normpath(Path("/set", label))).parents


@pytest.mark.parametrize(
    "label", ["con", "NUL.txt", "com1", "a/aux", "cat?", "a:b", 'a"b', "a|b", "rose.", "rose /red"]
)
def test_a_new_class_must_be_a_name_on_windows_but_a_stored_one_opens(read, label):
    with pytest.raises(RKMError, match="cannot be a folder's name"):
        checked_new_label(label)
    if os.name != "nt":
        quoted = label.replace('"', '""')
        assert read(f'{HEADER}a/1.jpg,keep,"{quoted}"\n') == {"a/1.jpg": ("keep", label)}


@pytest.mark.parametrize("label", ["cone", "bacon", "com10", "St. Bernard", "flower/rosé"])
def test_ordinary_new_classes_pass(label):
    assert checked_new_label(label) == label


def write_set(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return Index(folder)


def hashed(*rows):
    """Return a file with hashes, given each row's path, decision and image content."""
    lines = [f"{x},{word},,{hashlib.sha256(text.encode()).hexdigest()}" for x, word, text in rows]
    return "\n".join(["path,decision,label,hash", *lines])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"b/1.jpg": "bad", "b/2.jpg": "good"}, {"b/1.jpg": "reject", "b/2.jpg": "keep"}),
        ({"a/2.jpg": "bad", "a/1.jpg": "good"}, {"a/2.jpg": "reject", "a/1.jpg": "keep"}),
        ({"a/1.jpg": "bad", "a/2.jpg": "another"}, {"a/1.jpg": "reject"}),
        (
            {"a/1.jpg": "bad", "a/3.jpg": "bad", "c.jpg": "good"},
            {"a/1.jpg": "reject", "c.jpg": "keep"},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no image in")
def test_a_decision_follows_its_content(read, tmp_path, files, expected):
    rows = hashed(("a/1.jpg", "reject", "bad"), ("a/2.jpg", "keep", "good"))
    found = read(rows, write_set(tmp_path / "set", files))
    assert {name: decided.decision for name, decided in found.items()} == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["val/cat/7.jpg", "train/cat/9.jpg"], ["keep", "reject"]),  # renumbered
        (["val/puss/2.jpg", "train/puss/1.jpg"], ["keep", "reject"]),  # their class renamed
        (["val/puss/1.jpg", "train/puss/2.jpg"], ["keep", "reject"]),  # both at once
        (["elsewhere.jpg"], ["keep"]),  # one deleted, and no telling which
    ],
)
@pytest.mark.filterwarnings("ignore:.*no image in")
def test_exact_copies_stay_decided_apart(read, tmp_path, names, expected):
    rows = hashed(("train/cat/1.jpg", "reject", "same"), ("val/cat/2.jpg", "keep", "same"))
    found = read(rows, write_set(tmp_path / "set", dict.fromkeys(names, "same")))
    assert [found[name].decision for name in names] == expected


def test_a_decision_follows_the_row_of_an_array(read, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8)
    np.save(tmp_path / "x.npy", images)
    (digest,) = Index(tmp_path / "x.npy").hashes(["02"])
    np.save(tmp_path / "x.npy", images[::-1])
    rows = f"path,decision,label,hash\n2,reject,,{digest}\n"
    assert read(rows, Index(tmp_path / "x.npy")) == {"09": ("reject", "")}


def test_the_decisions_of_another_set_with_the_same_names(read, tmp_path):
    index = write_set(tmp_path / "set", {"a/1.jpg": "mine"})
    with pytest.raises(RKMError, match="another folder"):
        read(hashed(("a/1.jpg", "keep", "theirs")), index)
    with pytest.raises(RKMError, match=r"Line 2 .* no SHA-256"):
        read("path,decision,hash\na/1.jpg,keep,1.2E+63", index)
