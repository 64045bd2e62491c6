"""`rkm generate`: new images from a saved model."""

from pathlib import Path

import click
import numpy as np

from rkm.cli import options, outputs
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.cli.models import load, write_in_chunks
from rkm.utils.progress import plural

MAX_SAMPLES = 1_000_000  # They are all written to one folder.


@click.command("generate", cls=Command, example="rkm generate model.safetensors -n 64 -o samples")
@options.model
@click.option(
    "-n",
    "--count",
    default=64,
    show_default=True,
    type=click.IntRange(1, MAX_SAMPLES),
    help="How many images.",
)
@options.output("samples", "The folder for the PNG files.")
@options.seed
@options.device
def command(model: Path, count: int, output: Path, seed: int, device: str) -> None:
    """Draw new images. If it is interrupted, the same command finishes the job."""
    outputs.check_folder(output)
    estimator = load(model, device)
    paths = [output / f"sample_{index:0{len(str(count - 1))}}.png" for index in range(count)]
    rng = np.random.RandomState(seed)
    write_in_chunks(paths, lambda rows: estimator.sample(len(paths[rows]), rng), estimator)
    click.echo(f"Wrote {plural(count, 'image')} to {argument(output)}.")
