"""Draw one method's samples, and pass the clean and the noisy test images through it."""

import numpy as np
import torch

from rkm.inference import decode, encode, reconstruct
from rkm.latent import Gaussian
from rkm.models.saved import Trained
from rkm.seeds import derive_seed
from stages.support import files
from stages.support.hardware import repeatable_device
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params, method: str) -> None:
    trained = Trained.load(files.final_model(method))
    model = trained.model.to(repeatable_device(params.device))
    paths = files.TRAIN_IMAGES, files.raw_images(params.dataset, "test"), files.NOISY_TEST_IMAGES
    train, test, noisy = (torch.from_numpy(np.load(path)) for path in paths)
    sampler = Gaussian.fit(encode(model, train), trained.weights)
    rng = torch.Generator().manual_seed(derive_seed(params.seed, "samples"))
    draws = [
        decode(model, sampler.sample(params.evaluate.samples, rng)).numpy()
        for _ in range(params.evaluate.draws)
    ]
    files.write_arrays(
        files.generated(method),
        samples=np.stack(draws),
        reconstructed=reconstruct(model, test).numpy(),
        denoised=reconstruct(model, noisy).numpy(),
        weights=trained.weights.numpy(),
        scores=trained.scores.numpy(),
    )


if __name__ == "__main__":
    run(main)
