"""`rkm repair`: learn from the sound images, and mend the others at their own size."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from rkm.cli import decisions as curation
from rkm.cli import options, outputs, records
from rkm.cli.group import Command
from rkm.cli.inputs import listed
from rkm.cli.messages import argument
from rkm.cli.options import PATH
from rkm.io import tables
from rkm.io.image_set import ImageSet
from rkm.repair.fitting import STEPS
from rkm.repair.folder import check_targets, names_of
from rkm.repair.record import REPAIRER, SHEET, TABLE, WORKING, Entry, Record
from rkm.repair.repairer import Repairer
from rkm.scan.checks.damaged import Damaged
from rkm.scan.result import Table
from rkm.training.resuming import job_key
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.paths import writing
from rkm.utils.progress import plural

KINDS = {REPAIRER: records.REPAIRER, TABLE: records.REPAIRS, SHEET: records.SHEET}
COLUMNS = ["path", "repaired", "reason", "change"]
REASONS_SHOWN = 6


@click.command("repair", cls=Command, example="rkm repair photos -o repaired")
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
def command(
    images: Path,
    output: Path,
    learn_from: Path | None,
    repairer: Path | None,
    every: bool,
    steps: int | None,
    force: bool,
    seed: int,
    decisions: Path | None = None,
    **settings: Any,
) -> None:
    """Mend noise and JPEG blocks in IMAGES, at full size.

    It learns from the images that the scan finds sound, which takes minutes on a CPU. The results
    keep their format and metadata. Only its own earlier results are replaced, and an interrupted
    run goes on.
    """
    if repairer and (learn_from or steps or decisions):
        raise RKMError(
            "--repairer is learnt already. Leave it out, or --learn-from, --steps and --decisions."
        )
    settings["device"] = str(resolve_device(settings["device"]))
    for source in (images, learn_from):
        outputs.check_folder(output, source)
    documents = [TABLE, SHEET] if repairer else [REPAIRER, TABLE, SHEET]
    inputs = [path for path in (images, learn_from, repairer, decisions) if path]
    for name in documents:
        outputs.check_file(output / name, inputs, KINDS[name], force=True)
    pictures = listed(images, settings["bit_depth"])
    teachers = listed(learn_from, settings["bit_depth"]) if learn_from else pictures
    record = Record(output)
    check_targets(record, pictures, *([teachers] if learn_from else []))
    unproven = _unproven(record, pictures, documents, force)
    if repairer:
        fitted = Repairer.load(repairer).set_params(verbose=True, **settings)
    else:
        choices = curation.choices_for(learn_from or images, teachers.names, decisions, output)
        if not learn_from:
            _check_enough(images, pictures, choices)
        fresh = Repairer(steps=steps or STEPS, random_state=seed, verbose=True, **settings)
        with writing(output):
            fitted = _learnt(fresh, teachers, choices, record, pictures)
    with writing(output):
        if SHEET in unproven:
            (output / SHEET).unlink()
        table = fitted.repair(pictures, output, every=every)
        record = Record(output)
        with record.writing(TABLE, Entry()) as scratch:
            tables.write_table(scratch, COLUMNS, _rows(table))
        record.save()
    _summarise(table, output, repairer or output / REPAIRER)


def _unproven(record: Record, pictures: ImageSet, documents: list[str], force: bool) -> list[str]:
    """Return the documents in the way that are not this set's own. Only `force` replaces those."""
    is_same_set, unproven = record.is_of(pictures), []
    for name in documents:
        path = record.folder / name
        if not os.path.lexists(path) or (is_same_set and record.owns(name)):
            continue
        if not force:
            is_other_sets = record.sources and not is_same_set
            cause = "belongs to other images" if is_other_sets else "is not as rkm repair left it"
            raise RKMError(f"{path} {cause}. Give -o a new folder, or replace it with --force.")
        unproven.append(name)
    return unproven


def _check_enough(images: Path, pictures: ImageSet, choices: list[str]) -> None:
    pairs = zip(pictures.hashes, choices, strict=True)
    count = len({digest for digest, choice in pairs if choice != "reject"})
    if count < Damaged.MIN_IMAGES:
        besides = " besides the rejected" if "reject" in choices else ""
        raise RKMError(
            f"{images} holds {plural(count, 'different image')}{besides}, and it takes "
            f"{Damaged.MIN_IMAGES} to tell which are sound. Name a folder of sound photos with "
            f"--learn-from, or the {REPAIRER} of an earlier run with --repairer."
        )


def _learnt(
    repairer: Repairer, teachers: ImageSet, choices: list[str], record: Record, pictures: ImageSet
) -> Repairer:
    """Learn now, unless an earlier run has learnt from the same images and decisions."""
    identities = map(teachers.identity, range(len(teachers)))
    job = (
        repairer.steps,
        repairer.random_state,
        repairer.backbone,
        repairer.precision,
        sorted(zip(identities, choices, strict=True)),
    )
    key, path = job_key(job, []), record.folder / REPAIRER
    if record.is_of(pictures) and record.holds(REPAIRER, key):
        click.echo(f"Going on with what an earlier run learnt, in {argument(path)}.")
        return Repairer.load(path).set_params(**repairer.get_params())
    resume_file = record.folder / WORKING / f"{key}.resume"
    repairer.fit(teachers, decisions=choices, resume_file=resume_file)
    record.adopt(pictures, names_of(pictures))
    with record.writing(REPAIRER, Entry(recipe=key)) as scratch:
        repairer.save(scratch)
    resume_file.unlink(missing_ok=True)
    with suppress(OSError):  # it holds something else
        resume_file.parent.rmdir()
    return repairer


def _rows(table: Table) -> list[tuple[object, ...]]:
    rows = zip(*(table[name] for name in COLUMNS), strict=True)
    return [(*cells, None if change is None else round(change, 3)) for *cells, change in rows]


def _summarise(table: Table, output: Path, repairer: Path) -> None:
    total, repaired, done = len(table["path"]), sum(table["repaired"]), sum(table["earlier"])
    before = f", {done:,} of them in an earlier run" if done else ""
    heads = {
        True: f"Repaired {repaired:,} of {plural(total, 'image')}{before}:",
        False: f"Left {plural(total - repaired, 'image')}:",
    }
    for wanted, head in heads.items():
        pairs = zip(table["repaired"], table["reason"], strict=True)
        reasons = Counter(why.partition(" (")[0] for mended, why in pairs if mended == wanted)
        if reasons:
            click.echo(head)
        for reason, count in reasons.most_common(REASONS_SHOWN):
            click.echo(f"  {count:>6,}  {reason}")
        if others := sum(count for _, count in reasons.most_common()[REASONS_SHOWN:]):
            click.echo(f"  {others:>6,}  for other reasons")
    click.echo(
        f"Look at {argument(output / SHEET)}; {argument(output / TABLE)} lists every image.\n"
        f"To repair other images without learning again, add --repairer {argument(repairer)}."
    )
