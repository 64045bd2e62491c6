"""Reading the file from which a training goes on, if it is there and sound."""

import secrets
import warnings
from pathlib import Path
from typing import Any

from rkm.runtime import checkpoint
from rkm.runtime.errors import RKMError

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
