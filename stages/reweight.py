"""Weigh and fine-tune the robust model, or give a baseline as many epochs with unit weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rkm.genrkm.models.base import fewest_images
from rkm.genrkm.trained import load_trained, train
from rkm.io import checkpoint
from rkm.training.loop import Schedule
from rkm.utils import plugins
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.resuming import resume_file
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params, method: str) -> None:
    device = announced_device(params.device)
    images = torch.from_numpy(np.load(files.TRAIN_IMAGES))
    robust, settings = method == "robust", params.reweight
    if robust:  # the baselines do not wait for scikit-learn
        from rkm.genrkm.fitting import reweight
        from rkm.genrkm.outliers.model_detector import Criteria
        from rkm.genrkm.outliers.overrides import WeightOverrides
        from rkm.utils.parameters import as_decisions

        plugins.load("schemes", settings.scheme)  # its code is then part of the resume file's key
    source = files.base_model("gen_rkm" if robust else method)
    base, _ = load_trained(source)
    base.model.to(device)
    rate, rows = params.train.lr, params.train.batch_size
    schedule = Schedule(settings.epochs, rate, rows, params.seed, settings.lr_decay)
    job = (method, schedule, device, params.precision, settings if robust else None)
    known = [files.SCAN, files.COPIES, files.DECISIONS] * robust
    with resume_file(job, [files.TRAIN_IMAGES, source, *known]) as path:
        if robust:
            scan, scores = read_scan(settings.scheme)
            limits = settings.alpha, settings.support_fraction, settings.contamination
            words = [word for word in np.load(files.DECISIONS).tolist() if word != "reject"]
            signs = as_decisions(words or None, len(images))
            needed = fewest_images(base.model.architecture.n_components)
            standing = WeightOverrides.of(np.load(files.COPIES), signs, needed)
            criteria = Criteria(settings.scheme, *limits, scores, standing=standing)
            trained = reweight(base, images, criteria, schedule, settings.rounds, resume_file=path)
            trained = replace(trained, scan=scan)
        else:
            trained = train(base.model, images, schedule, base.history, path)
        trained.save(files.final_model(method), bit_depth=None)  # each set then shows its own
        files.write_curve(Path("metrics/loss", f"{method}.csv"), trained.history)


def read_scan(scheme: str) -> tuple[checkpoint.Tensors | None, np.ndarray | None]:
    if not files.SCAN.stat().st_size:
        return None, None
    if not plugins.load("schemes", scheme).takes_scan:
        print(f"The scheme {scheme} does not take the scan, so that is left out.")
        return None, None
    groups, _ = checkpoint.read(files.SCAN)
    return groups["scan"], groups["images"]["scores"].numpy()


if __name__ == "__main__":
    run(main)
