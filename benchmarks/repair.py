"""`rkm repair` beside scikit-image's non-local means, on any folder of clean photos.

\b
python -m benchmarks.repair quality PHOTOS --keep repair.safetensors
python -m benchmarks.repair costs PHOTOS --keep repair.safetensors

The repairer learns from the clean ones among 300 photos, and repairs every one of 40 others, from
file to file. Non-local means is told σ, and has the best of six settings for it. The figures are
mean PSNR in dB, and `chosen` is the share that repair selects by default.

A repairer is trained if that file is absent. Needs `pip install -e '.[pipeline,benchmark]'`.
"""

import io
import os
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
from numpy.random import Generator
from PIL import Image, ImageFilter
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means

from benchmarks.photos.cases import photos_in
from benchmarks.photos.costs import run_module
from rkm import Repairer

# The photos are shuffled once. The first train the repairer, the next tune the peer, and the last
# are the test set.
TRAINED, TUNED, TESTED = 300, 6, 40
PATCHES, STRENGTHS = ((5, 6), (7, 11)), (0.4, 0.6, 0.8)  # size and distance; h over σ
LARGE = 6000, 4000
BEST = 100.0  # dB, for an image that comes back exactly


def noisy(image: Image.Image, sigma: float, rng: Generator) -> Image.Image:
    noise = sigma * rng.standard_normal((image.height, image.width, 3), "f")
    return Image.fromarray(np.rint(np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def coded(image: Image.Image, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG" if options else "PNG", **options)
    return file.getvalue()


# Each case makes a file from a photo, and may tell the peer the noise's σ.
CASES: dict[str, tuple[Callable[[Path, Generator], bytes], int | None]] = {
    "clean": (lambda path, rng: path.read_bytes(), None),
    "noise 10": (lambda path, rng: coded(noisy(rgb(path), 10, rng)), 10),
    "noise 25": (lambda path, rng: coded(noisy(rgb(path), 25, rng)), 25),
    "noise 50": (lambda path, rng: coded(noisy(rgb(path), 50, rng)), 50),
    "noise 25, JPEG 90": (lambda path, rng: coded(noisy(rgb(path), 25, rng), quality=90), None),
    "JPEG 10": (lambda path, rng: coded(rgb(path), quality=10), None),
    "blur 1.5": (lambda path, rng: coded(rgb(path).filter(ImageFilter.GaussianBlur(1.5))), None),
}


def quality(repairer: Repairer, photos: list[Path], seed: int) -> Iterator[dict[str, Any]]:
    """Yield each case's PSNR from file to file, which includes writing a JPEG again."""
    rng, tested = np.random.default_rng(seed), photos[-TESTED:]
    for case, (corrupt, sigma) in CASES.items():
        with TemporaryDirectory() as scratch:
            given, output = Path(scratch, "given"), Path(scratch, "repaired")
            given.mkdir()
            files = [given / f"{row:04}" for row in range(len(tested))]
            for file, path in zip(files, tested, strict=True):
                file.write_bytes(corrupt(path, rng))
            chosen = repairer.repair(given, output)["repaired"]
            repairer.repair(given, output, every=True)
            before = [rgb(file) for file in files]
            row = {
                "case": case,
                "given": psnr(tested, before),
                "repaired": psnr(tested, [rgb(output / file.name) for file in files]),
                "chosen": np.mean(chosen),
            }
        if sigma:
            peer = tuned_peer(photos[TRAINED:][:TUNED], sigma, rng)
            row["non-local means"] = psnr(tested, list(map(peer, before)))
        click.echo(row, err=True)
        yield row


def tuned_peer(photos: list[Path], sigma: int, rng: Generator) -> Callable[[Any], Any]:
    """Return non-local means, told σ, at its best settings on the middles of these photos."""

    def peer(size: int, distance: int, h: float) -> Callable[[Any], Any]:
        options = {"sigma": sigma, "channel_axis": 2, "preserve_range": True}
        return lambda image: denoise_nl_means(
            np.asarray(image, "f"), size, distance, h * sigma, **options
        )

    middles = [
        p.crop((p.width // 2 - 80, p.height // 2 - 80, p.width // 2 + 80, p.height // 2 + 80))
        for p in map(rgb, photos)
    ]
    corrupted = [noisy(middle, sigma, rng) for middle in middles]
    peers = [peer(*patch, h) for patch, h in product(PATCHES, STRENGTHS)]
    return max(peers, key=lambda each: psnr(middles, list(map(each, corrupted))))


def costs(model: Path, photos: list[Path], seed: int) -> Iterator[dict[str, Any]]:
    """Time the whole command on one large photo, and the peer's call at its faster setting."""
    photo = noisy(rgb(photos[-1]).resize(LARGE), 25, np.random.default_rng(seed))
    with TemporaryDirectory() as scratch:
        given = Path(scratch, "given")
        given.mkdir()
        photo.save(given / "large.jpg", quality=95)
        options = [
            "--every",
            "--repairer",
            model,
            "--device",
            "cpu",
            "-o",
            Path(scratch, "repaired"),
        ]
        ours = run_module(["rkm", "repair", given, *options], dict(os.environ))
    start = time.perf_counter()
    denoise_nl_means(np.asarray(photo, "f"), *PATCHES[0], 15, sigma=25, channel_axis=2)
    peer = time.perf_counter() - start
    yield {"seconds": ours.seconds, "peak GB": ours.peak_gb, "non-local means, seconds": peer}


def shuffled_photos(folder: Path) -> list[Path]:
    photos = photos_in(folder)
    needed = TRAINED + TUNED + TESTED
    if len(photos) < needed:
        raise click.UsageError(f"It takes {needed} photos, and {folder} has {len(photos)}.")
    return [photos[row] for row in np.random.default_rng(0).permutation(len(photos))]


def rgb(source: Path | Image.Image) -> Image.Image:
    return Image.open(source).convert("RGB") if isinstance(source, Path) else source


def psnr(truths: list[Any], answers: list[Any]) -> float:
    pairs = zip(map(rgb, truths), answers, strict=True)
    with np.errstate(divide="ignore"):
        each = [
            peak_signal_noise_ratio(np.asarray(truth, "f"), np.asarray(answer, "f"), data_range=255)
            for truth, answer in pairs
        ]
    return float(np.minimum(each, BEST).mean())


@click.command(help=__doc__)
@click.argument("task", type=click.Choice(["quality", "costs"]))
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--keep", required=True, type=click.Path(path_type=Path), help="What it learns.")
@click.option("--seed", default=1, show_default=True, help="Settings were chosen on others.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(task: str, folder: Path, keep: Path, seed: int, output: Path | None) -> None:
    photos = shuffled_photos(folder)
    if not keep.exists():
        Repairer(random_state=seed, verbose=True).fit(photos[:TRAINED]).save(keep)
    if task == "costs":
        table = pd.DataFrame(costs(keep, photos, seed))
    else:
        table = pd.DataFrame(quality(Repairer.load(keep), photos, seed))
    click.echo(table.round(2).to_string(index=False))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.round(3).to_csv(output, index=False)


if __name__ == "__main__":
    main()
