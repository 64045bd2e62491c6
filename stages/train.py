"""Train one base model with unit weights."""

import numpy as np
import torch

from rkm.genrkm.models.building import build_for, not_taken, resolve_variant
from rkm.genrkm.trained import check_trainable, train
from rkm.training.loop import Schedule
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.resuming import resume_file
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params, method: str) -> None:
    device = announced_device(params.device)
    images = torch.from_numpy(np.load(files.TRAIN_IMAGES))
    shape, seed = params.model, params.seed
    check_trainable(images, shape.n_components)
    variant, own = resolve_variant(params.gen_rkm.model, params.gen_rkm.sigma)
    kind, options = {
        "vae": ("vae", {}),
        "beta_vae": ("vae", {"beta": params.beta_vae.beta}),
        "gen_rkm": (variant, own | params.gen_rkm.model_dump(exclude={"model", "sigma"})),
    }[method]
    options["ssim"] = params.train.ssim
    for name in sorted(not_taken(kind, options)):
        if value := options.pop(name):
            print(f"The model {kind} takes no `{name}`, so {name}={value} has no effect on it.")
    model = build_for(
        images, kind, shape.channels, shape.n_components, seed, shape.bias_spread, **options
    )
    schedule = Schedule(params.train.epochs, params.train.lr, params.train.batch_size, seed)
    job = (kind, options, shape, schedule, device, params.precision)
    with resume_file(job, [files.TRAIN_IMAGES]) as path:
        train(model.to(device), images, schedule, resume_file=path).save(files.base_model(method))


if __name__ == "__main__":
    run(main)
