"""Spoil a share of the training images, and add the paper's noise to all the test images.

The mask is a file of its own, so that `dvc.yaml` shows which stages can know the truth.
For the scan, a user's own training images are also written at their own sizes, spoiled likewise.
"""

import json

import numpy as np

from rkm.experiments.contamination import FOREIGN, SHAPES, corrupt, mix, plant
from rkm.experiments.datasets.folder import start_originals, write_originals
from rkm.experiments.datasets.split import unseen
from rkm.io.arrays import wants_scan
from rkm.io.resizing import originals_of, read_images
from rkm.io.sources import as_image_set
from rkm.utils.seeds import derive_seed
from stages.support import files
from stages.support.rejected import training_names, without_rejected
from stages.support.runner import run
from stages.support.schema import Params
from stages.support.sizes import first


def main(params: Params) -> None:
    train, test = (np.load(files.raw_images(params.dataset, part)) for part in ("train", "test"))
    rng = np.random.default_rng(derive_seed(params.seed, "contaminate"))
    settings, size, foreign = params.contaminate, params.data.train_size, None
    start_originals(files.ORIGINALS)
    if FOREIGN in settings.kind:
        foreign = read_images(settings.path, shape=train.shape[1:])
        print(f"Foreign: {foreign.describe()}.", *foreign.warnings(), sep="\n")
    if settings.kind == SHAPES:
        outliers = np.load(files.raw_images(params.dataset, "outliers"))
        dirty, mask = mix(train, outliers, size or len(train), settings.fraction, rng)
        train = dirty[~mask]
    else:
        train = without_rejected(first(train, size, "data.train_size"))
        donors = foreign.images if foreign else None
        dirty, mask, *_ = planted = plant(train, settings.kind, settings.fraction, rng, donors)
        if params.dataset == "folder" and wants_scan(params.reweight.evidence, train.shape):
            depth = json.loads(files.train_names(params.dataset).read_bytes())["bit_depth"]
            own = as_image_set(
                originals_of(params.data.path, training_names(params.dataset)), depth
            )
            others = foreign and foreign.originals()
            write_originals(files.ORIGINALS, own, planted, others, rng)
    files.write_array(files.TRAIN_IMAGES, dirty)
    files.write_array(files.TRUE_MASK, mask)
    files.write_array(files.HELD_OUT, unseen(test, train, dirty))
    rng = np.random.default_rng(derive_seed(params.seed, "test noise"))
    files.write_array(files.NOISY_TEST_IMAGES, corrupt(test, "noise", rng))
    print(f"Spoiled {mask.sum()} of {len(mask)} training images: {params.contaminate.kind}.")


if __name__ == "__main__":
    run(main)
