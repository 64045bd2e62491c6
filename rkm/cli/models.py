"""What the commands that use a saved model share."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from rkm.cli import outputs
from rkm.estimators.robust_gen_rkm import RobustGenRKM
from rkm.images.pixels import chunk_size
from rkm.runtime.devices import resolve_device
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import progress


def load(path: Path, device: str, backbone: str | None = None) -> RobustGenRKM:
    resolve_device(device)
    estimator = RobustGenRKM.load(path).set_params(device=device, backbone=backbone, verbose=True)
    if (colours := estimator.image_shape_[2]) not in (1, 3):
        raise RKMError(f"{path} has {colours} channels, neither grey nor RGB. Use it from Python.")
    return estimator


def write_in_chunks(
    paths: list[Path], draw: Callable[[slice], np.ndarray], estimator: RobustGenRKM
) -> None:
    size = 4 * chunk_size(*estimator.image_shape_[:2])
    estimator.set_params(verbose=False)
    with progress("write", len(paths), "image", delay=1) as bar:
        for start in range(0, len(paths), size):
            rows = slice(start, start + size)
            for path, image in zip(paths[rows], draw(rows), strict=True):
                outputs.write_image(path, image)
                bar.update()
