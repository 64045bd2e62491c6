"""What `rkm export` tells the user."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import click

from rkm.io.names import CLOSED, MISSING
from rkm.review.export.choice import UNKNOWN, Choice, LeftOut
from rkm.review.export.layout import OF_A_COPY, OTHER, Layout
from rkm.review.export.writing import Plan, Written, aside_of
from rkm.review.reviewed_set import CHANGED, ReviewedSet
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural

SHOWN = 5  # names in a line, and groups of copies of each kind
REMEDIES = {
    MISSING: "no longer there",
    CLOSED: "check the rights to read them",
    CHANGED: "changed since the scan; scan again",
    UNKNOWN: "the table does not know them; scan again",
    OTHER: "named after no image",
    OF_A_COPY: "named after a dropped copy; the one that stays has its own, or other coordinates",
}
CAUSES = {
    MISSING: "no longer in the source, such as {!r}. If that is meant, scan again.",
    CLOSED: "not readable, such as {!r}. Check your rights to read them, and their disk.",
    CHANGED: "changed since the scan, such as {!r}. Scan again.",
}


def listed(verdicts: Choice, output: Path) -> None:
    click.echo(f"Listed {_count(verdicts)} in {click.format_filename(output)}.")
    if output.suffix.lower() == ".txt" and any(each.new_label for each in verdicts.chosen):
        warnings.warn("A .txt list has no labels. One in .csv has your new ones.", stacklevel=1)


def copied(
    audit: ReviewedSet, verdicts: Choice, layout: Layout, plan: Plan, written: Written, output: Path
) -> None:
    folder, companions = click.format_filename(output), len(layout.sources) - len(layout.labels)
    beside = f", with {plural(companions, 'file')} named after them" if companions > 0 else ""
    click.echo(f"{'Linked' if plan.link else 'Copied'} {_count(verdicts)} to {folder}{beside}.")
    if written.earlier:
        click.echo(f"  An earlier run had written {plural(written.earlier, 'file')}.")
    if written.removed:
        count = plural(len(written.removed), "file")
        click.echo(f"  Removed {count} of an earlier run: {_some(written.removed)}.")
    if written.set_aside:
        click.echo(
            f"  Moved {plural(len(written.set_aside), 'file')} that the source no longer has to "
            f"{click.format_filename(aside_of(output))}: {_some(written.set_aside)}."
        )
    if relabelled := [each for each in verdicts.chosen if each.new_label]:
        new = sorted({each.new_label for each in relabelled} - set(audit.labels))
        fresh = f" New classes: {_some(new)}." if new else ""
        click.echo(f"  Relabelled {len(relabelled):,}.{fresh}")
    for old, new_name in list(layout.renamed.items())[:1]:
        click.echo(
            f"  Renamed {len(layout.renamed):,} whose name was taken in the new class, such as "
            f"{old!r} to {new_name!r}."
        )
    if layout.empty_folders:
        click.echo(
            f"  So that the splits have the same classes, {len(layout.empty_folders):,} of their "
            f"folders stay empty: {_some(layout.empty_folders)}. torchvision's ImageFolder then "
            "needs allow_empty=True."
        )
    for name in plan.made.keys() - {audit.images.name}:
        also = "" if audit.array is None else ", and its number in the source"
        click.echo(f"  {name} there has each image's label{also}.")
    if written.foreign:
        count = plural(len(written.foreign), "file")
        click.echo(f"  It also holds {count} of your own, untouched: {_some(written.foreign)}.")


def groups_and_classes(audit: ReviewedSet, verdicts: Choice, layout: Layout) -> None:
    if audit.index.moved:
        then, now = next(iter(audit.index.moved.items()))
        count = plural(len(audit.index.moved), "image")
        click.echo(f"  Followed {count} renamed since the scan, such as {then!r} to {now!r}.")
    for copy, original in list(verdicts.substitutes.items())[:1]:
        click.echo(
            f"  In {plural(len(verdicts.substitutes), 'group')} of copies another took the place "
            f"of the scan's choice, such as {copy!r} that of {original!r}."
        )
    if layout.lost_classes:
        warnings.warn(
            f"No image is left of {len(layout.lost_classes):,} of the classes: "
            f"{_some(layout.lost_classes)}. Trainers will number the others anew.",
            stacklevel=1,
        )
    spanning = defaultdict(list)
    for group in verdicts.doubled:
        if len({audit.classes.folders.split_of(each.name).lower() for each in group} - {""}) > 1:
            spanning["a leak between splits"].append(group)
        if len({each.new_label or each.label for each in group} - {""}) > 1:
            spanning["a conflict between classes"].append(group)
    for what, groups in spanning.items():
        lines = [f"\n  {_some([each.name for each in group])}" for group in groups[:SHOWN]]
        warnings.warn(
            f"The clean set holds {what}, in {plural(len(groups), 'group')} of copies:"
            + "".join(lines)
            + "\n  …" * (len(groups) > SHOWN),
            stacklevel=1,
        )
    if verdicts.changed:
        warnings.warn(
            f"Exported {plural(len(verdicts.changed), 'image')} that you kept and that changed "
            f"since the scan, such as {verdicts.changed[0]!r}. Scan again.",
            stacklevel=1,
        )


def left_out(left: list[LeftOut], table: Path | None) -> None:
    if not left:
        return
    click.echo(f"Left out {plural(len(left), 'file')}:")
    names = _by_cause(left)
    for why in sorted(names, key=lambda why: (why in REMEDIES, -len(names[why]))):
        remedy = f" ({REMEDIES[why]})" if why in REMEDIES else ""
        click.echo(f"  {why:<12} {len(names[why]):>7,}  {_some(names[why], 1)}{remedy}")
    where = click.format_filename(table) if table else None
    click.echo(f"{where} lists them." if where else "--left-out FILE.csv lists them all.")


def raise_if_incomplete(undelivered: list[LeftOut], written: Written | None, output: Path) -> None:
    lines = [
        f"It lacks {plural(len(names), 'file')} that it should have: {CAUSES[why].format(names[0])}"
        for why, names in _by_cause(undelivered).items()
    ]
    if written and written.edited:
        lines.append(
            f"It has {plural(len(written.edited), 'file')} that changed since an export wrote "
            f"them, which were left as they are: {_some(written.edited)}. Move them into the "
            "source, or remove them."
        )
    if written and written.unwanted:
        lines.append(
            f"It also holds {plural(len(written.unwanted), 'image')} that should not be there: "
            f"{_some(written.unwanted)}. rkm removes only what it wrote and is unchanged. Remove "
            "them, or give -o a new folder."
        )
    if lines:
        head = f"{output} is not the clean set, though all else was written."
        raise RKMError("\n  ".join([head, *lines]))


def _by_cause(left: list[LeftOut]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for each in left:
        names[each.why].append(each.name)
    return names


def _count(verdicts: Choice) -> str:
    total = len(verdicts.chosen) + len(verdicts.left_out)
    return f"{len(verdicts.chosen):,} of {plural(total, 'image')}"


def _some(names: Sequence[str], most: int = SHOWN) -> str:
    return ", ".join(map(repr, names[:most])) + ", …" * (len(names) > most)
