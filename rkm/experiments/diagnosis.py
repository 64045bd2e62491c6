"""Describing the installation, and checking that a device computes as the CPU does.

A trial is a small job on scikit-learn's bundled images, so nothing is downloaded. It runs in the
setup under test, and again in the reference setup, which is the CPU in float32.
"""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from sklearn.datasets import load_digits, load_sample_images

from rkm.experiments.contamination import contaminate
from rkm.genrkm.estimator import RobustGenRKM
from rkm.numerics.neighbours import nearest
from rkm.repair.network import RestorationNetwork
from rkm.scan import cache
from rkm.scan.backbone import SIDE, Backbone, NoBackbone
from rkm.scan.checks.base import unit
from rkm.training.loop import Schedule, Trainer
from rkm.training.step import graphs_wanted
from rkm.utils.cache import cache_root
from rkm.utils.devices import device_name, fault_of, full_float32, present_devices, resolve_device
from rkm.utils.memory import available_bytes
from rkm.utils.precision import FULL, QUANTISED, precision_on, preferring, wants_quantised
from rkm.utils.progress import plural, showing

PACKAGES = "torch", "numpy", "scikit-learn", "pillow", "transformers", "onnxruntime", "faiss-cpu"

Result = TypeVar("Result")


class Setup(NamedTuple):
    """A device, and the precision that the networks run in there."""

    device: torch.device
    precision: str
    quantised: bool = False  # whether the scan's default network runs in int8 instead

    @classmethod
    def resolve(cls, device: str, precision: str) -> Self:
        """Return what an estimator would use for these two parameters."""
        with preferring(precision):
            chosen = resolve_device(device)
            return cls(chosen, precision_on(chosen), wants_quantised(chosen))

    def __str__(self) -> str:
        text = f"{self.device}, networks in {self.precision}"
        if self.quantised:
            text += f", the scan's in {QUANTISED}"
        if self.device.type == "cuda":
            text += f", CUDA graphs {'on' if graphs_wanted() else 'off'}"
        return text


REFERENCE = Setup(torch.device("cpu"), FULL)


class Measurement(NamedTuple):
    """An error or a difference, which a working device keeps at or below the limit."""

    name: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return bool(self.value <= self.limit)  # NaN does not pass.

    def __str__(self) -> str:
        status = "ok" if self.passed else "FAILED"
        return f"{status:<7} {self.name}: {self.value:.2g} (at most {self.limit:g})"


class Trial(NamedTuple):
    """The result of one trial, which prints as `rkm doctor` shows it."""

    title: str
    seconds: list[float]  # in the setup under test, and then in the reference if that is another
    measurements: list[Measurement]
    error: str = ""  # what stopped the trial, if anything did

    @property
    def passed(self) -> bool:
        return not self.error and all(each.passed for each in self.measurements)

    def __str__(self) -> str:
        if self.error:
            return f"{self.title}\n  FAILED  {self.error}"
        timing = f"{self.seconds[0]:.1f} s"
        if len(self.seconds) > 1:
            timing += f", against {self.seconds[1]:.1f} s on the CPU in float32"
        return "\n  ".join([self.title, timing, *map(str, self.measurements)])


def describe_installation() -> dict[str, dict[str, str]]:
    """Return a description of each package, device and cache, by section and then by name."""
    return {"Versions": _versions(), "Devices": _devices(), "Caches": _caches()}


def check_device(device: str = "auto", precision: str = "auto") -> Iterator[Trial]:
    """Train and scan for some seconds, and compare the results with the CPU's in float32.

    Parameters
    ----------
    device, precision
        These are as for `RobustGenRKM`.

    Yields
    ------
    Trial
        Each trial as it ends. `passed` is its result, and printing it shows what was measured.
    """
    setup = Setup.resolve(device, precision)
    trials = {"Training": _try_training, "Repairing": _try_repairing, "Scanning": _try_scanning}
    for name, run in trials.items():
        try:
            with showing(False):
                trial = run(setup)
        except Exception as error:  # Whatever a device raises, the other trials are still of use.
            cause = str(error).strip().partition("\n")[0]
            trial = Trial(name, [], [], f"{type(error).__name__}: {cause}")
        yield trial


def _try_training(setup: Setup) -> Trial:
    clean = (load_digits().images[:1000, :, :, None] * (255 / 16)).round().astype(np.uint8)
    images, is_noisy = contaminate(clean, "noise", 0.2, np.random.default_rng(0))

    def fit(where: Setup) -> RobustGenRKM:
        model = RobustGenRKM(4, epochs=12, evidence="model", random_state=0)
        return model.set_params(device=str(where.device), precision=where.precision).fit(images)

    def error(model: RobustGenRKM) -> float:
        return np.square(model.inverse_transform(model.transform(clean)) - clean / 255).mean()

    model, reference, seconds = _run_in_both(fit, setup)
    wrong_flags = np.mean(model.outlier_mask_ != is_noisy)
    measurements = [Measurement("share of wrong flags", wrong_flags, 0.05)]
    if reference is not None:
        difference = abs(error(model) / error(reference) - 1)
        measurements.append(Measurement("error, relative to the CPU's", difference, 0.1))
    if setup.device.type != "cpu":
        scores_on_cpu = -model.set_params(device="cpu").score_samples(images)
        difference = np.abs(model.outlier_scores_ - scores_on_cpu).max()
        measurements.append(Measurement("the same model's scores on the CPU", difference, 0.01))
    return Trial("Training: a model on 1,000 digits, a fifth of them noised", seconds, measurements)


