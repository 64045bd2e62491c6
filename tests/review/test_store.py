import csv
import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm.io.decisions.matching import read_decisions
from rkm.io.decisions.table import Decision
from rkm.io.names import Index
from rkm.review.store import DecisionStore
from rkm.utils.errors import RKMError
from tests.reviews import digest, read_decided, read_rows

NAMES = ["a.png", "A.png", " a.png", "=1+1.png", '-é, "b";\n.png', "007", os.fsdecode(b"\xe9.png")]
LABELS = ["", "dog", "007", "1e5", "3-4", "TRUE", "12", "=SUM(A1)", "-1", "a/b; c", "rosé"]
KEPT, REJECTED = Decision("keep", ""), Decision("reject", "")
DECISIONS = st.sampled_from([None, REJECTED, *(Decision("keep", label) for label in LABELS)])


def through_a_spreadsheet(path):
    """Save the file as Excel does, which rewrites what looks like a number, date or formula."""

    def saved(cell):
        assert not cell.startswith(("=", "+", "-", "@"))
        try:
            return f"{float(cell):g}"
        except ValueError:
            return {"3-4": "04-Mar", "TRUE": "WAHR"}.get(cell, cell)

    rows = [["path", "decision", "label", "hash"], *(map(saved, row) for row in read_rows(path))]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)


@given(st.lists(st.dictionaries(st.sampled_from(NAMES), DECISIONS, min_size=1), max_size=4))
def test_the_file_always_says_what_was_decided(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("store") / "decisions.csv"
    index, expected = Index(path.parent, NAMES), {}
    store = DecisionStore(path, index)
    for changes in [{"a.png": KEPT}, *steps]:
        if not store.change(changes.copy):
            continue
        expected = {name: decided for name, decided in (expected | changes).items() if decided}
        assert read_decisions(path, index) == store.decisions == expected
        through_a_spreadsheet(path)
        assert read_decisions(path, index) == expected


def test_the_users_own_rows_and_columns_survive(tmp_path):
    path = tmp_path / "decisions.csv"
    path.write_text(
        "sep=;\nMy review\nnote;path;decision\n"
        "torn;gone.png;reject\nunsure;a.png;keep\nagain;a.png;\nTotal: 2\n"
    )
    with pytest.warns(UserWarning, match="'gone.png'"):
        store = DecisionStore(path, Index(tmp_path, NAMES))
    store.change(lambda: {"a.png": None, "A.png": REJECTED})
    assert path.read_text().splitlines() == [
        "My review",
        "path,decision,label,hash,note",
        "gone.png,reject,,,torn",
        "a.png,,,,unsure,again",
        ",,,,Total: 2",
        "A.png,reject,,,",
    ]


def test_writers_at_once_lose_nothing(tmp_path):
    names, path = [f"{number}.png" for number in range(40)], tmp_path / "decisions.csv"

    def write(own):
        store = DecisionStore(path, Index(tmp_path, names))
        for name in own:
            store.change({name: KEPT}.copy)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [names[start::4] for start in range(4)]))
    assert sorted(read_decided(path)) == [(name, "keep", "") for name in sorted(names)]


def test_a_failed_write_changes_nothing(tmp_path, monkeypatch):
    path = tmp_path / "decisions.csv"
    store = DecisionStore(path, Index(tmp_path, NAMES))
    store.change(lambda: {"a.png": KEPT})

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        with pytest.raises(RKMError, match=r"Cannot write .* No space"):
            store.change(lambda: {"a.png": REJECTED})
    assert store.decisions == {"a.png": KEPT}
    store.change(lambda: {"A.png": KEPT})
    assert read_decided(path) == [("a.png", "keep", ""), ("A.png", "keep", "")]


def test_a_read_only_folder_is_refused_at_the_start(tmp_path, monkeypatch):
    def refuse(*_):  # Permissions would not bind root.
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("rkm.utils.paths.scratch_folder", refuse)
    with pytest.raises(RKMError, match=r"Read-only file system.*another place with decisions"):
        DecisionStore(tmp_path / "decisions.csv", Index(tmp_path, NAMES))


