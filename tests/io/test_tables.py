import csv
import io
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm.io import tables
from rkm.io.tables import read_column, write_table
from rkm.utils.errors import RKMError

NAMES = ["a.png", "b, c; d.jpg", 'é "ü".png', "0041"]


def cells(path):
    return [cell for _, cell in read_column(path, "path")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("ending", ["\r\n", "\n", "\r"])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_table_as_spreadsheets_save_it(tmp_path, encoding, delimiter, ending, columns):
    rows = [["Bad files"], [], ["Path ", "note", ""], *([x, "1,5", ""] for x in NAMES), [""] * 3]
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows(row[:columns][::-1] for row in rows)
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode(encoding))
    assert read_column(tmp_path / "t.csv", "path") == list(enumerate(NAMES, 4))


@given(st.lists(st.text(st.characters(exclude_categories="CZ"), min_size=1), max_size=5))
def test_what_is_written_is_read_back_and_is_no_formula(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, ["path", "score"], [(name, 0.5) for name in names])
    read = cells(path)
    assert [cell in (name, f"./{name}") for cell, name in zip(read, names, strict=True)] == [
        True
    ] * len(names)
    assert not any(cell[0] in "=+-@" for cell in read)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no column named path"),
        (b"a.png\nb.png\n", "no column named path"),
        (b"PK\x03\x04\x14\x00\x81\x8d", "as CSV UTF-8"),
        (b"path,PATH\na,b\n", "two columns"),
        (b"path\n" + b"a" * 200_000, "not a CSV table"),
        (b"path\n" + b"a\n" * 200_000, "over the limit"),
    ],
    ids=["empty", "no header", "workbook", "twice", "long cell", "large"],
)
def test_what_is_no_such_table(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(tables, "MAX_BYTES", 300_000)
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(RKMError, match=message):
        cells(tmp_path / "t.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "gbk", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("rows_before", [0, 5_000])
def test_no_encoding_is_guessed(tmp_path, encoding, rows_before):
    text = "path\n" + "a.png\n" * rows_before + "café.png\n"
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    with pytest.raises(RKMError, match=r"is not text in UTF-8\. Save it .* as CSV UTF-8"):
        cells(tmp_path / "t.csv")


@pytest.mark.parametrize("ending", [b"\n", b","], ids=["many lines", "one line"])
def test_a_table_is_opened_without_being_held_in_memory(tmp_path, ending):
    (tmp_path / "t.csv").write_bytes((b"path" + ending) * 4_000_000)
    tracemalloc.start()
    try:
        with suppress(RKMError), tables.open_sheet(tmp_path / "t.csv", ["path"]) as sheet:
            next(sheet.rows)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_headings_as_people_write_them(tmp_path):
    (tmp_path / "t.csv").write_text("Off-Topic,Path,Suggested Label\n1,a,b\n")
    found = tables.read_columns(tmp_path / "t.csv", ["path"], ["suggested_label", "off_topic"])
    assert found == [(2, ["a", "b", "1"])]


def test_an_open_quotation_does_not_swallow_the_rows_after_it(tmp_path):
    (tmp_path / "t.csv").write_text('path,note\na,"two\nlines"\nb,"open\nc,\n')
    with pytest.raises(RKMError, match=r"line 4 .* never closed"):
        cells(tmp_path / "t.csv")


@given(st.binary(min_size=1).filter(lambda name: not set(name) & set(b"/\\\0")))
def test_any_files_name_comes_back(tmp_path_factory, raw):
    path, name = tmp_path_factory.mktemp("table") / "t.csv", raw.decode(errors="surrogateescape")
    write_table(path, ["path", "score"], [(name, 0.5)])
    assert list(map(tables.from_name, cells(path))) == [name]


@pytest.mark.parametrize("text", ["rosé", "€ ß", "花", "plain", "Ã"])
def test_utf8_that_a_spreadsheet_took_for_windows_text(text):
    assert tables.unmangled(text.encode().decode("cp1252")) == tables.unmangled(text) == text
