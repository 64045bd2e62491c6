"""Which training images are truly bad: those that were spoiled, and those that the user lists."""

import numpy as np

from rkm.experiments.datasets.folder import known_bad
from rkm.utils.errors import RKMError
from stages.support import files
from stages.support.rejected import training_names
from stages.support.schema import UNSET, Data, Params


def listed_files(data: Data) -> set[str]:
    return known_bad(data.truth, data.path, None if data.test_path == UNSET else data.test_path)


def true_mask(params: Params) -> np.ndarray:
    planted = np.load(files.TRUE_MASK)
    if params.data.truth == UNSET:
        return planted
    bad = listed_files(params.data)
    listed = np.array([name in bad for name in training_names(params.dataset)])
    if listed.all():
        raise RKMError(
            f"{params.data.truth} lists every training image. Keep only the rows of bad files."
        )
    print(f"data.truth lists {listed.sum()} training images, and {len(bad) - listed.sum()} others.")
    return planted | listed
