import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm.datasets.decisions import checked_label, read_decisions
from rkm.images.names import Index
from rkm.runtime.errors import RKMError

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
    csv.writer(text := io.StringIO(newline=""), delimiter=delimiter).writerows(rows)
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
    with pytest.warns(UserWarning, match=r"1 file .* 'a/9.jpg' \(line 2\)"):
        assert read(HEADER + rows) == found


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("cats/1.jpg,reject\n", "another folder"),
        ("a/8.jpg,keep\na/9.jpg,reject\n", "another folder"),
        ("a/1.jpg,maybe\n", "Line 2 .* 'maybe' is no decision"),
        ("a/1.jpg,keep\na/2.jpg,keep\nA/1.jpg,reject\n", "Lines 2 and 4 .* differently"),
        (",keep\n", "no path"),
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
