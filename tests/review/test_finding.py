import shutil

import pytest

from rkm.cli.decisions import choices_for
from rkm.io.decisions import finding
from rkm.io.decisions.table import Decision
from rkm.io.names import Index
from rkm.review.store import DecisionStore
from tests.audits import digest


@pytest.fixture
def reviewed(scanned, tmp_path, monkeypatch):
    """With its decisions in a folder that no later command is run in."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path / "maps")
    scanned.decisions = tmp_path / "reviews/first.csv"
    changes = {"cat/01.png": Decision("reject", ""), "dog/dark.png": Decision("keep", "")}
    DecisionStore(scanned.decisions, Index(scanned.images)).change(changes.copy)
    finding.remember(scanned.images, scanned.decisions)
    return scanned


def choices(images, given=None):
    names = Index(images).names
    words = choices_for(images, names, given, images.parent / "model.safetensors")
    return {name: word for name, word in zip(names, words, strict=True) if word}


def test_a_review_is_found_and_named(reviewed, capsys):
    assert choices(reviewed.images) == {"cat/01.png": "reject", "dog/dark.png": "keep"}
    assert "first.csv: 1 kept, 1 rejected" in capsys.readouterr().out


def test_it_holds_for_a_part_of_the_set_and_after_a_move(reviewed, tmp_path):
    assert choices(reviewed.images / "cat") == {"01.png": "reject"}
    moved = reviewed.images.rename(tmp_path / "moved")
    (moved / "cat").rename(moved / "puss")
    assert choices(moved) == {"puss/01.png": "reject", "dog/dark.png": "keep"}


def test_a_rejection_in_any_review_holds_unless_a_file_is_given(reviewed, tmp_path):
    second = tmp_path / "decisions.csv"  # as release 1.0 left it: unnoted, and without hashes
    second.write_text("path,decision,label\ncat/01.png,keep,\ncat/02.png,reject,\n")
    both = {"cat/01.png": "reject", "cat/02.png": "reject", "dog/dark.png": "keep"}
    assert choices(reviewed.images) == both
    assert choices(reviewed.images, second) == {"cat/01.png": "keep", "cat/02.png": "reject"}


def test_another_set_with_the_same_names_gets_none(reviewed, tmp_path, capsys):
    other = shutil.copytree(reviewed.images, tmp_path / "other")
    (other / "cat/01.png").write_bytes(b"another")
    row = f"cat/01.png,reject,,{digest(reviewed.images / 'cat/01.png')}"
    (tmp_path / "decisions.csv").write_text(f"path,decision,label,hash\n{row}\n")
    assert choices(other) == {}
    assert "no review of these images" in capsys.readouterr().out
    # Rows without a hash are those of the table beside them.
    (tmp_path / "decisions.csv").write_text("path,decision\ncat/01.png,reject\n")
    assert choices(other) == {}
