import numpy as np
import pytest

from rkm.scan.table import named_findings, read_table
from rkm.utils.errors import RKMError


def read(tmp_path, *rows, header="path;flagged;score;width"):
    path = tmp_path / "scan.csv"
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return read_table(path)


def test_what_a_spreadsheet_saves_in_english_is_read_as_it_was_meant(tmp_path):
    table = read(tmp_path, "a.png;TRUE;1,25;1200,00", "b.png;FALSE;-0.5;1200.0", "c.png;1;;1200")
    assert table.flagged.tolist() == [True, False, True]
    assert table.scores["score"][:2].tolist() == [1.25, -0.5]
    assert table.sizes[:, 0].tolist() == [1200] * 3


def test_groups_and_quality_are_read_as_a_spreadsheet_saves_them(tmp_path):
    header = "path;flagged;similar_group;quality"
    table = read(tmp_path, "a.png;0;12,00;61,5", "b.png;0;12.0;", "c.png;0;;40", header=header)
    assert table.similar_groups.tolist() == [12, 12, 0]
    np.testing.assert_equal(table.quality, [61.5, np.nan, 40])
    with pytest.raises(RKMError, match=r"Line 2 .*'1,200' under similar_group.*whole number"):
        read(tmp_path, "a.png;0;1,200;50", header=header)


def test_a_table_without_groups_or_quality_has_none(tmp_path):
    table = read(tmp_path, "a.png;True;2;640")
    assert table.similar_groups.tolist() == [0]
    assert np.isnan(table.quality).all()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.png;WAHR;1;640", "'WAHR' under flagged.*in English, or 1 or 0"),
        ("b.png;FAUX;1;640", "'FAUX' under flagged"),
        ("b.png;True;01. Mai;640", "under score"),
        ("b.png;True;1;1,200", "under width"),
        ("b.png;True;1;1.000", "under width"),
    ],
)
def test_a_cell_that_could_be_misread_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(RKMError, match=f"Line 3 .*{message}"):
        read(tmp_path, "a.png;True;2;640", row)


def test_a_copy_of_a_reference_image_is_in_no_group_whatever_its_name(tmp_path):
    rows = "a.png;0;", "b.png;1;reference://a.png", "c.png;1;reference://a.png", "d.png;1;a.png"
    table = read(tmp_path, *rows, header="path;flagged;duplicate_of")
    assert table.representatives.tolist() == [0, -1, -1, 0]


@pytest.mark.parametrize(
    "given",
    [
        "duplicate,off_topic",
        " Duplicates, Off-Topic,",
        "off_topic duplicate",
        {"off_topic,duplicate"},
    ],
)
def test_findings_are_named_as_people_type_them(given):
    assert named_findings(given, "exclude", {"none": ()}) == {"duplicate", "off_topic"}


def test_a_word_stands_alone_and_anything_else_is_refused():
    assert named_findings("ANY", "fail_on", {"any": ["leak"]}) == {"leak"}
    assert named_findings([], "exclude", {"none": ()}) == set()
    for given in ("", [], "none", "any,leak", "blurry", 3):
        with pytest.raises(RKMError, match=r"fail_on=.*give some of unreadable, .*, or any\."):
            named_findings(given, "fail_on", {"any": ["leak"]})
