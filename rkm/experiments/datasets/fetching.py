"""Finding a published file by its checksum: in the folder RKM_DATA, in the cache, or online."""

import gzip
import hashlib
import os
import shutil
import warnings
import zlib
from collections.abc import Callable, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from rkm.utils.cache import cache_root, cached
from rkm.utils.errors import RKMError
from rkm.utils.progress import progress

TIMEOUT_SECONDS = 60  # A server may stay silent for this long.
RETRIES = 4
BLOCK_BYTES = 2**20


class Remote(NamedTuple):
    """A file of a published data set."""

    dataset: str
    name: str
    mirrors: tuple[str, ...]  # Each is a URL once the name is appended.
    checksum: str  # in the form `algorithm:digest`
    folders: tuple[str, ...] = ()  # where other programs put the file, below RKM_DATA
    of_content: bool = False  # If true, the checksum is of the gunzipped file. Either form will do.

    def matches(self, path: Path) -> bool:
        """Return whether the file can be read and has the published checksum."""
        algorithm, digest = self.checksum.split(":")
        found = hashlib.new(algorithm, usedforsecurity=False)
        try:
            with open_unpacked(path) if self.of_content else path.open("rb") as file:
                for block in iter(lambda: file.read(BLOCK_BYTES), b""):
                    found.update(block)
        except (OSError, EOFError, zlib.error):
            return False
        return found.hexdigest() == digest


class NotDownloaded(RKMError):
    """A failed download. The message lists each address that was tried, with what went wrong."""


def fetch(remote: Remote) -> Path:
    """Return the path of a verified copy. It may be the user's own, so it must only be read."""

    def write(path: Path) -> None:
        try:
            download([mirror + remote.name for mirror in remote.mirrors], path, remote.matches)
        except NotDownloaded as error:
            raise RKMError(
                f"Could not download {remote.dataset} from {error}. Try again, or get "
                f"{remote.name} another way and set RKM_DATA to its folder."
            ) from error

    return find_own(remote) or cached(f"{remote.dataset}/{remote.name}", remote.matches, write)


def find_own(remote: Remote) -> Path | None:
    """Return the user's copy in RKM_DATA, if there is one.

    Another file of its name only gives a warning, since MNIST and Fashion-MNIST share their names.
    """
    setting = os.environ.get("RKM_DATA")
    if not setting:
        return None
    root = Path(setting).expanduser()
    if not root.is_dir():
        raise RKMError(f"RKM_DATA={setting} is not a folder. Correct it, or unset it to download.")
    names = [remote.name.removesuffix(".gz"), remote.name] if remote.of_content else [remote.name]
    for folder in (remote.dataset, *remote.folders, ""):
        for path in filter(os.path.isfile, (root / folder / name for name in names)):
            if remote.matches(path):
                return path
            warnings.warn(
                f"Passing over {path} in RKM_DATA: it is unreadable, damaged or not "
                f"{remote.dataset}'s file, whose checksum is {remote.checksum}.",
                stacklevel=2,
            )
    return None


def download(urls: Sequence[str], target: Path, is_intact: Callable[[Path], bool]) -> None:
    """Write `target` from the first address that gives an intact file.

    The caller must hold a lock, so that only one process downloads a file at a time.
    """
    from requests import RequestException

    failures = []
    for url in urls:
        # A killed download leaves a part in this folder, which the next attempt removes with it.
        folder = cache_root() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:16]
        try:
            arrived = _retrieve(url, folder, target.name)
            if is_intact(arrived):
                shutil.copyfile(arrived, target)  # A move would keep pooch's private permissions.
                return
            failures.append(f"{url} (what came does not have the published checksum)")
        except RequestException as error:
            failures.append(f"{url} ({error})")
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    raise NotDownloaded(" or ".join(failures))


def open_unpacked(path: Path) -> BufferedIOBase:
    """Open a file, and gunzip it if its content is packed. Browsers unpack without renaming."""
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_packed else path.open("rb")


def _retrieve(url: str, folder: Path, name: str) -> Path:
    """Download with retries. pooch is given no checksum, as it cannot check a gunzipped file."""
    import pooch

    source = pooch.Pooch(folder, "", {name: None}, urls={name: url}, retry_if_failed=RETRIES)
    with progress(name, 1, "B", unit_scale=True) as bar:  # pooch sets the true total.
        downloader = pooch.HTTPDownloader(bar, BLOCK_BYTES, timeout=TIMEOUT_SECONDS)
        return Path(source.fetch(name, downloader=downloader))
