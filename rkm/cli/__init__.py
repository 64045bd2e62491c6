"""The `rkm` command's arguments and errors. The work is imported late, so that help is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rkm.cli.failures import as_lines
from rkm.runtime.precision import PRECISIONS

MAX_SAMPLES = 1_000_000


class _Number(click.FloatRange):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if (number := super().convert(value, param, ctx)) != number:
            self.fail(f"{value} is not a number.", param, ctx)
        return number


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, context: click.Context) -> Any:
        with as_lines():
            return super().invoke(context)


def _output(default: str, what: str) -> Callable[..., Any]:
    path = click.Path(path_type=Path)
    return click.option("-o", "--output", default=default, show_default=True, type=path, help=what)


_model = click.argument("model", type=click.Path(path_type=Path))
_images = click.argument("images", type=click.Path(path_type=Path))
_table = click.argument("table", type=click.Path(path_type=Path))
_decisions = click.option(
    "--decisions",
    type=click.Path(path_type=Path),
    help="The table of your decisions.  [default: decisions.csv beside TABLE]",
)
_seed = click.option(
    "--seed", default=0, show_default=True, type=click.IntRange(0, 2**32 - 1), help="Random seed."
)
_device = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda, cuda:<index> or mps."
)
_precision = click.option(
    "--precision",
    default="auto",
    show_default=True,
    type=click.Choice(PRECISIONS),
    help="Of the networks. auto is bfloat16 where that is quicker.",
)
_backbone = click.option(
    "--backbone",
    metavar="NAME",
    help="The scan's network: a folder, or owner/model[@revision] on the Hugging Face Hub.  "
    "[default: DINOv2-small, or the one that MODEL used]",
)
_contamination = click.option(
    "--contamination",
    type=_Number(0, 0.5),
    help="Share of bad images, if you know it.  [default: found from the images]",
)
_cut = click.option(
    "--cut",
    type=_Number(-1e9, 1e9),
    metavar="SCORE",
    help="Flag scores above this. Lower flags more.  [default: the model's]",
)
_bit_depth = click.option(
    "--bit-depth",
    type=click.IntRange(8, 16),
    help="How many bits the 16-bit files use, if they do not say.  "
    "[default: as for MODEL, or the least that holds every pixel]",
)
_force = click.option(
    "--force", is_flag=True, help="Replace a file that is no earlier output of this command."
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rkm")
def main() -> None:
    """Find the bad images in a set, and learn a generator and a denoiser from the others.

    IMAGES is a folder, searched recursively, or a .npy or .npz file. Start with `rkm scan IMAGES`.
    """


@main.command()
@_images
@_output("scan.csv", "The table, worst first.")
@click.option(
    "--checks",
    metavar="A,B",
    help="Some of damaged, off_topic, duplicate, wrong_label, odd_size and defect.  "
    "[default: all but defect]",
)
@click.option(
    "--cut",
    type=_Number(0, 100, min_open=True),
    help="Flag scores above this. Lower flags more; a typical image scores 0.  [default: 1]",
)
@_contamination
@click.option(
    "--learn-from",
    type=click.Path(path_type=Path),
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
    type=click.Path(path_type=Path),
    help="A CSV table with the columns path and label.  [default: the subfolders]",
)
@click.option(
    "--heat-maps",
    type=click.Path(path_type=Path),
    help="Write pictures of where the defects lie to this folder. Adds the check defect.",
)
@click.option(
    "--embeddings",
    type=click.Path(path_type=Path),
    help="Also write the images' embeddings to this .npy file, in the table's order.",
)
@_backbone
@_bit_depth
@_force
@_device
@_precision
def scan_command(**arguments: Any) -> None:
    """Find the damaged, off-topic, copied, mislabelled and odd-sized images in IMAGES.

    It learns what is normal from the set itself, and trains no generator. Features are cached, so
    an interrupted scan goes on, and another cut or a few new files take seconds. Started with
    torchrun, the processes share the files.
    """
    from rkm.cli.scan import run

    run(**arguments)


@main.command()
@_images
@_table
@_decisions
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
    "[default: for each, the least that holds its pixels]",
)
def review_command(**arguments: Any) -> None:
    """Look at the findings in a browser, and keep, reject or relabel.

    TABLE is what `rkm scan` or `rkm outliers` wrote for IMAGES. Each decision is saved at once, and
    no image is changed. The page is served to this machine only, and works offline.
    """
    from rkm.cli.review import run

    run(**arguments)


@main.command()
@_images
@_table
@_output("clean", "The folder for the clean set. With --mode list, also a .csv or .txt file.")
@_decisions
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
    type=click.Path(path_type=Path),
    help="Also write a CSV table of each file that was left out, and why.",
)
def export_command(**arguments: Any) -> None:
    """Write the clean set: the unflagged and the kept images, byte for byte.

    Decisions outrank the flags of TABLE. Relabelled images go under their new class, and a.txt goes
    with a.jpg. IMAGES is never changed, no file is overwritten, and an interrupted run goes on.
    """
    from rkm.cli.export import run

    run(**arguments)


@main.command()
@_images
@_output("model.safetensors", "The model file.")
@click.option(
    "--size",
    type=click.IntRange(8, 256),
    help="Longer side that images are resized to.  [default: their own, up to 64]",
)
@click.option(
    "--epochs", type=click.IntRange(1), help="Passes over the images.  [default: by their number]"
)
@click.option(
    "--components",
    default=10,
    show_default=True,
    type=click.IntRange(1, 228),
    help="Latent dimensions. More keep more detail.",
)
@_contamination
@click.option(
    "--evidence",
    default="auto",
    show_default=True,
    type=click.Choice(["auto", "model", "scan"]),
    help="Find bad images by the model alone, or by the scan as well. "
    "auto scans images in colour or over 32 pixels.",
)
@_backbone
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
@click.option(
    "--decisions",
    type=click.Path(path_type=Path),
    help="The decisions of `rkm review`. Kept images count in full, and rejected ones do not.",
)
@_seed
@_bit_depth
@_force
@_device
@_precision
def fit_command(**arguments: Any) -> None:
    """Train a model on IMAGES and flag the bad ones.

    If it is interrupted, the same command goes on from a recent epoch. To share the work among
    processes or machines, start it with torchrun: `torchrun --nproc-per-node 2 -m rkm fit ...`.
    """
    from rkm.cli.fit import run

    run(**arguments)


@main.command()
@_model
@_images
@_output("outliers.csv", "The table: path, score, flagged, reason.")
@_cut
@_contamination
@_backbone
@_bit_depth
@_force
@_device
@_precision
def outliers_command(**arguments: Any) -> None:
    """Score IMAGES and list them, worst first."""
    from rkm.cli.outliers import run

    run(**arguments)


@main.command()
@_model
@_images
@_output("report.html", "The page. It is one file and works offline.")
@_cut
@_contamination
@_backbone
@_bit_depth
@_force
@_device
@_precision
def report_command(**arguments: Any) -> None:
    """Show what is flagged in IMAGES, and what MODEL has learnt."""
    from rkm.cli.report import run

    run(**arguments)


@main.command()
@_model
@click.option(
    "-n",
    "--count",
    default=64,
    show_default=True,
    type=click.IntRange(1, MAX_SAMPLES),
    help="How many images.",
)
@_output("samples", "The folder for the PNG files.")
@_seed
@_device
def generate_command(**arguments: Any) -> None:
    """Draw new images. If it is interrupted, the same command finishes the job."""
    from rkm.cli.generate import run

    run(**arguments)


@main.command()
@_model
@_images
@_output("denoised", "The folder for the results, under the same names and subfolders.")
@_bit_depth
@_device
def denoise_command(**arguments: Any) -> None:
    """Redraw IMAGES from their codes, at the model's size. For photographs, see `rkm repair`."""
    from rkm.cli.denoise import run

    run(**arguments)


