"""Train the base model of each baseline, with unit weights. The robust model starts from one."""

from typing import Any

from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.building import build_for, not_taken, resolve_variant
from rkm.genrkm.models.isomap import IsomapRKM
from rkm.genrkm.trained import check_trainable, run_unweighted
from rkm.training.loop import Schedule
from rkm.utils.errors import RKMError
from stages.support import files
from stages.support.runner import announced_device, run
from stages.support.schema import Params
from stages.support.snapshots import SnapshotTrainer
from stages.support.training import resume_folder, training_images


def main(params: Params) -> None:
    device = announced_device(params.device)
    images = training_images()
    check_trainable(images, params.model.n_components)
    # All are built first, so that a mistake in the options of one costs no training.
    models = {method: new_model(method, images, params) for method in files.BASELINES}
    schedule = Schedule(params.train.epochs, params.train.lr, params.train.batch_size, params.seed)
    spacing = params.train.snapshot_every
    settings = params.model, params.train, params.gen_rkm, params.beta_vae
    with resume_folder(params, device, settings, [files.TRAIN_IMAGES]) as folder:
        for method, model in models.items():
            print(f"{method}:", flush=True)
            resume_file = folder / f"{method}.resume"
            trainer = SnapshotTrainer(model.to(device), images, schedule, [], resume_file, spacing)
            run_unweighted(trainer).save(files.base_model(method))
            trainer.collect(files.base_snapshots(method))
            model.cpu()  # The next model needs the device's memory.


def new_model(method: str, images: Tensor, params: Params) -> Model:
    kind = "vae"
    options: dict[str, Any] = {}
    if method == "beta_vae":
        options["beta"] = params.beta_vae.beta
    if method == "gen_rkm":
        kind, options = resolve_variant(params.gen_rkm.model, params.gen_rkm.sigma)
        options |= params.gen_rkm.model_dump(exclude={"model", "model_params", "sigma"})
        if kind == "gen_rkm" and params.gen_rkm.isomap:
            kind = IsomapRKM.kind
        elif params.gen_rkm.isomap:
            # Without the Isomap term the codes are bent, and the rotation can then mix their axes.
            options["rotate"] = False
    options["ssim"] = params.train.ssim
    for name in sorted(not_taken(kind, options)):
        value = options.pop(name)
        if value:
            print(f"The model {kind} takes no `{name}`, so {name}={value} has no effect on it.")

    own_options = params.gen_rkm.model_params if method == "gen_rkm" else {}
    unknown = not_taken(kind, own_options)
    if unknown:
        raise RKMError(
            f"gen_rkm.model_params has {', '.join(sorted(unknown))}, which the model {kind} does "
            "not take. Remove that, or add it to the arguments of the model's constructor."
        )
    options |= own_options
    shape = params.model
    return build_for(
        images, kind, shape.channels, shape.n_components, params.seed, shape.bias_spread, **options
    )


if __name__ == "__main__":
    run(main)
