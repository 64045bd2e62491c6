"""Train each baseline for as many more epochs as the robust model gets, with unit weights."""

from rkm.genrkm.trained import load_trained, train
from stages.support import files
from stages.support.finishing import finish
from stages.support.runner import announced_device, run
from stages.support.schema import Params
from stages.support.training import fine_tuning, resume_folder, training_images


def main(params: Params) -> None:
    device = announced_device(params.device)
    images = training_images()
    schedule = fine_tuning(params)
    inputs = [files.TRAIN_IMAGES, *map(files.base_model, files.BASELINES)]
    with resume_folder(params, device, schedule, inputs) as folder:
        for method in files.BASELINES:
            print(f"{method}:", flush=True)
            base, _ = load_trained(files.base_model(method))
            resume_file = folder / f"{method}.resume"
            trained = train(base.model.to(device), images, schedule, base.history, resume_file)
            finish(method, trained, images, params, folder)


if __name__ == "__main__":
    run(main)
