"""Make the robust model: find the outliers, lower their weights and fine-tune Gen-RKM.

The stage also lists the training images, worst first, with the reason for each flag.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm.fitting import overrides_for, run_rounds
from rkm.genrkm.outliers.detectors import Detectors, Inputs
from rkm.genrkm.outliers.fitting import Criteria
from rkm.genrkm.outliers.scan_detector import TrainingScan, scan_training_images
from rkm.genrkm.outliers.schemes import scheme_class
from rkm.genrkm.trained import Trained, load_trained
from rkm.io.arrays import wants_scan
from rkm.io.image_set import ImageSet
from rkm.io.sources import as_image_set
from rkm.io.tables import write_table
from rkm.scan.duplicates.search import among_images
from stages.support import files
from stages.support.finishing import finish
from stages.support.runner import announced_device, run
from stages.support.schema import Params, Reweight
from stages.support.snapshots import SnapshotTrainer
from stages.support.training import fine_tuning, resume_folder, training_images


def main(params: Params) -> None:
    device = announced_device(params.device)
    images = training_images()
    rows = files.TrainingRows.load()
    paths = files.originals()
    originals = as_image_set(paths) if paths else None
    settings = params.reweight
    criteria = criteria_for(images, originals, rows.decisions, params, device)

    base, _ = load_trained(files.base_model("gen_rkm"))
    base.model.to(device)
    schedule, spacing = fine_tuning(params), params.train.snapshot_every
    inputs = [files.TRAIN_IMAGES, files.TRAINING_ROWS, files.base_model("gen_rkm"), *paths]
    with resume_folder(params, device, (schedule, spacing, settings), inputs) as folder:
        resume_file = folder / "robust.resume"
        trainer = SnapshotTrainer(base.model, images, schedule, base.history, resume_file, spacing)
        trained = run_rounds(trainer, criteria, settings.rounds)
        trainer.collect(files.snapshots("robust"))
        embeddings = criteria.scan.embeddings if criteria.scan else None
        finish("robust", trained, images, params, folder, embeddings)
        list_images(trained, rows.names, explain_flags(trained, images, originals))


def criteria_for(
    images: Tensor,
    originals: ImageSet | None,
    decisions: list[str],
    params: Params,
    device: torch.device,
) -> Criteria:
    """Return the scheme with its scan, the copies and the decisions. None depends on the seed."""
    settings = params.reweight
    # This is made before the scan, so that a mistake in the scheme's parameters is found at once.
    criteria = Criteria(
        scheme=settings.scheme,
        scheme_params=settings.scheme_params,
        alpha=settings.alpha,
        support_fraction=settings.support_fraction,
        contamination=settings.contamination,
    )
    scan = scan_if_wanted(images.numpy(), originals, settings, device)
    representatives = scan.representatives if scan else among_images(images.numpy(), device)
    print(f"Copies of another training image: {len(images) - len(set(representatives))}.")
    overrides = overrides_for(representatives, decisions, params.model.n_components)
    return replace(criteria, scan=scan, overrides=overrides)


def scan_if_wanted(
    images: np.ndarray, originals: ImageSet | None, settings: Reweight, device: torch.device
) -> TrainingScan | None:
    if not wants_scan(settings.evidence, images.shape):
        print("No scan: the evidence is the model's alone.")
        return None
    if not scheme_class(settings.scheme).takes_scan:
        print(f"The scheme {settings.scheme} does not take the scan, so that is left out.")
        return None
    scan = scan_training_images(images, originals, None, device)
    print(f"The scan flags {(scan.scores > 1).sum()} of {len(images)} training images.")
    return scan


def explain_flags(trained: Trained, images: Tensor, originals: ImageSet | None) -> list[str]:
    """Return the reason for each flagged image, and an empty string for any other."""
    assert trained.detector is not None
    reasons = np.full(len(images), "", object)
    flagged = np.flatnonzero(trained.flagged.numpy())
    if len(flagged):
        detectors = Detectors.from_tensors(trained.detector, trained.scan)
        inputs = Inputs(trained.model, images[flagged], originals and originals.take(flagged))
        reasons[flagged] = detectors.explain(inputs, detectors.threshold)
    return reasons.tolist()


def list_images(trained: Trained, names: list[str], reasons: list[str]) -> None:
    assert trained.scores is not None
    columns = {
        "path": names,
        "row": range(len(names)),
        "score": trained.scores.tolist(),
        "weight": [float(f"{weight:.6g}") for weight in trained.weights.tolist()],
        "flagged": trained.flagged.tolist(),
        "reason": reasons,
    }
    table = list(zip(*columns.values(), strict=True))
    worst_first = np.argsort(-trained.scores.numpy(), kind="stable")
    write_table(files.TABLE, list(columns), (table[row] for row in worst_first))
    print(f"Flagged {trained.flagged.sum()} of {len(names)} training images. Wrote {files.TABLE}.")


if __name__ == "__main__":
    run(main)
