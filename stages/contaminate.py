"""Spoil a share of the training images, and add the paper's noise to all the test images.

The mask is a file of its own, so that `dvc.yaml` shows which stages can know the truth.
"""

import numpy as np

from rkm.datasets.contamination import FOREIGN, SHAPES, contaminate, mix, spoil
from rkm.images.files import read_images
from rkm.runtime.seeds import derive_seed
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params
from stages.support.sizes import first


def main(params: Params) -> None:
    train, test = (np.load(files.raw_images(params.dataset, part)) for part in ("train", "test"))
    rng = np.random.default_rng(derive_seed(params.seed, "contaminate"))
    settings, size, foreign = params.contaminate, params.data.train_size, None
    if FOREIGN in settings.kind:
        collection = read_images(settings.path, shape=train.shape[1:])
        print(f"Foreign: {collection.describe()}.", *collection.warnings(), sep="\n")
        foreign = collection.images
    if settings.kind == SHAPES:
        outliers = np.load(files.raw_images(params.dataset, "outliers"))
        dirty, mask = mix(train, outliers, size or len(train), settings.fraction, rng)
    else:
        train = first(train, size, "data.train_size")
        dirty, mask = contaminate(train, settings.kind, settings.fraction, rng, foreign)
    files.write_array(files.TRAIN_IMAGES, dirty)
    files.write_array(files.TRUE_MASK, mask)
    rng = np.random.default_rng(derive_seed(params.seed, "test noise"))
    files.write_array(files.NOISY_TEST_IMAGES, spoil(test, "noise", rng))
    print(f"Spoiled {mask.sum()} of {len(mask)} training images: {params.contaminate.kind}.")


if __name__ == "__main__":
    run(main)
