import shutil

import numpy as np
import pytest

from rkm.review.reviewed_set import ReviewedSet
from rkm.scan import table as tables
from rkm.scan.table import read_table
from rkm.utils.errors import RKMError
from tests.reviews import CLEAN, FLAGGED, HEADER, digest, write_rows, write_scanned_set

NAMES = [name for name, *_ in FLAGGED] + CLEAN


@pytest.mark.parametrize("spreadsheet", [False, True])
def test_the_columns(scanned, spreadsheet, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK", 4)
    if spreadsheet:

        def as_saved(cell):
            if isinstance(cell, bool):
                return str(cell).upper()
            return str(cell).replace(".", ",") if isinstance(cell, float) else cell

        rows = [{name: as_saved(cell) for name, cell in row.items()} for row in scanned.rows]
        write_rows(scanned.table, rows, ["note", *HEADER[::-1]], delimiter=";")
    table = read_table(scanned.table)
    assert table.names == NAMES
    found = [[finding] for _, finding, *_ in FLAGGED] + [[]] * len(CLEAN)
    assert list(map(table.findings_of, range(len(table)))) == found
    np.testing.assert_equal(table.scores["score"][:4], [np.nan, 3, 2.5, 2])
    assert table.scores["defect"][4] == 1.6
    assert [NAMES[row] for row in np.flatnonzero(table.representatives == 7)] == [
        "cat/copy.png",
        CLEAN[0],
    ]
    assert (table.suggestions[2], table.sizes[2].tolist()) == ("dog", [40, 30])


@pytest.mark.parametrize(("last", "finding"), [("hash", "damaged"), ("reason", "outlier")])
def test_earlier_tables_and_those_of_outliers(scanned, last, finding):
    write_rows(scanned.table, scanned.rows, HEADER[: HEADER.index(last) + 1])
    reviewed = ReviewedSet(scanned.images, scanned.table)
    assert [reviewed.table.findings_of(row) for row in (0, 1, 9)] == [["unreadable"], [finding], []]
    assert reviewed.labels[:3] == ["dog", "cat", "cat"]
    assert not reviewed.classes.from_table


def test_a_flag_that_was_edited_by_hand_holds(scanned):
    scanned.rows[1]["flagged"], scanned.rows[9]["flagged"] = False, True
    write_rows(scanned.table, scanned.rows)
    table = read_table(scanned.table)
    assert (table.findings_of(1), table.findings_of(9)) == ([], ["outlier"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"score": "high"}, "Line 5 .* 'high' under score"),
        ({"score": "1,234.5"}, "should be a number"),
        ({"flagged": "maybe"}, "True or False"),
        ({"hash": "1.2E+63"}, "SHA-256"),
        ({"path": ""}, "a file's name"),
        ({"path": CLEAN[0]}, "twice"),
    ],
)
def test_a_bad_cell_is_named(scanned, cells, message):
    scanned.rows[3] |= cells
    write_rows(scanned.table, scanned.rows)
    with pytest.raises(RKMError, match=message):
        read_table(scanned.table)


def test_what_is_too_large_another_table_or_empty(scanned, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 20)
    with pytest.raises(RKMError, match="over 20 rows"):
        read_table(scanned.table)
    write_rows(scanned.table, scanned.rows, ["path", "label"])
    with pytest.raises(RKMError, match=r"no column named flagged.*rkm scan"):
        read_table(scanned.table)
    write_rows(scanned.table, [])
    with pytest.raises(RKMError, match="lists no image"):
        read_table(scanned.table)


def test_names_as_another_system_spells_them(scanned):
    scanned.rows[2]["path"] = "CAT\\wrong.png"
    scanned.rows.append(scanned.rows[3] | {"path": "cat/COPY.png"})  # a second file, now gone
    write_rows(scanned.table, scanned.rows)
    reviewed = ReviewedSet(scanned.images, scanned.table)
    assert reviewed.names == [*NAMES, "cat/COPY.png"]
    assert reviewed.present.tolist() == [True] * len(NAMES) + [False]


def test_the_table_of_another_folder(scanned, tmp_path):
    with pytest.raises(RKMError, match=r"another set.* Did you mean .*my images\?"):
        ReviewedSet(tmp_path, scanned.table)
    with pytest.raises(RKMError, match=r"another set.* Did you mean .*my images\?"):
        ReviewedSet(scanned.images / "dog", scanned.table)
    other = write_scanned_set(tmp_path / "other").images
    for name in NAMES:
        shutil.copy(tmp_path / "maps/scratched.png", other / name)
    with pytest.raises(RKMError, match="agree, but the images differ"):
        ReviewedSet(other, scanned.table)
    with pytest.raises(RKMError, match="images first"):
        ReviewedSet(scanned.table, scanned.images)


@pytest.mark.parametrize("hash_all", [False, True])
def test_rows_follow_their_images(scanned, hash_all):
    (scanned.images / "dog").rename(scanned.images / "hound")
    (scanned.images / "cat/01.png").unlink()
    for number in range(2, 10):
        (scanned.images / f"cat/{number:02}.png").rename(
            scanned.images / f"cat/{number - 1:02}.png"
        )
    reviewed = ReviewedSet(scanned.images, scanned.table, hash_all)
    gone = NAMES.index("cat/01.png")
    assert np.flatnonzero(~reviewed.present).tolist() == [gone]
    for row in np.flatnonzero(reviewed.present):
        assert digest(reviewed.file(row)) == scanned.rows[row]["hash"]
    assert set(reviewed.labels) == {"", "cat", "hound"}
    assert not reviewed.classes.from_table
