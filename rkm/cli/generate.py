"""`rkm generate`: new images from a saved model."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.utils.errors import RKMError

if TYPE_CHECKING:
    import numpy as np

MAX_SAMPLES = 1_000_000  # They are all written to one folder.
MAX_AT_ONCE = 1024  # A sheet or a path has at most this many images.
SAMPLES, PATH_SAMPLES = 64, 10
MAX_IN_ONE_ROW = 16  # The sheet of a path up to this long has one row.


@click.command("generate", cls=Command, example="rkm generate model.safetensors -n 64 -o samples")
@options.model
@click.option(
    "-n",
    "--count",
    type=click.IntRange(1, MAX_SAMPLES),
    help=f"How many images.  [default: {SAMPLES}, or {PATH_SAMPLES} along a path]",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="The folder for the PNG files, or the sheet.  [default: samples, or samples.png]",
)
@click.option("--grid", is_flag=True, help="Write one sheet of all the images.")
@click.option("--class", "label", metavar="NAME", help="Draw from this class of the training set.")
@click.option("--like", type=options.PATH, metavar="IMAGE", help="Draw variations of an image.")
@click.option(
    "--strength",
    type=options.Number(0, 1),
    help="How far the variations stray from it.  [default: 0.3]",
)
@click.option(
    "--between",
    type=options.PATH,
    nargs=2,
    metavar="IMAGE IMAGE",
    help="Draw a path from one image to another.",
)
@click.option(
    "--axis", type=click.IntRange(0), help="Draw a path along this latent axis, counted from 0."
)
@click.option(
    "--allow-copies", is_flag=True, help="Also hand out images that reproduce a training image."
)
@options.seed
@options.backbone
@options.device
def command(
    model: Path,
    count: int | None,
    output: Path | None,
    grid: bool,
    label: str | None,
    like: Path | None,
    strength: float | None,
    between: tuple[Path, Path] | None,
    axis: int | None,
    allow_copies: bool,
    seed: int,
    backbone: str | None,
    device: str,
) -> None:
    """Draw new images. If it is interrupted, the same command finishes the job."""
    import numpy as np

    from rkm.cli import models, outputs
    from rkm.genrkm.latent import VARIATION
    from rkm.utils.progress import plural

    _check_one_kind({"--class": label, "--like": like, "--between": between, "--axis": axis})
    if strength is not None and not like:
        raise RKMError("--strength is that of the variations of an image. Give --like too.")
    is_path = bool(between) or axis is not None
    count = count or (PATH_SAMPLES if is_path else SAMPLES)
    if (grid or is_path) and count > MAX_AT_ONCE:
        raise RKMError(f"A sheet or a path has at most {MAX_AT_ONCE:,} images. Lower --count.")
    output = output or Path("samples.png" if grid else "samples")
    if grid:
        outputs.check_image_file(output)
    else:
        outputs.check_folder(output)

    estimator = models.load(model, device, allow_copies=allow_copies, backbone=backbone)
    rng = np.random.RandomState(seed)
    path = None
    if between:
        path = estimator.interpolate(list(between), count, seed)
    elif axis is not None:
        path = estimator.walk(axis, count, seed)

    def draw(rows: slice) -> np.ndarray:
        number = len(range(count)[rows])
        if path is not None:
            return path[rows]
        if like:
            distance = VARIATION if strength is None else strength
            return estimator.variations([like], number, rng, strength=distance)
        return estimator.sample(number, rng, label=label)

    if grid:
        _write_sheet(output, draw, is_path and count <= MAX_IN_ONE_ROW)
    else:
        digits = len(str(count - 1))
        paths = [output / f"sample_{index:0{digits}}.png" for index in range(count)]
        models.write_in_chunks(paths, draw, estimator)
    click.echo(f"Wrote {plural(count, 'image')} to {argument(output)}.")


def _check_one_kind(choices: dict[str, object]) -> None:
    given = [flag for flag, value in choices.items() if value is not None]
    if len(given) > 1:
        raise RKMError(f"{given[0]} and {given[1]} both say what to draw. Give one of them.")


def _write_sheet(output: Path, draw: Callable[[slice], "np.ndarray"], in_one_row: bool) -> None:
    import numpy as np

    from rkm.cli import outputs
    from rkm.io.mosaics import mosaic, square_mosaic

    images = draw(slice(None))
    levels = np.rint(images.reshape(*images.shape[:3], -1) * 255).astype(np.uint8)
    sheet = mosaic(levels, 1, len(levels)) if in_one_row else square_mosaic(levels)
    outputs.write_images([output], sheet[None] / 255)
