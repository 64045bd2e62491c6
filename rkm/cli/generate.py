"""`rkm generate`: new images from a saved model."""

from pathlib import Path

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument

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
    import numpy as np

    from rkm.cli import models, outputs
    from rkm.utils.progress import plural

    outputs.check_folder(output)
    estimator = models.load(model, device)
    digits = len(str(count - 1))
    paths = [output / f"sample_{index:0{digits}}.png" for index in range(count)]
    rng = np.random.RandomState(seed)
    models.write_in_chunks(paths, lambda rows: estimator.sample(len(paths[rows]), rng), estimator)
    click.echo(f"Wrote {plural(count, 'image')} to {argument(output)}.")
