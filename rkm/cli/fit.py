"""`rkm fit`, in one process or in each of those that `torchrun` starts."""

import zlib
from pathlib import Path
from typing import Any

import click
import numpy as np

from rkm.cli import decisions as curation
from rkm.cli import options, origins, outputs, records
from rkm.cli.group import Command
from rkm.cli.inputs import check_same_images, hashes_of, read, tally
from rkm.cli.messages import argument, warn
from rkm.genrkm.estimator import RobustGenRKM
from rkm.genrkm.generation import ENOUGH_DETAIL, detail_kept
from rkm.io.arrays import wants_scan
from rkm.io.decisions.table import KEEP, REJECT, read_contents
from rkm.io.image_set import ImageSet
from rkm.io.resizing import Resized, read_images
from rkm.training import distributed
from rkm.training.resuming import job_key
from rkm.training.sharing import once_a_machine
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.paths import writing

REDRAWN = 200  # images, from which the generator's fidelity is judged
COMPARED = 1000  # images, evenly spaced, by which processes check that they read the same set


@click.command("fit", cls=Command, example="rkm fit photos -o model.safetensors --detail")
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
def command(
    images: Path,
    output: Path,
    size: int | None,
    n_components: int,
    contamination: float | None,
    detail_steps: int | None,
    decisions: Path | None,
    bit_depth: int | None,
    force: bool,
    seed: int,
    device: str,
    **settings: Any,
) -> None:
    """Train a model on IMAGES and flag the bad ones.

    If it is interrupted, the same command goes on from a recent epoch. To share the work among
    processes or machines, start it with torchrun: `torchrun --nproc-per-node 2 -m rkm fit ...`.
    """
    settings["contamination"] = "auto" if contamination is None else contamination
    settings |= {"random_state": seed, "n_components": n_components}
    if detail_steps:
        settings |= {"detail": True, "detail_steps": detail_steps}
    if (settings["batch_size"] or np.inf) <= n_components:
        raise RKMError(
            f"A batch must span the {n_components} components. Raise --batch-size above that."
        )
    with distributed.joined(resolve_device(device)) as own_device:
        first = distributed.rank() == 0  # which alone speaks and writes
        if first:
            outputs.check_file(output, [images, decisions or images], records.MODEL, force)
        if first and decisions:
            _check_decisions(decisions)
        request = images, size, bit_depth, settings["evidence"]
        collection, originals = once_a_machine(request, lambda: _read(*request))
        settings["bit_depth"] = collection.bit_depth
        some = collection.images[:: -(-len(collection.images) // COMPARED)]
        check_same_images((collection.images.shape, zlib.crc32(some.tobytes())), images)
        hashes = hashes_of(collection) if first else []
        target = outputs.Output(output, records.MODEL, images, hashes, force)
        if first:
            target.check(lambda path: origins.model_is_of(path, collection))
        choices = distributed.broadcast(
            lambda: curation.choices_for(images, collection.names, decisions, output)
        )
        resume_file = distributed.broadcast(
            lambda: _resume_file(output, collection.images, settings | {"decisions": choices})
        )
        estimator = RobustGenRKM(device=str(own_device), verbose=first, **settings)
        with writing(output):
            estimator.fit(
                collection.images,
                originals=originals,
                decisions=choices,
                resume_file=resume_file,
            )
    if first:
        _save(estimator, target, collection, resume_file)
        _summarise(estimator, collection, choices, argument(output), argument(images))


def _check_decisions(path: Path) -> None:
    """Refuse a missing or faulty table before the images are read, which can take long."""
    if not path.is_file():
        raise RKMError(f"{path} is no file. Give --decisions the table that `rkm review` wrote.")
    read_contents(path)


def _read(
    path: Path, size: int | None, bit_depth: int | None, evidence: str
) -> tuple[Resized, ImageSet]:
    """The images, and their originals unless those are an array that nothing will look at."""
    collection = (read_images if distributed.rank() else read)(path, size, None, bit_depth)
    return collection, collection.originals()


def _resume_file(output: Path, images: np.ndarray, settings: dict[str, Any]) -> Path:
    """Beside the model, under a name that only these images, settings and code will find again."""
    key = job_key((images.shape, sorted(settings.items())), [images.data])
    return output.with_name(f"{output.stem[:50]}.{key[:8]}.resume")


def _save(
    estimator: RobustGenRKM, target: outputs.Output, collection: Resized, resume_file: Path
) -> None:
    """Another run may have taken the name during training. Then both models must survive."""
    refusal, path = None, target.path
    try:
        target.check(lambda found: origins.model_is_of(found, collection))
    except RKMError as error:
        refusal, path = error, resume_file.with_suffix(".safetensors")
    with writing(path):
        estimator.save(path)
    resume_file.unlink(missing_ok=True)
    if refusal:
        raise RKMError(
            f"Another file took the name {target.path} during training, and is left as it is. "
            f"The model is saved as {path}."
        ) from refusal
    target.remember()


def _summarise(
    estimator: RobustGenRKM, collection: Resized, choices: list[str], model: str, source: str
) -> None:
    rejected = choices.count(REJECT)
    without = f", less the {rejected:,} that you rejected" if rejected else ""
    click.echo(f"Trained on {collection.describe()}{without}.")
    spare = (estimator.weights_ < 1) & ~estimator.outlier_mask_ & (np.array(choices) == "")
    if spare.any():
        click.echo(f"Copies of another image: {spare.sum():,}. Each group counts once.")
    click.echo(f"Evidence: {_evidence(estimator)}")
    click.echo(tally(estimator.outlier_mask_, collection))
    if any(choices):
        kept = choices.count(KEEP)
        click.echo(f"Your decisions outrank the flags: {kept:,} kept, {rejected:,} rejected.")
    if not estimator.detail:
        _check_fidelity(estimator, collection.images)
    click.echo(
        f"Saved {model}. Next:\n"
        f"  rkm report {model} {source} -o report.html\n"
        f"  rkm outliers {model} {source} -o outliers.csv\n"
        f"  rkm generate {model} -n 64 -o samples\n"
        f"  rkm denoise {model} {source} -o denoised"
    )


def _evidence(estimator: RobustGenRKM) -> str:
    if estimator.evidence_ == "scan":
        return "the scan and the model. --evidence model leaves the scan out."
    if estimator.evidence == "auto" and not wants_scan("auto", estimator.image_shape_):
        return "the model alone, as the images are small and grey. --evidence scan adds the scan."
    return "the model alone, without the scan."


def _check_fidelity(estimator: RobustGenRKM, images: np.ndarray) -> None:
    rows = np.flatnonzero(estimator.weights_ == 1)
    rows = rows[:: -(-len(rows) // REDRAWN) or 1]
    if not len(rows):
        return
    kept = detail_kept(images[rows] / 255, estimator.inverse_transform(estimator.codes_[rows]))
    if kept < ENOUGH_DETAIL:
        warn(
            f"The generator cannot represent these images: {estimator.n_components} components "
            f"redraw {kept:.0%} of their detail, so samples and denoised images will be blurs. "
            "--detail makes samples sharper; more --n-components or a smaller --size keep more. "
            "`rkm repair` mends images, and `rkm scan` finds bad ones, without a generator."
        )
