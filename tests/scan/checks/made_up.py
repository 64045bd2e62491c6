"""Scanned sets whose features are made up, so that a check is tested without images or network."""

from types import SimpleNamespace

import numpy as np
import torch

from rkm.scan.duplicates.pairs import Copies
from rkm.scan.scanned_set import Features, ScannedSet


def scanned_set(embeddings=None, sizes=None, labels=None, groups=None, first_key=0):
    """Every row is a different image. `groups` numbers the groups of near copies among them."""
    rows = np.arange(len(sizes if embeddings is None else embeddings))
    features = Features(
        (rows + first_key).astype(np.uint64),
        np.zeros((len(rows), 0)),
        np.zeros((len(rows), 0)) if embeddings is None else embeddings,
        np.ones((len(rows), 2)) if sizes is None else np.array(sizes),
        np.array([""] * len(rows) if labels is None else labels, str).astype(object),
        np.zeros((len(rows), 0)),
    )
    scanned = ScannedSet(None, SimpleNamespace(device=torch.device("cpu")), rows, features)
    vars(scanned)["distinct_copies"] = Copies(rows if groups is None else groups, rows * 0)
    return scanned
