"""`rkm scan`: the table of what is wrong with a set's images."""

import zlib
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np

from rkm.cli import heat_maps as maps
from rkm.cli import options, origins, outputs, records
from rkm.cli.group import Command
from rkm.cli.inputs import check_one_cut, check_same_images, listed
from rkm.cli.messages import argument, warn
from rkm.cli.options import PATH, Number
from rkm.io.image_set import ImageSet
from rkm.io.labels import read_labels
from rkm.io.names import Index
from rkm.io.sources import as_image_set
from rkm.scan.backbone import Backbone
from rkm.scan.checks import CHECKS
from rkm.scan.columns import CHECK_NAMES, SPANS, UNREADABLE
from rkm.scan.fitted_checks import chosen_checks
from rkm.scan.fitting import fit_checks
from rkm.scan.result import ScanResult, Table
from rkm.scan.scanned_set import measure
from rkm.training import distributed
from rkm.training.sharing import once_a_machine
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.paths import check_apart
from rkm.utils.precision import preferring
from rkm.utils.progress import plural, showing

REASONS_SHOWN = 4


@click.command("scan", cls=Command, example="rkm scan photos -o scan.csv")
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
def command(
    images: Path,
    output: Path,
    checks: str | None,
    cut: float | None,
    contamination: float | None,
    learn_from: Path | None,
    classes: bool,
    labels: Path | None,
    heat_maps: Path | None,
    embeddings: Path | None,
    backbone: str | None,
    bit_depth: int | None,
    force: bool,
    device: str,
    precision: str,
) -> None:
    """Find the damaged, off-topic, copied, mislabelled and odd-sized images in IMAGES.

    It learns what is normal from the set itself, and trains no generator. Features are cached, so
    an interrupted scan goes on, and another cut or a few new files take seconds. Started with
    torchrun, the processes share the files.
    """
    names = chosen_checks([*chosen_checks(checks), *["defect"] * bool(heat_maps)])
    check_one_cut(cut, contamination)
    if labels and not classes:
        raise RKMError("--labels gives classes, and --no-classes ignores them. Give one of them.")
    with distributed.joined(resolve_device(device)) as place:
        first = distributed.rank() == 0  # which alone speaks and writes
        if first:
            _check_outputs(output, embeddings, heat_maps, [images, learn_from, labels], force)
        with showing(first), preferring(precision):
            teachers = _listed(learn_from or images, bit_depth)
            pictures = _listed(images, teachers.bit_depth) if learn_from else teachers
            given = _labels(pictures, images, labels, classes)
            target = outputs.Output(output, records.SCAN, images, pictures.hashes, force)
            is_of_set = partial(origins.table_is_of, hashes=pictures.hashes)
            if first:
                target.check(is_of_set)
            if first and heat_maps:
                maps.check(heat_maps, pictures, images, force)
            network = Backbone(backbone, place)
            measured = taught = measure(pictures, network, given)
            if learn_from:
                taught = measure(teachers, network, _labels(teachers, learn_from, None, classes))
            norms, skipped = fit_checks(taught, names)
            findings = ScanResult.of(measured, norms, "duplicate" in names)
    if not first:
        return
    cut = findings.cut(cut or 1.0, contamination)
    table, worst = findings.table(names, cut), np.argsort(-findings.scores(), kind="stable")
    target.check(is_of_set)  # again, since a scan can take hours
    if embeddings:
        _write_embeddings(findings.embeddings(worst), embeddings, target)
    heat = findings.heat_maps(norms) if heat_maps else None
    table["heat_map"] = [""] * len(pictures)
    if heat_maps and heat is not None:
        table["heat_map"] = maps.write(heat_maps, pictures, heat, output)
    if getattr(pictures, "deep", None) and pictures.bit_depth:
        table["bit_depth"] = [pictures.bit_depth] * len(pictures)  # for the review
    columns = list(table.values())
    outputs.write_table(output, list(table), ([column[row] for column in columns] for row in worst))
    target.remember()
    _summarise(table, findings, skipped, cut)
    click.echo(f"Wrote {argument(output)}, worst first.")
    if embeddings:
        click.echo(f"Wrote {argument(embeddings)}, a row for each of the table's, in its order.")
    if heat_maps and heat is not None:
        click.echo(f"Wrote a heat map of each image to {argument(heat_maps)}.")
    needed = max((CHECKS[name].MIN_IMAGES for name in skipped if name in CHECKS), default=0)
    if len(taught.distinct) < needed:
        click.echo("To judge a few images, compare them with a larger set: --learn-from DIR.")
    elif findings.verdicts:
        _advise(argument(images), argument(output), cut)


