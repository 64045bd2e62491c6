"""The file from which an interrupted training goes on, and its name."""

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


def job_key(
    settings: object, data: Iterable[bytes | memoryview], code: Iterable[Path] | None = None
) -> str:
    """Changes with the settings, the data, torch's release and the code, by default all of rkm."""
    code = code or Path(__file__).parents[1].rglob("*.py")
    key = hashlib.sha256(repr((settings, torch.__version__)).encode())
    for part in chain(data, map(Path.read_bytes, sorted(code))):
        key.update(hashlib.sha256(part).digest())
    return key.hexdigest()[:20]


PROGRESS = ("history", "epochs_done", "settled")  # what it holds of a Trainer, beside tensors


def resumable(path: Path) -> tuple[dict[str, checkpoint.Tensors], dict[str, Any]] | None:
    if not path.exists():
        return None
    try:
        groups, settings = checkpoint.read(path)
    except RKMError:
        if not path.is_file():
            raise
        kept = ""
        if ".resume" not in path.suffixes:  # it may never have been ours
            aside = path.with_name(f"{path.name[:50]}.{secrets.token_hex(8)}.damaged")
            kept = f" It is kept as {path.replace(aside)}."
        warnings.warn(f"{path} is damaged, so training starts afresh.{kept}", stacklevel=2)
        return None
    if not settings.keys() >= set(PROGRESS):
        raise RKMError(f"{path} is a saved model, not a file to resume from. Name a new file.")
    return groups, settings
