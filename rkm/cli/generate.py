"""`rkm generate`: new images from a saved model."""

from pathlib import Path

import click
import numpy as np

from rkm.cli import outputs
from rkm.cli.messages import argument
from rkm.cli.models import load, write_in_chunks
from rkm.utils.progress import plural


def run(model: Path, count: int, output: Path, seed: int, device: str) -> None:
    outputs.check_folder(output)
    estimator = load(model, device)
    paths = [output / f"sample_{index:0{len(str(count - 1))}}.png" for index in range(count)]
    rng = np.random.RandomState(seed)
    write_in_chunks(paths, lambda rows: estimator.sample(len(paths[rows]), rng), estimator)
    click.echo(f"Wrote {plural(count, 'image')} to {argument(output)}.")
