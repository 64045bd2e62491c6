"""Train each baseline for as many more epochs as the robust model gets, with unit weights."""

from rkm.genrkm.trained import load_trained, run_unweighted
from stages.support import files
from stages.support.finishing import finish
from stages.support.runner import announced_device, run
from stages.support.schema import Params
from stages.support.snapshots import SnapshotTrainer
from stages.support.training import fine_tuning, resume_folder, training_images


def main(params: Params) -> None:
    device = announced_device(params.device)
    images = training_images()
    schedule, spacing = fine_tuning(params), params.train.snapshot_every
    inputs = [files.TRAIN_IMAGES, *map(files.base_model, files.BASELINES)]
    with resume_folder(params, device, (schedule, spacing), inputs) as folder:
        for method in files.BASELINES:
            print(f"{method}:", flush=True)
            base, _ = load_trained(files.base_model(method))
            model, resume_file = base.model.to(device), folder / f"{method}.resume"
            trainer = SnapshotTrainer(model, images, schedule, base.history, resume_file, spacing)
            finish(method, run_unweighted(trainer), images, params, folder)
            trainer.collect(files.snapshots(method))


if __name__ == "__main__":
    run(main)
