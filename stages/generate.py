"""Decode one method's samples and traversals, and pass the test images through it."""

import numpy as np
import torch

from rkm.genrkm.denoising import latent_search
from rkm.genrkm.detail import draw, noise_seeds
from rkm.genrkm.models.inference import decode, encode, reconstruct
from rkm.genrkm.sampling import fit_sampler, traversals
from rkm.genrkm.trained import load_trained
from rkm.io.pixels import to_bytes
from rkm.utils.devices import device_name
from rkm.utils.seeds import derive_seed
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.runner import run
from stages.support.schema import Params

TRAVERSED_AXES, STEPS = 10, 9


def main(params: Params, method: str) -> None:
    detailed = files.detailed_model(method)
    trained, _ = load_trained(detailed if params.detail.enabled else files.final_model(method))
    model, codes = trained.model.to(announced_device(params.device)), trained.retained_codes
    sources = files.raw_images(params.dataset, "test"), files.NOISY_TEST_IMAGES
    test, noisy = (torch.from_numpy(np.load(path)) for path in sources)
    sampler = fit_sampler(codes.numpy(), params.generate.sampler)
    rng = np.random.default_rng(derive_seed(params.seed, "samples"))
    count, samples = params.evaluate.samples, []
    for _ in range(params.evaluate.draws):
        sampled = torch.from_numpy(sampler.sample(count, rng))
        samples.append(to_bytes(draw(trained, sampled, noise_seeds(count, rng))).numpy())
    test_codes, projected = encode(model, test), reconstruct(model, noisy)
    paths = torch.from_numpy(traversals(codes.numpy(), TRAVERSED_AXES, STEPS))
    walked = draw(trained, paths.flatten(0, 1), derive_seed(params.seed, "traversals"))
    search = params.generate.denoiser == "search"
    files.write_arrays(
        files.generated(method),
        samples=np.stack(samples),
        reconstructed=to_bytes(decode(model, test_codes)).numpy(),
        denoised=to_bytes(latent_search(model, codes, noisy) if search else projected).numpy(),
        projected=to_bytes(projected).numpy(),
        traversals=to_bytes(walked.unflatten(0, paths.shape[:2])).numpy(),
        test_codes=test_codes.numpy(),
        codes=trained.codes.numpy(),
        device=device_name(model.device),
        flagged=trained.flagged.numpy(),
        weights=trained.weights.numpy(),
        scores=np.zeros(len(trained.weights)) if trained.scores is None else trained.scores.numpy(),
    )


if __name__ == "__main__":
    run(main)
