"""Private clones of the project, so that any number of experiments can run at once.

`dvc exp run --temp` stashes and resets the one workspace, gives up on its lock after three seconds
and writes to one cache, so two at a time can fail or take each other's parameters. A clone shares
nothing that is written to. Its cache starts as hard links to the project's, and what it adds is
linked back afterwards, as its experiment is fetched.
"""

import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from dvc.repo import Repo
from filelock import FileLock, Timeout

from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

CACHE = Path(".dvc/cache")
IDENTITY = {"user.name": "make paper", "user.email": "paper@example.invalid"}


class Project:
    """A snapshot to clone from: the last commit, and the uncommitted edits of tracked files."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        try:
            self.commit = _git(root, "rev-parse", "--verify", "HEAD").decode().strip()
        except RKMError as error:
            raise RKMError(
                f"DVC's experiments need a Git commit ({error}). "
                "Run `git init`, `git add --all` and `git commit`."
            ) from error
        self.edits = _git(root, "diff-index", "--patch", "--binary", "HEAD")
        status = _git(root, "status", "--porcelain", "--", ".", ":!metrics", ":!dvc.lock")
        self.uncommitted = status.decode().splitlines()
        self.identity = {
            key: _git(root, "config", "--default", default, "--get", key).decode().strip()
            for key, default in IDENTITY.items()
        }
        with Repo(str(root)) as repo:
            self.cache = Path(repo.cache.local_cache_dir)
        self.scratch = self.root / ".dvc/tmp/paper"
        self._lock = threading.Lock()  # It guards all that touches the project's Git or cache.

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep out a second `make paper`, and save what the clones of a killed one finished."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.scratch.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise RKMError("Another `make paper` is running here. Wait for it to end.") from error
        try:
            for leftover in list(self.scratch.iterdir()):
                self._retire(leftover)
            yield
        finally:
            lock.release()

    @contextmanager
    def clone(self) -> Iterator[Path]:
        """Yield a new clone. Afterwards its cache is added to the project's, and it is removed."""
        # On Windows, files from `mkdtemp` would bring its private access list into the cache.
        folder = self.scratch / uuid4().hex[:8]
        folder.mkdir()
        try:
            settings = [f"--config={key}={value}" for key, value in self.identity.items()]
            with self._lock:
                _git(folder, "clone", "--quiet", "--no-checkout", *settings, str(self.root), ".")
                _link_tree(self.cache, folder / CACHE)
            _git(folder, "checkout", "--quiet", "-B", "paper", self.commit)
            if self.edits:
                _git(folder, "apply", "--index", "--whitespace=nowarn", feed=self.edits)
            # The lock is emptied. For a stage that matches it but whose outputs are not at hand, as
            # in a fresh clone, DVC would not look in its run cache.
            (folder / "dvc.lock").write_text("schema: '2.0'\nstages: {}\n")
            (folder / ".dvc/config.local").write_text(
                "[core]\nsite_cache_dir = tmp/site\n[cache]\ndir = cache\n"
            )
            yield folder
        finally:
            self._retire(folder)

    def fetch(self, clone: Path, experiment: str) -> None:
        """Bring the experiment into the project, in place of an earlier one of that name."""
        ref = f"refs/exps/{self.commit[:2]}/{self.commit[2:]}/{experiment}"
        with self._lock:
            _git(self.root, "fetch", "--quiet", "--no-auto-gc", str(clone), f"+{ref}:{ref}")

    def _retire(self, clone: Path) -> None:
        with self._lock:
            _link_tree(clone / CACHE, self.cache)
        shutil.rmtree(clone, ignore_errors=True)


def _link_tree(source: Path, target: Path) -> None:
    """Add to one DVC cache the finished files of another: the objects, then the runs."""
    for part in ("files", "runs"):
        for path in (source / part).rglob("*"):
            copy = target / path.relative_to(source)
            if path.suffix == ".tmp" or path.is_dir() or copy.exists():
                continue
            status = path.stat()
            if status.st_mode & stat.S_IWUSR and not status.st_size:
                continue  # DVC leaves such a file if it is killed while trying a reflink.
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, copy)
            except OSError:  # The target is on another file system, or one without hard links.
                with atomic_path(copy) as scratch:
                    shutil.copyfile(path, scratch)
                shutil.copystat(path, copy)


def _git(folder: Path, *arguments: str, feed: bytes = b"") -> bytes:
    done = subprocess.run(["git", *arguments], cwd=folder, input=feed, capture_output=True)
    if done.returncode:
        raise RKMError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
