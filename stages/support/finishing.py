"""The last steps for each method's model: its detail network, its file and its loss curve."""

import csv
from pathlib import Path

import numpy as np
from torch import Tensor

from rkm.genrkm.detail.plan import Budget, default_plan
from rkm.genrkm.detail.training import DetailJob, with_detail
from rkm.genrkm.trained import Trained
from rkm.training.resuming import job_key
from rkm.training.trainable import History
from rkm.utils.atomic import atomic_path
from stages.support import files
from stages.support.schema import Params
from stages.support.training import code_files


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
        resume_file = folder / f"{method}-detail-{job_key(detail, [], code_files())}.resume"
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
