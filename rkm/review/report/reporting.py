"""`report_scan`, which makes the page of `rkm report TABLE IMAGES`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkm.io import decoding, pages
from rkm.io.decisions.finding import DEFAULT_NAME, find_review
from rkm.io.names import CLOSED, MISSING
from rkm.io.pages import Commands, Report, Step
from rkm.io.panels import Card
from rkm.review.page.gallery import Gallery
from rkm.review.report import counts
from rkm.review.report.examples import MAX_EXAMPLES, Cards, Examples, examples_of, ordinary_rows
from rkm.review.report.findings import Finding, View, described, in_order
from rkm.review.reviewed_set import CHANGED, PathLike, ReviewedSet, as_path
from rkm.review.selection import NOT_IN_TABLE, Choice
from rkm.utils.parameters import BIT_DEPTH
from rkm.utils.progress import plural, progress

MAX_FINDINGS = 20  # Only a table that was edited by hand can have more.
ORDINARY = 4  # This many unflagged images show what the set is about.
OUTDATED = {
    MISSING: "no longer there",
    CLOSED: "closed to reading",
    CHANGED: "changed",
    NOT_IN_TABLE: "not in the table",
}


class Section(NamedTuple):
    """One finding on the page."""

    name: str
    finding: Finding
    images: int
    review: counts.Decided
    reasons: list[tuple[str, int]]
    examples: list[tuple[list[Card], int]]  # each one's cards, and how many more its group has
    total: int  # how many examples there could be


def report_scan(
    images: PathLike,
    table: PathLike,
    *,
    decisions: PathLike | None = None,
    bit_depth: int | None = None,
) -> Report:
    """Return one page on what a scan has found, to read or to send.

    It has the counts, examples of each finding, the classes and splits before and after cleaning,
    the state of the review, and what to do next. It works offline and has at most 5 MB. It holds
    no absolute path, and none of the photos' metadata.

    Parameters
    ----------
    images : path
        The folder, .npy or .npz file that was scanned.
    table : path
        The table that `rkm scan` or `rkm outliers` wrote for it.
    decisions : path, optional
        The file of decisions. By default it is the `decisions.csv` beside the table or, without
        one, the file of the set's only review.
    bit_depth : int, optional
        How many bits the 16-bit files use, if they do not say. By default they are shown as the
        scan read them.

    Returns
    -------
    Report
        Its `html` is the page, and its `save(path)` writes that. `flagged` and `hashes` have an
        entry for each row of the table.
    """
    BIT_DEPTH.check("bit_depth", bit_depth)
    given = None if decisions is None else as_path("decisions", decisions)
    reviewed = ReviewedSet(as_path("images", images), as_path("table", table))
    scan = reviewed.table
    decisions_file, decided = find_review(reviewed.index, scan.path, given)
    reviewed.warn_of_missing()

    names = in_order(scan.findings)[:MAX_FINDINGS]
    picked = {name: examples_of(reviewed, name, described(name).view) for name in names}
    ordinary = ordinary_rows(reviewed, ORDINARY)
    # The images that are shown are hashed first, so that the counts know of any that has changed.
    shown = [row for each in picked.values() for example in each.shown for row in example.rows]
    for row in {*shown, *ordinary}:
        reviewed.fault(row)
    choice = Choice(reviewed, decided, None)
    words = counts.words_of(reviewed, decided)

    cards = Cards(Gallery(reviewed, bit_depth), decided, choice)
    with decoding.own_limits():
        drawn = progress("report", len(names), "finding", iterable=names, delay=3, leave=False)
        sections = [_section(reviewed, name, words, picked[name], cards) for name in drawn]
        has_close_ups = any(section.finding.view is View.CLOSE_UP for section in sections)
        view = View.CLOSE_UP if has_close_ups else View.WHOLE
        ordinary_cards = [cards.card(row, view) for row in ordinary]

    causes = Counter(reviewed.known_faults())
    causes[NOT_IN_TABLE] = sum(file.why == NOT_IN_TABLE for file in choice.left_out)
    outdated = {text: causes[why] for why, text in OUTDATED.items() if causes[why]}
    review = counts.decided(words[scan.flagged])
    commands = Commands()
    steps = list(_steps(reviewed, decisions_file, review, choice, bool(outdated), commands))
    values = {
        "title": reviewed.images.resolve().name,
        "set_sample": pages.set_sample(reviewed.hashes),
        "table": scan.path.name,
        "total": len(scan),
        "flagged": int(scan.flagged.sum()),
        "clean": len(choice.chosen),
        "outdated": outdated,
        "decisions": decisions_file and decisions_file.name,
        "review": review,
        "whole_review": counts.decided(words),
        "relabelled": sum(bool(image.new_label) for image in choice.chosen),
        "passed": [described(x).title for x in scan.scores if x not in (*scan.findings, "score")],
        "unlisted": len(scan.findings) - len(names),
        "ordinary": ordinary_cards,
        "size": _usual_size(scan.sizes),
        "classes": counts.classes(reviewed, choice),
        "splits": counts.splits(reviewed, choice),
        "steps": steps,
        "shortened": commands.shortened,
    }
    template = pages.template("rkm.review.report", "report.html")

    def render(most: int) -> str:
        fewer = [x._replace(examples=pages.spread(x.examples, most)) for x in sections]
        return template.render(values, sections=fewer)

    return Report(pages.small_enough(render, MAX_EXAMPLES), scan.flagged, reviewed.hashes)


def _section(
    reviewed: ReviewedSet, name: str, words: np.ndarray, examples: Examples, cards: Cards
) -> Section:
    finding, mask = described(name), reviewed.table.findings[name]
    return Section(
        name,
        finding,
        int(mask.sum()),
        counts.decided(words[mask]),
        [] if finding.view is View.GROUP else counts.common_reasons(reviewed.table, name),
        [([cards.card(row, finding.view, name) for row in rows], n) for rows, n in examples.shown],
        examples.total,
    )


def _usual_size(sizes: np.ndarray) -> str:
    """Return the size of the image with the median area, or nothing if the table has no sizes."""
    known = sizes[~np.isnan(sizes).any(1)]
    if not len(known):
        return ""
    return "{:.0f}×{:.0f}".format(*known[np.argsort(known.prod(1))[len(known) // 2]])


def _steps(
    reviewed: ReviewedSet,
    decisions: Path | None,
    review: counts.Decided,
    choice: Choice,
    is_outdated: bool,
    commands: Commands,
) -> Iterator[Step]:
    images, table = reviewed.images, reviewed.table
    both: list[str | Path] = [images, table.path]
    if decisions and decisions != table.path.with_name(DEFAULT_NAME):
        both += ["--decisions", decisions]
    if is_outdated and np.isnan(table.sizes).all():  # Only the table of a scan has sizes.
        yield Step("Write the table again with rkm outliers, since the set has changed.")
    elif is_outdated:
        yield Step(
            "Scan again, since the set has changed. Add the options that the first scan had.",
            commands.line("scan", images, "-o", table.path),
        )
    if review.undecided:
        yield Step(
            f"Look at the {plural(review.undecided, 'flagged image')} that no one has decided on, "
            "since a flag can be wrong. Keep, reject or relabel them in a browser.",
            commands.line("review", *both),
        )
    if "bad_annotation" in table.findings:
        yield Step(
            "Correct the bad annotations in the tool that made them, and scan again. Otherwise "
            "the export leaves their images out."
        )
    if "damaged" in table.findings:
        yield Step(
            "If the damage is noise or JPEG blocks, you can write repaired copies. Other damage "
            "cannot be repaired.",
            commands.line("repair", images, "-o", commands.folder_apart("repaired", images)),
        )
    if choice.chosen:
        yield Step(
            f"Write the clean set of {plural(len(choice.chosen), 'image')} to a new folder. The "
            "originals are not changed.",
            commands.line("export", *both, "-o", commands.folder_apart("clean", images)),
        )
