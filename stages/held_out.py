"""A method's held-out curve, which the stage `generate` measures from the snapshots of training.

The errors that training logs cannot be compared among methods: the robust model's is weighted, and
the VAEs decode noisy codes. Here every method encodes and decodes the same clean images.
"""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch

from rkm.experiments.metrics.errors import squared_error
from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import reconstruct
from rkm.genrkm.trained import load_trained
from rkm.io.pixels import to_bytes
from rkm.utils.atomic import atomic_path
from rkm.utils.devices import full_float32
from rkm.utils.errors import RKMError
from stages.support import files
from stages.support.snapshots import read_snapshots

MAX_IMAGES = 500  # More would steady the curve's level, but hardly change its shape.


def write_held_out_curve(method: str, device: torch.device) -> None:
    """Write the reconstruction error by epoch. Without held-out images, there is only a header."""
    with np.load(files.TEST_IMAGES) as test:
        images = test["clean"][test["held_out"]][:MAX_IMAGES]
    errors = {}
    if len(images):
        for epoch, model in models_by_epoch(method, device):
            drawn = to_bytes(reconstruct(model, torch.from_numpy(images))).numpy()
            errors[epoch] = squared_error(images, drawn)
    lines = ["epoch,mse", *(f"{epoch},{error:.5g}" for epoch, error in errors.items())]
    with atomic_path(files.held_out_curve(method)) as scratch:
        scratch.write_text("\n".join(lines) + "\n", newline="\n")


def models_by_epoch(method: str, device: torch.device) -> Iterator[tuple[int, Model]]:
    """Yield the method's model as it would have been if training had ended at various epochs."""
    training = torch.from_numpy(np.load(files.TRAIN_IMAGES))
    base = "gen_rkm" if method == "robust" else method
    for finished, snapshots in (
        (files.base_model(base), files.base_snapshots(base)),
        (files.final_model(method), files.snapshots(method)),
    ):
        trained, _ = load_trained(finished)
        model = deepcopy(trained.model).to(device)
        for epoch, state, weights in read_snapshots(snapshots):
            model.load_state_dict(state)
            try:
                with full_float32():
                    model.finalize(training, weights)
            except (RKMError, FloatingPointError) as error:
                print(f"The held-out curve has no point at epoch {epoch}: {error}")
            else:
                yield epoch, model
        yield len(trained.history), trained.model.to(device)
