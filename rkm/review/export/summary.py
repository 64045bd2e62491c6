"""What an export tells the user: a summary, warnings, and what keeps it from being complete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from click import format_filename

from rkm.io.layouts.words import SPLITS, UNASSIGNED
from rkm.io.names import CLOSED, MISSING
from rkm.review.export.destination import removed_folder
from rkm.review.export.plan import CACHE, NO_IMAGE, NOT_AN_IMAGE, OF_A_COPY, Plan
from rkm.review.export.writing import Written
from rkm.review.reviewed_set import CHANGED, ReviewedSet
from rkm.review.selection import NOT_BEST, NOT_IN_TABLE, Choice, LeftOut
from rkm.utils.errors import RKMError, setting
from rkm.utils.progress import plural

MAX_SHOWN = 5  # names in a line, and groups of copies in a warning
LEFT_OUT_NOTES = {
    MISSING: "no longer there",
    CLOSED: "check the rights to read them",
    CHANGED: "changed since the scan; scan again",
    NOT_IN_TABLE: "the table does not know them; scan again",
    NOT_AN_IMAGE: "named after no image",
    NO_IMAGE: "annotations whose images the set lacks",
    CACHE: "a trainer makes them anew",
    NOT_BEST: "clean, but not among the best",
    OF_A_COPY: "named after a dropped copy; the one that stays has its own, or other coordinates",
}
UNDELIVERED_CAUSES = {
    MISSING: "no longer in the source, such as {!r}. If that is meant, scan again.",
    CLOSED: "not readable, such as {!r}. Check your rights to read them, and their disk.",
    CHANGED: "changed since the scan, such as {!r}. Scan again.",
}


@dataclass(frozen=True, repr=False)
class ExportSummary:
    """What `export_clean_set` has written. Printing it gives the text of `rkm export`.

    Attributes
    ----------
    output : Path
        The folder or list that was written.
    exported : dict
        The class of each exported image, by the image's name in the source. It is empty for an
        image that has no class.
    splits : dict
        With `split`, each exported image's: "train", "val", "test" or "unassigned".
    left_out : list of named tuples
        The `path`, `why` and `reason` of each file that is not in the clean set.
    undecided : int
        How many flagged images were left out without a decision on them.
    decisions : Path or None
        The file whose decisions were used, if any were.
    """

    output: Path
    exported: dict[str, str]
    splits: dict[str, str]
    left_out: list[LeftOut]
    undecided: int
    decisions: Path | None
    _lines: list[str] = field(compare=False)

    def __repr__(self) -> str:
        return "\n".join(self._lines)


class IncompleteExportError(RKMError):
    """The output is not the clean set, although all that could be written was.

    The message names the files that it lacks or should not have. `summary` is the `ExportSummary`
    of what was written.
    """

    summary: ExportSummary


def list_lines(choice: Choice, output: Path, filtered: Collection[str]) -> Iterator[str]:
    yield f"Listed {_image_count(choice)} in {format_filename(output)}."
    if filtered:
        yield f"  Beside it are the annotations of those alone: {_some(sorted(filtered))}."


def split_lines(splits: Mapping[str, str]) -> Iterator[str]:
    counts = Counter(splits.values())
    unassigned = counts.pop(UNASSIGNED, 0)
    if counts:
        total = counts.total()
        parts = (f"{x} {counts[x]:,} ({counts[x] / total:.0%})" for x in SPLITS if counts[x])
        yield f"  Split into {', '.join(parts)}."
    if unassigned:
        example = next(name for name, split in splits.items() if split == UNASSIGNED)
        yield (
            f"  Set {plural(unassigned, 'image')} apart as {UNASSIGNED}, such as {example!r}. "
            "Those have no labels, or are in none of the set's lists."
        )


def folder_lines(
    reviewed: ReviewedSet,
    choice: Choice,
    plan: Plan,
    written: Written,
    output: Path,
    link: bool,
) -> Iterator[str]:
    """Yield the lines that say what was written to the folder, and what became of its files."""
    sidecars = len(plan.sources) + len(plan.origins) - len(plan.labels) - len(plan.shared)
    with_sidecars = f", with {plural(sidecars, 'file')} named after them" if sidecars > 0 else ""
    verb = "Linked" if link else "Copied"
    yield f"{verb} {_image_count(choice)} to {format_filename(output)}{with_sidecars}."
    filtered = sorted(plan.rewritten.keys() - plan.origins.keys())
    if filtered:
        yield f"  Wrote anew, for those images alone: {_some(filtered)}."
    if plan.shared:
        yield f"  Took along {plural(len(plan.shared), 'other file')}: {_some(plan.shared)}."
    if written.unchanged:
        yield f"  An earlier run had written {plural(written.unchanged, 'file')}."
    if written.removed:
        count = plural(len(written.removed), "file")
        yield f"  Removed {count} of an earlier run: {_some(written.removed)}."
    if written.set_aside:
        yield (
            f"  Moved {plural(len(written.set_aside), 'file')} that the source no longer has to "
            f"{format_filename(removed_folder(output))}: {_some(written.set_aside)}."
        )
    new_labels = [image.new_label for image in choice.chosen if image.new_label]
    if new_labels:
        new_classes = sorted(set(new_labels) - set(reviewed.labels))
        note = f" New classes: {_some(new_classes)}." if new_classes else ""
        yield f"  Relabelled {len(new_labels):,}.{note}"
    if plan.renamed:
        old, new = next(iter(plan.renamed.items()))
        yield (
            f"  Renamed {len(plan.renamed):,} whose name was taken in the new folder, such as "
            f"{old!r} to {new!r}."
        )
    if plan.empty_folders:
        yield (
            f"  So that the splits have the same classes, {len(plan.empty_folders):,} of their "
            f"folders stay empty: {_some(plan.empty_folders)}. torchvision's ImageFolder then "
            "needs allow_empty=True."
        )
    for name in sorted(x for x in plan.generated if x.endswith(".csv")):
        also = "" if reviewed.array is None else ", and its number in the source"
        yield f"  {name} there has each image's label{also}."
    if written.foreign:
        count = plural(len(written.foreign), "file")
        yield f"  It also holds {count} of your own, untouched: {_some(written.foreign)}."


def replacement_lines(reviewed: ReviewedSet, choice: Choice) -> Iterator[str]:
    """Yield the lines on images that were exported from another file than the scan named."""
    if reviewed.index.moved:
        old, new = next(iter(reviewed.index.moved.items()))
        count = plural(len(reviewed.index.moved), "image")
        yield f"  Followed {count} renamed since the scan, such as {old!r} to {new!r}."
    if choice.substitutes:
        copy, representative = next(iter(choice.substitutes.items()))
        yield (
            f"  In {plural(len(choice.substitutes), 'group')} of copies another took the place "
            f"of the scan's choice, such as {copy!r} that of {representative!r}."
        )


def left_out_lines(left_out: list[LeftOut], table: Path | None) -> Iterator[str]:
    """Yield a line for each cause, the findings first. `table` lists the files, if it is given."""
    if not left_out:
        return
    yield f"Left out {plural(len(left_out), 'file')}:"
    paths = _by_cause(left_out)
    for why in sorted(paths, key=lambda why: (why in LEFT_OUT_NOTES, -len(paths[why]))):
        note = f" ({LEFT_OUT_NOTES[why]})" if why in LEFT_OUT_NOTES else ""
        yield f"  {why} {len(paths[why]):>{19 - len(why)},}  {_some(paths[why], 1)}{note}"
    if table:
        yield f"{format_filename(table)} lists them."
    else:
        yield f"{setting('left_out', 'FILE.csv')} lists them all."


def warnings_for(
    reviewed: ReviewedSet, choice: Choice, plan: Plan, new_splits: Mapping[str, str]
) -> Iterator[str]:
    """Yield a warning for each thing in the clean set that the user may not have meant."""
    if plan.lost_classes:
        yield (
            f"No image is left of {len(plan.lost_classes):,} of the classes: "
            f"{_some(plan.lost_classes)}. Trainers will number the others anew."
        )
    split_of = reviewed.classes.folders.split_of
    listed = {} if new_splits else reviewed.annotations.splits.by_image
    lost = set(listed.values()) - {listed.get(image.name, "") for image in choice.chosen}
    if lost:
        remedy = f"{setting('split', '80/20')} makes new ones"
        yield f"No image is left of the split {_some(sorted(lost))}. {remedy}."
    if plan.with_old_labels:
        yield (
            f"{_some(sorted(plan.with_old_labels))} may still give relabelled images their old "
            "class, since it does not show which number or word stands for the new one. Edit it."
        )
    if plan.unfiltered:
        yield (
            f"{_some(plan.unfiltered)} went along unchanged, being in no known layout, and may "
            "name images that were left out or have moved. Correct that before you train."
        )
    spanning = defaultdict(list)
    for group in choice.by_group.values():
        names = [image.name for image in group]
        splits = {(new_splits.get(name) or split_of(name)).lower() for name in names}
        if len(splits - {""}) > 1:
            spanning["a leak between splits"].append(names)
        if len({image.final_label for image in group} - {""}) > 1:
            spanning["a conflict between classes"].append(names)
    for what, groups in spanning.items():
        lines = [f"The clean set holds {what}, in {plural(len(groups), 'group')} of copies:"]
        lines += map(_some, groups[:MAX_SHOWN])
        if len(groups) > MAX_SHOWN:
            lines.append("…")
        yield "\n  ".join(lines)
    if choice.changed:
        yield (
            f"Exported {plural(len(choice.changed), 'image')} that you kept and that changed "
            f"since the scan, such as {choice.changed[0]!r}. Scan again."
        )


def raise_if_incomplete(
    summary: ExportSummary, undelivered: list[LeftOut], written: Written | None
) -> None:
    """Raise an error if the output lacks files of the clean set, or holds wrong ones."""
    problems = []
    for why, paths in _by_cause(undelivered).items():
        cause = UNDELIVERED_CAUSES[why].format(paths[0])
        problems.append(f"It lacks {plural(len(paths), 'file')} that it should have: {cause}")
    if written and written.edited:
        problems.append(
            f"It has {plural(len(written.edited), 'file')} that changed since an export wrote "
            f"them, which were left as they are: {_some(written.edited)}. Move them into the "
            "source, or remove them."
        )
    if written and written.unwanted:
        problems.append(
            f"It also holds {plural(len(written.unwanted), 'image')} that should not be there: "
            f"{_some(written.unwanted)}. rkm removes only what it wrote and is unchanged. Remove "
            "them, or export to a new folder."
        )
    if problems:
        headline = f"{summary.output} is not the clean set, though all else was written."
        error = IncompleteExportError("\n  ".join([headline, *problems]))
        error.summary = summary
        raise error


def _by_cause(left_out: list[LeftOut]) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for file in left_out:
        paths[file.why].append(file.path)
    return paths


def _image_count(choice: Choice) -> str:
    total = len(choice.chosen) + len(choice.left_out)
    return f"{len(choice.chosen):,} of {plural(total, 'image')}"


def _some(names: Sequence[str], most: int = MAX_SHOWN) -> str:
    """Return the first few names, and an ellipsis if there are more."""
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown}, …" if len(names) > most else shown
