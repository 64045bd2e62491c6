"""Keeping a user's files out of Git.

`dvc exp run` adds to Git each dependency within the project that Git does not ignore, as soon as
its stage has succeeded. Every stage checks the paths first, so no such stage succeeds.
"""

import os
from pathlib import Path

# An experiment may run in a copy of the project. These then name the user's own workspace.
ROOT_VARIABLES = ("DVC_ROOT", "RKM_ROOT")


def check_outside_git(key: str, path: Path) -> None:
    """Refuse a path that lies in the project outside `data/`, or that leads there by a link."""
    as_written = Path(os.path.abspath(path))  # noqa: PTH100, since `..` must go and links must stay
    for place in (as_written, Path(os.path.realpath(path))):
        if _is_exposed(place):
            raise ValueError(
                f"{key}={path} lies in the project, where `dvc exp run` would commit it to Git. "
                "Move it out of the project, or into a folder of its own under data/."
            )


def _is_exposed(place: Path) -> bool:
    """The innermost project decides, because the copies lie within the workspace."""
    roots = [Path.cwd(), *(Path(os.environ[name]) for name in ROOT_VARIABLES if name in os.environ)]
    for folder in place.parents:
        if any(folder.exists() and root.exists() and folder.samefile(root) for root in roots):
            return not place.is_relative_to(folder / "data")
    return False
