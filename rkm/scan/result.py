"""The results of all checks on one set, as one score, one table and one summary."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rkm.numerics.robust import threshold_at_rate
from rkm.scan.checks.base import CheckResult
from rkm.scan.duplicates.groups import CopyGroups
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.table import SPANS, UNREADABLE
from rkm.utils.progress import plural, printable

Columns = dict[str, list[Any]]  # a table by columns, with None for an empty cell
# The table has these columns even if the checks that fill them did not run.
FIXED_COLUMNS = ("suggested_label", "duplicate_of")
REASONS_SHOWN = 4  # for each check in the summary


class ScanResult(NamedTuple):
    """What the checks found. The methods give a row for each image, in the set's order."""

    scanned: ScannedSet
    results: dict[str, CheckResult]  # of each check that ran, on the readable images

    def scores(self) -> np.ndarray:
        """Return each image's worst score: infinite if it is unreadable, and 0 if no check ran."""
        each = [result.scores for result in self.results.values()]
        worst = np.max(each, axis=0) if each else np.zeros(len(self.scanned.rows))
        return self.scanned.spread(worst, np.inf)

    def threshold(self, default: float, contamination: float | None) -> float:
        """Return the threshold that flags this share of the readable images, or the default."""
        if contamination is None or not self.results:
            return default
        return threshold_at_rate(self.scores()[self.scanned.rows], contamination, default)

    def reasons(self, threshold: float) -> list[str]:
        """Return the reasons of the checks that flag each image, or else of the nearest one."""
        images = self.scanned.images
        reasons = [""] * len(images)
        for index, row in enumerate(self.scanned.rows if self.results else []):
            scores = {name: result.scores[index] for name, result in self.results.items()}
            names = [name for name, score in scores.items() if score > threshold]
            if not names:
                # The 0 of a check that saw nothing says less than another's score below 0.
                names = [max(scores, key=lambda name: (scores[name] != 0, scores[name]))]
            reasons[row] = "; ".join(_reason(self.results[name], index) for name in names)
        for row, cause in images.unreadable.items():
            reasons[row] = f"{UNREADABLE}: {cause}"
        return reasons

    def notes(self) -> dict[str, str]:
        """Return, for each check that was weakened or left work undone, how and why."""
        return {name: result.note for name, result in self.results.items() if result.note}

    def heat_maps(self) -> np.ndarray | None:
        """Return the heat maps if a check made any, with NaN for an unreadable image."""
        for result in self.results.values():
            if result.heat_maps is not None:
                return self.scanned.spread(result.heat_maps, np.nan)
        return None

    def representatives(self) -> np.ndarray:
        """Return the image that is kept of each one's group of copies, among the readable ones."""
        return CopyGroups.of(self.scanned, self.results).representatives

    def table(self, checks: Sequence[str], threshold: float) -> Columns:
        """Return the table, with a column for each of `checks`. A skipped one's is empty."""
        images, features = self.scanned.images, self.scanned.features
        words = np.full(len(self.scanned.rows), "", object)
        for name, mask in self.findings(threshold).items():
            words[mask] += f" {name}"
        findings = [text.strip() for text in self._column(words, UNREADABLE)]
        reasons = zip(self.reasons(threshold), findings, strict=True)
        table: Columns = {
            "path": list(images.names),
            "score": [None] * len(images),
            "flagged": list(map(bool, findings)),
            "reason": [reason if found else "" for reason, found in reasons],
            "findings": findings,
            **{name: [None] * len(images) for name in checks},
            "width": self._column(features.sizes[:, 0]),
            "height": self._column(features.sizes[:, 1]),
            "hash": list(images.hashes),
            "label": self._column(features.labels, ""),
            **{name: [""] * len(images) for name in FIXED_COLUMNS},
            "similar_group": [None] * len(images),
            "quality": [None] * len(images),
        }
        if self.results:
            table["score"] = self._column(self.scores()[self.scanned.rows])
        for name, result in self.results.items():
            if name in checks:
                table[name] = self._column(result.scores)
            for heading, cells in result.columns.items():
                table[heading] = self._column(np.where(result.scores > threshold, cells, ""), "")
            for heading, cells in result.measures.items():
                table[heading] = self._column(cells)
        return table

    def summary(self, threshold: float, skipped: Mapping[str, str]) -> str:
        """Return a line for each check, with how many images it flags and its commonest reasons."""
        images = self.scanned.images
        count = int((self.scores() > threshold).sum())
        lines = [
            *images.annotations.describe().splitlines(),
            f"Flagged {count:,} of {plural(len(images), 'image')} ({count / len(images):.1%}).",
        ]
        masks = self.findings(threshold)
        for name, result in self.results.items():
            lines.append(tally(name, result.reasons[masks[name]].tolist()))
            further = [finding for finding in result.findings if finding != name]
            for finding in further:
                count = (masks[finding] & masks[name]).sum()
                if count:
                    what = f"of those, in groups that span {SPANS[finding]}"
                    lines.append(f"    {finding:<9} {count:>6,}  {what}")
            for finding in further:
                alone = masks[finding] & ~masks[name]
                if alone.any():
                    lines.append(tally(finding, result.reasons[alone].tolist()))
        if images.unreadable:
            lines.append(tally(UNREADABLE, list(images.unreadable.values())))
        lines += [f"  {name:<11} skipped: {why}" for name, why in skipped.items()]
        lines += [f"  {name:<11} limited: {note}" for name, note in self.notes().items()]
        return "\n".join(map(printable, lines))

    def findings(self, threshold: float) -> dict[str, np.ndarray]:
        """Return the mask of each finding: those of the checks, and then their further ones."""
        masks = {name: result.scores > threshold for name, result in self.results.items()}
        for name, result in self.results.items():
            masks |= {finding: mask & masks[name] for finding, mask in result.findings.items()}
        return masks

    def _column(self, values: np.ndarray, missing: object = None) -> list[Any]:
        return self.scanned.spread(values.astype(object), missing).tolist()


def _reason(result: CheckResult, index: int) -> str:
    return result.full_reason(index) if result.full_reason else str(result.reasons[index])


def tally(name: str, reasons: list[str]) -> str:
    """Return the summary's line for a finding, given the reason of each image that has it."""
    commonest = Counter(reasons).most_common()
    details = [f"{reason} ({count:,})" for reason, count in commonest[:REASONS_SHOWN]]
    if len(commonest) > REASONS_SHOWN:
        details.append("…")
    count = f" {len(reasons):,}".rjust(18 - len(name))
    return f"  {name}{count}  {', '.join(details)}".rstrip()
