"""The time of a fit, a detail network, a scan and a repair, on a GPU and on the CPU.

\b
python -m benchmarks.gpu [--device cuda]

It downloads nothing. The photos are crops of one that scikit-learn ships, and the scan's network
has the layers of the default one with random weights. So the CPU does not run that in int8.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_image
from transformers import Dinov2Config, Dinov2Model

from benchmarks.speed.images import dirty_set, enlarged_digits
from rkm import Repairer, RobustGenRKM, Scanner
from rkm.utils.devices import resolve_device
from rkm.utils.precision import precision_on


class Sizes(NamedTuple):
    """The amounts of work, which keep a CPU busy for some minutes in all."""

    digits: int = 3000
    epochs: int = 30
    steps: int = 1000  # of the detail network and of the repairer
    photos: int = 200
    large_side: int = 2000  # of the photo that is restored
    layers: int = 12


SIZES, WARM_UP = Sizes(), Sizes(100, 2, 10, 24, 100)


def photos_of(count: int, side: int) -> np.ndarray:
    """Return crops of all sizes and angles, so that few are copies of each other."""
    photo, rng = Image.fromarray(load_sample_image("china.jpg")), np.random.default_rng(count)
    crops = []
    for left, top, length, angle in rng.uniform(
        (210, 110, 80, 0), (330, 210, 120, 360), (count, 4)
    ):
        box = left, top, left + length, top + length
        crops.append(photo.rotate(angle, Image.Resampling.BICUBIC).resize((side, side), box=box))
    return np.array(crops)


def jobs(sizes: Sizes, device: str, backbone: Path) -> dict[str, Callable[[], object]]:
    """Return each job by its name, in an order in which they can be run."""
    digits, photos = dirty_set(enlarged_digits(), sizes.digits, 1)[0], photos_of(sizes.photos, 224)
    large = photos_of(1, sizes.large_side)
    model = partial(RobustGenRKM, device=device)
    detailed = model(epochs=1, detail=True, detail_steps=sizes.steps)
    repairer = Repairer(steps=sizes.steps, backbone=backbone, device=device)
    return {
        f"Fit on {len(digits):,} digits": partial(model(epochs=sizes.epochs).fit, digits),
        f"Detail, {sizes.steps:,} steps": partial(detailed.fit, digits),
        f"Scan of {len(photos):,} photos": partial(
            Scanner(backbone=backbone, device=device).fit, photos
        ),
        f"Repair, {sizes.steps:,} steps": partial(repairer.fit, photos),
        f"Repair of {sizes.large_side:,} pixels a side": partial(repairer.transform, large),
    }


def seconds_on(device: str, backbone: Path) -> dict[str, float]:
    """Time each job from an empty cache of features. A GPU first loads its kernels."""
    seconds = {}
    with TemporaryDirectory() as cache, patch.dict(os.environ, XDG_CACHE_HOME=cache):
        if device != "cpu":
            for job in jobs(WARM_UP, device, backbone).values():
                job()
        for name, job in jobs(SIZES, device, backbone).items():
            start = time.perf_counter()
            job()  # Its results are on the CPU, so the device has finished.
            seconds[name] = time.perf_counter() - start
    return seconds


@click.command(help=__doc__)
@click.option("--device", default="cuda", show_default=True)
def main(device: str) -> None:
    place, cpu = resolve_device(device), torch.device("cpu")
    name = torch.cuda.get_device_name(place) if place.type == "cuda" else device
    click.echo(
        f"torch {torch.__version__}: {name} in {precision_on(place)}, against "
        f"{torch.get_num_threads()} threads of the CPU in {precision_on(cpu)}."
    )
    with TemporaryDirectory() as folder:
        layout = Dinov2Config(
            hidden_size=384, num_attention_heads=6, num_hidden_layers=SIZES.layers
        )
        Dinov2Model(layout).save_pretrained(folder)
        on_device, on_cpu = (seconds_on(each, Path(folder)) for each in (device, "cpu"))
    for job, seconds in on_device.items():
        gain = on_cpu[job] / seconds
        click.echo(f"{job}: {seconds:.1f} s against {on_cpu[job]:.1f} s, {gain:.1f} times as fast")


if __name__ == "__main__":
    main()
