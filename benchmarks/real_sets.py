"""A set that people have labelled, and the third of it that is held out from development."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

# A file here lists the recurring scenes of the set with its name, whose own truth has no groups.
SCENES = Path(__file__).parent / "scenes"
EYE = re.compile(r"_(left|right)$")  # Both eyes of a patient belong to one group.


def read_truth(folder: Path) -> pd.DataFrame:
    """Return the set's `truth.csv`, with the further column `held_out`.

    A hash of an image's group decides it, so a scene is never on both sides, and new rows move no
    others. An image without a group is a group of its own.
    """
    truth = pd.read_csv(folder / "truth.csv", dtype={"path": str, "group": str})
    groups = truth.path.map(lambda path: EYE.sub("", Path(path).with_suffix("").as_posix()))
    scenes = SCENES / f"{folder.resolve().name}.csv"
    if scenes.exists():
        groups = truth.path.map(pd.read_csv(scenes, index_col="path").scene).fillna(groups)
    if "group" in truth:
        groups = truth.group.fillna(groups)
    return truth.assign(held_out=is_held_out(groups))


def is_held_out(groups: Iterable[str]) -> np.ndarray:
    return np.array([hashlib.sha256(group.encode()).digest()[0] % 3 == 0 for group in groups])
