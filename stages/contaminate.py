"""Corrupt a share of the training images, and add the paper's noise to all the test images.

The mask of the corrupted images is a file of its own, so that `dvc.yaml` shows which stages can
know the truth. The images that a review has rejected are left out here, and so for every method.
"""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from rkm.experiments.contamination import SHAPES, Planted, corrupt, mix, plant
from rkm.experiments.datasets.folder import start_originals, write_originals
from rkm.experiments.datasets.split import unseen
from rkm.io.arrays import wants_scan, write_array
from rkm.io.decisions import KEEP, REJECT
from rkm.io.decisions.matching import read_decisions
from rkm.io.names import Index
from rkm.io.resizing import originals_of, read_images
from rkm.io.sources import as_image_set
from rkm.utils.errors import RKMError
from rkm.utils.seeds import derive_seed
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Data, Params, take_first


def main(params: Params) -> None:
    split = dict(np.load(files.split(params.dataset)))
    settings = params.contaminate
    rng = np.random.default_rng(derive_seed(params.seed, "contaminate"))
    start_originals(files.ORIGINALS)
    if settings.kind == SHAPES:
        size = params.data.train_size or len(split["train"])
        dirty, mask = mix(
            split["train"], split["outliers"], size, settings.fraction, rng, settings.strength
        )
        clean = dirty[~mask]
        rows = files.TrainingRows([""] * size, [""] * size)
    else:
        clean, rows = without_rejected(split, params.data)
        planted = corrupt_share(clean, rows.names, split, params, rng)
        dirty, mask = planted.images, planted.mask
    rows.save()
    write_array(files.TRAIN_IMAGES, dirty)
    write_array(files.TRUE_MASK, mask)
    print(f"Corrupted {mask.sum()} of {len(mask)} training images: {settings.kind}.")

    test = split["test"]
    noisy = corrupt(test, "noise", np.random.default_rng(derive_seed(params.seed, "test noise")))
    held_out = unseen(test, clean, dirty)
    files.write_arrays(files.TEST_IMAGES, clean=test, noisy=noisy, held_out=held_out)


def without_rejected(
    split: Mapping[str, np.ndarray], data: Data
) -> tuple[np.ndarray, files.TrainingRows]:
    """Return the training images that no review has rejected, with their names and decisions."""
    images = take_first(split["train"], data.train_size, "data.train_size")
    names = split["names"].tolist() if "names" in split else [""] * len(images)
    if not (data.path and data.decisions):
        return images, files.TrainingRows(names, [""] * len(images))
    by_name = read_decisions(data.decisions, Index(data.path))
    words = [by_name[name].decision if name in by_name else "" for name in names]
    print(f"Training images kept: {words.count(KEEP)}. Rejected: {words.count(REJECT)}.")
    used = [row for row, word in enumerate(words) if word != REJECT]
    if not used:
        raise RKMError("data.decisions rejects every training image. Keep some.")
    rows = files.TrainingRows([names[row] for row in used], [words[row] for row in used])
    return images[used], rows


def corrupt_share(
    clean: np.ndarray,
    names: list[str],
    split: Mapping[str, np.ndarray],
    params: Params,
    rng: Generator,
) -> Planted:
    """Corrupt the images. Where the scan will read a user's files, corrupt copies of those too."""
    settings = params.contaminate
    foreign = None
    if settings.path:
        foreign = read_images(settings.path, shape=clean.shape[1:])
        print(f"Foreign: {foreign.describe()}.", *foreign.warnings(), sep="\n")
    donors = foreign.images if foreign else None
    planted = plant(
        clean,
        settings.kind,
        settings.fraction,
        rng,
        donors,
        settings.kind_params,
        settings.strength,
    )
    if params.data.path and wants_scan(params.reweight.evidence, clean.shape):
        bit_depth = int(split["bit_depth"]) if "bit_depth" in split else None
        own = as_image_set(originals_of(params.data.path, names), bit_depth)
        write_originals(files.ORIGINALS, own, planted, foreign and foreign.originals(), rng)
    return planted


if __name__ == "__main__":
    run(main)
