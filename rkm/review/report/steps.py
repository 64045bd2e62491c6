"""What the reader of a scan's report should do next."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkm.io.decisions.finding import DEFAULT_NAME
from rkm.io.pages import Commands, Step
from rkm.review.reviewed_set import ReviewedSet
from rkm.utils.progress import plural


class State(NamedTuple):
    """How far the cleaning of a set has come."""

    decisions: Path | None
    layout: str | None  # if the user has given another than the scan's
    is_outdated: bool  # whether the set has changed since the scan
    undecided: int  # how many images have a finding and no decision
    clean: int  # how many images an export would write
    has_splits: bool


def next_steps(reviewed: ReviewedSet, state: State, commands: Commands) -> Iterator[Step]:
    images, table = reviewed.images, reviewed.table
    both: list[str | Path] = [images, table.path]
    if state.decisions and state.decisions != table.path.with_name(DEFAULT_NAME):
        both += ["--decisions", state.decisions]
    layout = ["--layout", reviewed.annotations.chosen] if state.layout else []

    if state.is_outdated and np.isnan(table.sizes).all():  # Only the table of a scan has sizes.
        yield Step("Write the table again with rkm outliers, since the set has changed.")
    elif state.is_outdated:
        yield Step(
            "Scan again, since the set has changed. Add the options that the first scan had.",
            commands.line("scan", images, "-o", table.path),
        )
    if state.undecided:
        yield Step(
            f"Look at the {plural(state.undecided, 'image')} with a finding and no decision, since "
            "a finding can be wrong. Keep, reject or relabel them in a browser.",
            commands.line("review", *both),
        )
    if "bad_annotation" in table.findings:
        yield Step(
            "Correct the bad annotations in the tool that made them, and scan again. Otherwise "
            "the export leaves out those of their images that you have not kept."
        )
    if "damaged" in table.findings:
        yield Step(
            "If the damage is noise or JPEG blocks, you can write repaired copies. Other damage "
            "cannot be repaired.",
            commands.line("repair", images, "-o", commands.folder_apart("repaired", images)),
        )
    if state.clean:
        split = "" if state.has_splits else " To split it without leaks, add --split 80/10/10."
        yield Step(
            f"Write the clean set of {plural(state.clean, 'image')} to a new folder. The originals "
            f"are not changed.{split}",
            commands.line("export", *both, *layout, "-o", commands.folder_apart("clean", images)),
        )
