"""Each tool's scores and flags on a folder, with its defaults. A higher score is worse."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkm import Scanner
from rkm.numerics.neighbours import nearest

# These are all of CleanVision's checks of single images' pixels, and of their sizes.
PROPERTIES = ("dark", "light", "low_information", "blurry", "grayscale")
SIZES = ("odd_size", "odd_aspect_ratio")
VOTERS, MAJORITY = 10, 0.8


class Detection(NamedTuple):
    scores: np.ndarray
    flags: np.ndarray


def ours(paths: list[Path], check: str) -> tuple[Detection, np.ndarray]:
    """Run one check of the scan. Also return the embeddings, which Datalab needs."""
    scanner = Scanner(check).fit(paths)
    return Detection(scanner.outlier_scores_, scanner.outlier_mask_), scanner.embeddings_


def cleanvision(paths: list[Path], names: tuple[str, ...] = PROPERTIES) -> Detection:
    from cleanvision import Imagelab

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        lab = Imagelab(filepaths=list(map(str, paths)))
        lab.find_issues({name: {} for name in names}, verbose=False)
    found = lab.issues.loc[list(map(str, paths))]
    scores = 1 - found[[f"{name}_score" for name in names]].to_numpy().min(1)
    return Detection(scores, found[[f"is_{name}_issue" for name in names]].to_numpy().any(1))


def datalab(embeddings: np.ndarray, labels: list[str] | None = None) -> Detection:
    """Return Datalab's outliers or, given labels, its label issues."""
    from cleanlab import Datalab

    kind, given = ("label", labels) if labels else ("outlier", list(range(len(embeddings))))
    with redirect_stdout(io.StringIO()):
        lab = Datalab({"given": given}, label_name="given" if labels else None, verbosity=0)
        lab.find_issues(features=embeddings, issue_types={kind: {}})
    found = lab.get_issues(kind)
    return Detection(1 - found[f"{kind}_score"].to_numpy(), found[f"is_{kind}_issue"].to_numpy())


def vote(embeddings: np.ndarray, labels: list[str]) -> Detection:
    """Score each image by the share of its nearest neighbours that have another label."""
    own = np.array(labels)
    against = (own[nearest(embeddings, VOTERS).rows] != own[:, None]).mean(1)
    return Detection(against, against > MAJORITY)


def peers(check: str, paths: list[Path], embeddings: np.ndarray) -> dict[str, Detection]:
    if check == "wrong_label":
        labels = [path.parent.name for path in paths]
        return {"neighbour vote": vote(embeddings, labels), "Datalab": datalab(embeddings, labels)}
    if check == "odd_size":
        return {"CleanVision": cleanvision(paths, SIZES)}
    # CleanVision has no check for defects, and would flag every grey part for being grey.
    others = {} if check == "defect" else {"CleanVision": cleanvision(paths)}
    return others | {"Datalab": datalab(embeddings)}
