"""Listing the files of a user's folder, with notes on what was passed over."""

import heapq
import os
import re
from collections import Counter
from pathlib import Path

from rkm.utils.progress import plural

# File servers and operating systems keep their thumbnails, bins and snapshots in such folders.
SYSTEM_FOLDER = re.compile(
    r"@(eaDir|Recycle|Recently-Snapshot|sharebin|tmp|SynoResource|SynoDrive|Transcode|__thumb)"
    r"|@GMT-[\d.-]+|[#~]snapshot|#recycle|\$RECYCLE\.BIN|(?-i:RECYCLER)|System Volume Information"
    r"|FOUND\.\d{3}|__MACOSX|Network Trash Folder|Temporary Items|TheVolumeSettingsFolder"
    r"|lost\+found",
    re.IGNORECASE,
)


def skipped_note(names: list[str]) -> str:
    """Return the sentence that tells the user of files that are no images."""
    suffixes = Counter(Path(name).suffix.lower() or "no suffix" for name in names)
    kinds = ", ".join(repr(suffix) for suffix, _ in suffixes.most_common(3))
    return f"Skipped {plural(len(names), 'non-image file')} ({kinds})."


def list_files(folder: Path, unreadable: dict[str, str], notes: list[str]) -> list[str]:
    """Return the sorted paths below a folder, less hidden files and a system's own folders.

    Each folder is listed once: under its own name if it has one in the set, and otherwise under
    that of the most direct link to it. No link is followed upwards. Folders that cannot be listed
    are added to `unreadable`, and what the user should know to `notes`.
    """

    def refused(error: OSError) -> None:
        name = Path(error.filename).relative_to(folder).as_posix()
        unreadable[f"{name}/"] = f"the folder cannot be listed ({error.strerror})"

    names, upward = [], []
    seen: set[Path] = set()
    # A link to an outer folder goes first, so that the folders within keep their own names.
    waiting = [(0, 0, folder)]
    while waiting:
        _, _, start = heapq.heappop(waiting)
        if start.resolve() in seen:
            continue
        seen.add(start.resolve())
        for parent, subfolders, files in os.walk(start, onerror=refused):
            relative = Path(parent).relative_to(folder)
            names += [(relative / name).as_posix() for name in files if not name.startswith(".")]
            paths = [Path(parent, name) for name in subfolders if _belongs_to_set(name)]
            links = {path for path in paths if os.path.islink(path)}  # noqa: PTH114, never raises
            above = _above(Path(parent)) if links else set()
            for link in links:
                target = link.resolve()
                if target in above:
                    upward.append((relative / link.name).as_posix())
                else:
                    heapq.heappush(waiting, (len(target.parts), links_to_follow(link), link))
            real = Path(parent).resolve()
            subfolders[:] = [
                path.name for path in paths if path not in links and real / path.name not in seen
            ]
            seen.update(real / name for name in subfolders)
    if upward:
        count = plural(len(upward), "link")
        notes.append(f"Did not follow {count} to a folder further up, such as {min(upward)!r}.")
    return sorted(names)


def is_listed(name: str) -> bool:
    """Return whether `list_files` would list a file at this path below its folder."""
    *folders, own = parts = name.replace(os.sep, "/").split("/")
    is_relative = all(parts) and not Path(name).drive
    return is_relative and not own.startswith(".") and all(map(_belongs_to_set, folders))


def links_to_follow(path: Path) -> int:
    """Return how many symbolic links lie between a path and the file that it names."""
    count = 0
    while path.is_symlink() and path.exists():  # `exists` is False for a loop of links.
        path = path.parent / path.readlink()
        count += 1
    return count


def _belongs_to_set(subfolder: str) -> bool:
    return not subfolder.startswith(".") and not SYSTEM_FOLDER.fullmatch(subfolder)


def _above(folder: Path) -> set[Path]:
    """Return the folders that hold this one, or any folder on the way to it."""
    way = Path(os.path.abspath(folder))  # noqa: PTH100, since `..` must go and links must stay
    steps = [step.resolve() for step in (way, *way.parents)]
    return {holder for step in steps for holder in (step, *step.parents)}
