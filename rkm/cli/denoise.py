"""`rkm denoise`: images redrawn by a saved model."""

from pathlib import Path

import click

from rkm.cli import options, outputs, records
from rkm.cli.group import Command
from rkm.cli.inputs import hashes_of
from rkm.cli.messages import argument, warn
from rkm.cli.models import load, read_for, write_in_chunks
from rkm.cli.outputs import image_paths
from rkm.utils.progress import plural


@click.command("denoise", cls=Command, example="rkm denoise model.safetensors photos -o denoised")
@options.model
@options.images
@options.output("denoised", "The folder for the results, under the same names and subfolders.")
@options.bit_depth
@options.device
def command(model: Path, images: Path, output: Path, bit_depth: int | None, device: str) -> None:
    """Redraw IMAGES from their codes, at the model's size. For photographs, see `rkm repair`."""
    outputs.check_folder(output, images)
    estimator = load(model, device, bit_depth=bit_depth)
    collection = read_for(estimator, images)
    paths = image_paths(output, collection.names)
    outputs.check_all_apart(paths, images)
    if collection.shrunk:
        warn(
            f"Shrinking {plural(collection.shrunk, 'image')} to the model's size. To mend noise at "
            f"full size, use `rkm repair {argument(images)}`."
        )
    hashes = hashes_of(collection)
    own = records.recall_images(output, images, hashes)
    write_in_chunks(paths, lambda rows: estimator.denoise(collection.images[rows]), estimator, own)
    own.update(map(records.checksum, paths))
    records.remember_images(output, records.Fingerprint.of(images, hashes), own)
    click.echo(f"Wrote {collection.describe()} to {argument(output)}.")
