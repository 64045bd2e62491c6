"""The Stiefel RKM beside Gen-RKM, both with robust weights, on two presets of the pipeline."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import yaml

from rkm.experiments.contamination import contaminate, mix
from rkm.experiments.datasets import SOURCES
from rkm.experiments.metrics.disentanglement import dci
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Moments, frechet_distance
from rkm.genrkm import fitting
from rkm.genrkm.fitting import reweight
from rkm.genrkm.generation import fit_sampler
from rkm.genrkm.models.building import VARIANTS, build_for, resolve_variant
from rkm.genrkm.models.inference import decode, encode
from rkm.genrkm.models.stiefel import StiefelRKM
from rkm.genrkm.outliers.fitting import Criteria
from rkm.genrkm.trained import Trained, train
from rkm.io.pixels import to_bytes
from rkm.training.loop import Schedule
from rkm.utils.progress import showing

PRESETS = yaml.safe_load((Path(__file__).parents[2] / "params.yaml").read_bytes())["presets"]
SAMPLES = 2000


class Figures(NamedTuple):
    variant: str
    recall: float
    distance: float
    dci: list[float]  # disentanglement and completeness by Lasso, then by forest
    drift: float | None  # the largest entry of UᵀU − I, in the learnt and the solved U


def compare(dataset: str, seed: int) -> Iterator[Figures]:
    split, rng = SOURCES[dataset](), np.random.default_rng(seed)
    preset = PRESETS[dataset]
    components, spread = preset["model"]["n_components"], preset["model"]["bias_spread"]
    settings = preset["train"]
    if split.outliers is None:
        dirty, mask = contaminate(split.train, "noise", 0.2, rng)
    else:
        dirty, mask = mix(split.train, split.outliers, len(split.train), 0.2, rng)
    images, network = torch.from_numpy(dirty), FeatureNetwork("resnet18", torch.device("cpu"))
    reference = Moments.of(network(split.test))

    def measure(variant: str, trained: Trained) -> Figures:
        model, sampler = trained.model, fit_sampler(trained.retained_codes.numpy())
        drawn = to_bytes(decode(model, torch.from_numpy(sampler.sample(SAMPLES, rng)))).numpy()
        scores, drift = {}, None
        if split.factors is not None:
            scores = dci(encode(model, torch.from_numpy(split.test)).numpy(), split.factors, seed)
        if isinstance(model, StiefelRKM):
            bases = torch.as_tensor(model.learnt.weight), model.basis
            drift = max((u.T @ u - torch.eye(components)).abs().max().item() for u in bases)
        return Figures(
            variant,
            float((trained.weights.numpy() < 1)[mask].mean()),
            frechet_distance(reference, Moments.of(network(drawn))),
            [value for name, value in scores.items() if "informativeness" not in name],
            drift,
        )

    first = Schedule(settings["epochs"], settings["lr"], settings["batch_size"], seed)
    rest = replace(first, epochs=preset["reweight"]["epochs"], decay=preset["reweight"]["lr_decay"])
    for variant in VARIANTS:
        kind, options = resolve_variant(variant, fitting.SIGMA)
        options |= preset["gen_rkm"] | {"ssim": settings["ssim"]}
        model = build_for(images, kind, None, components, seed, spread, **options)
        with showing(False):
            trained = reweight(train(model, images, first), images, Criteria(), rest)
        yield measure(variant, trained)
