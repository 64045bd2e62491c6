"""Each command's arguments, help and example, in the order of use.

Its work is `run` in the module of its name, which is imported late so that help is quick.
"""

import click

from rkm.cli import options
from rkm.cli.group import Commands
from rkm.cli.options import PATH, Number
from rkm.scan.columns import CHECK_NAMES

MAX_SAMPLES = 1_000_000  # files in one folder
CLEANING, LEARNING, UPKEEP = "Clean a set", "Learn a generator from it", "Upkeep"


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rkm")
def main() -> None:
    """Find the bad images in a set, and learn a generator and a denoiser from the others.

    IMAGES is a folder, searched recursively, or a .npy or .npz file. Start with `rkm scan IMAGES`.
    `rkm COMMAND --help` gives a command's options and an example.
    """


@main.command(
    section=CLEANING,
    short_help="Find what is wrong with a set of images.",
    example="rkm scan photos -o scan.csv",
)
@options.images
@options.output("scan.csv", "The table, worst first.")
@click.option(
    "--checks",
    metavar="A,B",
    help=f"Some of {', '.join(CHECK_NAMES)}.  [default: all but defect]",
)
@click.option(
    "--cut",
    type=Number(0, 100, min_open=True),
    help="Flag scores above this. Lower flags more; a typical image scores 0.  [default: 1]",
)
@options.contamination
@click.option(
    "--learn-from",
    type=PATH,
    help="Judge IMAGES against this other set.  [default: against themselves]",
)
@click.option(
    "--classes/--no-classes",
    default=True,
    show_default=True,
    help="Whether subfolders are classes, each with a subject of its own.",
)
@click.option(
    "--labels",
    type=PATH,
    help="A CSV table with the columns path and label.  [default: the subfolders]",
)
@click.option(
    "--heat-maps",
    type=PATH,
    help="Write pictures of where the defects lie to this folder. Adds the check defect.",
)
@click.option(
    "--embeddings",
    type=PATH,
    help="Also write the images' embeddings to this .npy file, in the table's order.",
)
@options.backbone
@options.bit_depth
@options.force
@options.device
@options.precision
def scan() -> None:
    """Find the damaged, off-topic, copied, mislabelled and odd-sized images in IMAGES.

    It learns what is normal from the set itself, and trains no generator. Features are cached, so
    an interrupted scan goes on, and another cut or a few new files take seconds. Started with
    torchrun, the processes share the files.
    """


@main.command(
    section=CLEANING,
    short_help="Keep, reject or relabel them in a browser.",
    example="rkm review photos scan.csv",
)
@options.images
@options.table
@options.decisions
@click.option(
    "--port", type=click.IntRange(0, 65535), help="Listen on this port.  [default: any free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--backbone",
    metavar="NAME",
    help="The network that the scan used, whose cached features give the similar images.  "
    "[default: DINOv2-small]",
)
@click.option(
    "--bit-depth",
    type=click.IntRange(8, 16),
    help="How many bits the 16-bit files use, if they do not say.  "
    "[default: as the scan read them]",
)
def review() -> None:
    """Look at the findings in a browser, and keep, reject or relabel.

    TABLE is what `rkm scan` or `rkm outliers` wrote for IMAGES. Each decision is saved at once, and
    no image is changed. The page is served to this machine only, and works offline.
    """


@main.command(
    section=CLEANING,
    short_help="Write the clean set.",
    example="rkm export photos scan.csv -o clean",
)
@options.images
@options.table
@options.output(
    "clean", "The folder for the clean set. With --mode list, also a .csv or .txt file."
)
@options.decisions
@click.option(
    "--mode",
    default="copy",
    show_default=True,
    type=click.Choice(["copy", "link", "list"]),
    help="Copy the files, make symbolic links to them, or write only their names.",
)
@click.option(
    "--exclude",
    metavar="A,B",
    help="The findings that leave an undecided image out, such as damaged,duplicate, or none.  "
    "[default: all]",
)
@click.option(
    "--left-out",
    type=PATH,
    help="Also write a CSV table of each file that was left out, and why.",
)
def export() -> None:
    """Write the clean set: the unflagged and the kept images, byte for byte.

    Decisions outrank the flags of TABLE. Relabelled images go under their new class, and a.txt goes
    with a.jpg. IMAGES is never changed. A rerun brings rkm's own files in the folder in line, and
    touches no others.
    """


