"""The files of a user's folder, and the notes on what was passed over."""

import os
from collections import Counter
from pathlib import Path

from rkm.runtime.progress import plural


def skipped_note(names: list[str]) -> str:
    suffixes = Counter(Path(name).suffix.lower() or "no suffix" for name in names)
    kinds = ", ".join(repr(suffix) for suffix, _ in suffixes.most_common(3))
    return f"Skipped {plural(len(names), 'non-image file')} ({kinds})."


def list_files(folder: Path, unreadable: dict[str, str], notes: list[str]) -> list[str]:
    """Every file below the folder but hidden ones. A link is followed once, and never upwards."""

    def refused(error: OSError) -> None:
        name = Path(error.filename).relative_to(folder).as_posix()
        unreadable[f"{name}/"] = f"the folder cannot be listed ({error.strerror})"

    names, seen, upward = [], set(), []
    for parent, subfolders, files in os.walk(folder, onerror=refused, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        relative = Path(parent).relative_to(folder)
        links = [name for name in subfolders if Path(parent, name).is_symlink()]
        above = _above(Path(parent)) if links else set()
        skipped = {name for name in links if Path(parent, name).resolve() in above}
        upward += [(relative / name).as_posix() for name in sorted(skipped)]
        subfolders[:] = sorted(name for name in {*subfolders} - skipped if not name.startswith("."))
        names += [(relative / name).as_posix() for name in files if not name.startswith(".")]
    if upward:
        count = plural(len(upward), "link")
        notes.append(f"Did not follow {count} to a folder further up, such as {upward[0]!r}.")
    return sorted(names)


def _above(folder: Path) -> set[Path]:
    """The folders that hold this one, or any on the way to it."""
    way = Path(os.path.abspath(folder))  # noqa: PTH100, since `..` must go and links must stay
    steps = [step.resolve() for step in (way, *way.parents)]
    return {holder for step in steps for holder in (step, *step.parents)}
