"""`rkm denoise`: images redrawn by a saved model."""

from pathlib import Path

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument, warn
from rkm.utils.paths import check_all_apart


@click.command("denoise", cls=Command, example="rkm denoise model.safetensors photos -o denoised")
@options.model
@options.images
@options.output("denoised", "The folder for the results, under the same names and subfolders.")
@options.bit_depth
@options.device
def command(model: Path, images: Path, output: Path, bit_depth: int | None, device: str) -> None:
    """Redraw IMAGES from their codes, at the model's size. For photographs, see `rkm repair`."""
    from rkm.cli import models, outputs, records
    from rkm.io.resizing import resize
    from rkm.utils.progress import plural

    outputs.check_folder(output, images)
    estimator = models.load(model, device, bit_depth=bit_depth)
    image_set = models.open_for(estimator, images)
    resized = resize(image_set, shape=estimator.image_shape_)
    for warning in resized.own_warnings():
        warn(warning)
    paths = outputs.image_paths(output, resized.names)
    check_all_apart(paths, images)
    if resized.shrunk:
        warn(
            f"Shrinking {plural(resized.shrunk, 'image')} to the model's size. To remove noise at "
            f"full size, use `rkm repair {argument(images)}`."
        )

    checksums = records.recall_images(output, images, image_set.hashes)
    models.write_in_chunks(
        paths, lambda rows: estimator.denoise(resized.images[rows]), estimator, checksums
    )
    checksums.update(map(records.checksum, paths))
    records.remember_images(output, records.Fingerprint.of(images, image_set.hashes), checksums)
    click.echo(f"Wrote {resized.describe()} to {argument(output)}.")