@main.command(
    section=CLEANING,
    short_help="Mend noise and JPEG blocks, at full size.",
    example="rkm repair photos -o repaired",
)
@options.images
@options.output("repaired", "The folder for the results, under the same names and subfolders.")
@click.option(
    "--learn-from",
    type=PATH,
    help="Learn from the sound images of this other set.  [default: those of IMAGES]",
)
@click.option(
    "--repairer",
    type=PATH,
    help="Use the repair.safetensors that an earlier run left in its folder, and do not learn.",
)
@click.option("--every", is_flag=True, help="Take every image, sound or past mending.")
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="Training steps; more mend a little better.  [default: 6000]",
)
@options.reviews
@options.backbone
@options.seed
@options.bit_depth
@options.force
@options.device
@options.precision
def repair() -> None:
    """Mend noise and JPEG blocks in IMAGES, at full size.

    It learns from the images that the scan finds sound, which takes minutes on a CPU. The results
    keep their format and metadata. Only its own earlier results are replaced, and an interrupted
    run goes on.
    """


@main.command(
    section=LEARNING,
    short_help="Train a model that the bad images do not spoil.",
    example="rkm fit photos -o model.safetensors --detail",
)
@options.images
@options.output("model.safetensors", "The model file.")
@click.option(
    "--size",
    type=click.IntRange(8, 256),
    help="Longer side that images are resized to.  [default: their own, up to 64]",
)
@click.option(
    "--epochs", type=click.IntRange(1), help="Passes over the images.  [default: by their number]"
)
@click.option(
    "--n-components",
    default=10,
    show_default=True,
    type=click.IntRange(1, 228),
    help="Latent dimensions. More keep more detail.",
)
@options.contamination
@click.option(
    "--evidence",
    default="auto",
    show_default=True,
    type=click.Choice(["auto", "model", "scan"]),
    help="Find bad images by the model alone, or by the scan as well. "
    "auto scans images in colour or over 32 pixels.",
)
@options.backbone
@click.option(
    "--model",
    default="gen_rkm",
    show_default=True,
    type=click.Choice(["gen_rkm", "stiefel", "stiefel_noisy", "stiefel_split"]),
    help="Gen-RKM, or the Stiefel RKM with one of its three losses.",
)
@click.option(
    "--batch-size",
    type=click.IntRange(2),
    help="Images per step, over all processes.  [default: 50, or twice the components]",
)
@click.option(
    "--detail", is_flag=True, help="Also train a network that makes samples sharp. Takes minutes."
)
@click.option(
    "--detail-steps",
    type=click.IntRange(1),
    help="Its training steps; more give better samples. Implies --detail.  [default: 5000]",
)
@options.reviews
@options.seed
@options.bit_depth
@options.force
@options.device
@options.precision
def fit() -> None:
    """Train a model on IMAGES and flag the bad ones.

    If it is interrupted, the same command goes on from a recent epoch. To share the work among
    processes or machines, start it with torchrun: `torchrun --nproc-per-node 2 -m rkm fit ...`.
    """


@main.command(
    section=LEARNING,
    short_help="Show what a model flags and has learnt.",
    example="rkm report model.safetensors photos -o report.html",
)
@options.model
@options.images
@options.output("report.html", "The page. It is one file and works offline.")
@options.cut
@options.contamination
@options.backbone
@options.bit_depth
@options.force
@options.device
@options.precision
def report() -> None:
    """Show what is flagged in IMAGES, and what MODEL has learnt."""


@main.command(
    section=LEARNING,
    short_help="List images by a model's score.",
    example="rkm outliers model.safetensors photos -o outliers.csv",
)
@options.model
@options.images
@options.output("outliers.csv", "The table: path, score, flagged, reason, hash.")
@options.cut
@options.contamination
@options.backbone
@options.bit_depth
@options.force
@options.device
@options.precision
def outliers() -> None:
    """Score IMAGES by MODEL, which `rkm fit` wrote, and list them, worst first."""


@main.command(
    section=LEARNING,
    short_help="Draw new images.",
    example="rkm generate model.safetensors -n 64 -o samples",
)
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
def generate() -> None:
    """Draw new images. If it is interrupted, the same command finishes the job."""


@main.command(
    section=LEARNING,
    short_help="Redraw images at the model's size.",
    example="rkm denoise model.safetensors photos -o denoised",
)
@options.model
@options.images
@options.output("denoised", "The folder for the results, under the same names and subfolders.")
@options.bit_depth
@options.device
def denoise() -> None:
    """Redraw IMAGES from their codes, at the model's size. For photographs, see `rkm repair`."""


@main.command(
    section=UPKEEP,
    short_help="Check the installation and the device.",
    example="rkm doctor --device cpu",
)
@options.device
@options.precision
def doctor() -> None:
    """Show versions, devices and caches, and check the device against the CPU.

    It trains and scans for some seconds, and downloads nothing. The status is 1 if a check fails.
    """


@main.command(
    section=UPKEEP, short_help="Show or clear the scan's cache.", example="rkm cache --clear"
)
@click.option("--clear", is_flag=True, help="Remove them all.")
def cache() -> None:
    """Show where the scan keeps its features, and their size."""
