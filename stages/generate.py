"""Sample, reconstruct and denoise with the methods named, and compare samples with test images.

That comparison is the slow part of the evaluation. It is done here so that DVC keeps it with each
method's images, and a change to one method or to the truth does not repeat it for all. The same
holds for the held-out curve.
"""

from collections.abc import Mapping
from statistics import fmean, stdev

import numpy as np
import torch

from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Manifold, Moments, Reference, compare
from rkm.genrkm.generation import latent_search
from rkm.genrkm.latent import Generator
from rkm.genrkm.models.inference import decode, encode, reconstruct
from rkm.genrkm.trained import Trained, load_trained
from rkm.io.pixels import to_bytes
from rkm.utils.devices import device_name
from rkm.utils.seeds import derive_seed
from stages.held_out import write_held_out_curve
from stages.support import files
from stages.support.runner import announced_device, run
from stages.support.schema import Params

TRAVERSED_AXES, TRAVERSAL_STEPS = 10, 9


def main(params: Params, *methods: str) -> None:
    device = announced_device(params.device)
    network = FeatureNetwork(params.evaluate.features, device)
    for method in methods:
        print(f"{method}:", flush=True)
        write_outputs(method, network, params)
        write_held_out_curve(method, device)


def write_outputs(method: str, network: FeatureNetwork, params: Params) -> None:
    trained, _ = load_trained(files.final_model(method))
    trained.model.to(network.device)
    generator = Generator(trained, params.generate.sampler)
    samples = draw_samples(generator, params)
    unscored = torch.zeros(len(trained.weights), dtype=torch.float64)
    files.write_arrays(
        files.generated(method),
        samples=samples,
        traversals=draw_traversals(generator, params.seed),
        **on_test_images(trained, params.generate.denoiser),
        codes=trained.codes.numpy(),
        scores=(unscored if trained.scores is None else trained.scores).numpy(),
        flagged=trained.flagged.numpy(),
        weights=trained.weights.numpy(),
        device=device_name(network.device),
    )
    files.write_json(files.measures(method), measure_samples(samples, network))


def draw_samples(generator: Generator, params: Params) -> np.ndarray:
    """Return uint8 images of shape (draws, samples, H, W, C)."""
    rng = np.random.default_rng(derive_seed(params.seed, "samples"))
    draws = [generator.sample(params.evaluate.samples, rng) for _ in range(params.evaluate.draws)]
    return to_bytes(torch.stack(draws)).numpy()


def draw_traversals(generator: Generator, seed: int) -> np.ndarray:
    """Return uint8 images of shape (axes, steps, H, W, C)."""
    walks = generator.walks(TRAVERSED_AXES, TRAVERSAL_STEPS, derive_seed(seed, "traversals"))
    return to_bytes(torch.stack(walks)).numpy()


def on_test_images(trained: Trained, denoiser: str) -> Mapping[str, np.ndarray]:
    """Encode and reconstruct the clean test images, and denoise the noisy ones."""
    with np.load(files.TEST_IMAGES) as test:
        clean, noisy = torch.from_numpy(test["clean"]), torch.from_numpy(test["noisy"])
    model = trained.model
    codes = encode(model, clean)
    projected = reconstruct(model, noisy)
    denoised = projected
    if denoiser == "search":
        denoised = latent_search(model, trained.retained_codes, noisy)
    return {
        "test_codes": codes.numpy(),
        "reconstructed": to_bytes(decode(model, codes)).numpy(),
        "projected": to_bytes(projected).numpy(),
        "denoised": to_bytes(denoised).numpy(),
    }


def measure_samples(samples: np.ndarray, network: FeatureNetwork) -> dict[str, float | None]:
    """Return the Fréchet distance, KID, precision and recall, each as its mean over the draws."""
    with np.load(files.REFERENCE) as stored:
        moments = Moments(stored["mean"], stored["covariance"])
        manifold = Manifold(stored["points"], stored["squared_radii"])
        reference = Reference(
            moments, manifold, bool(stored["enough"]), float(stored["kernel_mean"])
        )
    draws = [compare(reference, network(images)) for images in samples]

    def measured(key: str) -> list[float]:
        values = [each[key] for each in draws]
        return [value for value in values if value is not None]

    distances, precisions, recalls = map(measured, ("distance", "precision", "recall"))
    measures = {
        network.distance_name: fmean(distances) if distances else None,
        network.kernel_distance_name: fmean(measured("kid")),
        "sample_precision": fmean(precisions) if precisions else None,
        "sample_recall": fmean(recalls) if recalls else None,
    }
    if len(draws) > 1:
        measures[f"{network.distance_name}_std"] = stdev(distances) if distances else None
    if not recalls:
        print(
            f"The Fréchet distance and sample_recall are null: on {network.name} features they "
            f"need evaluate.samples above {len(moments.mean):,}."
        )
    return measures


if __name__ == "__main__":
    run(main)
