"""Sample and denoising quality under the paper's noise, ours and what a user would do instead."""

import numpy as np
import torch
from pyod.models.ecod import ECOD

from benchmarks.quality.cases import Dirty
from rkm import RobustGenRKM
from rkm.experiments.contamination import corrupt
from rkm.experiments.metrics.errors import median_image, nearest_distance
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Moments, frechet_distance
from rkm.genrkm import fitting
from rkm.genrkm.generation import fit_sampler, latent_search
from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.inference import decode, reconstruct
from rkm.genrkm.trained import Trained, train
from rkm.io.pixels import to_bytes
from rkm.nn.losses import SSIM

SAMPLES, DENOISED = 2000, 1000


def measure_generation(dirty: Dirty, fitted: RobustGenRKM, seed: int) -> list[dict[str, object]]:
    """Every model gets the same networks, samplers and denoisers, and the default schedule."""
    network = FeatureNetwork("resnet18", torch.device("cpu"))
    reference = Moments.of(network(dirty.test))
    rng = np.random.default_rng(seed)
    truth = dirty.test[:DENOISED] / 255
    noisy = torch.from_numpy(corrupt(dirty.test[:DENOISED], "noise", rng))

    def distance(images: np.ndarray) -> float:
        return frechet_distance(reference, Moments.of(network(images)))

    def measure(trained: Trained) -> dict[str, object]:
        model, codes = trained.model, trained.retained_codes
        drawn = (
            fit_sampler(codes.numpy(), n).sample(SAMPLES, rng) for n in ("mixture", "gaussian")
        )
        mixture, gaussian = (to_bytes(decode(model, torch.from_numpy(c))).numpy() for c in drawn)
        return {
            "fd": distance(mixture),
            "fd_gaussian": distance(gaussian),
            "nearest": nearest_distance(mixture, dirty.images),
            "mae": np.abs(latent_search(model, codes, noisy).numpy() - truth).mean(),
            "mae_projection": np.abs(reconstruct(model, noisy).numpy() - truth).mean(),
        }

    clean = dirty.images[~dirty.mask]
    # ECOD is even told the true rate.
    ecod = ECOD(contamination=dirty.mask.mean()).fit(
        dirty.images.reshape(len(dirty.mask), -1) / 255
    )
    models = {
        "ours": fitted._trained,
        "clean_only": RobustGenRKM(random_state=seed).fit(clean)._trained,
        "ecod_then_vae": _plain("vae", dirty.images[ecod.labels_ == 0], seed),
        "unweighted": _plain("gen_rkm", dirty.images, seed),
    }
    real = {"fd": distance(clean[:SAMPLES]), "nearest": nearest_distance(dirty.test, dirty.images)}
    return [
        *({"method": name} | measure(trained) for name, trained in models.items()),
        {"method": "real_images", **real},
        {"method": "median_image", "mae": np.abs(median_image(dirty.images) / 255 - truth).mean()},
    ]


def _plain(kind: str, images: np.ndarray, seed: int) -> Trained:
    data = torch.from_numpy(images)
    schedule = fitting.schedule_for(len(data), 10, None, fitting.LEARNING_RATE, seed)
    return train(build_for(data, kind, (32, 64), 10, seed, ssim=SSIM), data, schedule)
