"""What the three stages that train have in common: their images, their schedule, and resuming."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from rkm.training.loop import Schedule
from rkm.training.resuming import job_key
from stages.support import files
from stages.support.schema import Params


def training_images() -> Tensor:
    return torch.from_numpy(np.load(files.TRAIN_IMAGES))


def fine_tuning(params: Params) -> Schedule:
    """Return the schedule that follows the base model's. It is the same for every method."""
    train, reweight = params.train, params.reweight
    return Schedule(reweight.epochs, train.lr, train.batch_size, params.seed, reweight.lr_decay)


@contextmanager
def resume_folder(
    params: Params, device: torch.device, settings: object, inputs: list[Path]
) -> Iterator[Path]:
    """Yield a folder for the files from which a killed stage resumes.

    Only a run with the same settings, inputs and code will find it again. It is locked while in
    use, and deleted on success.
    """
    job = params.seed, params.precision, device, settings
    key = job_key(job, map(Path.read_bytes, inputs), code_files())
    # DVC_ROOT is the user's own workspace even under `dvc exp run --temp`, so those runs resume
    # too. RKM_ROOT names that workspace for a run in one of the clones of `make paper`.
    root = os.getenv("RKM_ROOT") or os.getenv("DVC_ROOT", ".")
    folder = Path(root, ".checkpoints", key)
    folder.parent.mkdir(exist_ok=True)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        # Killing DVC alone leaves its stage running.
        print("Another process is running this same training. Waiting for it to end.", flush=True)
        lock.acquire()
    try:
        folder.mkdir(exist_ok=True)
        yield folder
        shutil.rmtree(folder)
    finally:
        lock.release()


def code_files() -> list[Path]:
    """Return the project's modules that have been imported, and all the plug-ins of training."""
    paths = [*files.PLUGINS.glob("models/*.py"), *files.PLUGINS.glob("schemes/*.py")]
    for name, module in list(sys.modules.items()):
        is_ours = name.partition(".")[0] in ("rkm", "stages", "__main__")
        if is_ours and getattr(module, "__file__", None):
            paths.append(Path(str(module.__file__)))
    return paths