def _check_outputs(
    table: Path,
    embeddings: Path | None,
    heat_maps: Path | None,
    given: list[Path | None],
    force: bool,
) -> None:
    inputs = [path for path in given if path]
    outputs.check_file(table, inputs, records.SCAN, force)
    if embeddings:
        outputs.check_embeddings(embeddings, inputs, force)
    if heat_maps:
        for path in inputs:
            check_apart(heat_maps, path, "--heat-maps")


def _write_embeddings(rows: np.ndarray, path: Path, table: outputs.Output) -> None:
    target = replace(table, path=path, kind=records.EMBEDDINGS, option="--embeddings")
    target.check(partial(origins.embeddings_are_of, embeddings=rows))
    outputs.write_array(path, rows)
    target.remember()


def _listed(path: Path, bit_depth: int | None) -> ImageSet:
    read = as_image_set if distributed.rank() else listed
    pictures = once_a_machine((path, bit_depth), lambda: read(path, bit_depth))
    check_same_images(zlib.crc32("".join(pictures.hashes).encode()), path)
    return pictures


def _labels(pictures: ImageSet, source: Path, table: Path | None, classes: bool) -> list[str]:
    if table is None:
        return pictures.labels() if classes else [""] * len(pictures)
    labels = read_labels(table, Index(source, pictures.names))
    if (missing := labels.count("")) and not distributed.rank():
        example = pictures.names[labels.index("")]
        warn(f"{table} has no label for {plural(missing, 'image')}, such as {example!r}.")
    return labels


def _summarise(table: Table, findings: ScanResult, skipped: dict[str, str], cut: float) -> None:
    total, flagged = len(table["path"]), sum(table["flagged"])
    click.echo(f"Flagged {flagged:,} of {plural(total, 'image')} ({flagged / total:.1%}).")
    found = {name: v.reasons[v.scores > cut].tolist() for name, v in findings.verdicts.items()}
    if unreadable := findings.measured.pictures.unreadable:
        found[UNREADABLE] = list(unreadable.values())
    for name, reasons in found.items():
        commonest = Counter(reasons).most_common()
        details = [f"{reason} ({count:,})" for reason, count in commonest[:REASONS_SHOWN]]
        details += ["…"] * (len(commonest) > REASONS_SHOWN)
        _echo_safely(f"  {name:<11} {len(reasons):>6,}  {', '.join(details)}".rstrip())
        for span, what in SPANS.items() if name == "duplicate" else ():
            if count := sum(span in text.split() for text in table["findings"]):
                click.echo(f"    {span:<9} {count:>6,}  of those, in groups that span {what}")
    for name, why in skipped.items():
        click.echo(f"  {name:<11} skipped: {why}")
    for name, note in findings.notes().items():
        _echo_safely(f"  {name:<11} limited: {note}")


def _echo_safely(line: str) -> None:
    """A label may hold anything, a terminal's control codes included."""
    click.echo("".join(x if x.isprintable() else "?" for x in line))


def _advise(source: str, table: str, cut: float) -> None:
    click.echo(
        f"Next: look at the flagged images before you delete any: `rkm review {source} {table}`.\n"
        f"  The cut was {cut:.2f}. A lower --cut flags more, and takes seconds now.\n"
        f"  `rkm fit {source}` learns a generator without the bad images.\n"
        f"  `rkm repair {source}` mends noise and JPEG blocks."
    )
