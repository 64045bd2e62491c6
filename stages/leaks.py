"""Warn of test images that are copies of training images. No other stage reads the table."""

import json
import warnings

import numpy as np

from rkm.runtime.tables import write_table
from stages.support import files
from stages.support.runner import run
from stages.support.schema import FACTOR_SETS, Params


def main(params: Params) -> None:
    # A set with factors is tested on its whole grid.
    rows = [] if params.dataset in FACTOR_SETS else leaked(params.dataset)
    write_table(files.LEAKS, ["path", "row", "test_row"], rows)
    if rows:
        warnings.warn(
            f"{len(rows)} of the test images are copies of training images, which flatters every "
            f"metric. {files.LEAKS} lists them. `rkm scan` finds the files, and `rkm export` "
            "writes the set without them.",
            stacklevel=1,
        )


def leaked(dataset: str) -> list[tuple[str, int, int]]:
    from rkm.scanning.copies import among_images

    train, test = (np.load(files.raw_images(dataset, part)) for part in ("train", "test"))
    names = json.loads(files.train_names(dataset).read_bytes())["names"]
    groups, test_groups = np.split(among_images(np.concatenate([train, test])), [len(train)])
    trained = {group: row for row, group in enumerate(groups.tolist())}
    pairs = [(trained[each], at) for at, each in enumerate(test_groups.tolist()) if each in trained]
    print(f"Compared {len(test)} test images with {len(train)} training images.")
    return [(names[row] if names else "", row, test_row) for row, test_row in pairs]


if __name__ == "__main__":
    run(main)
