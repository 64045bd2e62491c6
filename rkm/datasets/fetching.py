"""Files by checksum: from the folder RKM_DATA, else from the cache, else downloaded into it."""

import hashlib
import os
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

from rkm.datasets.idx import open_unpacked
from rkm.runtime.cache import cached
from rkm.runtime.downloading import NotDownloaded, download
from rkm.runtime.errors import RKMError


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
