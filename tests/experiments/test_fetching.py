import gzip
import hashlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rkm.experiments.datasets import fetching
from rkm.experiments.datasets.fetching import Remote, fetch
from rkm.utils import cache
from rkm.utils.errors import RKMError
from tests.leftovers import left_by_a_kill

CONTENT = bytes(range(256)) * 1000
PACKED = gzip.compress(CONTENT)


@pytest.fixture
def remote(server):
    (server.folder / "images.gz").write_bytes(PACKED)
    checksum = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
    return Remote("toy", "images.gz", (server.url,), checksum, ("Toy/raw",), of_content=True)


@pytest.fixture
def own(tmp_path, server):
    """Put a file in RKM_DATA."""

    def put(name, content):
        os.environ["RKM_DATA"] = str(tmp_path / "own")  # `server` restores the environment
        path = tmp_path / "own" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return put


def kept(tmp_path):
    return {path.name for path in tmp_path.glob("cache/rkm/datasets/toy/*")} - {"images.gz.lock"}


def test_a_file_is_downloaded_once_with_progress(remote, server, tmp_path, capsys):
    assert fetch(remote) == fetch(remote) == tmp_path / "cache/rkm/datasets/toy/images.gz"
    assert fetch(remote).read_bytes() == PACKED
    assert server.requests == ["/images.gz"]
    assert "images.gz: 100%" in capsys.readouterr().err


def test_a_damaged_cache_is_replaced(remote):
    fetch(remote).write_bytes(PACKED[:-20])
    assert fetch(remote).read_bytes() == PACKED


def test_what_a_killed_download_left_is_cleared(remote, tmp_path):
    folder = tmp_path / "cache/rkm/datasets/toy"
    left_by_a_kill(folder / "images.gz")
    (folder / ".partial-mine").mkdir()
    (folder / ".partial-mine/images.gz").touch()
    fetch(remote)
    assert kept(tmp_path) == {"images.gz", ".partial-mine"}


def test_a_broken_connection_is_tried_again(remote, server, monkeypatch):
    monkeypatch.setattr(fetching, "RETRIES", 1)
    server.breaks = [len(PACKED) // 2]
    assert fetch(remote).read_bytes() == PACKED
    assert server.requests == ["/images.gz"] * 2


def test_the_part_of_a_killed_download_is_never_used_and_is_removed(remote, server, tmp_path):
    asked, killed = threading.Event(), threading.Event()

    def stall():
        asked.set()
        killed.wait()

    server.before_answer, server.handle_error = stall, lambda *_: None
    code = f"from rkm.experiments.datasets.fetching import Remote, fetch; fetch({remote!r})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as process:
        asked.wait(60)
        process.kill()
    killed.set()
    (part,) = tmp_path.glob("cache/rkm/downloads/*/*")
    part.write_bytes(b"half of the file")
    assert fetch(remote).read_bytes() == PACKED
    assert not list(tmp_path.glob("cache/rkm/downloads/*"))


def test_a_download_has_the_permissions_of_any_new_file(remote, tmp_path):
    """Several users may share one cache."""
    (tmp_path / "plain").touch()
    assert fetch(remote).stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_the_next_mirror_is_tried(remote, server):
    assert fetch(remote._replace(mirrors=(server.url + "gone/", server.url))).is_file()
    assert server.requests == ["/gone/images.gz", "/images.gz"]


@pytest.mark.parametrize(
    ("served", "cause"),
    [(None, "404"), (b"<html>", "checksum"), (PACKED[:99], "checksum"), (b"", "checksum")],
    ids=["absent", "another file", "cut short", "empty"],
)
def test_a_bad_download_is_explained_and_leaves_nothing(remote, server, tmp_path, served, cause):
    path = server.folder / "images.gz"
    path.unlink() if served is None else path.write_bytes(served)
    with pytest.raises(RKMError, match=f"{server.url}images.gz .*{cause}.*RKM_DATA"):
        fetch(remote)
    assert not kept(tmp_path)


def test_a_silent_server_is_given_up(remote, server, monkeypatch):
    monkeypatch.setattr(fetching, "TIMEOUT_SECONDS", 0.05)
    given_up = threading.Event()
    server.before_answer = given_up.wait
    server.handle_error = lambda *_: None
    try:
        with pytest.raises(RKMError, match=r"timed out.*RKM_DATA"):
            fetch(remote)
    finally:
        given_up.set()


def test_callers_at_the_same_time_share_one_download(remote, server, monkeypatch):
    """The lock is on a file, so it parts threads as it does processes."""
    waiting = threading.Barrier(4, timeout=10)  # the server answers once the other three wait
    server.before_answer = waiting.wait
    monkeypatch.setattr(cache, "say", lambda _: waiting.wait())
    with ThreadPoolExecutor(4) as pool:
        assert [path.read_bytes() for path in pool.map(fetch, [remote] * 4)] == [PACKED] * 4
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("images", CONTENT),
        ("images.gz", CONTENT),
        ("toy/images.gz", gzip.compress(CONTENT, 1)),
        ("Toy/raw/images", CONTENT),
    ],
    ids=["plain", "plain under its old name", "packed anew", "torchvision's layout"],
)
def test_the_users_file_comes_before_the_cache(remote, own, name, content):
    fetch(remote)
    path = own(name, content)
    assert fetch(remote) == path


def test_another_sets_file_is_passed_over_and_left_alone(remote, own, tmp_path):
    other = gzip.compress(b"other")
    path = own("images.gz", other)
    with pytest.warns(UserWarning, match=f"{path} in RKM_DATA"):
        assert fetch(remote).read_bytes() == PACKED
    assert [file.read_bytes() for file in path.parent.iterdir()] == [other]
    own("toy/images", b"other")
    intact = own("images", CONTENT)
    with pytest.warns(UserWarning, match="toy/images in RKM_DATA"):
        assert fetch(remote) == intact


def test_unusable_folders_are_explained(remote, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(RKMError, match="Set XDG_CACHE_HOME"):
        fetch(remote)
    os.environ["RKM_DATA"] = str(tmp_path / "typo")
    with pytest.raises(RKMError, match=r"RKM_DATA=.*typo is not a folder"):
        fetch(remote)
