"""Picking a few images for each finding, and drawing them as cards."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL.Image import Resampling

from rkm.io import decoding, panels
from rkm.io.decisions.table import KEEP, Decision
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.layouts.drawing import overlay
from rkm.io.names import CLOSED, MISSING
from rkm.io.pages import spread
from rkm.io.panels import Card, Panel
from rkm.review.page.gallery import Gallery, Unavailable
from rkm.review.report.counts import with_any_finding
from rkm.review.report.findings import View
from rkm.review.reviewed_set import CHANGED, ReviewedSet
from rkm.review.selection import NO_GROUP, Choice
from rkm.scan.table import LEAK, Table

MAX_EXAMPLES = 12  # for each finding
MAX_WIDE_EXAMPLES = 8  # for a frequent finding whose cards take twice the room
MAX_MEMBERS = 4  # of a group
ABSENCES = {
    MISSING: "This file is no longer in the set.",
    CLOSED: "This file cannot be opened.",
    CHANGED: "This file has changed since the scan.",
}


class Example(NamedTuple):
    """The rows that are shown together: one image, or some members of a group."""

    rows: list[int]
    hidden: int = 0  # how many more the group has


class Examples(NamedTuple):
    """The examples of one finding."""

    shown: list[Example]
    total: int  # how many images, or groups of them, have the finding


def examples_of(reviewed: ReviewedSet, finding: str, view: View) -> Examples:
    """Pick examples from the worst to the mildest, so that they stand for all the others."""
    table, mask = reviewed.table, reviewed.table.findings[finding]
    rows = _there(reviewed, mask)
    rows = rows[np.argsort(-_scores(table, finding)[rows], kind="stable")]
    is_wide = view not in (View.WHOLE, View.NAME)
    most = MAX_WIDE_EXAMPLES if is_wide and len(rows) > MAX_EXAMPLES else MAX_EXAMPLES
    if view is not View.GROUP:
        return Examples([Example([row]) for row in spread(rows.tolist(), most)], int(mask.sum()))

    groups = _groups(table, finding)
    first_of_each = np.sort(np.unique(groups[rows], return_index=True)[1])
    firsts = spread(rows[first_of_each].tolist(), most)
    shown = [_group_around(reviewed, row, groups == groups[row], finding) for row in firsts]
    return Examples(shown, len(np.unique(groups[mask])))


def ordinary_rows(reviewed: ReviewedSet, count: int) -> list[int]:
    """Return images without a finding, spread over the names and so over the classes."""
    rows = np.flatnonzero(~with_any_finding(reviewed.table) & reviewed.present)
    scores = np.nan_to_num(_scores(reviewed.table, "score")[rows])
    if len(rows):
        rows = rows[scores <= np.median(scores)]  # The other half holds the doubtful ones.
    return spread(sorted(rows.tolist(), key=reviewed.names.__getitem__), count)


def within_set(message: str, images: Path) -> str:
    """Return a message in which the set's files are named from its folder, and not absolutely."""
    for root in (images.absolute(), images.resolve()):
        message = f" {message}".replace(f" {root.as_posix()}/", " ")[1:]
    return message


def _scores(table: Table, finding: str) -> np.ndarray:
    """Return a finding's own scores, or else the overall ones, or else NaN."""
    return table.scores.get(finding, table.scores.get("score", np.full(len(table), np.nan)))


def _there(reviewed: ReviewedSet, mask: np.ndarray) -> np.ndarray:
    """Return the rows of the mask whose files are as they were scanned, or all if there is none."""
    rows = np.flatnonzero(mask)
    is_sound = np.array([not reviewed.known_fault(row) for row in rows.tolist()])
    return rows[is_sound] if is_sound.any() else rows


def _groups(table: Table, finding: str) -> np.ndarray:
    """Return a number for each row, which it shares with its copies or, for a leak, look-alikes."""
    own = np.arange(len(table))
    groups = np.where(table.representatives == NO_GROUP, own, table.representatives)
    if finding == LEAK:
        return np.where(table.similar_groups > 0, -table.similar_groups, groups)
    return groups


