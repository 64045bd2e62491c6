"""Sets whose table and embeddings a test dictates, so that no network runs."""

import hashlib

import numpy as np

from rkm.review.reviewed_set import ReviewedSet
from tests.reviews import write_rows

WIDTH = 64


def unrelated(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, WIDTH))


def embedded_set(root, monkeypatch, embeddings, names=None, order=None, **columns):
    """Return a set with a file for each embedding, and their names. Zeros are not in the cache.

    `columns` are those of the table, and `order` lists the images that it has.
    """
    names = names or [f"{number:04}.png" for number in range(len(embeddings))]
    hashes = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(len(names))]
    for number, name in enumerate(names):
        (root / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "images" / name).write_bytes(b"%d" % number)
    zeros = [0] * len(names)
    columns = {"path": names, "flagged": zeros, "duplicate": zeros, "hash": hashes} | columns
    columns = {heading: cells for heading, cells in columns.items() if cells is not None}
    order = range(len(names)) if order is None else order
    rows = [{heading: cells[row] for heading, cells in columns.items()} for row in order]
    write_rows(root / "scan.csv", rows, list(columns))

    lengths = np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-9)
    cache = dict(zip(hashes, (embeddings / lengths).astype(np.float16), strict=True))

    def cached_embeddings(hashes, backbone=None):
        return np.array([cache[digest] for digest in hashes]) if embeddings.any() else None

    monkeypatch.setattr("rkm.scan.features.cached_embeddings", cached_embeddings)
    monkeypatch.setattr("rkm.scan.features.local_backbone", lambda name: object())
    return ReviewedSet(root / "images", root / "scan.csv"), names
