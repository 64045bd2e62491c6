"""The arguments and options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rkm.utils.precision import PRECISIONS

PATH = click.Path(path_type=Path)


class Number(click.FloatRange):
    """A float within a range. click's own range lets NaN pass."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def output(default: str, what: str) -> Callable[..., Any]:
    """Return the option `-o`, with this default and this help."""
    return click.option("-o", "--output", default=default, show_default=True, type=PATH, help=what)


def layout(default: str) -> Callable[..., Any]:
    """Return the option `--layout`, with these words for its default."""
    return click.option(
        "--layout",
        metavar="NAME",
        help="How IMAGES is annotated: some of yolo, coco, voc, masks, metadata, captions, lists "
        f"and files; folders for bare images; or auto.  [default: {default}]",
    )


model = click.argument("model", type=PATH)
images = click.argument("images", type=PATH)
table = click.argument("table", type=PATH)
decisions = click.option(
    "--decisions",
    type=PATH,
    help="The table of your decisions.  [default: decisions.csv beside TABLE]",
)
reviews = click.option(
    "--decisions",
    type=PATH,
    help="A table of decisions. Nothing is learnt from a rejected image.  "
    "[default: the decisions of this set's reviews are found and used]",
)
seed = click.option(
    "--seed", default=0, show_default=True, type=click.IntRange(0, 2**32 - 1), help="Random seed."
)
device = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda, cuda:<index> or mps."
)
precision = click.option(
    "--precision",
    default="auto",
    show_default=True,
    type=click.Choice(PRECISIONS),
    help="Of the networks. auto is bfloat16 where that is quicker, and int8 for a scan on a CPU.",
)
backbone = click.option(
    "--backbone",
    metavar="NAME",
    help="The scan's network: a folder, or owner/model[@revision] on the Hugging Face Hub.  "
    "[default: DINOv2-small, or the one that a saved model used]",
)
contamination = click.option(
    "--contamination",
    type=Number(0, 0.5),
    help="Share of bad images, if you know it.  [default: found from the images]",
)
cut = click.option(
    "--cut",
    type=Number(-1e9, 1e9),
    metavar="SCORE",
    help="Flag scores above this. Lower flags more.  [default: the model's]",
)
bit_depth = click.option(
    "--bit-depth",
    type=click.IntRange(8, 16),
    help="How many bits the 16-bit files use, if they do not say.  "
    "[default: a saved model's, or the least that holds every pixel]",
)
force = click.option(
    "--force",
    is_flag=True,
    help="Also replace a file that is edited, of another set or of another kind.",
)
