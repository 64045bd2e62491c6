"""What the three stages that train have in common: their images, resuming, and the final files."""

import csv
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

from rkm.genrkm.detail.plan import Budget, default_plan
from rkm.genrkm.detail.training import DetailJob, with_detail
from rkm.genrkm.trained import Trained
from rkm.training.loop import Schedule
from rkm.training.resuming import job_key
from rkm.training.trainable import History
from rkm.utils.atomic import atomic_path
from stages.support import files
from stages.support.schema import Params


def training_images() -> Tensor:
    return torch.from_numpy(np.load(files.TRAIN_IMAGES))


def fine_tuning(params: Params) -> Schedule:
    """Return the schedule that follows the base model's. It is the same for every method."""
    train, reweight = params.train, params.reweight
    return Schedule(reweight.epochs, train.lr, train.batch_size, params.seed, reweight.lr_decay)


def finish(
    method: str,
    trained: Trained,
    images: Tensor,
    params: Params,
    folder: Path,
    embeddings: np.ndarray | None = None,
) -> None:
    """Add a detail network if one is asked for, and write the model and its loss curve.

    `folder` is the stage's `resume_folder`, and `embeddings` are those of the method's scan.
    Every method's network has the same size and steps, however many images it flags.
    """
    if params.detail.enabled:
        detail, (count, height, width, _) = params.detail, images.shape
        asked = Budget(None, detail.width, detail.batch_size, detail.steps)
        plan = default_plan(asked, height * width, count)
        resume_file = folder / f"{method}-detail-{job_key(detail, [], _code_files())}.resume"
        settings = DetailJob(Budget(None, *plan), detail.mirror, resume_file)
        trained = with_detail(trained, images, embeddings, params.seed, settings)
    # With no bit depth recorded, that of any set given to the model is found from its own files.
    trained.save(files.final_model(method), bit_depth=None)
    _write_curve(files.loss_curve(method), trained.history)


def _write_curve(path: Path, history: History) -> None:
    with atomic_path(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["epoch", *history[0]], lineterminator="\n")
        writer.writeheader()
        for epoch, terms in enumerate(history, 1):
            rounded = {name: f"{value:.5g}" for name, value in terms.items()}
            writer.writerow({"epoch": epoch} | rounded)


@contextmanager
def resume_folder(
    params: Params, device: torch.device, settings: object, inputs: list[Path]
) -> Iterator[Path]:
    """Yield a folder for the files from which a killed stage resumes.

    Only a run with the same settings, inputs and code will find it again. It is locked while in
    use, and deleted on success.
    """
    job = params.seed, params.precision, device, settings
    key = job_key(job, map(Path.read_bytes, inputs), _code_files())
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


def _code_files() -> list[Path]:
    """Return the project's modules that have been imported, and all the plug-ins of training."""
    paths = [*files.PLUGINS.glob("models/*.py"), *files.PLUGINS.glob("schemes/*.py")]
    for name, module in list(sys.modules.items()):
        is_ours = name.partition(".")[0] in ("rkm", "stages", "__main__")
        if is_ours and getattr(module, "__file__", None):
            paths.append(Path(str(module.__file__)))
    return paths
