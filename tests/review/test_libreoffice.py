"""Decisions and labels, as LibreOffice has really saved them."""

import shutil

import pytest

from rkm.io.decisions.table import REJECTED
from rkm.io.labels import read_labels
from rkm.io.names import Index
from rkm.review.store import DecisionStore
from rkm.utils.errors import RKMError
from tests.libreoffice import DECISIONS, LABELS, SAVED, WAYS, write_tables

READABLE = [way for way in WAYS if way != "saved_as_windows"]


@pytest.fixture
def index(tmp_path):
    write_tables(tmp_path)
    return Index(tmp_path / "images")


@pytest.mark.parametrize("way", READABLE)
def test_a_review_goes_on_from_the_saved_file(way, index, tmp_path):
    path = tmp_path / "decisions.csv"
    store = DecisionStore(path, index)
    shutil.copy(SAVED / way / "decisions.csv", path)
    assert store.refresh()
    assert (store.decisions, store.lost, store.unmatched) == (DECISIONS, {}, [])
    store.change(lambda: {"1e5": REJECTED})
    assert DecisionStore(path, index).decisions == DECISIONS | {"1e5": REJECTED}


@pytest.mark.parametrize("way", READABLE)
def test_what_was_decided_while_the_file_was_open_is_not_lost(way, index, tmp_path):
    store = DecisionStore(tmp_path / "decisions.csv", index)
    store.change(lambda: {"café/rosé.ppm": REJECTED})
    shutil.copy(SAVED / way / "decisions.csv", tmp_path)
    store.refresh()
    assert store.lost == {"café/rosé.ppm": REJECTED}


@pytest.mark.parametrize("way", READABLE)
def test_labels(way, index):
    expected = [LABELS.get(name, "") for name in index.names]
    assert read_labels(SAVED / way / "labels.csv", index) == expected


def test_another_encoding_is_refused_with_the_remedy(index, tmp_path):
    shutil.copy(SAVED / "saved_as_windows/decisions.csv", tmp_path)
    with pytest.raises(RKMError, match="CSV UTF-8"):
        DecisionStore(tmp_path / "decisions.csv", index)
    with pytest.raises(RKMError, match="CSV UTF-8"):
        read_labels(SAVED / "saved_as_windows/labels.csv", index)