def _try_repairing(setup: Setup) -> Trial:
    clean = _crops(64, 24)
    noisy = (clean + np.random.default_rng(0).normal(0, 40, clean.shape)).clip(0, 255)
    pairs = torch.from_numpy(np.concatenate([noisy.astype(np.uint8), clean], 3))
    schedule = Schedule(epochs=5, lr=2e-3, batch_size=8, seed=0)

    def noise_left(where: Setup) -> float:
        trainer = Trainer(RestorationNetwork().to(where.device), pairs, schedule, [], None)
        trainer.run_until(schedule.epochs, "")
        return trainer.history[-1]["mse"] / np.mean(np.square((noisy - clean) / 255))

    left, reference, seconds = _run_in_both(noise_left, setup)
    measurements = [Measurement("share of the noise that is left", left, 0.5)]
    if reference is not None:
        difference = abs(left / reference - 1)
        measurements.append(Measurement("that, relative to the CPU's", difference, 0.15))
    return Trial("Repairing: a U-Net on 64 noisy crops", seconds, measurements)


def _try_scanning(setup: Setup) -> Trial:
    crops = _crops(8, SIDE)
    crops = np.concatenate([crops, crops[:, :, ::-1]])
    backbones: dict[Setup, Backbone] = {}

    def embed(where: Setup) -> np.ndarray:
        return unit(backbones[where](crops).final)

    with _any_backbone() as (folder, description):
        for where in {setup, REFERENCE}:
            with preferring(where.precision):
                backbones[where] = Backbone(
                    folder, where.device, download=False, quantised=where.quantised
                )
            backbones[where](crops[:1])  # This loads it, which must not count in the time.
        with full_float32():
            embeddings, reference, seconds = _run_in_both(embed, setup)

    found = nearest(embeddings, 1, setup.device).cosines[:, 0]
    exact = (embeddings @ embeddings.T - 2 * np.eye(len(crops))).max(1)
    measurements = [Measurement("nearest neighbours' cosines", np.abs(found - exact).max(), 1e-3)]
    if reference is not None:
        difference = 1 - (embeddings * reference).sum(1).min()
        limit = 0.05 if backbones[setup].precision == QUANTISED else 2e-3
        measurements.append(Measurement("1 − cosine to the CPU's", difference, limit))
    return Trial(f"Scanning: 16 crops through {description}", seconds, measurements)


def _run_in_both(
    job: Callable[[Setup], Result], setup: Setup
) -> tuple[Result, Result | None, list[float]]:
    """Return the job's result in the setup, that in the reference if it is another, and times."""
    seconds = []

    def timed(where: Setup) -> Result:
        with preferring(where.precision):
            start = time.perf_counter()
            result = job(where)
        seconds.append(time.perf_counter() - start)
        return result

    result = timed(setup)
    reference = None if setup == REFERENCE else timed(REFERENCE)
    return result, reference, seconds


def _crops(count: int, side: int) -> np.ndarray:
    """Return square crops from random places in scikit-learn's two photographs."""
    photos = np.array(load_sample_images().images)
    limits = np.subtract(photos.shape[:3], [0, side, side])
    corners = np.random.default_rng(0).integers(limits, size=(count, 3))
    return np.array([photos[i, top : top + side, left : left + side] for i, top, left in corners])


@contextmanager
def _any_backbone() -> Iterator[tuple[Path, str]]:
    """Yield the folder and a description of the scan's backbone, or else of a stand-in."""
    folder = _downloaded_backbone()
    if folder:
        yield folder, "DINOv2"
        return
    # These take seconds to import.
    from safetensors.torch import save_file
    from transformers import Dinov2Config, Dinov2Model

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6))
    with TemporaryDirectory() as scratch:
        network.config.save_pretrained(scratch)
        save_file(network.state_dict(), Path(scratch, "model.safetensors"))
        yield Path(scratch), "DINOv2 with random weights, as the real ones are not here"


def _downloaded_backbone() -> Path | None:
    try:
        return Backbone(None, REFERENCE.device, download=False).folder
    except NoBackbone:
        return None


def _versions() -> dict[str, str]:
    return {
        "rkm": _version("rkm"),
        "Python": f"{platform.python_version()}, {platform.platform()}",
        **{name: _version(name) for name in PACKAGES},
        "CUDA": torch.version.cuda or "not in this torch",
    }


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed under this name"


def _devices() -> dict[str, str]:
    lines = {}
    for name in present_devices():
        if name == "cuda":  # Each GPU is also listed by its number.
            continue
        device = torch.device(name)
        fault = fault_of(device)
        if fault:
            lines[name] = f"unusable: {fault}"
        elif device.type == "cuda":
            total = torch.cuda.get_device_properties(device).total_memory
            lines[name] = f"{device_name(device)}, {total / 1e9:.0f} GB"
        else:
            lines[name] = device_name(device)
    threads = plural(torch.get_num_threads(), "thread")
    lines["cpu"] += f", {threads}, {available_bytes() / 1e9:.1f} GB available"
    return lines


def _caches() -> dict[str, str]:
    used = f"{cache.size() / 1e6:,.0f} MB of {cache.limit() / 1e9:g} GB"
    return {
        "features": f"{cache.folder()}, {used}",
        "data sets": str(cache_root() / "datasets"),
        "backbone": str(_downloaded_backbone() or "not here yet; the first scan downloads it"),
    }
