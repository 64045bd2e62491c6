"""The content of a user's folders, in small files on which stages can depend.

DVC does not follow a link to a folder, so it would miss a change behind one.
"""

import hashlib
import os
from multiprocessing.pool import ThreadPool
from pathlib import Path

from rkm.io.listing import list_files
from rkm.utils.progress import progress
from stages.support import files


def write_manifest(name: str, source: Path) -> None:
    """Record one hash of the names and contents of all the files that `rkm` would read.

    DVC follows a single file by itself, so its manifest is that of an empty folder.
    """
    names = list_files(source, {}, []) if source.is_dir() else []
    digest = hashlib.sha256()
    with ThreadPool() as pool:
        hashes = pool.imap(_content_hash, [source / each for each in names], 16)
        bar = progress("hash", len(names), "file", iterable=hashes, delay=1, leave=False)
        for each, content in zip(names, bar, strict=True):
            digest.update(os.fsencode(f"{each}\0{content}\0"))
    files.write_json(files.manifest(name), {"files": len(names), "sha256": digest.hexdigest()})


def _content_hash(path: Path) -> str:
    """A file that cannot be read has none. The stage that reads the images names it."""
    try:
        if not path.is_file():  # a pipe would never end
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
