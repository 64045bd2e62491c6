"""Data files by checksum: from the folder RKM_DATA, from the cache, or downloaded into it.

torchvision's loader reads them only unpacked and in its own folder layout.
"""

import gzip
import hashlib
import os
import shutil
import warnings
import zipfile
import zlib
from collections.abc import Callable, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkm.utils.cache import cache_root, cached
from rkm.utils.errors import RKMError
from rkm.utils.progress import progress

PATIENCE = 60  # seconds that a server may stay silent
RETRIES = 4


class NotDownloaded(RKMError):
    """Says where it was tried, and what went wrong at each address."""


def download(urls: Sequence[str], target: Path, is_sound: Callable[[Path], bool]) -> None:
    """Write `target` from the first address that gives a sound file.

    What has arrived waits in the cache for a later call. Callers see to it that one runs at a time.
    """
    from gdown.exceptions import DownloadError
    from requests import RequestException

    failures = {}
    for url in urls:
        waiting = _waiting_room(url)
        for _ in range(2):  # once more from the start, if a part could not be carried on
            waiting.mkdir(parents=True, exist_ok=True)
            resumed = any(waiting.iterdir())
            try:
                _save(url, arrived := waiting / target.name)
            except (RequestException, DownloadError) as error:
                failures[url] = " ".join(str(error).split())
                if isinstance(error, RequestException) or error.__cause__:
                    break  # the connection's fault, so the part is worth keeping
            else:
                if is_sound(arrived):
                    shutil.move(arrived, target)
                    for tried in (*failures, url):
                        shutil.rmtree(_waiting_room(tried), ignore_errors=True)
                    return
                failures[url] = "what came does not have the published checksum"
                if not resumed:
                    shutil.rmtree(waiting)
                    break
            shutil.rmtree(waiting)
    raise NotDownloaded(" or ".join(f"{url} ({cause})" for url, cause in failures.items()))


def _waiting_room(url: str) -> Path:
    return cache_root() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:16]


def _save(url: str, path: Path) -> None:
    import gdown

    with progress(path.name, 0, "B", unit_scale=True) as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        gdown.download(
            url,
            str(path),
            quiet=True,
            use_cookies=False,
            user_agent="rkm",
            resume=True,
            retries=RETRIES,
            timeout=PATIENCE,
            progress=show,
        )


def open_unpacked(path: Path) -> BufferedIOBase:
    """Go by the content, since browsers may unpack a file and keep its name."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def read_images(path: Path) -> np.ndarray:
    return _after_header(path, 16).reshape(-1, 28, 28, 1)


def read_labels(path: Path) -> np.ndarray:
    return _after_header(path, 8)


def _after_header(path: Path, length: int) -> np.ndarray:
    with open_unpacked(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=length)


class Remote(NamedTuple):
    dataset: str
    name: str
    mirrors: tuple[str, ...]  # each is a URL once the name is added
    checksum: str  # as `algorithm:digest`
    folders: tuple[str, ...] = ()  # where else below RKM_DATA other programs put it
    of_content: bool = False  # the checksum is of the gunzipped file, and either form will do

    def matches(self, path: Path) -> bool:
        algorithm, digest = self.checksum.split(":")
        found = hashlib.new(algorithm, usedforsecurity=False)
        try:
            with open_unpacked(path) if self.of_content else path.open("rb") as file:
                while block := file.read(2**20):
                    found.update(block)
        except (OSError, EOFError, zlib.error):
            return False
        return found.hexdigest() == digest


def fetch(remote: Remote) -> Path:
    """A verified copy, to be read only."""
    return find_own(remote) or cached(
        f"{remote.dataset}/{remote.name}", remote.matches, lambda path: _download(remote, path)
    )


def find_own(remote: Remote) -> Path | None:
    """The user's copy. Others of its name are passed over: two sets share their file names."""
    if not (setting := os.environ.get("RKM_DATA")):
        return None
    if not (root := Path(setting).expanduser()).is_dir():
        raise RKMError(f"RKM_DATA={setting} is not a folder. Correct it, or unset it to download.")
    names = [remote.name.removesuffix(".gz")] * remote.of_content + [remote.name]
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


def _download(remote: Remote, path: Path) -> None:
    try:
        download([mirror + remote.name for mirror in remote.mirrors], path, remote.matches)
    except NotDownloaded as error:
        raise RKMError(
            f"Could not download {remote.dataset} from {error}. Try again, or get "
            f"{remote.name} another way and set RKM_DATA to its folder."
        ) from error


Reader = Callable[[Path, np.ndarray], np.ndarray]


def subset(remote: Remote, rows: np.ndarray, read: Reader) -> np.ndarray:
    """The rows, in the order given. Once they are cached, the file itself is not needed."""

    def write(path: Path) -> None:
        np.savez_compressed(path, images=read(fetch(remote), rows))

    key = hashlib.sha256(f"{remote.checksum}{rows.tolist()}".encode()).hexdigest()[:16]
    with np.load(cached(f"{remote.dataset}/subset-{key}.npz", _is_whole, write)) as file:
        return file["images"]


def npz_rows(path: Path, rows: np.ndarray, key: str) -> np.ndarray:
    """In one forward pass over the packed stream."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        if by_column:
            raise RKMError(f"{path} holds {key!r} in Fortran order. Save it in C order.")
        picked, start = np.empty((len(rows), *shape[1:]), dtype), file.tell()
        with progress(path.name, len(rows), "image", delay=1) as bar:
            for place in rows.argsort():
                image = picked[place]
                file.seek(start + int(rows[place]) * image.nbytes)
                image.flat = np.frombuffer(file.read(image.nbytes), dtype)
                bar.update()
    return picked


def hdf5_rows(path: Path, rows: np.ndarray, key: str) -> np.ndarray:
    """Chunk by chunk: each holds a few pixels of thousands of rows, and is inflated only once."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        images = file[key]
        picked = np.empty((len(rows), *images.shape[1:]), images.dtype)
        chunks = list(images.iter_chunks())
        with progress(path.name, len(chunks), "chunk", delay=1) as bar:
            for span, *pixels in chunks:
                inside = (span.start <= rows) & (rows < span.stop)
                picked[inside, *pixels] = images[span, *pixels][rows[inside] - span.start]
                bar.update()
    return picked


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        return False