def _group_around(reviewed: ReviewedSet, row: int, is_member: np.ndarray, finding: str) -> Example:
    """Return a flagged row after the image that gives it its finding, and then some others."""
    side_of = reviewed.classes.folders.split_of
    representative = reviewed.table.representatives[row]

    def rank(other: int) -> tuple[bool, ...]:
        same_split = side_of(reviewed.names[other]) == side_of(reviewed.names[row])
        same_class = reviewed.labels[other] == reviewed.labels[row]
        is_beside_the_point = {LEAK: same_split, "conflict": same_class}.get(finding, False)
        return is_beside_the_point, other != representative, bool(reviewed.table.flagged[other])

    others = sorted(set(np.flatnonzero(is_member).tolist()) - {row}, key=rank)
    rows = [*others[:1], row, *others[1 : MAX_MEMBERS - 1]]
    return Example(rows, len(others) + 1 - len(rows))


class Cards:
    """Draws the rows of a set as cards, each with what the review and the export make of it."""

    def __init__(self, gallery: Gallery, decisions: Mapping[str, Decision], choice: Choice) -> None:
        self._gallery = gallery
        self._reviewed = gallery.reviewed
        self._decisions = decisions
        self._chosen = {image.name: image for image in choice.chosen}

    def card(self, row: int, view: View, finding: str = "") -> Card:
        reviewed = self._reviewed
        shown: list[Panel] = []
        absence = ABSENCES.get(reviewed.known_fault(row) or "", "")
        if not absence and view is not View.NAME:
            try:
                shown = self._panels(row, view)
            except Unavailable as error:
                absence = str(error)
        reason = within_set(reviewed.table.reasons[row], reviewed.images)
        facts = self._facts(row, view, finding)
        return Card(reviewed.names[row], shown, reason, facts, self._fate(row, view), absence)

    def _panels(self, row: int, view: View) -> list[Panel]:
        if view is View.CLOSE_UP:
            return panels.with_close_up(self._gallery.decoded(row).image)
        opened = self._gallery.decoded(row, panels.LARGE_SIDE)
        if view is View.ANNOTATION and self._reviewed.annotations:
            return [self._annotated(row, opened)]
        heat_map = self._heat_map(row) if view is View.HEAT_MAP else []
        return [panels.whole(opened.image, "The image" if heat_map else ""), *heat_map]

    def _heat_map(self, row: int) -> list[Panel]:
        path = self._gallery.heat_map(row)
        if not path:
            return []
        try:
            with decoding.decoded(path) as opened:
                return [panels.whole(opened.image, "Heat map: the redder, the more unusual")]
        except (Unreadable, NotAnImage):
            return []

    def _annotated(self, row: int, opened: decoding.Opened) -> Panel:
        """Draw the annotation after scaling the image, so that its lines and labels are sharp."""
        annotation = self._reviewed.annotations.read(self._reviewed.names[row], opened.size)
        factor = max(1, panels.LARGE_SIDE // max(opened.image.size))
        image = panels.shrunk(opened.image, panels.LARGE_SIDE).convert("RGB")
        image = image.resize((image.width * factor, image.height * factor), Resampling.NEAREST)
        sheet = overlay(annotation, image.size)
        if sheet:
            image.paste(sheet, mask=sheet)
        return panels.large(image, annotation.caption)

    def _facts(self, row: int, view: View, finding: str) -> list[str]:
        reviewed, table = self._reviewed, self._reviewed.table
        facts = []
        if reviewed.labels[row]:
            suggestion = table.suggestions[row] and f", suggested: {table.suggestions[row]}"
            facts.append(f"Label: {reviewed.labels[row]}{suggestion}")
        split = reviewed.classes.folders.split_of(reviewed.names[row])
        if split and view is View.GROUP:
            facts.append(f"Split: {split}")
        if not np.isnan(table.sizes[row]).any():
            facts.append("{:.0f}×{:.0f}".format(*table.sizes[row]))
        score = _scores(table, finding)[row]
        if finding and view is not View.GROUP and math.isfinite(score):
            facts.append(f"Score {score:.2f}")
        return facts

    def _fate(self, row: int, view: View) -> str:
        """Return the decision on a row or, within a group, whether the export would take it."""
        name = self._reviewed.names[row]
        decided, chosen = self._decisions.get(name), self._chosen.get(name)
        if chosen and chosen.new_label:
            return f"Relabelled as {chosen.new_label}"
        if decided:
            return "Kept in the review" if decided.decision == KEEP else "Rejected in the review"
        if view is View.GROUP:
            return "Stays" if chosen else "Left out"
        return ""
