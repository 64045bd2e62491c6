"""Give one method's model a detail network, if that is asked for. Otherwise the output is empty."""

import numpy as np

from rkm.utils.atomic import atomic_path
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params, method: str) -> None:
    if params.detail.enabled:
        train(params, method)
    else:
        with atomic_path(files.detailed_model(method)) as scratch:
            scratch.touch()


def train(params: Params, method: str) -> None:
    import torch  # only now, so that the stage takes no time when it is off

    from rkm.genrkm.detail import with_detail
    from rkm.genrkm.trained import load_trained
    from stages.support.hardware import announced_device
    from stages.support.resuming import resume_file

    device, source = announced_device(params.device), files.final_model(method)
    (trained, extras), images = load_trained(source), torch.from_numpy(np.load(files.TRAIN_IMAGES))
    trained.model.to(device)
    steps, seed = params.detail.steps, params.seed
    with resume_file((steps, seed, device, params.precision), [files.TRAIN_IMAGES, source]) as path:
        with_detail(trained, images, steps, seed, path).save(files.detailed_model(method), **extras)


if __name__ == "__main__":
    run(main)