def write_set(folder, **files):
    folder.mkdir()
    for stem, content in files.items():
        (folder / f"{stem}.png").write_text(content)
    return folder


def test_two_sets_with_the_same_names_share_a_file(tmp_path):
    path = tmp_path / "decisions.csv"
    first, second = (write_set(tmp_path / name, a=name, b=name * 2) for name in "xy")
    DecisionStore(path, Index(first)).change(lambda: {"a.png": REJECTED, "b.png": KEPT})
    theirs = path.read_bytes()
    with pytest.warns(UserWarning, match=r"2 rows .* 'a.png' \(line 2\), 'b.png' \(line 3\)"):
        store = DecisionStore(path, Index(second))
    assert store.decisions == {}
    store.change(lambda: {"a.png": KEPT, "b.png": None})
    assert path.read_bytes() == theirs + f"a.png,keep,,{digest(second / 'a.png')}\r\n".encode()


def test_deleting_a_rejected_copy_does_not_reject_the_other(tmp_path):
    path, folder = tmp_path / "decisions.csv", write_set(tmp_path / "set", a="x", b="x", c="y")
    store = DecisionStore(path, Index(folder))
    store.change(lambda: {"b.png": REJECTED})
    store.change(lambda: {"b.png": None})
    assert read_rows(path) == []
    store.change(lambda: {"b.png": REJECTED})
    (folder / "b.png").unlink()
    with pytest.warns(UserWarning, match="'b.png'"):
        assert read_decisions(path, Index(folder)) == {}


STEPS = st.lists(
    st.dictionaries(st.sampled_from(["a.png", "b.png", "c.png"]), DECISIONS, min_size=1), max_size=3
)


@given(STEPS, STEPS, st.booleans(), st.booleans())
def test_an_older_copy_erases_nothing_unnoticed(tmp_path_factory, before, after, edits, is_open):
    root = tmp_path_factory.mktemp("older")
    path = root / "decisions.csv"
    folder = write_set(root / "set", a="1", b="2", c="3", d="4", e="5")
    store = DecisionStore(path, Index(folder))
    for changes in [{"d.png": KEPT}, *before]:
        store.change(changes.copy)
    older, then = path.read_bytes(), dict(store.decisions)
    for changes in after:
        store.change(changes.copy)
    typed = {"e.png": REJECTED} if edits else {}
    expected = store.decisions | typed
    path.write_bytes(older + b"e.png,reject,,\r\n" * edits)
    through_a_spreadsheet(path)
    if is_open:
        store.refresh()
    if then | typed != expected:
        for _ in range(2):
            with pytest.raises(RKMError, match=r"has lost .*decisions.lost.csv"):
                read_decisions(path, Index(folder))
    store = store if is_open else DecisionStore(path, Index(folder))
    store.change(store.lost.copy)
    assert read_decisions(path, Index(folder)) == expected
    assert not (root / "decisions.lost.csv").exists()


def test_edits_of_an_up_to_date_copy_hold(tmp_path):
    path, folder = tmp_path / "decisions.csv", write_set(tmp_path / "set", a="1", b="2", c="3")
    store = DecisionStore(path, Index(folder))
    for name in ("a.png", "b.png", "c.png"):
        store.change({name: REJECTED}.copy)
    header, _, second, third = path.read_text().splitlines()
    path.write_text("\n".join([header, second.replace("reject", "keep"), third]))
    assert read_decisions(path, Index(folder)) == {"b.png": KEPT, "c.png": REJECTED}
    # Removing the last decision looks like an older copy, so the user is asked once.
    path.write_text("\n".join([header, second.replace("reject", "keep")]))
    store.refresh()
    assert store.lost == {"c.png": REJECTED}
    store.discard_lost()
    assert read_decisions(path, Index(folder)) == {"b.png": KEPT}
