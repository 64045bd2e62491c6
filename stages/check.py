"""Stop on a bad parameter before DVC removes any output, and hash the user's own files.

The other stages depend on these hashes, called manifests, and not on the files themselves. DVC
has no optional dependencies, says little of a missing one, and does not follow a link to a folder.
It would also commit a dependency that lies in the project to Git.
"""

import hashlib
import os
from pathlib import Path

from rkm.io.listing import list_files
from rkm.utils.progress import progress
from rkm.utils.threads import thread_pool
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    print(f"Parameters, with the preset of {params.dataset} filled in:")
    for name, value in params:
        print(f"  {name}: {value}")
    data = params.data
    if data.path and data.truth:
        from rkm.experiments.datasets.folder import known_bad

        # The list is only tried here, so that a mistake in it costs no training.
        known_bad(data.truth, data.path, data.test_path)
    manifests = {
        "images": {"data.path": data.path, "data.test_path": data.test_path},
        "contaminate": {
            "data.decisions": data.decisions,
            "contaminate.path": params.contaminate.path,
        },
        "truth": {"data.truth": data.truth},
    }
    for name, paths in manifests.items():
        hashes = {key: content_hash(path) if path else None for key, path in paths.items()}
        files.write_json(files.MANIFESTS / f"{name}.json", hashes)


def content_hash(source: Path) -> str:
    """Hash a file, or the names and contents of all the files that `rkm` would read in a folder."""
    if not source.is_dir():
        return _file_hash(source)
    names = list_files(source, {}, [])
    digest = hashlib.sha256()
    with thread_pool() as pool:
        hashes = pool.imap(_file_hash, [source / name for name in names], 16)
        shown = progress("hash", len(names), "file", iterable=hashes, delay=1, leave=False)
        for name, file_hash in zip(names, shown, strict=True):
            digest.update(os.fsencode(f"{name}\0{file_hash}\0"))
    return digest.hexdigest()


def _file_hash(path: Path) -> str:
    """Return an empty string for an unreadable file. The stage that reads it will name it."""
    try:
        if not path.is_file():  # Reading a pipe would never end.
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


if __name__ == "__main__":
    run(main)
