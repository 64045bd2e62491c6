"""`rkm fit`: training a generator, in one process or in each of those that `torchrun` starts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from rkm.cli import options
from rkm.cli.group import PYTHON_NAMES, Command
from rkm.cli.messages import argument, warn
from rkm.utils.errors import RKMError
from rkm.utils.paths import writing

if TYPE_CHECKING:
    from rkm.cli.outputs import Output
    from rkm.genrkm.estimator import RobustGenRKM
    from rkm.io.image_set import ImageSet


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
    help="Find bad images by the model alone, or with the scan. "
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
    "--minutes",
    type=options.Number(0.01),
    help="How long that network trains. It grows with the time. This and the next four options "
    "imply --detail.  [default: a fixed amount of work, about ten minutes of two cores]",
)
@click.option("--detail-width", type=click.IntRange(4), help="Its first level's channels.")
@click.option("--detail-batch-size", type=click.IntRange(1), help="Its images per step.")
@click.option("--detail-steps", type=click.IntRange(1), help="Its training steps.")
@click.option(
    "--mirror/--no-mirror",
    default=None,
    help="Whether it also learns the images mirrored.  [default: if the set looks the same so]",
)
@click.option(
    "--continue",
    "start",
    type=options.PATH,
    metavar="MODEL",
    help="Train this model further, with its settings but for those that you give.",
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
    decisions: Path | None,
    start: Path | None,
    force: bool,
    device: str,
    **given: Any,
) -> None:
    """Train a model on IMAGES and flag the bad ones.

    If it is interrupted, the same command goes on from a recent epoch. To share the work among
    processes or machines, start it with torchrun: `torchrun --nproc-per-node 2 -m rkm fit ...`.
    """
    from rkm.cli import origins, outputs, records
    from rkm.io.decisions import check_decisions_file, decisions_for
    from rkm.training import job
    from rkm.utils.devices import resolve_device

    estimator = _estimator(start, given)
    settings = {"start": start and records.checksum(start), **given}
    depth = estimator.bit_depth_ if start else None
    with job.started(resolve_device(device)) as own_device:
        is_main = job.is_main()
        if is_main:
            outputs.check_file(output, [images, decisions or images], records.MODEL, force)
        if is_main and decisions:
            check_decisions_file(decisions)
        image_set = job.open_images(images, estimator.bit_depth or depth)
        target = outputs.Output(
            output, records.MODEL, images, image_set.hashes if is_main else [], force
        )
        if is_main:
            for note in image_set.notes:
                warn(note)
            target.check(lambda path: origins.model_is_of(path, image_set))
        decided = job.run_once(lambda: decisions_for(image_set, decisions, [output.parent]))
        if is_main:
            click.echo(decided.describe())
        resume_file = job.run_once(
            lambda: _resume_file(output, image_set, settings | {"decisions": decided.words})
        )
        sheet = _sheet_file(output, images) if estimator.detail else None
        if is_main and sheet:
            click.echo(f"The samples so far will be shown in {argument(sheet)}.")
        estimator.set_params(device=str(own_device), verbose=is_main)
        with writing(output):
            estimator.fit(
                image_set, decisions=decided.words, resume_file=resume_file, samples_file=sheet
            )
    if is_main:
        _save(estimator, target, image_set, resume_file)
        _summarise(estimator, argument(output), argument(images))


def _estimator(start: Path | None, given: dict[str, Any]) -> "RobustGenRKM":
    """Return a new estimator, or the one in `start`, with the options that the user has typed."""
    from rkm.genrkm.estimator import DETAIL_PARAMETERS, RobustGenRKM

    source_of = click.get_current_context().get_parameter_source
    typed = {
        PYTHON_NAMES.get(name, name): value
        for name, value in given.items()
        if source_of(name) != ParameterSource.DEFAULT
    }
    if typed.keys() & set(DETAIL_PARAMETERS):
        typed["detail"] = True
    if not start:
        return RobustGenRKM(**typed)
    if typed.keys() & {"minutes", "detail_steps"}:
        typed = {"minutes": None, "detail_steps": None} | typed
    return RobustGenRKM.load(start).set_params(warm_start=True, **typed)


def _sheet_file(output: Path, images: Path) -> Path:
    """Return a name beside the model. Among the images it is hidden, so that it is none of them."""
    name = f"{output.stem[:50]}.samples.png"
    is_among_images = output.parent.resolve().is_relative_to(images.resolve())
    return output.with_name(f".{name}" if is_among_images else name)


def _resume_file(output: Path, images: "ImageSet", settings: dict[str, Any]) -> Path:
    """Return a name beside the model that only these images, settings and code will find again."""
    from rkm.training.resuming import job_key

    key = job_key((images.bit_depth, sorted(settings.items())), [",".join(images.hashes).encode()])
    return output.with_name(f"{output.stem[:50]}.{key[:8]}.resume")


def _save(
    estimator: "RobustGenRKM", target: "Output", images: "ImageSet", resume_file: Path
) -> None:
    """Save the model. If another run has taken its name during training, both models survive."""
    from rkm.cli import origins

    refusal, path = None, target.path
    try:
        target.check(lambda found: origins.model_is_of(found, images))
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


def _summarise(estimator: "RobustGenRKM", model: str, source: str) -> None:
    import numpy as np

    from rkm.cli.models import tally
    from rkm.genrkm import doubts
    from rkm.io.decisions import KEEP, REJECT

    decisions = np.array(estimator.decisions_)
    is_readable = np.isfinite(estimator.outlier_scores_)
    kept, rejected = (np.count_nonzero(decisions[is_readable] == word) for word in (KEEP, REJECT))
    without = f", less the {rejected:,} that you rejected" if rejected else ""
    click.echo(f"Trained on {estimator.description_}{without}.")
    spare_copies = (estimator.weights_ < 1) & ~estimator.outlier_mask_ & (decisions == "")
    if spare_copies.any():
        click.echo(f"Copies of another image: {spare_copies.sum():,}. Each group counts once.")
    click.echo(f"Evidence: {_evidence(estimator)}")
    click.echo(tally(estimator.outlier_mask_, len(estimator.unreadable_)))
    if kept or rejected:
        click.echo(f"Your decisions outrank the flags: {kept:,} kept, {rejected:,} rejected.")
    for doubt in doubts.of_blurs(estimator.detail_kept_, estimator.n_components, estimator.detail):
        warn(doubt)
    if estimator.copies_:
        click.echo(_copies(estimator.copies_))
    click.echo(
        f"Saved {model}. Next:\n"
        f"  rkm report {model} {source} -o report.html\n"
        f"  rkm outliers {model} {source} -o outliers.csv\n"
        f"  rkm generate {model} --grid -o samples.png\n"
        f"  rkm denoise {model} {source} -o denoised"
    )


def _copies(measures: dict[str, dict[str, float]]) -> str:
    samples, held_out = (
        f"{measures[name]['by_pixels']:.1%} by their pixels and {measures[name]['by_scan']:.1%} "
        "by the scan's check"
        for name in ("samples", "held_out")
    )
    return (
        f"Samples that copy a training image: {samples}. Held-out images score {held_out}. "
        "A sample that is a copy by its pixels is drawn again."
    )


def _evidence(estimator: "RobustGenRKM") -> str:
    if estimator.detectors_ == ["scan"]:
        return "the scan alone, as the images are photographs. --evidence model leaves it out."
    if estimator.evidence_ == "scan":
        return "the scan and the model. --evidence model leaves the scan out."
    if estimator.evidence == "auto":
        return "the model alone, as the images are small and grey. --evidence scan adds the scan."
    return "the model alone, without the scan."
