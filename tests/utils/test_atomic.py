import os
import stat

import pytest

from rkm.utils.atomic import atomic_path, clear_leftovers
from tests.leftovers import left_by_a_kill


def test_the_old_file_stands_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("old")
    with atomic_path(path) as scratch:
        scratch.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_write_changes_nothing(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("old")

    def write_half():
        with atomic_path(path) as scratch:
            scratch.write_text("ne")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_half()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "name",
    [".partial-download", ".partial-k1lled_x", ".partial-" + "0123456789abcdef01234567"],
)
@pytest.mark.parametrize("files", [[], ["thesis.txt"], ["out.csv"], ["thesis.txt", "{}.lock"]])
def test_a_folder_that_only_looks_like_a_leftover_stays(tmp_path, name, files):
    (tmp_path / name).mkdir()
    for file in files:
        (tmp_path / name / file.format(name)).write_text("mine")
    os.utime(tmp_path / name, (0, 0))
    before = set(tmp_path.rglob("*"))
    with atomic_path(tmp_path / "out.csv") as scratch:
        scratch.touch()
    clear_leftovers(tmp_path)
    assert set(tmp_path.rglob("*")) == before | {tmp_path / "out.csv"}


def test_a_killed_writers_remains_go_but_not_what_was_put_among_them(tmp_path):
    left_by_a_kill(tmp_path / "a.csv")
    used = left_by_a_kill(tmp_path / "b.csv")
    (used / "thesis.txt").write_text("mine")
    clear_leftovers(tmp_path)
    assert set(tmp_path.rglob("*")) == {used, used / "thesis.txt"}


def test_the_scratch_folder_is_private_but_not_by_the_mode_that_windows_heeds(
    tmp_path, monkeypatch
):
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
    with atomic_path(tmp_path / "a") as scratch:
        scratch.touch()
        assert stat.S_IMODE(scratch.parent.stat().st_mode) == 0o700
    assert set(modes) == {0o777}
