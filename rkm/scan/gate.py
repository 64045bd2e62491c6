"""A scan's summary for programs, with the verdict of whether its images may pass.

This module loads no torch, so that a command can refuse a bad request at once.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rkm.scan.table import FINDINGS, LIKE_REJECTED, OUTLIER, SPANS, UNREADABLE, named_findings
from rkm.utils.errors import RKMError, parameter, setting

KIND = "rkm scan"  # The summary starts with this, by which a command knows that it may replace it.
VERSION = 1  # Raise it if a field goes or changes its meaning, but not for a new one.

FailOn = str | Iterable[str] | None


def findings_to_fail_on(fail_on: FailOn, checks: Sequence[str]) -> list[str] | None:
    """Return the findings that are named, or None for "any". Their checks must be among these."""
    if fail_on is None:
        return []
    named = named_findings(fail_on, "fail_on", {"any": FINDINGS})
    if named == set(FINDINGS):
        return None
    if OUTLIER in named:
        raise RKMError(f"{setting('fail_on', fail_on)}: no scan finds {OUTLIER}. Give any instead.")
    if LIKE_REJECTED in named:
        raise RKMError(
            f"{setting('fail_on', fail_on)}: {LIKE_REJECTED} only ranks images for a review, and "
            "fails none. Leave it out."
        )
    for name in sorted(named - {UNREADABLE}):
        if _check_of(name) not in checks:
            raise RKMError(
                f"{setting('fail_on', fail_on)} names {name}, which these checks do not find. "
                f"Add {_check_of(name)} to {parameter('checks')}."
            )
    return [name for name in FINDINGS if name in named]


def summarise(
    table: Mapping[str, list[Any]],
    checks: Sequence[str],
    skipped: Mapping[str, str],
    about: Mapping[str, Any],
    fail_on: FailOn,
) -> dict[str, Any]:
    """Return the summary of a scan's table in the types of JSON. `about` has further fields.

    The images fail if one has a finding of `fail_on`, or if such a finding could not be sought.
    """
    named = findings_to_fail_on(fail_on, checks)
    idle = {name: why for name in checks if (why := _why_idle(name, table, skipped))}
    counts = Counter(name for cell in table["findings"] for name in cell.split())
    counts -= Counter(name for cell in table.get("learnt_findings", ()) for name in cell.split())
    ran = {UNREADABLE, *checks} - idle.keys()
    findings = {name: counts[name] for name in FINDINGS if _check_of(name) in ran or counts[name]}
    if named is None:
        # Few sets suit every check, so "any" asks only that some check has run.
        named = list(checks if idle.keys() == set(checks) else findings)
    failing = {name: counts[name] for name in named if counts[name]}
    unchecked = {name: idle[_check_of(name)] for name in named if _check_of(name) in idle}
    return {
        "kind": KIND,
        "version": VERSION,
        "images": len(table["path"]),
        "hash": hash_of_set(table["hash"]),
        **about,
        "flagged": sum(table["flagged"]),
        "findings": findings,
        "skipped": idle,
        "fail_on": named,
        "failing": failing,
        "unchecked": unchecked,
        "failed": bool(failing or unchecked),
    }


def hash_of_set(hashes: Iterable[str]) -> str:
    """Return the SHA-256 of the images' hashes, sorted and joined, which no renaming changes."""
    return hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()


def _check_of(finding: str) -> str:
    return "duplicate" if finding in SPANS else finding


def _why_idle(check: str, table: Mapping[str, list[Any]], skipped: Mapping[str, str]) -> str:
    """Return why a check has judged none of the images, or an empty string if it has."""
    if check in skipped:
        return skipped[check]
    if all(score is None for score in table[check]):
        return "no image is readable"
    # These two can suit a reference set, and still have nothing to go by in the batch.
    if check == "wrong_label" and not any(table["label"]):
        return "no image has a class"
    if check == "low_quality" and all(quality is None for quality in table["quality"]):
        return "no image is large enough to be rated"
    return ""
