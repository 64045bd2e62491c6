"""`export_clean_set`, which is all that `rkm export` does."""

import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from rkm.io.decisions.finding import find_review, record_review, short_path
from rkm.io.layouts.annotations import layout_names
from rkm.io.layouts.words import UNASSIGNED
from rkm.io.tables import write_table
from rkm.review.export import summary
from rkm.review.export.destination import Manifest
from rkm.review.export.listing import write_list
from rkm.review.export.plan import Plan
from rkm.review.export.summary import ExportSummary
from rkm.review.export.writing import check_file, write_file, write_folder
from rkm.review.reviewed_set import PathLike, ReviewedSet, as_path
from rkm.review.selection import Choice, Chosen, LeftOut
from rkm.scan.table import named_findings
from rkm.utils.errors import RKMError, parameter, setting
from rkm.utils.parameters import COUNT, integer, one_of
from rkm.utils.paths import check_apart, try_writing, writing
from rkm.utils.progress import plural

MODE = one_of("copy", "link", "list")
LIST_FILE = "images.csv"  # the name of the list, if the output is a folder


def export_clean_set(
    images: PathLike,
    table: PathLike,
    output: PathLike = "clean",
    *,
    decisions: PathLike | None = None,
    mode: str = "copy",
    exclude: str | Iterable[str] | None = None,
    left_out: PathLike | None = None,
    split: str | Sequence[float] | None = None,
    best: int | None = None,
    random_state: int = 0,
    layout: str | None = None,
    backbone: str | None = None,
) -> ExportSummary:
    """Write the clean set, which is the kept images and the undecided ones that are not flagged.

    A group of copies gives one image, unless several were kept. A relabelled image goes under its
    new class. An annotated set keeps its layout, and its annotations are filtered. The source is
    never changed. A later export brings the output in line, and touches only files that an export
    wrote and that are unchanged since.

    Parameters
    ----------
    images : path
        The folder, .npy or .npz file that was scanned.
    table : path
        The table that `rkm scan` or `rkm outliers` wrote for it.
    output : path, default "clean"
        The folder for the clean set, outside `images`. A list may also be a .csv or .txt file.
    decisions : path, optional
        The file of decisions. By default it is the `decisions.csv` beside the table or, without
        one, the file of the set's only review.
    mode : {"copy", "link", "list"}, default "copy"
        Whether to copy the files, make symbolic links to them, or write only their names.
    exclude : list of str, optional
        The findings that leave an undecided image out, such as `["damaged", "duplicate"]`. By
        default all do. An unreadable image is left out even if the list is empty.
    left_out : path, optional
        Where to also write a CSV table of each file that was left out, and why.
    split : str or list of numbers, optional
        The shares of a new split, such as "80/10/10" or "80/20". It is stratified by class, and
        keeps copies and look-alikes on one side.
    best : int, optional
        Export only this many clean images, of high quality and varied, in the classes' proportions.
    random_state : int, default 0
        The seed of `split`.
    layout : str, optional
        The set's layout, such as "yolo", or "folders" for bare images. By default it is the scan's.
    backbone : str, optional
        The scan's network, if it was not the default. `split` and `best` use its cached features.

    Returns
    -------
    ExportSummary
        What was exported and what was left out.

    Raises
    ------
    IncompleteExportError
        If the output lacks a file that cannot be read from the source, or holds a wrong one that
        is not an export's to remove. All else has then been written.
    """
    MODE.check("mode", mode)
    integer(0).check("random_state", random_state)
    if best is not None:
        COUNT.check("best", best)
    if layout is not None:
        layout_names(layout)
    shares = None if split is None else _shares(split)
    excluding = None if exclude is None else named_findings(exclude, "exclude", {"none": ()})
    images = as_path("images", images)
    table = as_path("table", table)
    output = as_path("output", output)
    decisions = None if decisions is None else as_path("decisions", decisions)
    left_out = None if left_out is None else as_path("left_out", left_out)
    is_one_file = mode == "list" and output.suffix.lower() in (".csv", ".txt")
    if mode == "list" and not is_one_file:
        output = output / LIST_FILE
    _check_writable(output, "output", images)
    if left_out:
        _check_writable(left_out, "left_out", images)

    reviewed = ReviewedSet(images, table, hash_all=True, layout=layout)
    reviewed.annotations.check()
    if reviewed.array is not None and mode == "link":
        raise RKMError(
            f"The rows of an array cannot be linked. Use {setting('mode', 'copy')} or "
            f"{setting('mode', 'list')}."
        )
    decisions_file, decided = find_review(reviewed.index, table, decisions)
    if decisions_file:
        record_review(images, decisions_file)
    choice = Choice(reviewed, decided, excluding)
    if not choice.chosen:
        raise _nothing_left(choice.left_out)
    if best is not None:
        choice.narrow(_best(reviewed, choice.chosen, best, backbone))
    splits = _splits(reviewed, choice.chosen, shares, random_state, backbone) if shares else {}
    plan = Plan(reviewed, choice.chosen, splits, is_list=mode == "list")
    beside_list = plan.filtered_annotations() if mode == "list" and not is_one_file else {}
    left_out_files = choice.left_out + plan.left_out

    exported = {image.name: image.final_label for image in choice.chosen}
    manifest = Manifest.for_set(images, reviewed.index.hashes(list(exported)))
    write_left_out = partial(write_table, header=list(LeftOut._fields), rows=left_out_files)
    if left_out:
        with writing(left_out, parameter("left_out")):
            check_file(left_out, write_left_out, manifest, reviewed.index)

    lines = reviewed.annotations.describe().splitlines()
    if decisions_file:
        lines.append(f"Read {plural(len(decided), 'decision')} from {short_path(decisions_file)}.")
    undelivered = list(choice.undelivered)
    written = None
    with writing(output, parameter("output")):
        if mode == "list":
            write_list(output, choice.chosen, splits, beside_list, manifest, reviewed.index)
            lines += summary.list_lines(choice, output, beside_list)
        else:
            link = mode == "link"
            hashes = dict(zip(reviewed.names, reviewed.hashes, strict=True))
            spared = {hashes.get(file.path, "") for file in choice.undelivered}
            written = write_folder(reviewed.index, output, plan, manifest, link, spared)
            lines += summary.folder_lines(reviewed, choice, plan, written, output, link)
            undelivered += plan.unreadable
    if left_out:
        with writing(left_out, parameter("left_out")):
            write_file(left_out, write_left_out, manifest)

    for warning in summary.warnings_for(reviewed, choice, plan, splits):
        warnings.warn(warning, stacklevel=2)
    lines += summary.split_lines(splits)
    lines += summary.replacement_lines(reviewed, choice)
    lines += summary.left_out_lines(left_out_files, left_out)
    if choice.undecided:
        lines.append(
            f"No one has decided on {choice.undecided:,} of the flagged images. To look at them: "
            + reviewed.command_line("review", decisions)
        )
    result = ExportSummary(
        output, exported, splits, left_out_files, choice.undecided, decisions_file, lines
    )
    summary.raise_if_incomplete(result, undelivered, written)
    return result


