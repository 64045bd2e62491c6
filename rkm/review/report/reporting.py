"""`report_scan`, which makes the page of `rkm report TABLE IMAGES`."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rkm.io import decoding, pages
from rkm.io.decisions.finding import find_review
from rkm.io.names import CLOSED, MISSING
from rkm.io.pages import Commands, Report
from rkm.io.panels import Card
from rkm.review.page.gallery import Gallery
from rkm.review.report import counts
from rkm.review.report.examples import (
    MAX_EXAMPLES,
    Cards,
    Examples,
    examples_of,
    ordinary_rows,
    within_set,
)
from rkm.review.report.findings import Finding, View, described, in_order
from rkm.review.report.steps import State, next_steps
from rkm.review.reviewed_set import CHANGED, PathLike, ReviewedSet, as_path
from rkm.review.selection import NOT_IN_TABLE, Choice
from rkm.scan.table import LIKE_REJECTED
from rkm.utils.errors import RKMError
from rkm.utils.parameters import BIT_DEPTH
from rkm.utils.progress import progress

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
    layout: str | None = None,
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
    layout : str, optional
        The set's layout, such as "yolo", or "folders" for bare images. By default it is the scan's.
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
    reviewed = ReviewedSet(as_path("images", images), as_path("table", table), layout=layout)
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
        view = _ordinary_view(reviewed, sections)
        ordinary_cards = [cards.card(row, view) for row in ordinary]

    causes = Counter(reviewed.known_faults())
    causes[NOT_IN_TABLE] = sum(file.why == NOT_IN_TABLE for file in choice.left_out)
    outdated = {text: causes[why] for why, text in OUTDATED.items() if causes[why]}
    found = counts.with_any_finding(scan)
    undecided = counts.decided(words[found]).undecided
    commands = Commands()
    splits = counts.splits(reviewed, choice)
    state = State(
        decisions_file, layout, bool(outdated), undecided, len(choice.chosen), bool(splits.shown)
    )
    checks = [name for name in scan.scores if name not in ("score", LIKE_REJECTED)]
    values = {
        "title": reviewed.images.resolve().name,
        "set_sample": pages.set_sample(reviewed.hashes),
        "table": scan.path.name,
        "total": len(scan),
        "flagged": int(scan.flagged.sum()),
        "found": int(found.sum()),
        "clean": len(choice.chosen),
        "layout": reviewed.annotations.describe().splitlines(),
        "has_drawings": reviewed.annotations.has_drawings,
        "broken": _broken_annotations(reviewed),
        "outdated": outdated,
        "decisions": decisions_file and decisions_file.name,
        "review": counts.decided(words[scan.flagged]),
        "whole_review": counts.decided(words),
        "relabelled": sum(bool(image.new_label) for image in choice.chosen),
        "passed": [described(x).title for x in checks if x not in scan.findings],
        "unlisted": len(scan.findings) - len(names),
        "ordinary": ordinary_cards,
        "size": _usual_size(scan.sizes),
        "classes": counts.classes(reviewed, choice),
        "object_classes": counts.object_classes(reviewed, choice),
        "splits": splits,
        "steps": list(next_steps(reviewed, state, commands)),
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


def _ordinary_view(reviewed: ReviewedSet, sections: list[Section]) -> View:
    """Return the view that shows how the set is annotated, or what a close-up should look like."""
    if reviewed.annotations.has_drawings:
        return View.ANNOTATION
    has_close_ups = any(section.finding.view is View.CLOSE_UP for section in sections)
    return View.CLOSE_UP if has_close_ups else View.WHOLE


def _broken_annotations(reviewed: ReviewedSet) -> str:
    """Return the error that an export would stop at, if there is one."""
    try:
        reviewed.annotations.check()
    except RKMError as error:
        return within_set(str(error), reviewed.images)
    return ""


def _usual_size(sizes: np.ndarray) -> str:
    """Return the size of the image with the median area, or nothing if the table has no sizes."""
    known = sizes[~np.isnan(sizes).any(1)]
    if not len(known):
        return ""
    return "{:.0f}×{:.0f}".format(*known[np.argsort(known.prod(1))[len(known) // 2]])
