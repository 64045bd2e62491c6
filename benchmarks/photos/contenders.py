"""Each tool's scores and flags on a folder, with its defaults. A higher score is worse."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import laplace
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

from benchmarks.photos.cases import opened
from rkm import Scanner
from rkm.numerics.neighbours import nearest

# These are all of CleanVision's checks of single images' pixels, and of their sizes.
PROPERTIES = ("dark", "light", "low_information", "blurry", "grayscale")
SIZES = ("odd_size", "odd_aspect_ratio")
VOTERS, MAJORITY = 10, 0.8
# The trivial baselines have the customary thresholds, which were not chosen on any set of ours.
MIN_LAPLACIAN_VARIANCE, MIN_CORRELATION, TUKEY_FENCE = 100, 0.95, 1.5
THUMBNAIL = 32, 32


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


def datalab(
    embeddings: np.ndarray, labels: list[str] | None = None, probabilities: np.ndarray | None = None
) -> Detection:
    """Return Datalab's outliers or, given labels, its label issues.

    Without a classifier's probabilities, it takes those of the nearest neighbours.
    """
    from cleanlab import Datalab

    kind, given = ("label", labels) if labels else ("outlier", list(range(len(embeddings))))
    with redirect_stdout(io.StringIO()):
        lab = Datalab({"given": given}, label_name="given" if labels else None, verbosity=0)
        lab.find_issues(features=embeddings, pred_probs=probabilities, issue_types={kind: {}})
    found = lab.get_issues(kind)
    return Detection(1 - found[f"{kind}_score"].to_numpy(), found[f"is_{kind}_issue"].to_numpy())


def datalab_pairs(embeddings: np.ndarray) -> list[tuple[int, int]]:
    """Return the rows of Datalab's near duplicates."""
    from cleanlab import Datalab

    with redirect_stdout(io.StringIO()):
        lab = Datalab({"given": list(range(len(embeddings)))}, verbosity=0)
        lab.find_issues(features=embeddings, issue_types={"near_duplicate": {}})
    sets = lab.get_issues("near_duplicate").near_duplicate_sets
    return [(row, other) for row, others in enumerate(sets) for other in others]


def laplacian(paths: list[Path]) -> Detection:
    """Score each image by the variance of the Laplacian of its grey levels, at its own size."""
    greys = (np.asarray(opened(path).convert("L"), float) for path in paths)
    variances = np.array([laplace(grey).var() for grey in greys])
    return Detection(-variances, variances < MIN_LAPLACIAN_VARIANCE)


def distance_from_mean(paths: list[Path]) -> Detection:
    """Score each thumbnail by its distance from the mean one, and flag those past Tukey's fence."""
    pixels = _thumbnails(paths)
    distances = np.linalg.norm(pixels - pixels.mean(0), axis=1)
    lower, upper = np.quantile(distances, [0.25, 0.75])
    return Detection(distances, distances > upper + TUKEY_FENCE * (upper - lower))


def correlated_pairs(paths: list[Path]) -> list[tuple[int, int]]:
    """Return the rows of the images whose thumbnails are highly correlated."""
    standard = scale(_thumbnails(paths), axis=1)
    correlations = standard @ standard.T / standard.shape[1]
    return [(a, b) for a, b in np.argwhere(np.triu(correlations > MIN_CORRELATION, 1))]


def _thumbnails(paths: list[Path]) -> np.ndarray:
    small = (opened(path).resize(THUMBNAIL, Image.Resampling.BOX) for path in paths)
    return np.array([np.asarray(image, float).ravel() for image in small])


def vote(embeddings: np.ndarray, labels: list[str]) -> Detection:
    """Score each image by the share of its nearest neighbours that have another label."""
    own = np.array(labels)
    against = (own[nearest(embeddings, VOTERS).rows] != own[:, None]).mean(1)
    return Detection(against, against > MAJORITY)


def label_peers(embeddings: np.ndarray, labels: list[str]) -> dict[str, Detection]:
    """Run the vote, and Datalab both alone and on a cross-validated logistic regression."""
    classifier = LogisticRegression(max_iter=1000)
    probabilities = cross_val_predict(classifier, embeddings, labels, method="predict_proba")
    return {
        "Datalab": datalab(embeddings, labels),
        "Datalab, logistic regression": datalab(embeddings, labels, probabilities),
        "neighbour vote": vote(embeddings, labels),
    }


def peers(check: str, paths: list[Path], embeddings: np.ndarray) -> dict[str, Detection]:
    if check == "wrong_label":
        return label_peers(embeddings, [path.parent.name for path in paths])
    if check == "odd_size":
        return {"CleanVision": cleanvision(paths, SIZES)}
    # CleanVision has no check for defects, and would flag every grey part for being grey.
    others = {} if check == "defect" else {"CleanVision": cleanvision(paths)}
    return others | {"Datalab": datalab(embeddings)}
