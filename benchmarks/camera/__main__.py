"""`rkm repair` on really noisy photos, beside non-local means that is tuned on other scenes.

\b
python -m benchmarks.camera CAMERA_NOISE --clean PHOTOS --keep repair.safetensors

CAMERA_NOISE holds PolyU's crops in `images/`, and the mean of many shots of each in `clean/`.
PHOTOS and the repairer are those of `benchmarks.repair`, which trains it.

The crops are split by scene. The figures are mean PSNR in dB with the defaults, from file to file,
so a crop that is not selected counts unrepaired. Non-local means runs on every held-out crop, with
the best of eight settings on the others. On those others, further training on real pairs gained
only 0.05 dB, so the simulated cameras do not appear to be what limits the network.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
from skimage.restoration import denoise_nl_means

from benchmarks.real_sets import is_held_out
from benchmarks.repair import PATCHES, TRAINED, psnr, rgb, shuffled_photos
from rkm import Repairer

STRENGTHS = 3, 4, 5, 6  # h of non-local means, in levels of 255
TUNING_BOX = 176, 176, 336, 336
CLEAN_PHOTOS = 300
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def read_crops(folder: Path) -> pd.DataFrame:
    """Return each crop's files and camera, and whether its scene is held out.

    A name runs camera_aperture_shutter_ISO_scene_number. Several cameras saw some of the scenes.
    """
    noisy = sorted((folder / "images").iterdir())
    clean = {path.stem: path for path in (folder / "clean").iterdir()}
    return pd.DataFrame(
        {
            "noisy": noisy,
            "clean": [clean[path.stem] for path in noisy],
            "camera": [path.name.split("_")[0] for path in noisy],
            "held_out": is_held_out(path.name.split("_")[4] for path in noisy),
        }
    )


def non_local_means(image: Any, setting: tuple[tuple[int, int], int]) -> np.ndarray:
    patch, strength = setting
    return denoise_nl_means(np.asarray(image, "f"), *patch, strength, channel_axis=2)


def best_setting(crops: pd.DataFrame) -> tuple[tuple[int, int], int]:
    """Return the setting of non-local means that does best on the middles of these crops."""
    noisy, clean = ([rgb(x).crop(TUNING_BOX) for x in crops[k]] for k in ("noisy", "clean"))
    settings = product(PATCHES, STRENGTHS)
    return max(settings, key=lambda each: psnr(clean, [non_local_means(x, each) for x in noisy]))


def with_defaults(crops: pd.DataFrame, repairer: Repairer | None) -> pd.DataFrame:
    """Return whether each crop is taken, and its PSNR from file to file, taken or not.

    Without a repairer, this is `rkm repair` on a folder of nothing but these noisy crops.
    """
    with TemporaryDirectory() as output:
        run = repairer.repair if repairer else Repairer().fit_repair
        table = run(list(crops.noisy), output)
        taken = {Path(path).name for path in np.array(table["path"])[table["repaired"]]}
        results = [Path(output, path.name) if path.name in taken else path for path in crops.noisy]
        scores = [psnr([clean], [rgb(x)]) for clean, x in zip(crops.clean, results, strict=True)]
    return crops.assign(taken=[path.name in taken for path in crops.noisy], repaired=scores)


def share_taken(photos: list[Path], repairer: Repairer) -> float:
    with TemporaryDirectory() as output:
        return float(np.mean(repairer.repair(photos, output)["repaired"]))


def figures(
    crops: pd.DataFrame, photos: list[Path], repairer: Repairer, held_out: bool
) -> Iterator[dict[str, Any]]:
    def means(case: str, table: pd.DataFrame) -> dict[str, Any]:
        columns = table.filter(["taken", "given", "repaired", "non-local means"])
        return {"case": case, "images": len(table), **columns.mean()}

    setting = best_setting(crops[~crops.held_out])
    click.echo(f"Non-local means has the patch size, distance and h {setting}.", err=True)
    crops = crops[crops.held_out == held_out].copy()
    pairs = list(zip(crops.clean, map(rgb, crops.noisy), strict=True))
    crops["given"] = [psnr([clean], [noisy]) for clean, noisy in pairs]
    crops["non-local means"] = [psnr([clean], [non_local_means(x, setting)]) for clean, x in pairs]

    alone = with_defaults(crops, None)
    yield means("alone", alone)
    for camera, table in alone.groupby("camera"):
        yield means(str(camera), table)
    yield means("learnt from clean photos", with_defaults(crops, repairer))
    photos = photos[-CLEAN_PHOTOS:] if held_out else photos[:TRAINED]
    for case, clean in (("means of many shots", list(crops.clean)), ("clean photos", photos)):
        yield {"case": case, "images": len(clean), "taken": share_taken(clean, repairer)}


@click.command(help=__doc__)
@click.argument("folder", type=FOLDER)
@click.option("--clean", required=True, type=FOLDER, help="Photos that repair should leave.")
@click.option("--keep", required=True, type=click.Path(exists=True), help="A repairer of those.")
@click.option(
    "--part", type=click.Choice(["development", "held-out"]), default="held-out", show_default=True
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(folder: Path, clean: Path, keep: str, part: str, output: Path | None) -> None:
    repairer = Repairer.load(keep)
    rows = figures(read_crops(folder), shuffled_photos(clean), repairer, part == "held-out")
    table = pd.DataFrame(rows)
    click.echo(table.round(3).to_string(index=False))
    if output:
        table.round(3).to_csv(output, index=False)


if __name__ == "__main__":
    main()
