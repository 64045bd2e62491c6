"""Naming and reading the file from which an interrupted training goes on."""

import hashlib
import secrets
import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from rkm.io import checkpoint
from rkm.utils.errors import RKMError

# A resume file holds these attributes of a `Trainer` as its settings, beside the tensors.
PROGRESS_KEYS = ("history", "epochs_done", "settled")


def job_key(
    settings: object, data: Iterable[bytes | memoryview], code: Iterable[Path] | None = None
) -> str:
    """Return a hash of the settings, the data, torch's release and the source files `code`.

    A resume file that is named by it is found again only by the very same job. By default, `code`
    is all of rkm.
    """
    code = code or Path(__file__).parents[1].rglob("*.py")
    key = hashlib.sha256(repr((settings, torch.__version__)).encode())
    for part in chain(data, map(Path.read_bytes, sorted(code))):
        key.update(hashlib.sha256(part).digest())
    return key.hexdigest()[:20]


def read_resume_file(path: Path) -> tuple[dict[str, checkpoint.Tensors], dict[str, Any]] | None:
    """Return the file's tensors and settings, or None if training has to start afresh."""
    if not path.exists():
        return None
    try:
        groups, settings = checkpoint.read(path)
    except RKMError:
        if not path.is_file():
            raise
        kept = ""
        # Under another name it may be some other file of the user's, which must not be lost.
        if ".resume" not in path.suffixes:
            aside = path.with_name(f"{path.name[:50]}.{secrets.token_hex(8)}.damaged")
            path.replace(aside)
            kept = f" It is kept as {aside}."
        warnings.warn(f"{path} is damaged, so training starts afresh.{kept}", stacklevel=2)
        return None
    if not settings.keys() >= set(PROGRESS_KEYS):
        raise RKMError(f"{path} is a saved model, not a file to resume from. Name a new file.")
    return groups, settings
