"""`rkm scan`: the table of what is wrong with a set's images."""

from collections import Counter
from pathlib import Path

import click
import numpy as np

from rkm.cli import earlier, outputs
from rkm.cli.messages import argument, check_one_cut, listed
from rkm.detection.norms import chosen_checks
from rkm.networks.backbone import Backbone
from rkm.runtime.devices import resolve_device
from rkm.runtime.progress import plural
from rkm.scanning.findings import UNREADABLE, Findings, Table
from rkm.scanning.learning import learn, measure

REASONS_SHOWN = 4


def run(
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
) -> None:
    names, inputs = chosen_checks(checks), [images, learn_from or images]
    check_one_cut(cut, contamination)
    outputs.check_file(output, inputs, earlier.SCAN, force)
    if embeddings:
        outputs.check_embeddings(embeddings, inputs, force)
    place, teachers = resolve_device(device), listed(learn_from or images, bit_depth)
    pictures = listed(images, teachers.bit_depth) if learn_from else teachers
    network = Backbone(backbone, place)
    measured = measure(teachers, network)
    norms, skipped = learn(measured, network, names, teachers.class_numbers() if classes else None)
    findings = Findings.of(measure(pictures, network) if learn_from else measured, norms)
    cut = findings.cut(cut or 1.0, contamination)
    table, worst = findings.table(names, cut), np.argsort(-findings.scores(), kind="stable")
    columns = list(table.values())
    outputs.write_table(output, list(table), ([column[row] for column in columns] for row in worst))
    if embeddings:
        outputs.write_array(embeddings, findings.embeddings()[worst])
    _summarise(table, findings, skipped, cut)
    click.echo(f"Wrote {argument(output)}, worst first.")
    if embeddings:
        click.echo(f"Wrote {argument(embeddings)}, a row for each of the table's, in its order.")
    if norms.checks:
        _advise(argument(images), argument(output), cut)
    elif skipped:
        click.echo("To judge a few images, compare them with a larger set: --learn-from DIR.")


def _summarise(table: Table, findings: Findings, skipped: dict[str, str], cut: float) -> None:
    total, flagged = len(table["path"]), sum(table["flagged"])
    click.echo(f"Flagged {flagged:,} of {plural(total, 'image')} ({flagged / total:.1%}).")
    found = {name: v.reasons[v.scores > cut].tolist() for name, v in findings.verdicts.items()}
    if unreadable := findings.measured.pictures.unreadable:
        found[UNREADABLE] = [cause.partition(" (")[0] for cause in unreadable.values()]
    for name, reasons in found.items():
        commonest = Counter(reasons).most_common()
        details = [f"{reason} ({count:,})" for reason, count in commonest[:REASONS_SHOWN]]
        details += ["…"] * (len(commonest) > REASONS_SHOWN)
        click.echo(f"  {name:<10} {len(reasons):>6,}  {', '.join(details)}".rstrip())
    for name, why in skipped.items():
        click.echo(f"  {name:<10} skipped: {why}")


def _advise(source: str, table: str, cut: float) -> None:
    click.echo(
        f"Next: look at the images at the top of {table} before you delete any.\n"
        f"  The cut was {cut:.2f}. A lower --cut flags more, and takes seconds now.\n"
        f"  `rkm fit {source}` learns a generator without the bad images.\n"
        f"  `rkm repair {source}` mends noise and JPEG blocks."
    )