@main.command()
@_images
@_output("repaired", "The folder for the results, under the same names and subfolders.")
@click.option(
    "--learn-from",
    type=click.Path(path_type=Path),
    help="Learn from the sound images of this other set.  [default: those of IMAGES]",
)
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    help="Use the repair.safetensors that an earlier run left in its folder, and do not learn.",
)
@click.option("--all", "every", is_flag=True, help="Take every image, sound or past mending.")
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="Training steps; more mend a little better.  [default: 6000]",
)
@_backbone
@_seed
@_bit_depth
@_force
@_device
@_precision
def repair_command(**arguments: Any) -> None:
    """Mend noise and JPEG blocks in IMAGES, at full size.

    It learns from the images that the scan finds sound, which takes minutes on a CPU. The results
    keep their format and metadata. No image is overwritten, and an interrupted run goes on.
    """
    from rkm.cli.repair import run

    run(**arguments)


@main.command()
@click.option("--clear", is_flag=True, help="Remove them all.")
def cache_command(**arguments: Any) -> None:
    """Show where the scan keeps its features, and their size."""
    from rkm.cli.cache import run

    run(**arguments)


@main.command()
@_device
@_precision
def doctor_command(**arguments: Any) -> None:
    """Show versions, devices and caches, and check the device against the CPU.

    It trains and scans for some seconds, and downloads nothing. The status is 1 if a check fails.
    """
    from rkm.cli.doctor import run

    run(**arguments)
