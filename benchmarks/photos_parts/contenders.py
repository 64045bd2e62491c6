"""Each tool's scores and flags on a folder, with its defaults. A higher score is worse."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkm import Scanner

# All that CleanVision finds in single images' pixels. Sizes and copies are not planted here.
PROPERTIES = ("dark", "light", "low_information", "blurry", "grayscale")


class Outcome(NamedTuple):
    scores: np.ndarray
    flags: np.ndarray


def ours(paths: list[Path], check: str) -> tuple[Outcome, np.ndarray]:
    """With the embeddings, for Datalab."""
    scanner = Scanner(check).fit(paths)
    return Outcome(scanner.outlier_scores_, scanner.outlier_mask_), scanner.embeddings_


def cleanvision(paths: list[Path]) -> Outcome:
    from cleanvision import Imagelab

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        lab = Imagelab(filepaths=list(map(str, paths)))
        lab.find_issues({name: {} for name in PROPERTIES}, verbose=False)
    found = lab.issues.loc[list(map(str, paths))]
    scores = 1 - found[[f"{name}_score" for name in PROPERTIES]].to_numpy().min(1)
    return Outcome(scores, found[[f"is_{name}_issue" for name in PROPERTIES]].to_numpy().any(1))


def datalab(embeddings: np.ndarray) -> Outcome:
    from cleanlab import Datalab

    with redirect_stdout(io.StringIO()):
        lab = Datalab({"row": list(range(len(embeddings)))}, verbosity=0)
        lab.find_issues(features=embeddings, issue_types={"outlier": {}})
    found = lab.get_issues("outlier")
    return Outcome(1 - found.outlier_score.to_numpy(), found.is_outlier_issue.to_numpy())
