"""`export_clean_set`, which is all that `rkm export` does."""

import os
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from rkm.io.decisions.finding import DEFAULT_NAME, record_review, recorded_reviews, short_path
from rkm.io.decisions.matching import read_decisions
from rkm.io.decisions.table import Decision
from rkm.io.tables import write_table
from rkm.review.export import summary
from rkm.review.export.destination import Manifest
from rkm.review.export.layout import Layout, list_writer
from rkm.review.export.summary import ExportSummary
from rkm.review.export.writing import check_file, write_file, write_folder
from rkm.review.reviewed_set import PathLike, ReviewedSet, as_path
from rkm.review.selection import Choice, LeftOut
from rkm.scan.table import FINDINGS
from rkm.utils.errors import RKMError, parameter, setting
from rkm.utils.parameters import one_of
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
) -> ExportSummary:
    """Write the clean set, which is the kept images and the undecided ones that are not flagged.

    A group of copies gives one image, unless several were kept. A relabelled image goes under its
    new class, and `a.txt` goes with `a.jpg`. The source is never changed. A later export brings
    the output in line, and touches only files that an export wrote and that are unchanged since.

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
    excluding = _excluded_findings(exclude)
    images = as_path("images", images)
    table = as_path("table", table)
    output = as_path("output", output)
    decisions = None if decisions is None else as_path("decisions", decisions)
    left_out = None if left_out is None else as_path("left_out", left_out)
    if mode == "list" and output.suffix.lower() not in (".csv", ".txt"):
        output = output / LIST_FILE
    _check_writable(output, "output", images)
    if left_out:
        _check_writable(left_out, "left_out", images)

    reviewed = ReviewedSet(images, table, hash_all=True)
    if reviewed.array is not None and mode == "link":
        raise RKMError(
            f"The rows of an array cannot be linked. Use {setting('mode', 'copy')} or "
            f"{setting('mode', 'list')}."
        )
    decisions_file, decided = _read_decisions(reviewed, decisions)
    choice = Choice(reviewed, decided, excluding)
    layout = Layout(reviewed, choice.chosen)
    left_out_files = choice.left_out + layout.left_out
    if not choice.chosen:
        raise _nothing_left(left_out_files)

    exported = {image.name: image.final_label for image in choice.chosen}
    manifest = Manifest.for_set(images, reviewed.index.hashes(list(exported)))
    write_left_out = partial(write_table, header=list(LeftOut._fields), rows=left_out_files)
    if left_out:
        with writing(left_out, parameter("left_out")):
            check_file(left_out, write_left_out, manifest, reviewed.index)

    lines = []
    if decisions_file:
        lines.append(f"Read {plural(len(decided), 'decision')} from {short_path(decisions_file)}.")
    undelivered = list(choice.undelivered)
    written = None
    with writing(output, parameter("output")):
        if mode == "list":
            _write_list(reviewed, choice, output, manifest)
            lines.append(summary.list_line(choice, output))
        else:
            link = mode == "link"
            hashes = dict(zip(reviewed.names, reviewed.hashes, strict=True))
            spared = {hashes.get(file.path, "") for file in choice.undelivered}
            written = write_folder(reviewed.index, output, layout, manifest, link, spared)
            lines += summary.folder_lines(reviewed, choice, layout, written, output, link)
            undelivered += layout.unreadable
    if left_out:
        with writing(left_out, parameter("left_out")):
            write_file(left_out, write_left_out, manifest)

    for warning in summary.warnings_for(reviewed, choice, layout):
        warnings.warn(warning, stacklevel=2)
    lines += summary.replacement_lines(reviewed, choice)
    lines += summary.left_out_lines(left_out_files, left_out)
    if choice.undecided:
        lines.append(
            f"No one has decided on {choice.undecided:,} of the flagged images. To look at them: "
            + reviewed.command_line("review", decisions)
        )
    result = ExportSummary(
        output, exported, left_out_files, choice.undecided, decisions_file, lines
    )
    summary.raise_if_incomplete(result, undelivered, written)
    return result


def _excluded_findings(exclude: str | Iterable[str] | None) -> set[str] | None:
    """Return the findings that a list or a text such as "damaged,duplicate" or "none" names."""
    if exclude is None:
        return None
    if isinstance(exclude, Iterable) and not isinstance(exclude, str):
        text = ",".join(map(str, exclude)) or "none"
    else:
        text = str(exclude)
    names = set(text.lower().replace(",", " ").replace("-", "_").split())
    if names == {"none"}:
        return set()
    if not names or not names.issubset(FINDINGS):
        raise RKMError(
            f"{setting('exclude', exclude)}: give some of {', '.join(FINDINGS)}, or none."
        )
    return names


def _check_writable(place: Path, name: str, images: Path) -> None:
    """Refuse the place that a parameter names now, since hashing the images can take long."""
    check_apart(place, images, parameter(name))
    with writing(place, parameter(name)):
        try_writing(place if place.is_dir() else place.parent)


def _read_decisions(
    reviewed: ReviewedSet, given: Path | None
) -> tuple[Path | None, dict[str, Decision]]:
    """Return the file that decides on the set, if there is one, and its decisions.

    It is the given file, or else the one beside the table, or else that of the set's only review.
    """
    path = given or reviewed.table.path.with_name(DEFAULT_NAME)
    if not given and not os.path.lexists(path):
        reviews = recorded_reviews(reviewed.images)
        if not reviews:
            return None, {}
        if len(reviews) > 1:
            raise RKMError(
                f"There is no {path}, and {reviewed.images} has several reviews, such as "
                f"{short_path(reviews[0])} and {short_path(reviews[1])}. Name one with "
                f"{parameter('decisions')}."
            )
        path = reviews[0]
    decided = read_decisions(path, reviewed.index, shared=not given)
    if not decided:
        return None, {}
    record_review(reviewed.images, path)
    return path, decided


def _write_list(reviewed: ReviewedSet, choice: Choice, output: Path, manifest: Manifest) -> None:
    write = list_writer(choice.chosen, output.suffix)
    check_file(output, write, manifest, reviewed.index)
    write_file(output, write, manifest)
    if output.suffix.lower() == ".txt" and any(image.new_label for image in choice.chosen):
        warnings.warn("A .txt list has no labels. One in .csv has your new ones.", stacklevel=3)


def _nothing_left(left_out: list[LeftOut]) -> RKMError:
    headline = f"No image is left to export. Keep some, or name fewer with {parameter('exclude')}."
    return RKMError("\n".join([headline, *summary.left_out_lines(left_out, None)]))
