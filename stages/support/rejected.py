"""Which of the downloaded training images are trained on: all but those that a review rejected."""

import json

import numpy as np

from rkm.utils.errors import RKMError
from stages.support import files


def without_rejected(rows: np.ndarray) -> np.ndarray:
    """`rows` has one for each downloaded training image."""
    decisions = np.load(files.DECISIONS)
    if not len(decisions):
        return rows
    if (decisions == "reject").all():
        raise RKMError("data.decisions rejects every training image. Keep some.")
    return rows[decisions != "reject"]


def training_names(dataset: str) -> list[str]:
    """The names of the rows of `data/train.npy`. Only a user's own images have any."""
    names = json.loads(files.train_names(dataset).read_bytes())["names"]
    return without_rejected(np.array(names, object)).tolist()