def _with_classes(reviewed: ReviewedSet, chosen: list[Chosen]) -> tuple[list[str], list[list[str]]]:
    """Return the images' names, and for each the classes of its objects, or else its own."""
    classes = []
    for image in chosen:
        of_objects = reviewed.annotations.object_classes(image.name) if reviewed.annotations else []
        classes.append(of_objects or [label for label in [image.final_label] if label])
    return [image.name for image in chosen], classes


# The next three import their work when it is wanted, since it loads torch, which takes seconds.


def _best(
    reviewed: ReviewedSet, chosen: list[Chosen], count: int, backbone: str | None
) -> set[str]:
    from rkm.review.export.best import best_images

    return set(best_images(reviewed, *_with_classes(reviewed, chosen), count, backbone))


def _shares(split: object) -> dict[str, float]:
    from rkm.review.export.splitting import parse_shares

    return parse_shares(split)


def _splits(
    reviewed: ReviewedSet,
    chosen: list[Chosen],
    shares: dict[str, float],
    seed: int,
    backbone: str | None,
) -> dict[str, str]:
    from rkm.review.export.splitting import split_images

    labels = {image.name: image.final_label for image in chosen}
    unlabelled = reviewed.annotations.splits.unlabelled(reviewed.classes.folders, labels)
    names, classes = _with_classes(reviewed, [x for x in chosen if x.name not in unlabelled])
    splits = split_images(reviewed, names, classes, shares, seed, backbone)
    return {name: splits.get(name, UNASSIGNED) for name in labels}


def _check_writable(place: Path, name: str, images: Path) -> None:
    """Refuse the place that a parameter names now, since hashing the images can take long."""
    check_apart(place, images, parameter(name))
    with writing(place, parameter(name)):
        try_writing(place if place.is_dir() else place.parent)


def _nothing_left(left_out: list[LeftOut]) -> RKMError:
    headline = f"No image is left to export. Keep some, or name fewer with {parameter('exclude')}."
    return RKMError("\n".join([headline, *summary.left_out_lines(left_out, None)]))
