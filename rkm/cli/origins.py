"""Whether an earlier output is of a given set of images, as far as its content tells.

This judges what has no record: an output of release 1.0, of another machine, or one that was moved.
That is rare, so what is slow to import is imported only then.
"""

import base64
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from rkm.cli.records import shortened
from rkm.io.image_set import ImageSet
from rkm.io.pages import SET_DIGITS
from rkm.io.panels import shrunk
from rkm.io.resizing import Shape, resize
from rkm.io.sources import as_image_set
from rkm.io.tables import from_name, open_sheet
from rkm.scan.gate import hash_of_set
from rkm.utils.errors import RKMError

SAMPLE = 500  # This many vectors of an earlier output are looked for.
# A vector has come back if its nearest is this much nearer than the nearest in its own set.
NEARER = 0.1
LEAST_CORRELATION = 0.8  # Two models rank the same images at least this much alike.
LEAST_NAMES = 10  # Fewer images than this could agree by chance.
SET_SAMPLE = re.compile(rb'<meta name="rkm-set" content="([0-9a-f ]*)">')
# A report of release 1.0 has no such sample. It shows at least this many images, this small.
EARLY_CARDS, EARLY_SIDE = 12, 96
EARLY_CARD = re.compile(rb'base64,([^"]+)" alt="the image"')


def table_is_of(table: Path, hashes: Iterable[str]) -> bool:
    """Return whether most of the table's images are among those with these hashes."""
    with open_sheet(table, ["hash"]) as sheet:
        listed = shortened(row[sheet.places["hash"]] for _, row in sheet.rows)
    return len(listed & shortened(hashes)) > len(listed) / 2


def summary_is_of(path: Path, hashes: Iterable[str]) -> bool:
    """Return whether a scan's summary is of these very images."""
    try:
        return json.loads(path.read_bytes()).get("hash") == hash_of_set(hashes)
    except ValueError:
        return False


def outliers_are_of(table: Path, hashes: Iterable[str], scores: Mapping[str, float]) -> bool:
    """Return whether a table of outliers is of these images. One without hashes goes by scores."""
    with open_sheet(table, ["path", "score"]) as sheet:
        if "hash" in sheet.places:
            return table_is_of(table, hashes)
        listed = {from_name(row[0]): float(row[1]) for _, row in sheet.rows if row[1]}
    return _same_values(listed.values(), scores.values()) or _same_ranks(listed, scores)


def embeddings_are_of(path: Path, embeddings: np.ndarray) -> bool:
    """Return whether most of the embeddings in a file are among these."""
    return _mostly_among(np.load(path, mmap_mode="r"), embeddings)


def model_is_of(path: Path, images: ImageSet) -> bool:
    """Return whether a model was trained on these images, which alone give its codes again."""
    from rkm.genrkm.estimator import RobustGenRKM

    try:
        model = RobustGenRKM.load(path).set_params(device="cpu", verbose=False)
    except RKMError:
        return False
    shape, depth = model.image_shape_, model.bit_depth_
    if shape[2] not in (1, 3):
        return False
    if images.deep and images.bit_depth != depth:
        images = as_image_set(images.source, depth)
    return _mostly_among(model.codes_, model.transform(resize(images, shape=shape).images))


def report_is_of(path: Path, hashes: Iterable[str]) -> bool:
    """Return whether most of the hashes that a report lists for its set are among these."""
    found = SET_SAMPLE.search(path.read_bytes())
    listed = set(found[1].decode().split() if found else ())
    return len(listed.intersection(digest[:SET_DIGITS] for digest in hashes)) > len(listed) / 2


def early_report_is_of(path: Path, images: ImageSet, shape: Shape) -> bool:
    """Return whether a report of 1.0 shows these images. Its flagged ones may be gone by now."""

    def as_shown(levels: np.ndarray) -> bytes:
        return shrunk(Image.fromarray(levels.squeeze()), EARLY_SIDE).tobytes()

    try:
        cards = map(base64.b64decode, EARLY_CARD.findall(path.read_bytes()))
        shown = {Image.open(io.BytesIO(card), formats=["PNG"]).tobytes() for card in cards}
    except (OSError, ValueError):
        return False
    found = shown and shown.intersection(map(as_shown, resize(images, shape=shape).images))
    return len(found) > min(len(shown), EARLY_CARDS) / 2


def _mostly_among(earlier: np.ndarray, present: np.ndarray) -> bool:
    """Return whether most earlier rows come back, but for the rounding of another device."""
    from sklearn.neighbors import NearestNeighbors

    earlier, present = (rows[np.isfinite(rows).all(1)] for rows in (earlier, present))
    earlier = np.unique(earlier, axis=0)
    if not len(earlier) or not len(present) or earlier.shape[1] != present.shape[1]:
        return False
    sample = earlier[:: -(-len(earlier) // SAMPLE)].astype(np.float64)
    nearest = NearestNeighbors(n_neighbors=1).fit(present).kneighbors(sample)[0][:, 0]
    count = min(2, len(earlier))  # The first neighbour is the row itself.
    spacing = NearestNeighbors(n_neighbors=count).fit(earlier).kneighbors(sample)[0][:, -1]
    return bool(np.mean(nearest <= NEARER * spacing) > 1 / 2)


def _same_values(earlier: Iterable[float], present: Iterable[float]) -> bool:
    """Return whether most scores come back, beyond those that would if all were shifted."""
    before, now = (Counter(round(1000 * x) for x in scores) for scores in (earlier, present))
    shifted = Counter({value + 5: count for value, count in now.items()})
    equal, by_chance = (before & now).total(), (before & shifted).total()
    return equal - by_chance > (before.total() - by_chance) / 2


def _same_ranks(earlier: Mapping[str, float], present: Mapping[str, float]) -> bool:
    from scipy.stats import spearmanr

    pairs = np.array([(score, present[name]) for name, score in earlier.items() if name in present])
    if len(pairs) < max(LEAST_NAMES, len(earlier) / 2) or not np.ptp(pairs, axis=0).all():
        return False
    return bool(spearmanr(pairs).statistic > LEAST_CORRELATION)
