"""List the test images that are copies of training images. No other stage reads the table.

A published split is kept as it is, and may have some. A user's images are split so as to have none.
"""

import json
import warnings

import numpy as np

from rkm.io.tables import write_table
from stages.support import files
from stages.support.runner import run
from stages.support.schema import FACTOR_SETS, Params


def main(params: Params) -> None:
    # A set with factors is tested on its whole grid.
    rows = [] if params.dataset in FACTOR_SETS else leaked(params.dataset)
    write_table(files.LEAKS, ["path", "row", "test_row"], rows)
    if rows:
        warnings.warn(
            f"{len(rows)} of the test images of {params.dataset} are copies of training images. "
            f"{files.LEAKS} lists them.",
            stacklevel=1,
        )


def leaked(dataset: str) -> list[tuple[str, int, int]]:
    from rkm.scan.duplicates.search import among_images

    train, test = (np.load(files.raw_images(dataset, part)) for part in ("train", "test"))
    names = json.loads(files.train_names(dataset).read_bytes())["names"]
    groups, test_groups = np.split(among_images(np.concatenate([train, test])), [len(train)])
    trained = {group: row for row, group in enumerate(groups.tolist())}
    pairs = [(trained[each], at) for at, each in enumerate(test_groups.tolist()) if each in trained]
    print(f"Compared {len(test)} test images with {len(train)} training images.")
    return [(names[row] if names else "", row, test_row) for row, test_row in pairs]


if __name__ == "__main__":
    run(main)
